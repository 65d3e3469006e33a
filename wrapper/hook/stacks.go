package hook

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/log"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// stackSignal is ignored by default, so it cannot kill a process that has
	// no handler any more, and no scheduler or checkpointing library uses it.
	stackSignal = unix.SIGURG
	// stackPatience is how long DumpStacks waits for a process that is stopped or in the kernel.
	stackPatience = 5 * time.Second
	// A dump has no end mark. It is whole when its process ends, or after this much silence.
	dumpSilence  = 300 * time.Millisecond
	crashSilence = 1500 * time.Millisecond

	crashHeading = "Fatal Python error: "
)

// crashSignals are faulthandler's words for the signals that it handles.
var crashSignals = []struct{ words, name string }{
	{"Segmentation fault", "SIGSEGV"},
	{"Aborted", "SIGABRT"},
	{"Bus error", "SIGBUS"},
	{"Illegal instruction", "SIGILL"},
	{"Floating", "SIGFPE"},
}

// stackPipe is where a program's signal handlers write. They cannot make JSON,
// and write a few bytes at a time, which a pipe holds better than a socket.
type stackPipe struct {
	fd          int // -1 if there is none
	text        []byte
	first, last time.Time
	reason      string        // of a request that has no answer yet
	answer      chan struct{} // closed by that answer
}

// adopt keeps the first descriptor that a program passes.
func (p *stackPipe) adopt(control []byte) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			if p.fd < 0 && unix.SetNonblock(fd, true) == nil {
				p.fd = fd
			} else {
				unix.Close(fd)
			}
		}
	}
}

func (p *stackPipe) read(buffer []byte, now time.Time) {
	for i := 0; p.fd >= 0 && i < readsPerTurn; i++ {
		n, err := unix.Read(p.fd, buffer)
		if n <= 0 {
			if err != unix.EAGAIN {
				p.close()
			}
			return
		}
		if len(p.text) == 0 {
			p.first = now
		}
		p.text, p.last = append(p.text, buffer[:n]...), now
		// The main thread comes last, so the middle is what goes.
		if over := len(p.text) - maxStackBytes; over > 0 {
			const gap = "\n[...]\n"
			p.text = append(append(p.text[:maxStackBytes/2], gap...), p.text[maxStackBytes/2+len(gap)+over:]...)
		}
	}
}

func (p *stackPipe) close() {
	if p.fd >= 0 {
		unix.Close(p.fd)
		p.fd = -1
	}
}

func (p *stackPipe) due() time.Time {
	switch {
	case len(p.text) == 0:
		return time.Time{}
	case bytes.HasPrefix(p.text, []byte(crashHeading)):
		return p.last.Add(crashSilence)
	}
	return p.last.Add(dumpSilence)
}

func (p *stackPipe) flush(s *session, from *program) {
	if len(p.text) == 0 {
		return
	}
	dump, crash, crashed := strings.Cut(text(p.text), crashHeading)
	if dump != "" {
		s.recordStack(from, p.first, cmp.Or(p.reason, schema.StackRequest), dump)
	}
	if crashed {
		s.recordStack(from, p.first, schema.StackCrash, crashHeading+crash)
	}
	if p.answer != nil {
		close(p.answer)
	}
	*p = stackPipe{fd: p.fd}
}

func (s *session) recordStack(from *program, at time.Time, reason, stack string) {
	e := record.Event{Name: schema.EventStack, Time: at, Body: "Stacks of " + from.String()}
	e.Attrs = append(e.Attrs, schema.StackReason.Of(reason), schema.Stack.Of(stack))
	if reason == schema.StackCrash {
		cause, _, _ := strings.Cut(strings.TrimPrefix(stack, crashHeading), "\n")
		e.Severity, e.Body = log.SeverityFatal, fmt.Sprintf("Crash of %s: %s", from, cause)
		for _, signal := range crashSignals {
			if strings.HasPrefix(cause, signal.words) {
				e.Attrs = append(e.Attrs, schema.SignalName.Of(signal.name))
			}
		}
	}
	s.emit(from, e)
}

// askForStacks returns a channel for each process that it signals.
func (l *loop) askForStacks(reason string) (answers []<-chan struct{}) {
	for _, c := range l.conns {
		// The pid is 0 for a process in a namespace that we cannot see into.
		if c.ended || c.worker || c.stacks.fd < 0 || c.pid <= 0 || unix.Kill(c.pid, stackSignal) != nil {
			continue
		}
		if c.stacks.answer == nil {
			c.stacks.answer = make(chan struct{})
		}
		c.stacks.reason = reason
		answers = append(answers, c.stacks.answer)
	}
	return answers
}
