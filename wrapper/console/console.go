// Package console stands between a command and its stdout and stderr. It passes
// every byte on unchanged, and records the lines within a budget.
package console

import (
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
)

// Options say where the lines go.
type Options struct {
	Emit   func(record.Event)
	Masker *mask.Masker
	Warn   func(error)
}

// Console is the command's output. One that was never tapped leaves it alone.
type Console struct {
	// Stdout and Stderr are the descriptors to give the command.
	Stdout, Stderr int
	Totals         Totals

	pumps []*pump
	done  chan struct{}
}

// New returns a Console that passes the wrapper's own descriptors through.
func New() *Console { return &Console{Stdout: 1, Stderr: 2, done: make(chan struct{})} }

// Tap puts a pipe, or for a terminal a terminal, in front of each stream. Two
// streams that go to one place share one, since that alone keeps their order.
// A stream that cannot be tapped is left as it is.
func (c *Console) Tap(opts Options) {
	var out, errOut unix.Stat_t
	tapOut, tapErr := worthTapping(1, &out), worthTapping(2, &errOut)
	if tapOut {
		c.Stdout = c.tap(1, schema.StreamStdout, opts)
	}
	if tapOut && tapErr && out.Dev == errOut.Dev && out.Ino == errOut.Ino {
		if c.Stdout != 1 {
			c.Stderr = c.Stdout
		}
	} else if tapErr {
		c.Stderr = c.tap(2, schema.StreamStderr, opts)
	}
}

// worthTapping leaves out what is there to fail or to be driven, such as
// /dev/full, a tape, or a descriptor that is not open for writing.
func worthTapping(fd int, stat *unix.Stat_t) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY || unix.Fstat(fd, stat) != nil {
		return false
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFCHR:
		return term.IsTerminal(fd) || stat.Rdev == unix.Mkdev(1, 3) // /dev/null
	case unix.S_IFBLK:
		return false
	}
	return true
}

func (c *Console) tap(fd int, stream string, opts Options) (forCommand int) {
	p, err := newPump(fd, stream, newTranscript(stream, opts.Emit, opts.Masker, &c.Totals), opts.Warn)
	if err != nil {
		return fd
	}
	c.pumps = append(c.pumps, p)
	return p.forCommand
}

// Tapped reports whether any output is recorded.
func (c *Console) Tapped() bool { return len(c.pumps) > 0 }

// Start begins to pass output on. Call it once the command has its descriptors,
// or has failed to start.
func (c *Console) Start() {
	var running sync.WaitGroup
	for _, p := range c.pumps {
		_ = unix.Close(p.forCommand)
		running.Go(p.run)
	}
	go func() {
		running.Wait()
		close(c.done)
	}()
}

// Resize gives the command's terminal the size of the real one, and reports
// whether that changed anything.
func (c *Console) Resize() (changed bool) {
	for _, p := range c.pumps {
		changed = p.terminal != nil && p.terminal.resize() || changed
	}
	return changed
}

// Finish is for when the command has ended. The channel is closed once all that
// it wrote has been passed on and recorded. A slow reader holds that up, as it
// would have held up the command.
func (c *Console) Finish() <-chan struct{} {
	for _, p := range c.pumps {
		p.finish()
	}
	return c.done
}

// Close records what is waiting, and nothing after it.
func (c *Console) Close() {
	for _, p := range c.pumps {
		p.transcript.close()
	}
}
