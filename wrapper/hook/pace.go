package hook

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jobgpumonitor/jgm/internal/record"
)

const (
	// paceBytes is how much is read between two flushes.
	paceBytes = 128 << 10
	// pacePatience is how long a flush is waited for, and lastPatience how long
	// all are once the command has ended: its exception is behind the burst.
	pacePatience = 250 * time.Millisecond
	lastPatience = 400 * time.Millisecond
)

// pace keeps a burst of messages in the socket and in its sender while the
// recorder works. Messages are read faster than they are stored, and the
// recorder's queue would push the oldest out.
type pace struct {
	read    int
	flushed chan struct{}             // of the last flush
	late    bool                      // that flush was waited for in vain
	until   atomic.Pointer[time.Time] // nil while the command runs
}

// keep counts what was read, and now and then waits for what was read before.
func (p *pace) keep(rec *record.Recorder, bytes int) {
	if p.read += bytes; p.read < paceBytes || !p.caughtUp() {
		return
	}
	flushed := make(chan struct{})
	p.read, p.flushed = 0, flushed
	go func() {
		defer close(flushed)
		_ = rec.Flush(context.Background()) // the recorder warns
	}()
}

func (p *pace) caughtUp() bool {
	if p.flushed == nil {
		return true
	}
	patience := pacePatience
	if p.late {
		patience = 0
	} else if until := p.until.Load(); until != nil {
		patience = time.Until(*until)
	}
	select {
	case <-p.flushed:
	case <-time.After(patience):
	}
	select {
	case <-p.flushed:
		p.late = false
	default:
		p.late = true
	}
	return !p.late
}
