package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const systemPath = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"

// Login is one user on a lab's login node, with a fresh home. Its methods fail
// the test when something goes wrong.
type Login struct {
	User string
	UID  int
	GID  int
	// Home is the user's home and working directory. It is kept when the test fails.
	Home string
	// Env is the whole environment of commands and jobs; append to it. It
	// sets JGM_DIR to Home/jgm and puts Home/bin first on PATH.
	Env []string

	t       testing.TB
	cluster *Cluster
}

// Login logs in as alice, as bob (Slurm only), or as root to administer the lab.
func (c *Cluster) Login(t testing.TB, name string) *Login {
	t.Helper()
	account, err := user.Lookup(name)
	require.NoError(t, err)
	l := &Login{User: name, t: t, cluster: c}
	l.UID, _ = strconv.Atoi(account.Uid)
	l.GID, _ = strconv.Atoi(account.Gid)
	l.Home, err = os.MkdirTemp(filepath.Join(c.dir, "work"), name+"-")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s's files are in %s", name, l.Home)
			return
		}
		_ = os.RemoveAll(l.Home) // a job that is being cancelled may still write there
	})
	require.NoError(t, os.Chmod(l.Home, 0o755))
	require.NoError(t, os.Chown(l.Home, l.UID, l.GID))
	require.NoError(t, os.Mkdir(l.Path("bin"), 0o755))
	l.Env = append([]string{
		"HOME=" + l.Home, "USER=" + name, "LOGNAME=" + name, "LANG=C.UTF-8",
		"PATH=" + l.Path("bin") + ":" + systemPath, "JGM_DIR=" + l.Path("jgm"),
	}, c.Env...)
	return l
}

// Path returns a path below Home.
func (l *Login) Path(parts ...string) string {
	return filepath.Join(append([]string{l.Home}, parts...)...)
}

// Install copies programs into Home/bin, since the user may not be able to
// reach the checkout. It returns the path of the first.
func (l *Login) Install(programs ...string) string {
	l.t.Helper()
	// Were this process to write them, a parallel test's fork could hold them open: ETXTBSY.
	out, err := exec.Command("/usr/bin/install", slices.Concat([]string{"-t", l.Path("bin")}, programs)...).CombinedOutput()
	require.NoError(l.t, err, "%s", out)
	return l.Path("bin", filepath.Base(programs[0]))
}

// Write creates an executable file below Home that the user owns, and returns its path.
func (l *Login) Write(name, text string) string {
	l.t.Helper()
	cmd := l.Command("sh", "-c", `mkdir -p "${0%/*}" && cat >"$0" && chmod 755 "$0"`, l.Path(name))
	cmd.Stdin = strings.NewReader(text)
	l.output(cmd)
	return l.Path(name)
}

// Command prepares a command that runs as the user in Home, found on the
// user's PATH. It leads a process group, which is killed when the test ends.
func (l *Login) Command(name string, args ...string) *exec.Cmd {
	return l.command(l.t.Context(), name, args...)
}

func (l *Login) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	argv := append([]string{
		"/usr/bin/setpriv", "--reuid", l.User, "--regid", strconv.Itoa(l.GID), "--init-groups", name,
	}, args...)
	if l.cluster.kind == "oar" {
		outer := firstNumber(l.t, filepath.Join(l.cluster.dir, "run/lab"))
		inner := firstNumber(l.t, fmt.Sprintf("/proc/%d/task/%d/children", outer, outer))
		argv = append([]string{"/usr/bin/nsenter", "-t", strconv.Itoa(inner), "-n", "-u", "-p", "-m", "--wdns=" + l.Home}, argv...)
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	// Without PWD, oarsub fails and blames the syntax.
	cmd.Dir, cmd.Env = l.Home, append(slices.Clone(l.Env), "PWD="+l.Home)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Run runs a command that must succeed, and returns its standard output.
func (l *Login) Run(name string, args ...string) string {
	l.t.Helper()
	return l.output(l.Command(name, args...))
}

func (l *Login) output(cmd *exec.Cmd) string {
	l.t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(l.t, err, "%s\n%s%s", cmd, out, &stderr)
	return string(out)
}
