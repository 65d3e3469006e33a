// Package otlpfile has exporters for the OpenTelemetry Go SDK that write logs,
// metrics and spans as OTLP/JSON lines, in the form of the OTLP file exporter
// specification. A stock Collector reads them with file_log and otlp_json.
//
// Each call to an exporter's io.Writer is one whole line of valid UTF-8, at
// most MaxLineBytes long. A larger batch becomes several lines, and the texts
// of a single item that is too large are cut. The specification allows one
// signal in a file, so give each exporter a writer of its own. Exporters never
// close their writer.
package otlpfile

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/jobgpumonitor/jgm/schema"
)

// MaxLineBytes is the length of the longest line, with its newline.
const MaxLineBytes = schema.MaxLineBytes

var (
	// ErrTooLarge reports an item that fits no line even with its texts cut.
	// The rest of its batch is written.
	ErrTooLarge = errors.New("otlpfile: an item does not fit in a line")
	// ErrShutdown reports an export after Shutdown.
	ErrShutdown = errors.New("otlpfile: the exporter is shut down")
)

// An encoder gives the export request for items lo to hi of a batch.
type encoder func(lo, hi int, c converter) ([]byte, error)

// lineWriter is what the three exporters share.
type lineWriter struct {
	mu     sync.Mutex
	w      io.Writer
	closed bool
}

func (l *lineWriter) export(ctx context.Context, items int, encode encoder) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return ErrShutdown
	}
	if err := ctx.Err(); err != nil || items == 0 {
		return err
	}
	return l.write(0, items, converter{maxText: MaxLineBytes}, encode)
}

func (l *lineWriter) write(lo, hi int, c converter, encode encoder) error {
	line, err := encode(lo, hi, c)
	switch {
	case err != nil:
		return err
	case len(line) < MaxLineBytes:
		_, err := l.w.Write(append(line, '\n'))
		return err
	case hi-lo > 1:
		mid := (lo + hi) / 2
		if err = l.write(lo, mid, c, encode); err != nil && !errors.Is(err, ErrTooLarge) {
			return err
		}
		return errors.Join(err, l.write(mid, hi, c, encode))
	case c.maxText > 256:
		return l.write(lo, hi, converter{maxText: c.maxText / 2}, encode)
	default:
		return ErrTooLarge
	}
}

// ForceFlush has nothing to do, as nothing is buffered.
func (l *lineWriter) ForceFlush(ctx context.Context) error { return ctx.Err() }

// Shutdown makes later exports fail.
func (l *lineWriter) Shutdown(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return ctx.Err()
}
