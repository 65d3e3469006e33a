package record

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/jobgpumonitor/jgm/exporter/otlpfile"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// flushDelay is how long a record waits for others to share its line.
	flushDelay = 500 * time.Millisecond
	// retryDelay is the wait after a failed append.
	retryDelay = 2 * time.Second
	// hungAfter is how long one append may take before the user is told.
	hungAfter = time.Minute
	// batchBytes is the weight of the events that are encoded together.
	batchBytes = 48 << 10
	// linesBytes is the most that waiting lines of metrics, or of spans, take.
	linesBytes = 1 << 20
)

var errHung = errors.New("the file system does not answer")

// store moves what is queued to the files, on a goroutine of its own.
type store struct {
	opts    Options
	dropped atomic.Int64
	root    atomic.Pointer[string]
	warn    sync.Once
	urgent  chan struct{}
	flushes chan chan error
	stopped chan struct{}
	stop    func()
	timer   *time.Timer

	mu       sync.Mutex
	sequence int64
	events   [lanes]queue[numbered]
	lines    map[spool.Signal]*queue[[]byte]
	armed    bool // the timer runs
	failing  bool // the last append failed, so only the timer starts the next

	// For the goroutine alone.
	writer  spool.Writer
	encoder *eventEncoder
	batch   []numbered
	unsent  map[spool.Signal]*bytes.Buffer // encoded and not yet stored
}

func newStore(opts Options, writerID string, res *resource.Resource) *store {
	s := &store{
		opts:    opts,
		urgent:  make(chan struct{}, 1),
		flushes: make(chan chan error),
		stopped: make(chan struct{}),
		timer:   time.NewTimer(flushDelay),
		armed:   true,
		lines:   map[spool.Signal]*queue[[]byte]{spool.Metrics: {limit: linesBytes}, spool.Traces: {limit: linesBytes}},
		writer:  spool.Writer{Root: opts.Root, Run: opts.Run, ID: writerID, Fsync: opts.Fsync},
		unsent:  map[spool.Signal]*bytes.Buffer{spool.Logs: {}, spool.Metrics: {}, spool.Traces: {}},
	}
	s.stop = sync.OnceFunc(func() { close(s.stopped) })
	s.encoder = newEventEncoder(opts.Masker, res, otlpfile.NewLogExporter(s.unsent[spool.Logs]))
	for l := range s.events {
		s.events[l].limit = laneBytes[l]
	}
	return s
}

func (s *store) add(e Event) {
	l, weight := laneOf(e.Name), weigh(e)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sequence++
	s.dropped.Add(int64(s.events[l].push(numbered{e, s.sequence}, weight)))
	s.schedule(l == vital || e.Name == schema.EventHeartbeat || s.events[l].weight > 2*batchBytes)
}

// lineSink queues the lines that an exporter writes.
type lineSink struct {
	store *store
	lines *queue[[]byte]
}

func (s *store) sink(signal spool.Signal) io.Writer { return lineSink{s, s.lines[signal]} }

func (w lineSink) Write(line []byte) (int, error) {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropped.Add(int64(w.lines.push(bytes.Clone(line), len(line))))
	s.schedule(w.lines == s.lines[spool.Metrics] || w.lines.weight > 2*batchBytes)
	return len(line), nil
}

// schedule sees to it that the goroutine wakes. Heartbeats and samples come
// alone, so waiting for company would only cost an idle job another wake-up.
func (s *store) schedule(now bool) {
	if now && !s.failing {
		select {
		case s.urgent <- struct{}{}:
		default:
		}
	} else if !s.armed {
		s.armed = true
		s.timer.Reset(flushDelay)
	}
}

func (s *store) flush(ctx context.Context) error {
	done := make(chan error, 1)
	select {
	case s.flushes <- done:
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
		}
	case <-s.stopped:
		return errors.New("the recorder is closed")
	case <-ctx.Done():
	}
	return s.reportHung()
}

func (s *store) reportHung() error {
	dir := "the directory"
	if root := s.root.Load(); root != nil {
		dir = *root
	}
	return s.report(fmt.Errorf("cannot write %s: %w", dir, errHung))
}

func (s *store) report(err error) error {
	if s.opts.Warn != nil {
		s.warn.Do(func() { s.opts.Warn(err) })
	}
	return err
}

func (s *store) run() {
	if s.writer.Root == "" && !s.opts.NoFiles {
		s.writer.Root = spool.Root()
	}
	s.root.Store(&s.writer.Root)
	for {
		var done chan error
		select {
		case <-s.stopped:
			return
		case <-s.timer.C:
		case <-s.urgent:
		case done = <-s.flushes:
		}
		s.mu.Lock()
		s.armed = false
		s.timer.Stop()
		s.mu.Unlock()

		err := s.drain()

		s.mu.Lock()
		if s.failing = err != nil; s.failing {
			s.armed = true
			s.timer.Reset(retryDelay)
		}
		s.mu.Unlock()
		if err != nil {
			_ = s.report(err)
		}
		if done != nil {
			done <- err
		}
	}
}

// drain stores what was queued when it began. Samples and spans go first, so
// that whoever sees a command's end has all the rest.
func (s *store) drain() (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("cannot record: %v", p)
		}
	}()
	s.mu.Lock()
	last := s.sequence
	s.mu.Unlock()
	for _, signal := range []spool.Signal{spool.Metrics, spool.Traces} {
		// What failed to be stored goes again by itself, so that it cannot grow.
		if s.unsent[signal].Len() > 0 {
			if failed := s.send(signal); failed != nil {
				err = failed
				continue
			}
		}
		s.takeLines(signal)
		err = cmp.Or(err, s.send(signal))
	}
	for {
		if failed := s.send(spool.Logs); failed != nil || !s.encodeEvents(last) {
			return cmp.Or(err, failed)
		}
	}
}

func (s *store) takeLines(signal spool.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for lines := s.lines[signal]; len(lines.entries) > 0; {
		s.unsent[signal].Write(lines.pop().item)
	}
}

// encodeEvents encodes the next batch, in sequence, and reports whether there was one.
func (s *store) encodeEvents(last int64) bool {
	s.batch = s.batch[:0]
	s.mu.Lock()
	for weight := 0; weight < batchBytes; {
		var next *queue[numbered]
		lowest := last + 1
		for l := range s.events {
			if q := &s.events[l]; len(q.entries) > 0 && q.entries[0].item.sequence < lowest {
				next, lowest = q, q.entries[0].item.sequence
			}
		}
		if next == nil {
			break
		}
		e := next.pop()
		s.batch, weight = append(s.batch, e.item), weight+e.weight
	}
	s.mu.Unlock()
	if len(s.batch) == 0 {
		return false
	}
	if s.encoder.encode(s.batch) != nil {
		s.dropped.Add(1)
	}
	clear(s.batch)
	return true
}

func (s *store) send(signal spool.Signal) error {
	lines := s.unsent[signal]
	if lines.Len() == 0 {
		return nil
	}
	if !s.opts.NoFiles {
		hung := time.AfterFunc(hungAfter, func() { _ = s.reportHung() })
		err := s.writer.Append(signal, lines.Bytes())
		hung.Stop()
		// With a second place to go, the lines are not held back for the first.
		if err != nil && s.opts.Copy == nil {
			return err
		} else if err != nil {
			_ = s.report(err)
		}
	}
	if s.opts.Copy != nil {
		_, _ = s.opts.Copy.Write(lines.Bytes())
	}
	lines.Reset()
	return nil
}
