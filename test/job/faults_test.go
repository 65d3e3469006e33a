package job

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// withSmallDisk makes the folder "disk" a tmpfs of 256 kB for one script.
func withSmallDisk(s *shell, script string) string {
	s.write("inside", "mkdir -p disk && mount -t tmpfs -o size=256k tmpfs disk || exit\n"+script)
	if s.run(`unshare -rm true`).Status != 0 {
		s.t.Skip("this user cannot make a mount namespace")
	}
	return `unshare -rm bash inside`
}

func requireOneWarning(t *testing.T, out outcome, cause string) {
	t.Helper()
	require.Equal(t, "ok\n", out.Stdout)
	require.EqualValues(t, 3<<8, out.Status)
	require.Equal(t, 1, strings.Count(out.Stderr, "\n"), out.Stderr)
	require.Regexp(t, "^jgm: cannot write .*"+cause+".*JGM_DIR", out.Stderr)
}

func TestAnUnusableDirectoryCostsOneWarning(t *testing.T) {
	const job = `JGM_HEARTBEAT_S=0.05 exec $RUN bash -c 'sleep .3; echo ok; exit 3'`
	t.Run("missing", func(t *testing.T) {
		t.Parallel()
		requireOneWarning(t, newShell(t, "JGM_DIR=/proc/missing/jgm").run(job), "no such file")
	})
	t.Run("read-only", func(t *testing.T) {
		t.Parallel()
		s := newShell(t, "JGM_DIR=disk/jgm")
		requireOneWarning(t, s.run(withSmallDisk(s, "mount -o remount,bind,ro disk; "+job)), "read-only")
	})
	t.Run("full", func(t *testing.T) {
		t.Parallel()
		s := newShell(t, "JGM_DIR=disk/jgm")
		requireOneWarning(t, s.run(withSmallDisk(s, "cat /dev/zero >disk/fill 2>/dev/null; "+job)), "no space left")
	})
}

func TestRecordingResumesAfterAFullDisk(t *testing.T) {
	t.Parallel()
	s := newShell(t, "JGM_DIR=disk/jgm")
	s.run(withSmallDisk(s, `head -c 250k /dev/zero >disk/fill
		$RUN bash -c 'seq 100; until [ -s warning ]; do sleep .02; done; rm disk/fill
			until grep -qrs "stringValue.:.10[0]" disk; do sleep .02; done; echo last' 2>warning
		cp -r disk/jgm jgm`))
	require.Contains(t, s.file("warning"), "no space left")
	conform.Dir(t, s.root)
	require.Len(t, recorded.Bodies(t, s.root, schema.EventConsole), 101)
}

func TestAFullDiskUnderTheOutputIsToldAndSurvived(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	out := s.run(withSmallDisk(s, `$RUN bash -c 'seq 200000 2>/dev/null; exit 3' >disk/out`))
	require.EqualValues(t, 3<<8, out.Status)
	require.Equal(t, "jgm: cannot write the job's stdout: no space left on device; some of it is lost\n", out.Stderr)
}

func TestARemovedDirectoryIsMadeAgain(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	out := s.run(`$RUN bash -c 'until grep -qrs command.star[t] jgm; do sleep .02; done; mv jgm gone; echo after'`)
	require.Equal(t, "after\n", out.Stdout)
	require.Equal(t, []string{"after"}, recorded.Bodies(t, s.root, schema.EventConsole))
}

func TestAGigabyteLine(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	require.Equal(t, outcome{Stdout: "1000000006\n"}, s.run(`$RUN bash -c 'head -c 1000000000 /dev/zero; echo; echo last' | wc -c`))
	lines := recorded.Bodies(t, s.root, schema.EventConsole)
	require.Equal(t, "last", lines[len(lines)-1])
	require.True(t, strings.HasSuffix(lines[len(lines)-2], "[jgm: 999983616 more bytes]"))
	conform.Dir(t, s.root)
}

func TestAFloodKeepsItsLastLines(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	require.Equal(t, newShell(t).run(`seq 5000000 | cksum`), s.run(`$RUN seq 5000000 | cksum`))
	lines, end := recorded.Bodies(t, s.root, schema.EventConsole), s.one(schema.EventCommandEnd)
	require.Equal(t, "4999901", lines[len(lines)-100])
	kept := 0
	for _, line := range lines {
		if !strings.HasPrefix(line, "[jgm: ") {
			kept++
		}
	}
	require.EqualValues(t, 5000000-kept, end.Attr(schema.SkippedLines))
	require.EqualValues(t, 0, end.Attr(schema.Dropped))
}

func TestManyRanksOnANode(t *testing.T) {
	s := newShell(t, "SLURM_JOB_ID=9", "SLURM_CLUSTER_NAME=c", "SLURM_STEP_ID=0", "SLURM_NTASKS=256", "SLURM_STEP_NUM_TASKS=256")
	out := s.run(`mkfifo go; exec 3<>go
		for r in $(seq 0 255); do SLURM_PROCID=$r $RUN bash -c 'echo $SLURM_PROCID; read -r <&3' & done >>out
		until [ $(wc -l <out) = 256 ]; do sleep .1; done; seq 256 >&3; wait; sort -u out | wc -l`)
	require.Equal(t, outcome{Stdout: "256\n"}, out)
	require.Len(t, s.events(schema.EventCommandEnd), 256)
	runs, err := os.ReadDir(filepath.Join(s.root, "runs", "c"))
	require.NoError(t, err)
	require.Len(t, runs, 1)
}
