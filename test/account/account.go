// Package account runs the real jgm in a fresh home, on a machine without a
// scheduler, for tests of the agent and the commands around it.
package account

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

// patience is how long anything may take on a loaded machine.
const patience = 3 * time.Minute

// Account is a home directory and an environment.
type Account struct {
	Home string
	// Dir is JGM_DIR.
	Dir string
	// Env is the whole environment but for JGM_DIR. PATH holds only what Program has made.
	Env []string

	t testing.TB
}

// New returns an account in which nothing is saved.
func New(t testing.TB) *Account {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "bin"), 0o755))
	return &Account{Home: home, Dir: filepath.Join(home, "jgm"), Env: []string{"HOME=" + home, "PATH=" + home + "/bin"}, t: t}
}

// Program puts a shell script on PATH.
func (a *Account) Program(name, script string) {
	// Were this process to write it, a parallel test's fork could hold it open: ETXTBSY.
	cmd := exec.Command("/bin/sh", "-c", `cat >"$0" && chmod 755 "$0"`, filepath.Join(a.Home, "bin", name))
	cmd.Stdin = strings.NewReader("#!/bin/sh\nPATH=/usr/bin:/bin\n" + script + "\n")
	require.NoError(a.t, cmd.Run())
}

// Command prepares a run of jgm.
func (a *Account) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(build.Jgm(a.t), args...)
	cmd.Dir, cmd.Env = a.Home, append(slices.Clone(a.Env), "JGM_DIR="+a.Dir)
	return cmd
}

// Try runs jgm, and returns all that it printed and its exit status.
func (a *Account) Try(args ...string) (string, int) {
	a.t.Helper()
	cmd := a.Command(args...)
	out, err := cmd.CombinedOutput()
	require.NotNil(a.t, cmd.ProcessState, "%v", err)
	return string(out), cmd.ProcessState.ExitCode()
}

// Run runs jgm, which must succeed, and returns all that it printed.
func (a *Account) Run(args ...string) string {
	a.t.Helper()
	out, status := a.Try(args...)
	require.Zero(a.t, status, "jgm %q: %s", args, out)
	return out
}

// Fail runs jgm, which must fail, and returns all that it printed.
func (a *Account) Fail(args ...string) string {
	a.t.Helper()
	out, status := a.Try(args...)
	require.Positive(a.t, status, "jgm %q: %s", args, out)
	return out
}

// Until waits for a condition.
func (a *Account) Until(what string, holds func() bool) {
	a.t.Helper()
	for deadline, pause := time.Now().Add(patience), time.Millisecond; !holds(); pause = min(2*pause, 200*time.Millisecond) {
		require.True(a.t, time.Now().Before(deadline), "waited in vain until %s", what)
		time.Sleep(pause)
	}
}

// UntilStatus waits until `jgm agent status` says something.
func (a *Account) UntilStatus(text string) {
	a.t.Helper()
	a.Until("the status says "+text, func() bool {
		out, _ := a.Try("agent", "status")
		return strings.Contains(out, text)
	})
}

// UntilWatching waits for an agent's first start, before which nothing is news.
func (a *Account) UntilWatching() {
	a.t.Helper()
	a.Until("the agent watches", func() bool {
		indexes, _ := filepath.Glob(filepath.Join(a.Dir, "state/watch/*/watch/all"))
		return slices.ContainsFunc(indexes, func(path string) bool {
			text, _ := os.ReadFile(path)
			return json.Valid(text)
		})
	})
}

// Process is a jgm in the background.
type Process struct {
	PID int

	t      testing.TB
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start starts jgm, and kills it when the test ends.
func (a *Account) Start(args ...string) *Process {
	a.t.Helper()
	log, err := os.CreateTemp(a.Home, "log")
	require.NoError(a.t, err)
	defer log.Close()
	p := &Process{t: a.t, cmd: a.Command(args...), log: log.Name(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	require.NoError(a.t, p.cmd.Start())
	p.PID = p.cmd.Process.Pid
	go func() {
		_ = p.cmd.Wait() // Wait looks at the status.
		close(p.exited)
	}()
	a.t.Cleanup(func() {
		alive := p.cmd.Process.Signal(syscall.Signal(0)) == nil
		if p.Kill(); alive && a.t.Failed() {
			a.t.Logf("jgm %q printed:\n%s", args, p.Log())
		}
	})
	return p
}

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended.
	p.Wait()
}

// Stop sends SIGTERM, and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	require.Zero(p.t, p.Wait())
}

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatal("jgm does not end")
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log returns what the process has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}
