package hook

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pause is how long messages gather after some were read. A reader that
	// waited on the socket would make each sender pay for waking it, and each
	// turn costs more than the messages of a training step do.
	pause = 250 * time.Millisecond
	// The pause is short, and nothing ends it, while programs come and go, and after
	// a turn that read floodBytes, lest the sockets fill.
	floodBytes = 16 << 10
	shortPause = 10 * time.Millisecond
	// readsPerTurn lets one connection empty a full socket, and then the next have its turn.
	readsPerTurn = 8
)

// loop reads all connections on one goroutine, oldest first, so that messages
// from one short-lived sender after another keep their order.
type loop struct {
	listener int
	wake     int // an eventfd
	done     chan struct{}

	mu       *sync.Mutex
	session  *session
	conns    []*conn
	polled   []unix.PollFd
	buffer   []byte
	control  []byte
	parser   parser
	pace     pace
	received int // bytes
}

// conn is one program's connection.
type conn struct {
	*program
	fd       int
	partial  []byte // a line that has no end yet
	skipping bool   // that line is too long
	ended    bool
	stacks   stackPipe
}

func newLoop(listener int, mu *sync.Mutex, session *session) (*loop, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	return &loop{listener: listener, wake: wake, done: make(chan struct{}), mu: mu, session: session}, nil
}

func (l *loop) stop() {
	l.pace.until.Store(new(time.Now().Add(lastPatience)))
	_, _ = unix.Write(l.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0})
}

func (l *loop) run() {
	defer close(l.done)
	defer unix.Close(l.wake)
	for wait, due := time.Duration(0), (time.Time{}); ; {
		switch wait {
		case shortPause:
			l.poll(time.Now().Add(wait), 0)
		case pause: // until a program comes or goes
			l.poll(time.Now().Add(wait), unix.POLLRDHUP)
		}
		stopping := l.poll(due, unix.POLLIN)

		l.mu.Lock()
		now := time.Now()
		wait = l.turn(now, stopping)
		due = l.flush(now)
		if stopping {
			l.session.end(now)
		}
		l.mu.Unlock()
		if stopping {
			return
		}
	}
}

// poll waits until due, or for ever if that is zero. If events are given, those
// of a connection end the wait, and so does a new one. Stacks always do, as the
// time of a crash tells which rank failed first.
func (l *loop) poll(due time.Time, events int16) (stopping bool) {
	watch := func(fd int, events int16) {
		if events == 0 {
			fd = -1
		}
		l.polled = append(l.polled, unix.PollFd{Fd: int32(fd), Events: events})
	}
	l.polled = l.polled[:0]
	watch(l.wake, unix.POLLIN)
	if events == 0 {
		watch(l.listener, 0)
	} else {
		watch(l.listener, unix.POLLIN)
	}
	for _, c := range l.conns {
		watch(c.fd, events)
		watch(c.stacks.fd, unix.POLLIN)
	}
	timeout := -1
	if !due.IsZero() {
		timeout = max(0, int(time.Until(due).Milliseconds())+1)
	}
	if _, err := unix.Poll(l.polled, timeout); err != nil && !errors.Is(err, unix.EINTR) {
		time.Sleep(shortPause)
	}
	return l.polled[0].Revents != 0
}

// turn reads what has come, and returns how long to pause before the next.
func (l *loop) turn(now time.Time, last bool) time.Duration {
	known, before, changed := len(l.conns), l.received, false
	if last || l.polled[1].Revents != 0 {
		changed = true
		l.accept()
	}
	behind := false
	for i, c := range l.conns {
		if !last && i < known && l.polled[2+2*i].Revents|l.polled[3+2*i].Revents == 0 {
			continue
		}
		if last {
			// What is in the socket can still be read; a sender that lives on gets EPIPE.
			_ = unix.Shutdown(c.fd, unix.SHUT_RD)
		}
		more := l.read(c, now)
		for last && more {
			more = l.read(c, now)
		}
		behind = behind || more
		c.stacks.read(l.buffer, now)
		if c.ended || last {
			c.ended, changed = true, true
			l.hangUp(c, now)
		}
	}
	l.conns = slices.DeleteFunc(l.conns, func(c *conn) bool { return c.ended })
	switch {
	case behind:
		return 0
	case changed || l.received-before >= floodBytes:
		return shortPause
	case l.received > before:
		return pause
	}
	return 0
}

func (l *loop) accept() {
	for range unix.SOMAXCONN {
		fd, _, err := unix.Accept4(l.listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err != nil {
			return
		}
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil || len(l.conns) >= maxConnections {
			l.session.rec.Drop(1)
			unix.Close(fd)
			continue
		}
		if l.buffer == nil {
			l.buffer, l.control = make([]byte, 64<<10), make([]byte, unix.CmsgSpace(4))
		}
		l.conns = append(l.conns, &conn{program: l.session.newProgram(int(peer.Pid)), fd: fd, stacks: stackPipe{fd: -1}})
	}
}

// read reports whether the connection may hold more.
func (l *loop) read(c *conn, now time.Time) (more bool) {
	for range readsPerTurn {
		n, control, _, _, err := unix.Recvmsg(c.fd, l.buffer, l.control, unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EAGAIN) {
			return false
		}
		if err != nil || n == 0 {
			c.ended = true
			return false
		}
		if control > 0 {
			c.stacks.adopt(l.control[:control])
		}
		l.received += n
		l.split(c, l.buffer[:n], now)
		l.pace.keep(l.session.rec, n)
	}
	return true
}

func (l *loop) split(c *conn, data []byte, now time.Time) {
	for piece := range bytes.Lines(data) {
		whole := piece[len(piece)-1] == '\n'
		if !c.skipping && len(c.partial)+len(piece) > MaxMessageBytes {
			c.partial, c.skipping = nil, true
			l.session.refuse(errTooLong, now)
		}
		switch {
		case c.skipping:
			c.skipping = !whole
		case !whole:
			c.partial = append(c.partial, piece...)
		case c.partial != nil:
			l.take(c, append(c.partial, piece...), now)
			c.partial = nil
		default:
			l.take(c, piece, now)
		}
	}
}

func (l *loop) take(c *conn, line []byte, now time.Time) {
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); len(line) == 0 {
		return
	}
	m, err := l.parser.parse(line)
	if err == nil {
		err = l.session.handle(c.program, m, now)
	}
	if err != nil {
		l.session.refuse(err, now)
	}
}

func (l *loop) hangUp(c *conn, now time.Time) {
	l.take(c, c.partial, now) // printf leaves out the last newline
	c.stacks.flush(l.session, c.program)
	c.stacks.close()
	l.session.leave(c.program, now)
	unix.Close(c.fd)
}

// flush records what has waited long enough, and returns when more will have.
func (l *loop) flush(now time.Time) (due time.Time) {
	due = l.session.flush(now)
	for _, c := range l.conns {
		if at := c.stacks.due(); !at.IsZero() && !at.After(now) {
			c.stacks.flush(l.session, c.program)
		}
		due = sooner(due, sooner(c.stacks.due(), l.session.flushBars(c.program, now)))
	}
	return due
}

// sooner returns the earlier time, where zero is never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
