//go:build cluster

// Package site runs jgm-collector as a site does: on site.yaml, as a service
// user, over one directory for each user of the Slurm lab.
package site

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/collector"
	"github.com/jobgpumonitor/jgm/test/lab"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/slowfs"
)

type site struct {
	*collector.Collector
	t                   *testing.T
	shared              string
	service, alice, bob *lab.Login
	sink                *otlpsink.Sink
}

// newSite lays out the directories as docs/site.md does, with nobody for the service user.
func newSite(t *testing.T) *site {
	t.Parallel()
	slurm := lab.Slurm(t)
	s := &site{t: t, shared: slurm.Login(t, "root").Path("shared"), sink: otlpsink.Start(t), service: slurm.Login(t, "nobody")}
	require.NoError(t, os.Mkdir(s.shared, 0o755))
	user := func(name string) *lab.Login {
		l, dir := slurm.Login(t, name), filepath.Join(s.shared, name)
		require.NoError(t, os.Mkdir(dir, 0o700))
		require.NoError(t, os.Chown(dir, l.UID, s.service.GID))
		require.NoError(t, os.Chmod(dir, 0o750|fs.ModeSetgid))
		l.Install(build.Jgm(t))
		l.Env = append(l.Env, "JGM_DIR="+dir, "JGM_SAMPLE_S=1", "JGM_HEARTBEAT_S=1")
		return l
	}
	s.alice, s.bob = user("alice"), user("bob")
	s.Collector = collector.New(t, s.service.Install(collector.Shipped(t, "site.yaml")), "JGM_DIRS="+s.shared+"/*", "JGM_OTLP_ENDPOINT="+s.sink.URL)
	s.Program, s.State, s.Dir, s.Command = s.service.Install(s.Program), s.service.Path("state"), s.service.Home, s.service.Command
	s.Set("poll_interval=250ms", "scheduler::interval=2s", "scheduler::tail_output=true")
	s.Start().Until("the scheduler is polled", func() bool { return s.sink.Tally().Points > 0 })
	return s
}

// events returns the events of a name that have arrived for a user's job.
func (s *site) events(name, user, job string) []otlpsink.Event {
	return slices.DeleteFunc(s.sink.Events(name), func(e otlpsink.Event) bool {
		return schema.User.Text(e.Resource) != user || schema.JobID.Text(e.Resource) != job
	})
}

// texts returns one attribute of such events, or for "" their bodies.
func (s *site) texts(name, user, job string, key schema.StringKey) (texts []string) {
	for _, e := range s.events(name, user, job) {
		if key == "" {
			texts = append(texts, e.Body().Str())
		} else {
			texts = append(texts, key.Text(e.Attributes()))
		}
	}
	return texts
}

func (s *site) await(name, user, job string, key schema.StringKey, want string) {
	s.t.Helper()
	lab.Until(s.t, fmt.Sprintf("%s of %s's job %s to say %q", name, user, job, want), func() (string, bool) {
		texts := s.texts(name, user, job, key)
		return fmt.Sprint(texts), slices.Contains(texts, want)
	})
}

// trace waits for the root of a job's trace, and returns the kinds of its spans.
func (s *site) trace(user, job string) (kinds []string) {
	s.t.Helper()
	id := schema.RunID{Cluster: "lab", Job: job}.TraceID(user)
	lab.Until(s.t, "the trace of job "+job, func() (string, bool) {
		kinds = nil
		for _, batch := range s.sink.Traces() {
			for _, resource := range batch.ResourceSpans().All() {
				for _, span := range resource.ScopeSpans().At(0).Spans().All() {
					if span.TraceID() == id {
						kinds = append(kinds, schema.SpanKind.Text(span.Attributes()))
					}
				}
			}
		}
		return fmt.Sprint(kinds), slices.Contains(kinds, schema.SpanJob)
	})
	return kinds
}

func TestEveryJobGetsItsStatesVerdictAndTrace(t *testing.T) {
	s := newSite(t)
	const hog = `python3 -c 'x = b"x" * (400 << 20)'`
	jobs := []struct {
		by            *lab.Login
		script, cause string
		spans         []string
		id            string
	}{
		{by: s.alice, script: "umask 077; jgm run -- echo hello", cause: "completed", spans: []string{"command"}},
		{by: s.alice, script: "jgm run -- sh -c 'jgm emit stage name=fit; jgm emit values loss=nan; sleep 600'", cause: "cancelled", spans: []string{"command", "stage"}},
		{by: s.bob, script: "echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB'; sleep 5; exit 1", cause: "gpu_oom"},
		{by: s.bob, script: "srun " + hog + "; true", cause: "host_oom"},
		{by: s.bob, script: "#SBATCH --hold\ntrue", cause: "cancelled"},
	}
	for i, job := range jobs {
		jobs[i].id = job.by.Submit(job.script, "--mem=100")
	}
	killed, held := jobs[1].id, jobs[4].id
	s.await(schema.EventAlert, "alice", killed, schema.AlertKind, "nan")
	s.await(schema.EventSchedulerState, "alice", killed, schema.JobState, schema.StateRunning)
	s.await(schema.EventSchedulerState, "bob", held, schema.JobState, schema.StatePending)
	s.await(schema.EventVerdict, "bob", jobs[2].id, schema.Cause, jobs[2].cause)

	// These two end while the collector is down.
	s.Stop()
	s.alice.Run("scancel", "--full", "--signal=KILL", killed)
	s.bob.Run("scancel", held)
	s.alice.Wait(killed)
	s.Start()

	for _, job := range jobs {
		user := job.by.User
		s.await(schema.EventVerdict, user, job.id, schema.Cause, job.cause)
		assert.ElementsMatch(t, append(job.spans, "job", "queue"), s.trace(user, job.id), job.script)
		states := s.texts(schema.EventSchedulerState, user, job.id, schema.JobState)
		assert.Equal(t, schema.StateEnded, states[len(states)-1], job.script)
		uids := slices.DeleteFunc(s.texts("", user, job.id, schema.RecordUID), func(uid string) bool { return uid == "" })
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(uids))), len(uids), "nothing is said twice of: %s", job.script)
	}
	assert.Equal(t, []string{"hello"}, s.texts(schema.EventConsole, "alice", jobs[0].id, ""))
	assert.Len(t, s.events(schema.EventAlert, "alice", killed), 1)

	var names []string
	for _, batch := range s.sink.Metrics() {
		for _, resource := range batch.ResourceMetrics().All() {
			for _, metric := range resource.ScopeMetrics().At(0).Metrics().All() {
				names = append(names, metric.Name())
			}
		}
	}
	assert.Subset(t, names, []string{"process.cpu.time", "jgm.queue.jobs", "jgm.node.gpus", "jgm.partition.gpus", "jgm.reservation.nodes"})
}

func TestOneUserNeitherSpeaksForAnotherNorHoldsThemUp(t *testing.T) {
	s := newSite(t)
	mount := slowfs.Mount(t, filepath.Join(s.shared, "carol"), t.TempDir())
	mount.Hang()
	s.Until("the mount is hit", func() bool { return mount.Waiting() > 0 })

	private := otlpsink.NewSource("", "private", "private")
	s.service.Run("chmod", "600", s.service.Write("private.logs.jsonl", string(private.Line(1))))
	job := s.alice.Submit("jgm run -- sh -c 'echo mine; until [ -e go ]; do sleep 0.2; done'", "--mem=100")
	s.await(schema.EventConsole, "alice", job, "", "mine")
	assert.Error(t, s.bob.Command("ls", s.shared+"/alice").Run(), "users cannot read each other's runs")

	// Bob makes a run with the id of Alice's job, and fills it with all that is not his.
	forged := `{"resourceLogs":[{"resource":{"attributes":[{"key":"user.name","value":{"stringValue":"alice"}},` +
		`{"key":"jgm.job.id","value":{"stringValue":"` + job + `"}}]},"scopeLogs":[{"logRecords":[` +
		`{"eventName":"jgm.command.end","body":{"stringValue":"forged"},"attributes":[{"key":"process.exit.code","value":{"intValue":"9"}}]}]}]}]}`
	s.bob.Run("sh", "-ec", `cd "$JGM_DIR"; run=runs/lab/$1/0; mkdir -p $run recent
		ln -s "$2" $run/link.logs.jsonl; mkfifo $run/fifo.logs.jsonl
		ln -s "$3/alice/runs/lab/$1/0" runs/lab/$1/1; ln -s "$3/alice/runs/lab" runs/linked
		echo "$4" >$run/forged.logs.jsonl`, "sh", job, s.service.Path("private.logs.jsonl"), s.shared, forged)
	s.await(schema.EventCommandEnd, "bob", job, "", "forged")
	thief := s.bob.Submit(`sleep 3; ln -sf `+s.service.Path("private.logs.jsonl")+` out; sleep 3`, "--mem=100", "--output=out")
	s.bob.Submit("exec jgm run -- sh -c 'yes flood | head -c 50000000'", "--mem=100", "--output=/dev/null")

	s.alice.Write("go", "")
	s.await(schema.EventVerdict, "alice", job, schema.Cause, "completed")
	s.await(schema.EventVerdict, "bob", thief, schema.Cause, "completed")
	assert.Equal(t, []string{"completed"}, s.texts(schema.EventVerdict, "alice", job, schema.Cause))
	assert.Equal(t, []string{"mine"}, s.texts(schema.EventConsole, "alice", job, ""))
	assert.Len(t, s.events(schema.EventCommandEnd, "alice", job), 1)
	assert.False(t, slices.ContainsFunc(s.sink.Events(""), func(e otlpsink.Event) bool { return strings.Contains(e.Body().Str(), "of private") }))
	assert.Empty(t, s.service.Run("find", s.shared+"/alice", s.shared+"/bob", "-user", "nobody"), "the collector writes nothing there")
	s.Stop()
}
