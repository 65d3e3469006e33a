package job

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

const patience = time.Minute

// shell runs bash scripts in a folder of its own, where $RUN is "jgm run --".
type shell struct {
	t        *testing.T
	dir, jgm string
	root     string // JGM_DIR
	env      []string
}

func newShell(t *testing.T, env ...string) *shell {
	dir := t.TempDir()
	s := &shell{t: t, dir: dir, jgm: build.Jgm(t), root: filepath.Join(dir, "jgm")}
	s.env = append([]string{"PATH=/usr/bin:/bin", "SLURM_CONF=/dev/null", "HOME=" + dir, "JGM_DIR=" + s.root, "JGM=" + s.jgm, "RUN=" + s.jgm + " run --"}, env...)
	return s
}

func (s *shell) command(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-c", script)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, s.env, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

type outcome struct {
	Stdout, Stderr string
	Status         syscall.WaitStatus
}

// start returns the script's pid, which is its process group too, and a way to wait for it.
func (s *shell) start(script string) (int, func() outcome) {
	var stdout, stderr bytes.Buffer
	cmd := s.command(script)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(s.t, cmd.Start())
	kill := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	watchdog := time.AfterFunc(2*patience, kill)
	s.t.Cleanup(func() {
		if watchdog.Stop() && cmd.ProcessState == nil {
			kill()
		}
	})
	return cmd.Process.Pid, func() outcome {
		_ = cmd.Wait()
		return outcome{stdout.String(), stderr.String(), cmd.ProcessState.Sys().(syscall.WaitStatus)}
	}
}

func (s *shell) run(script string) outcome {
	_, wait := s.start(script)
	return wait()
}

func (s *shell) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(data)
}

func (s *shell) write(name, text string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o700))
}

func (s *shell) until(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}

func (s *shell) events(names ...string) []recorded.Event {
	return recorded.Events(s.t, s.root, names...)
}

func (s *shell) one(name string) recorded.Event {
	s.t.Helper()
	events := s.events(name)
	require.Len(s.t, events, 1, name)
	return events[0]
}
