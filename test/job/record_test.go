package job

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

func TestWhatIsRecorded(t *testing.T) {
	t.Parallel()
	const outside = "0af7651916cd43dd8448eb211c80319c"
	s := newShell(t, "SLURM_JOB_ID=41", "SLURM_ARRAY_JOB_ID=40", "SLURM_ARRAY_TASK_ID=1", "SLURM_RESTART_COUNT=2", "SLURM_CLUSTER_NAME=big",
		"SLURM_JOB_USER=alice", "SLURM_JOB_NAME=train", "SLURM_JOB_END_TIME=1900000000", "SLURM_CPUS_ON_NODE=4",
		"TRACEPARENT=00-"+outside+"-b7ad6b7169203331-01", "JGM_HEARTBEAT_S=0.05", "JGM_SAMPLE_S=0.05", "JGM_ENV_INCLUDE=MY_*", "MY_SEED=1", "OTHER=2")
	s.run(`ln -s real.out link.out; $RUN bash -c 'echo $TRACEPARENT; echo oops >&2; until grep -qrs "running fo[r]" jgm && grep -qrs "process.cpu.tim[e]" jgm; do sleep .02; done; exit 3' >link.out`)
	conform.Dir(t, s.root)

	start := s.one(schema.EventCommandStart)
	require.Subset(t, start.Resource.AsRaw(), map[string]any{
		"jgm.run.id": "big/40_1/2", "jgm.job.id": "40_1", "service.name": "train", "service.namespace": "big", "jgm.scheduler": "slurm", "user.name": "alice",
	})
	require.Subset(t, start.Attributes().AsRaw(), map[string]any{
		"jgm.job.deadline": int64(19e17), "jgm.node.cpus": int64(4), "jgm.stdout.path": filepath.Join(s.dir, "real.out"), "process.working_directory": s.dir,
	})
	require.Nil(t, start.Attr(schema.Stderr), "a pipe has no path")
	require.Contains(t, start.Attr(schema.Environment), "MY_SEED")
	require.NotContains(t, start.Attr(schema.Environment), "OTHER")

	events := s.events()
	for i, e := range events {
		require.EqualValues(t, i+1, e.Attr(schema.Sequence))
	}
	require.Equal(t, schema.EventCommandStart, events[0].EventName())
	require.Equal(t, schema.EventCommandEnd, events[len(events)-1].EventName())
	require.Subset(t, s.one(schema.EventCommandEnd).Attributes().AsRaw(), map[string]any{"process.exit.code": int64(3), "error.type": "3", "jgm.dropped": int64(0)})
	streams := map[any]string{}
	for _, e := range s.events(schema.EventConsole) {
		streams[e.Attr(schema.Stream)] += e.Body().Str()
	}
	require.Equal(t, "oops", streams["stderr"])

	spans, run := recorded.Spans(t, s.root), schema.RunID{Cluster: "big", Job: "40_1", Restart: 2}
	require.Len(t, spans, 1, "under a scheduler the root is the watcher's")
	require.EqualValues(t, run.SpanID("alice", schema.SpanJob), spans[0].ParentSpanID())
	require.Equal(t, fmt.Sprintf("00-%x-%s-01", run.TraceID("alice"), spans[0].SpanID()), streams["stdout"])
	require.Equal(t, outside, spans[0].Links().At(0).TraceID().String())
}

func TestWithoutASchedulerTheWrapperEndsTheTrace(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.run(`$JGM run --name mine true`)
	require.Regexp(t, `^local/[^/]+/0$`, schema.Run.Text(s.one(schema.EventCommandStart).Resource))
	spans := recorded.Spans(t, s.root)
	require.Len(t, spans, 2)
	require.Equal(t, "mine", spans[1].Name())
	require.True(t, spans[1].ParentSpanID().IsEmpty())
	require.Equal(t, spans[1].SpanID(), spans[0].ParentSpanID())
}

func TestTheRanksOfOneLauncherShareARun(t *testing.T) {
	t.Parallel()
	s := newShell(t, "OMPI_COMM_WORLD_SIZE=2")
	s.run(`for r in 0 1; do OMPI_COMM_WORLD_RANK=$r $RUN true & done; wait`)
	starts := s.events(schema.EventCommandStart)
	require.Len(t, starts, 2)
	require.Equal(t, schema.Run.Text(starts[0].Resource), schema.Run.Text(starts[1].Resource))
	require.Len(t, recorded.Spans(t, s.root), 3)
}

func TestSecretsNeverReachTheFiles(t *testing.T) {
	t.Parallel()
	s := newShell(t, "SLURM_JWT=SECRET-jwt.abc", "DOOR=SECRET-door", "JGM_ENV_SECRET=door", "JGM_ENV_INCLUDE=*", "DB=postgres://me:SECRET-url@db/x", "JGM_DEBUG=1")
	out := s.run(`$JGM run --name "n-$DOOR" -- bash -c 'echo $SLURM_JWT $DOOR $DB $2; printf ${DOOR%door}; sleep 1.5; echo door' x --api-key SECRET-flag`)
	require.Equal(t, "SECRET-jwt.abc SECRET-door postgres://me:SECRET-url@db/x SECRET-flag\nSECRET-door\n", out.Stdout, "the job's own output is left alone")
	require.Contains(t, recorded.Bodies(t, s.root, schema.EventConsole), "*** *** postgres://me:***@db/x ***")
	require.Empty(t, s.run(`grep -rho 'SECRET-.\{0,9\}' jgm`).Stdout)
	require.NotContains(t, out.Stderr, "SECRET-")
}

func TestABadSettingIsNamed(t *testing.T) {
	t.Parallel()
	s := newShell(t, "JGM_HEARTBEAT_S=soon")
	out := s.run(`$RUN echo ok`)
	require.Equal(t, outcome{"ok\n", "jgm: JGM_HEARTBEAT_S=\"soon\" is not a number of seconds, 0.01 or more; using 15\n", 0}, out)
	require.EqualValues(t, 15, s.one(schema.EventCommandStart).Attr(schema.HeartbeatInterval))
}

func TestSinks(t *testing.T) {
	t.Parallel()
	s := newShell(t, "JGM_SINKS=stderr")
	out := s.run(`$RUN echo ok`)
	require.Contains(t, out.Stderr, schema.EventCommandEnd)
	for line := range strings.Lines(out.Stderr) {
		require.NoError(t, conform.Line([]byte(line)))
	}
	require.NoDirExists(t, s.root)

	s = newShell(t, "JGM_DISABLED=true")
	require.Equal(t, outcome{Stdout: "ok\n"}, s.run(`$RUN echo ok`))
	require.NoDirExists(t, s.root)
}

func TestAMissingCommandIsRecorded(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	require.Equal(t, outcome{Stderr: "jgm: pyhton: command not found\n", Status: 127 << 8}, s.run(`exec $RUN pyhton`))
	require.EqualValues(t, 127, s.one(schema.EventCommandEnd).Attr(schema.ExitCode))
}

func TestAStuckJobIsNoticed(t *testing.T) {
	t.Parallel()
	s := newShell(t, "JGM_HANG_S=1")
	s.start(`exec $RUN sleep 600`)
	s.until("a heartbeat that says so", func() bool {
		beats := s.events(schema.EventHeartbeat)
		return len(beats) > 0 && beats[len(beats)-1].Attr(schema.StallReason) == schema.StallIdle
	})
}
