package console

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/jobgpumonitor/jgm/wrapper/child"
)

const (
	quietBytes = 64 << 10 // the size of a pipe
	// floodBytes is what a pipe grows to once it has been seen full. It does not
	// start so: past 64 MB in all, the kernel gives a user's new pipes one page.
	floodBytes = 256 << 10
	// linger is how long after the command's end its children may take to close a stream.
	linger = 100 * time.Millisecond
)

// A pump copies one stream from the command to where it was meant to go.
type pump struct {
	from, to   int
	forCommand int
	wake       int // an eventfd, for finish
	name       string
	terminal   *terminal // nil for a pipe
	transcript *transcript
	warn       func(error)

	buffer []byte
	warned bool
}

func newPump(to int, name string, t *transcript, warn func(error)) (*pump, error) {
	p := &pump{to: to, name: name, transcript: t, warn: warn, buffer: make([]byte, quietBytes)}
	var err error
	if p.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return nil, err
	}
	if term.IsTerminal(to) {
		if p.terminal, p.forCommand, err = openTerminal(to); err != nil {
			return nil, err
		}
		p.from = p.terminal.master
	} else {
		var ends [2]int
		if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return nil, err
		}
		p.from, p.forCommand = ends[0], ends[1]
	}
	return p, unix.SetNonblock(p.from, true)
}

func (p *pump) finish() { _, _ = unix.Write(p.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

func (p *pump) run() {
	// Closing passes an end on in either direction: the command gets its
	// SIGPIPE when the reader has gone, and the reader its EOF.
	defer func() {
		p.transcript.close()
		if p.terminal == nil {
			_ = unix.Close(p.from)
		}
		if p.to == 1 && p.terminal == nil {
			child.Release(1)
		}
	}()
	fds := []unix.PollFd{{Fd: int32(p.from), Events: unix.POLLIN}, {Fd: int32(p.to)}, {Fd: int32(p.wake), Events: unix.POLLIN}}
	for fds[2].Revents == 0 {
		if _, err := unix.Poll(fds, -1); err != nil {
			continue
		}
		if fds[0].Revents != 0 {
			if _, open := p.step(); !open {
				return
			}
		}
		if fds[1].Revents != 0 {
			if p.terminal == nil {
				return
			}
			fds[1].Fd = -1 // hung up; what the command does about that is up to it
		}
	}
	if p.drain() {
		p.handOver()
	}
}

// drain passes on what the command left, and reports whether some child of its
// still holds the stream. One that keeps writing does not hold the exit.
func (p *pump) drain() (open bool) {
	fds := []unix.PollFd{{Fd: int32(p.from), Events: unix.POLLIN}}
	left, deadline := 1<<20, time.Now().Add(linger) // no pipe holds more, unless root grew it
	for {
		n, open := p.step()
		if !open {
			return false
		}
		left -= n
		wait := time.Until(deadline)
		if wait <= 0 && (n == 0 || left <= 0) {
			return true
		}
		if n == 0 {
			_, _ = unix.Poll(fds, int(wait.Milliseconds())+1)
		}
	}
}

// step moves one read's worth.
func (p *pump) step() (n int, open bool) {
	n, err := unix.Read(p.from, p.buffer)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return 0, true
	}
	if n <= 0 {
		return 0, false // a terminal says EIO
	}
	data := p.buffer[:n]
	if p.terminal != nil {
		data = p.terminal.unpack(data)
	} else if n == quietBytes && len(p.buffer) == quietBytes {
		_, _ = unix.FcntlInt(uintptr(p.from), unix.F_SETPIPE_SZ, floodBytes)
		p.buffer = make([]byte, floodBytes)
	}
	p.transcribe(data)
	err = writeAll(p.to, data)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return n, false
	}
	// A pipe cannot hand ENOSPC back to the command, and closing it would kill
	// even one that does not care.
	if err != nil && !p.warned && p.terminal == nil {
		p.warned = true
		err = fmt.Errorf("cannot write the job's %s: %w; some of it is lost", p.name, err)
		p.warn(err)
		p.transcribe([]byte("jgm: " + err.Error() + "\n"))
	}
	return n, true
}

// transcribe lets no fault in recording stop the output.
func (p *pump) transcribe(data []byte) {
	defer func() { _ = recover() }()
	p.transcript.write(data)
}

func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		switch {
		case errors.Is(err, unix.EAGAIN): // the caller left it non-blocking
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1)
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		default:
			data = data[n:]
		}
	}
	return nil
}
