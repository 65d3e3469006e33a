package child

import (
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Forwarding says which of the wrapper's signals are passed on to the command.
type Forwarding string

// The ways of forwarding.
const (
	Auto   Forwarding = "auto" // those that the command has not got itself
	Always Forwarding = "always"
	Never  Forwarding = "never"
)

// ParseForwarding reads one of the three names.
func ParseForwarding(text string) (Forwarding, error) {
	f := Forwarding(strings.ToLower(strings.TrimSpace(text)))
	if f != Auto && f != Always && f != Never {
		return Auto, fmt.Errorf("%q is not auto, always or never", text)
	}
	return f, nil
}

// The wrapper cannot tell these from the ones that its own work causes. TTIN
// and TTOU stop the whole group by themselves, and 32 to 34 are libc's.
var notForwarded = []syscall.Signal{
	unix.SIGKILL, unix.SIGSTOP, unix.SIGCHLD, unix.SIGURG, unix.SIGPROF, unix.SIGPIPE, unix.SIGXFSZ,
	unix.SIGTTIN, unix.SIGTTOU, 32, 33, 34,
}

// catch takes the signals to forward: before the command starts those that it
// is not to ignore, afterwards the others, since it may yet handle them.
func (c *Child) catch(started bool) {
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		if inheritedIgnored(sig) == started && !slices.Contains(notForwarded, sig) {
			signal.Notify(c.signals, sig)
		}
	}
	if started {
		signal.Ignore(unix.SIGPIPE) // else Go dies of a warning to a closed stderr
	}
}

// Observer hears of what happens while the command runs. Its calls must not block.
type Observer struct {
	Arrived  func(sig syscall.Signal) // before the signal is passed on
	Handled  func(sig syscall.Signal, at time.Time, forwarded bool)
	Stopping func() // before the wrapper stops, as the command has
}

// Result is how the command ended.
type Result struct {
	Status syscall.WaitStatus
	Usage  syscall.Rusage // with that of the children that it waited for
	At     time.Time
}

// stopWindow is how soon after a TSTP the command's stop is taken for its answer.
const stopWindow = 5 * time.Second

// Wait forwards signals until the command ends. No signal makes it give up: a
// second TERM is how Slurm says it once.
func (c *Child) Wait(o Observer) Result {
	defer c.witness.stop()
	changes := make(chan Result)
	go c.reap(changes)
	var suspend time.Time // when a TSTP came that has not stopped the wrapper yet
	for {
		select {
		case r := <-changes:
			if !r.Status.Stopped() {
				c.reportLate(o, r)
				return r
			}
		case s := <-c.signals:
			sig := s.(syscall.Signal)
			c.handle(o, sig)
			switch sig {
			case unix.SIGTSTP:
				suspend = time.Now()
			case unix.SIGCONT:
				suspend = time.Time{}
			}
		}
		// A shell waits for the wrapper to stop. But a command that someone
		// stopped by its pid will be continued by its pid, so then it must not.
		if time.Since(suspend) < stopWindow && c.stopped() {
			o.Stopping()
			if suspend = (time.Time{}); c.stopped() {
				raise(unix.SIGTSTP)
			}
		}
	}
}

func (c *Child) handle(o Observer, sig syscall.Signal) {
	at := time.Now()
	o.Arrived(sig)
	forward := c.forward == Always
	if c.forward == Auto {
		// A command that has left the group, as timeout(1) does, misses the group's signals.
		group, err := unix.Getpgid(c.PID)
		forward = !c.witness.saw(sig, at) || err == nil && group != unix.Getpgrp()
	}
	o.Handled(sig, at, forward && unix.Kill(c.PID, sig) == nil)
}

// reportLate tells of signals that killed the command before the wrapper got to its own copy.
func (c *Child) reportLate(o Observer, r Result) {
	// Go hands a signal over by way of two goroutines, which takes a moment.
	var grace time.Duration
	if r.Status != 0 && c.witness.sawAny() {
		grace = 100 * time.Millisecond
	}
	for len(c.signals) > 0 || grace > 0 {
		select {
		case sig := <-c.signals:
			o.Handled(sig.(syscall.Signal), r.At, false)
		case <-time.After(grace + time.Millisecond):
		}
		grace = 0
	}
}

// Interrupted waits for a signal that would have ended the command. It is for
// the time after Wait, when only output is left to deliver.
func (c *Child) Interrupted() {
	for {
		switch sig := (<-c.signals).(syscall.Signal); sig {
		case unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM:
			if !inheritedIgnored(sig) {
				return
			}
		}
	}
}

func (c *Child) reap(changes chan<- Result) {
	for {
		var r Result
		_, err := syscall.Wait4(c.PID, &r.Status, unix.WUNTRACED, &r.Usage)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			r.Status = 255 << 8
		}
		r.At = time.Now()
		if changes <- r; !r.Status.Stopped() {
			return
		}
	}
}

func (c *Child) stopped() bool {
	proc, err := procfs.NewProc(c.PID)
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.State == "T"
}
