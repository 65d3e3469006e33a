package slowfs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestHangHoldsUntilResumeOrKill(t *testing.T) {
	f := Mount(t, filepath.Join(t.TempDir(), "mnt"), t.TempDir())
	require.NoError(t, os.WriteFile(filepath.Join(f.Backing, "a"), []byte("text"), 0o644))
	f.Hang()
	hung := func() *exec.Cmd {
		cmd := exec.Command("grep", "-q", "text", filepath.Join(f.Dir, "a"))
		require.NoError(t, cmd.Start())
		require.Eventually(t, func() bool { return f.Waiting() == 1 }, time.Minute, time.Millisecond)
		return cmd
	}
	killed := hung()
	require.NoError(t, killed.Process.Kill())
	require.ErrorContains(t, killed.Wait(), "killed")

	patient := hung()
	f.Resume()
	require.NoError(t, patient.Wait())
	require.Positive(t, f.Requests())
}
