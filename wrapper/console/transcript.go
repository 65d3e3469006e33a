package console

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/time/rate"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
)

// The budget of a stream, in bytes on disk. Within the first, every line is
// recorded. Past it the stream floods, and once a second its newest lines are
// recorded: wideTail of them while the second budget lasts, else narrowTail.
const (
	recordBytes = 320 // what a record adds to its text

	everyLineBurst = 8 << 20
	everyLineRate  = 8 << 10
	wideTailBurst  = 64 << 20
	wideTailRate   = 4 << 10

	wideTail   = 100
	narrowTail = 20
	finalTail  = 200
	heldBytes  = 64 << 10 // of the newest lines, between two such seconds
)

const (
	lookEvery = 250 * time.Millisecond
	// An unfinished line is recorded once it has stood for settle. While it
	// keeps changing, like a progress bar, the gaps double up to slowestRedraw.
	settle        = time.Second
	slowestRedraw = 16 * time.Second
)

// Totals count a command's output.
type Totals struct {
	Bytes, SkippedLines, SkippedBytes atomic.Int64
	// LastLine is when a line was last finished, in Unix nanoseconds. A redraw is none.
	LastLine atomic.Int64
}

// transcript turns one stream's bytes into records.
type transcript struct {
	emit   func(record.Event)
	masker *mask.Masker
	attrs  []attribute.KeyValue
	totals *Totals

	mu        sync.Mutex
	timer     *time.Timer // runs while something waits to be recorded
	closed    bool
	lastWrite time.Time

	line      pending
	unshown   bool // the line has changed since it was last recorded
	shownAt   time.Time
	redrawGap time.Duration

	everyLine, wideTail        *rate.Limiter
	held                       []byte // whole lines of a flood
	heldSince                  time.Time
	skippedLines, skippedBytes int64 // before the held lines
}

func newTranscript(stream string, emit func(record.Event), masker *mask.Masker, totals *Totals) *transcript {
	return &transcript{
		emit: emit, masker: masker, totals: totals,
		attrs:     []attribute.KeyValue{schema.Stream.Of(stream)},
		everyLine: rate.NewLimiter(everyLineRate, everyLineBurst),
		wideTail:  rate.NewLimiter(wideTailRate, wideTailBurst),
	}
}

func (t *transcript) write(b []byte) {
	now := time.Now()
	t.totals.Bytes.Add(int64(len(b)))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	t.lastWrite = now
	for {
		end := bytes.IndexByte(b, '\n')
		if end < 0 {
			break
		}
		t.line.add(b[:end])
		if b = b[end+1:]; t.line.stepsBack() {
			t.unshown = true
			continue
		}
		t.finishLine(now)
		// A flood is held in bulk, unparsed, up to its last line.
		if len(t.held) > 0 {
			last := max(bytes.LastIndexByte(b, '\n'), 0)
			bulk := bytes.LastIndexByte(b[:last], '\n') + 1
			t.hold(b[:bulk])
			b = b[bulk:]
		}
	}
	if len(b) > 0 {
		if t.line.began.IsZero() {
			t.line.began = now
		}
		t.line.add(b)
		t.unshown = true
	}
	if t.timer == nil && (t.unshown || len(t.held) > 0) {
		t.timer = time.AfterFunc(lookEvery, t.look)
	}
}

func (t *transcript) finishLine(now time.Time) {
	text := t.line.render(t.masker, true)
	if !t.line.redrawn {
		t.totals.LastLine.Store(now.UnixNano())
	}
	t.line.reset()
	t.unshown, t.shownAt, t.redrawGap = false, time.Time{}, 0
	if len(t.held) == 0 && t.skippedLines == 0 {
		if t.everyLine.AllowN(now, len(text)+recordBytes) {
			t.record(text)
			return
		}
		t.heldSince = now
	}
	t.held = append(t.held, text...)
	t.held = append(t.held, '\n')
	if len(t.held) > 2*heldBytes {
		t.held = t.held[:copy(t.held, t.keepNewest(t.held))]
	}
}

func (t *transcript) hold(lines []byte) {
	if len(lines) > heldBytes {
		t.skip(t.held)
		t.held, lines = t.held[:0], t.keepNewest(lines)
	}
	t.held = append(t.held, lines...)
}

// keepNewest skips all but the lines in the last heldBytes.
func (t *transcript) keepNewest(lines []byte) []byte {
	from := len(lines) - heldBytes
	from += bytes.IndexByte(lines[from:], '\n') + 1
	t.skip(lines[:from])
	return lines[from:]
}

func (t *transcript) skip(lines []byte) {
	t.skippedLines += int64(bytes.Count(lines, []byte{'\n'}))
	t.skippedBytes += int64(len(lines))
}

// newest returns where that many of the last held lines begin.
func (t *transcript) newest(lines int) int {
	from := len(t.held)
	for ; from > 0 && lines > 0; lines-- {
		from = bytes.LastIndexByte(t.held[:from-1], '\n') + 1
	}
	return from
}

// release records the newest of the held lines, after a marker of the gap.
func (t *transcript) release(lines int) {
	from := t.newest(lines)
	if t.skip(t.held[:from]); t.skippedLines > 0 {
		t.record(fmt.Sprintf("[jgm: %d lines (%d bytes) of a flood are not recorded]", t.skippedLines, t.skippedBytes),
			schema.SkippedLines.Of(t.skippedLines), schema.SkippedBytes.Of(t.skippedBytes))
		t.totals.SkippedLines.Add(t.skippedLines)
		t.totals.SkippedBytes.Add(t.skippedBytes)
		t.skippedLines, t.skippedBytes = 0, 0
	}
	var line pending
	for raw := range bytes.Lines(t.held[from:]) {
		line.add(raw[:len(raw)-1])
		t.record(line.render(t.masker, true))
		line.reset()
	}
	t.held = t.held[:0]
}

func (t *transcript) look() {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	if len(t.held) > 0 && now.Sub(t.heldSince) >= time.Second {
		lines := min(bytes.Count(t.held, []byte{'\n'}), wideTail)
		if !t.wideTail.AllowN(now, lines*recordBytes+len(t.held)-t.newest(lines)) {
			lines = narrowTail
		}
		t.release(lines)
	}
	due := now.Sub(t.lastWrite) >= settle || now.Sub(t.shownAt) >= t.redrawGap
	if t.unshown && len(t.held) == 0 && due && now.Sub(t.line.began) >= settle {
		if text := t.line.render(t.masker, false); text != "" {
			t.record(text, schema.Partial.Of(true))
		}
		t.unshown, t.shownAt, t.redrawGap = false, now, min(max(2*t.redrawGap, settle), slowestRedraw)
	}
	if t.unshown || len(t.held) > 0 {
		t.timer.Reset(lookEvery)
	} else {
		t.timer = nil
	}
}

func (t *transcript) record(text string, more ...attribute.KeyValue) {
	t.emit(record.Event{Name: schema.EventConsole, Time: t.lastWrite, Body: text, Attrs: append(slices.Clip(t.attrs), more...)})
}

// close records what is left, and takes nothing more.
func (t *transcript) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	t.closed = true
	t.release(finalTail)
	if len(t.line.text) > 0 {
		t.record(t.line.render(t.masker, true))
	}
}
