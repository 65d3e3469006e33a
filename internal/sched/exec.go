package sched

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Limits on each of a scheduler's commands.
const (
	DefaultTimeout = 30 * time.Second
	MaxOutput      = 512 << 20
)

// Command is one call of a scheduler's program.
type Command struct {
	Name string
	Args []string
	// Env is added to the environment, after the variables that begin with
	// one of Unset are taken out of it.
	Env   []string
	Unset []string
}

// Runner runs a command and returns its standard output, also when it fails.
// A command that ran and failed gives an *ExitError.
type Runner func(context.Context, Command) (string, error)

// ExitError is a command's own report of failure.
type ExitError struct {
	Name   string
	Status int
	Stderr string
}

func (e *ExitError) Error() string {
	if said := strings.Join(strings.Fields(e.Stderr), " "); said != "" {
		return fmt.Sprintf("%s failed: %.300q", e.Name, said)
	}
	return fmt.Sprintf("%s failed with status %d", e.Name, e.Status)
}

// Said reports whether err is from a command that failed with one of these
// phrases, in any letter case.
func Said(err error, phrases ...string) bool {
	exit, ok := errors.AsType[*ExitError](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(strings.ToLower(exit.Stderr), strings.ToLower(phrase))
	})
}

// Exec returns the Runner that starts real programs from PATH, and kills each
// with its children after the time-out. Zero is DefaultTimeout.
func Exec(timeout time.Duration) Runner {
	if timeout <= 0 {
		timeout = DefaultTimeout
	}
	return bounded(timeout, MaxOutput)
}

func bounded(timeout time.Duration, maxOutput int) Runner {
	return func(ctx context.Context, c Command) (string, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, timeout,
			fmt.Errorf("no answer within %s: %w", timeout, context.DeadlineExceeded))
		defer cancel()
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)

		type result struct {
			out string
			err error
		}
		done := make(chan result, 1)
		go func() {
			out, err := execute(ctx, c, maxOutput, stop)
			done <- result{out, err}
		}()
		// A program on a hung mount neither starts nor dies, so it is not waited for.
		select {
		case r := <-done:
			if ctx.Err() == nil {
				return r.out, r.err
			}
		case <-ctx.Done():
			select {
			case <-done:
			case <-time.After(pipeGrace):
			}
		}
		return "", fmt.Errorf("%s: %w", c.Name, context.Cause(ctx))
	}
}

// pipeGrace is how long a command's output may stay open after it has ended.
const pipeGrace = 2 * time.Second

func execute(ctx context.Context, c Command, maxOutput int, stop context.CancelCauseFunc) (string, error) {
	cmd := exec.CommandContext(ctx, c.Name, c.Args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return slices.ContainsFunc(c.Unset, func(prefix string) bool { return strings.HasPrefix(v, prefix) })
	})
	cmd.Env = append(append(cmd.Env, "LC_ALL=C"), c.Env...)
	// Sites wrap these programs in scripts, whose children have to go too.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = pipeGrace
	stdout := &capped{room: maxOutput, full: func() { stop(fmt.Errorf("more than %d MiB of output", maxOutput>>20)) }}
	stderr := &capped{room: 64 << 10, full: func() {}}
	cmd.Stdout, cmd.Stderr = stdout, stderr

	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return stdout.text(), &ExitError{Name: c.Name, Status: exit.ExitCode(), Stderr: stderr.text()}
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("cannot run %s: %w", c.Name, err)
	}
	return stdout.text(), nil
}

// capped keeps what is written to it while there is room. It keeps pieces,
// since a growing buffer would take several times the output's size.
type capped struct {
	pieces []string
	room   int
	full   func()
}

func (c *capped) Write(p []byte) (int, error) {
	if c.room -= len(p); c.room < 0 {
		c.full()
	} else {
		c.pieces = append(c.pieces, string(p))
	}
	return len(p), nil
}

func (c *capped) text() string { return strings.Join(c.pieces, "") }
