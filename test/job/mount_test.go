package job

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/recorded"
	"github.com/jobgpumonitor/jgm/test/slowfs"
)

// onMount returns a shell whose JGM_DIR is on a mount that the test can hang.
func onMount(t *testing.T) (*shell, *slowfs.FS) {
	mount := slowfs.Mount(t, filepath.Join(t.TempDir(), "mnt"), t.TempDir())
	s := newShell(t, "JGM_DIR="+filepath.Join(mount.Dir, "jgm"))
	s.root = filepath.Join(mount.Backing, "jgm")
	return s, mount
}

func TestAMountThatHangsFromTheStart(t *testing.T) {
	t.Parallel()
	s, mount := onMount(t)
	mount.Hang()
	requireOneWarning(t, s.run(`exec $RUN bash -c 'echo ok; exit 3'`), "")
}

func TestAMountThatHangsLaterHoldsUpNoOutput(t *testing.T) {
	t.Parallel()
	s, mount := onMount(t)
	_, wait := s.start(`exec $RUN bash -c 'until [ -e go ]; do sleep .02; done; seq 300000; exit 3' > >(tail -n 1 | sed s/300000/ok/)`)
	s.until("the start", func() bool { return len(s.events(schema.EventCommandStart)) > 0 })
	mount.Hang()
	s.write("go", "")
	requireOneWarning(t, wait(), "")
}

func TestRecordingResumesAfterAHang(t *testing.T) {
	t.Parallel()
	s, mount := onMount(t)
	mount.Hang()
	_, wait := s.start(`exec $RUN bash -c 'seq 1000; until [ -e go ]; do sleep .02; done' >out`)
	s.until("the output, and a write that hangs", func() bool { return len(s.file("out")) == 3893 && mount.Waiting() > 0 })
	mount.Resume()
	s.write("go", "")
	require.Zero(t, wait().Status)
	require.Len(t, recorded.Bodies(t, s.root, schema.EventConsole), 1000)
	conform.Dir(t, s.root)
}
