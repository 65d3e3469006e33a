package wrapper

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func from(vars map[string]string) func(string) string {
	return func(name string) string { return vars[name] }
}

func TestSettings(t *testing.T) {
	standard, complaints := ReadSettings(from(nil))
	require.Empty(t, complaints)
	require.Equal(t, 10*time.Second, standard.sampleInterval(59*time.Minute))
	require.Equal(t, time.Minute, standard.sampleInterval(61*time.Minute))

	s, complaints := ReadSettings(from(map[string]string{"JGM_SINKS": "File, STDERR", "JGM_FSYNC": "Yes\r", "JGM_SAMPLE_S": "2.5", "JGM_HEARTBEAT_S": "1m", "JGM_HANG_S": "0"}))
	require.Empty(t, complaints)
	require.Equal(t, Settings{Files: true, Stderr: true, Fsync: true, Sample: 2500 * time.Millisecond, Heartbeat: time.Minute, EnvInclude: standard.EnvInclude}, s)
	require.Equal(t, 2500*time.Millisecond, s.sampleInterval(2*time.Hour))

	for _, bad := range []string{"JGM_SINKS=file,kafka", "JGM_DISABLED=maybe", "JGM_SAMPLE_S=0", "JGM_SAMPLE_S=NaN", "JGM_HEARTBEAT_S=-1", "JGM_HANG_S=1e99"} {
		name, value, _ := strings.Cut(bad, "=")
		s, complaints := ReadSettings(from(map[string]string{name: value}))
		require.Equal(t, standard, s)
		require.Len(t, complaints, 1)
		require.ErrorContains(t, complaints[0], name)
	}
}

func TestGitAgreesWithGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	dir := t.TempDir()
	git := func(args ...string) string {
		cmd := exec.Command("git", append([]string{"-c", "user.name=t", "-c", "user.email=t@example.org"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
		out, err := cmd.Output()
		require.NoError(t, err)
		return strings.TrimSpace(string(out))
	}
	git("init", "-b", "work/x")
	git("commit", "--allow-empty", "-m", "one")
	commit := git("rev-parse", "HEAD")
	require.Equal(t, Git{commit, "work/x"}, findGit(filepath.Join(dir, "deep", "down")))
	git("worktree", "add", "-b", "other", "tree")
	git("pack-refs", "--all")
	require.Equal(t, Git{commit, "other"}, findGit(filepath.Join(dir, "tree")))
	git("checkout", "--detach")
	require.Equal(t, Git{Commit: commit}, findGit(dir))
}

func TestContainer(t *testing.T) {
	require.Equal(t, Container{"apptainer", "/i.sif"}, FindContainer(from(map[string]string{"APPTAINER_CONTAINER": "/i.sif", "SINGULARITY_CONTAINER": "/i.sif"})))
}

func TestNameOf(t *testing.T) {
	for command, want := range map[string]string{
		"python -u src/train.py --x": "train.py", "python3 -m pkg.main": "pkg.main", "/bin/sleep 1": "sleep", "torchrun --x=a.py t.py": "t.py",
	} {
		require.Equal(t, want, nameOf(strings.Fields(command)))
	}
}
