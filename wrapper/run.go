// Package wrapper is `jgm run`: it runs a command as if nothing stood around
// it, and records its start, output, usage and end.
package wrapper

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/jobgpumonitor/jgm/wrapper/child"
	"github.com/jobgpumonitor/jgm/wrapper/console"
)

// Options are the flags of `jgm run`.
type Options struct {
	Args          []string
	Name          string
	Forward       child.Forwarding
	NoConsole     bool
	NoAuto        bool
	KeepBuffering bool
	NoPush        bool
	// Summary, if set, gives the closing words for the run in that folder.
	Summary func(runDir string) string
}

// Run runs the command and ends the process as the command ended.
func Run(opts Options) {
	s := prepare(opts)
	if s == nil {
		failure := child.Exec(opts.Args, os.Environ())
		say(failure)
		os.Exit(failure.Status())
	}
	if !opts.NoConsole && !interactiveShell(opts.Args) {
		s.console.Tap(console.Options{Emit: s.rec.Emit, Masker: s.rec.Masker(), Warn: say})
	}
	c, failure := child.Start(child.Command{
		Args: opts.Args, Env: s.environ(), Stdout: s.console.Stdout, Stderr: s.console.Stderr, Forward: opts.Forward,
	})
	if failure != nil {
		say(failure)
		status := syscall.WaitStatus(failure.Status() << 8)
		guard(func() { s.recordFailure(failure, status) })
		child.ExitLike(status)
	}
	guard(func() { s.begin(c.PID) })
	s.console.Start()

	result := c.Wait(child.Observer{
		Arrived: s.keepSize,
		Handled: s.recordSignal,
		// A full-screen program puts the terminal in order before it stops.
		Stopping: func() { time.Sleep(50 * time.Millisecond) },
	})
	s.awaitOutput(c)
	guard(func() { s.end(ending{status: &result.Status, rusage: &result.Usage, at: result.At}) })
	child.ExitLike(result.Status)
}

// prepare returns nil when the command is to run with no wrapper at all.
func prepare(opts Options) (s *recording) {
	guard(func() {
		settings, complaints := ReadSettings(os.Getenv)
		if settings.Disabled {
			return
		}
		job := FindJob(opts.Name, opts.Args)
		if job.nested() {
			return
		}
		for _, complaint := range complaints {
			say(complaint)
		}
		s = newRecording(opts, settings, job)
	})
	return s
}

// interactiveShell reports whether the command is a shell that will do job
// control, for which it needs stderr to be its controlling terminal.
func interactiveShell(args []string) bool {
	shells := []string{"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"}
	flags := []string{"-i", "-l", "-il", "-li", "--login", "--norc", "--noprofile"}
	return term.IsTerminal(0) && slices.Contains(shells, filepath.Base(args[0])) &&
		!slices.ContainsFunc(args[1:], func(arg string) bool { return !slices.Contains(flags, arg) })
}

// keepSize follows the real terminal's size. The command may have asked for the
// size before that, so the group is told again.
func (s *recording) keepSize(sig syscall.Signal) {
	if (sig == unix.SIGWINCH || sig == unix.SIGCONT) && s.console.Resize() {
		_ = unix.Kill(0, unix.SIGWINCH)
	}
}

// awaitOutput waits for the reader of the command's output, unless told to end.
func (s *recording) awaitOutput(c *child.Child) {
	defer s.console.Close()
	delivered, interrupted := s.console.Finish(), make(chan struct{})
	go func() {
		c.Interrupted()
		time.Sleep(time.Second)
		close(interrupted)
	}()
	select {
	case <-delivered:
	case <-interrupted:
	}
}
