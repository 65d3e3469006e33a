package hook

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// A bar is recorded once in youngInterval at first, and less often once it is old.
	youngInterval = time.Second
	oldInterval   = 10 * time.Second
	oldBar        = 5 * time.Minute
	// longBar is the age at which a bar becomes a span.
	longBar = 5 * time.Second
	// rateWindow is the least time that a rate is taken over, once a bar is that old.
	// A shorter one would make the ETA swing with each checkpoint.
	rateWindow = 10 * time.Minute
)

// bar is the last known state of a progress bar.
type bar struct {
	id     int64
	label  string // the value of schema.ProgressID
	name   string
	unit   string
	total  float64 // 0 if unknown
	depth  int
	values []attribute.KeyValue
	done   bool

	start, now reading
	// The rate is taken from base. It moves up to nextBase, so the start-up cost drops out.
	base, nextBase reading
	steps          int

	recorded time.Time // when it last was
	changed  bool      // since then
	parent   *record.Span
	span     *record.Span
}

type reading struct {
	at time.Time
	n  float64
}

func (s *session) takeProgress(from *program, m message, now time.Time) error {
	n, ok := m.finite("n")
	if !ok {
		return errMissing("progress", "n")
	}
	owner, id := s.owner(from, m)
	name, seen := clip(m.text("name")), reading{m.time(now), n}
	i := slices.IndexFunc(owner.bars, func(b *bar) bool { return b.id == id && (owner != s.shared || b.name == name) })
	if i < 0 {
		if len(owner.bars) >= maxOpenBars {
			return errManyOpen
		}
		if !s.rates.progress.AllowN(now, 1) {
			s.rhythm.step(from, now)
			return errTooFast
		}
		i = len(owner.bars)
		b := &bar{id: id, depth: i, start: seen, now: seen, base: seen, nextBase: seen, parent: s.innermost(owner)}
		if b.label = fmt.Sprintf("%d.%d", owner.serial, id); owner == s.shared {
			b.label = name
		}
		owner.bars = append(owner.bars, b)
	}

	b := owner.bars[i]
	if n > b.now.n {
		s.rhythm.step(from, now)
	}
	b.advance(seen)
	b.name, b.unit, b.done, b.changed = name, clip(m.text("unit")), m.GetBool("done"), true
	if b.total, ok = m.finite("total"); !ok || b.total < 0 {
		b.total = 0
	}
	if pairs, present := s.readValues(from, m, now); present {
		b.values = pairs
	}
	if b.done = b.done || owner == s.shared && b.total > 0 && n >= b.total; b.done {
		s.endBar(owner, b, seen.at)
		if owner.bars = slices.Delete(owner.bars, i, i+1); len(owner.bars) == 0 {
			s.rhythm.rest()
		}
	} else if s.values.turnedBad || !b.due().After(now) {
		s.recordBar(owner, b, now)
	}
	s.values.turnedBad = false
	return nil
}

// clip shortens a label, where that does less harm than refusing its message.
func clip(s string) string { return text([]byte(s[:min(len(s), maxNameBytes)])) }

func (b *bar) advance(seen reading) {
	switch {
	case seen.n < b.now.n: // reset for another round
		b.base, b.nextBase, b.steps = seen, seen, 0
	case seen.n > b.now.n:
		// The first step pays for compiling and filling caches.
		if b.steps++; b.steps == 1 {
			b.nextBase = seen
		} else if b.steps == 3 || seen.at.Sub(b.nextBase.at) >= rateWindow {
			b.base, b.nextBase = b.nextBase, seen
		}
	}
	b.now = seen
}

func (b *bar) due() time.Time {
	if b.now.at.Sub(b.start.at) < oldBar {
		return b.recorded.Add(youngInterval)
	}
	return b.recorded.Add(oldInterval)
}

func (s *session) flushBars(p *program, now time.Time) (due time.Time) {
	for _, b := range p.bars {
		if b.changed && !b.due().After(now) {
			s.recordBar(p, b, now)
		} else if b.changed {
			due = sooner(due, b.due())
		}
	}
	return due
}

func (s *session) recordBar(owner *program, b *bar, now time.Time) {
	b.recorded, b.changed = now, false
	s.spanIfLong(owner, b, b.now.at)
	count := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	attrs := []attribute.KeyValue{
		schema.ProgressID.Of(b.label), schema.ProgressN.Of(b.now.n), schema.ProgressDepth.Of(int64(b.depth)),
		schema.Elapsed.Of(b.now.at.Sub(b.start.at).Seconds()),
	}
	body := cmp.Or(b.name, "progress") + ": " + count(b.now.n)
	if b.name != "" {
		attrs = append(attrs, schema.ProgressName.Of(b.name))
	}
	if b.total > 0 {
		attrs = append(attrs, schema.ProgressTotal.Of(b.total))
		body += "/" + count(b.total)
	}
	if b.unit != "" {
		attrs = append(attrs, schema.ProgressUnit.Of(b.unit))
		body += " " + b.unit
	}
	if rate := (b.now.n - b.base.n) / b.now.at.Sub(b.base.at).Seconds(); rate > 0 && isFinite(rate) {
		attrs = append(attrs, schema.ProgressRate.Of(rate))
		body += fmt.Sprintf(", %.4g/s", rate)
		if eta := (b.total - b.now.n) / rate; b.total > 0 && eta >= 0 && eta < 1e9 && !b.done {
			attrs = append(attrs, schema.ProgressETA.Of(eta))
			body += fmt.Sprintf(", %s left", time.Duration(eta)*time.Second)
			if b.depth == 0 && !s.opts.Deadline.IsZero() {
				attrs = append(attrs, schema.ProgressSlack.Of(s.opts.Deadline.Sub(b.now.at).Seconds()-eta))
			}
		}
	}
	if b.done {
		attrs = append(attrs, schema.ProgressDone.Of(true))
		body += ", done"
	}
	if len(b.values) > 0 {
		body = string(appendValues([]byte(body+","), b.values))
		attrs = append(attrs, schema.Values.Of(b.values...))
	}
	s.emit(owner, record.Event{Name: schema.EventProgress, Time: b.now.at, Body: body, Attrs: attrs})
}

func (s *session) spanIfLong(owner *program, b *bar, now time.Time) {
	if b.span == nil && now.Sub(b.start.at) >= longBar {
		b.span = s.rec.StartSpan(b.parent, schema.SpanProgress, cmp.Or(b.name, "progress"), b.start.at, owner.withRank(nil)...)
	}
}

func (s *session) endBar(owner *program, b *bar, at time.Time) {
	if b.changed {
		s.recordBar(owner, b, at)
	}
	if s.spanIfLong(owner, b, at); b.span == nil {
		return
	}
	attrs := []attribute.KeyValue{schema.ProgressN.Of(b.now.n)}
	if b.total > 0 {
		attrs = append(attrs, schema.ProgressTotal.Of(b.total))
	}
	if !b.done {
		attrs = append(attrs, schema.Unfinished.Of(true))
	}
	b.span.End(at, "", attrs...)
}
