package hook

import (
	"context"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// holdValues is how long the newest of the values past the rate limit waits to be recorded.
	holdValues = 500 * time.Millisecond
	// repeatGauge is how many collections pass before a value that has not changed is written again.
	repeatGauge = 4
)

// values knows every name that a command has logged.
type values struct {
	mu     sync.Mutex // the gauge is read from another goroutine
	byName map[string]*value

	// Past the rate limit, a flood is thinned to the newest of each value.
	held     []attribute.KeyValue
	heldFrom *program
	heldStep *int64
	heldAt   time.Time
	heldDue  time.Time

	turnedBad bool // a name has had its first NaN or infinity, which is not yet recorded
}

type value struct {
	name  string
	label metric.ObserveOption
	last  float64
	bad   bool // it has been NaN or infinite
	wait  int  // collections until it is written; negative while it has no reading
}

// readValues returns the message's values, and shows them on the gauge.
func (s *session) readValues(from *program, m message, now time.Time) (pairs []attribute.KeyValue, present bool) {
	count, present := m.countValues()
	if !present {
		return nil, false
	}
	v := &s.values
	if v.byName == nil {
		v.byName = map[string]*value{}
		_, _ = s.rec.Meter().Float64ObservableGauge(schema.MetricValue.Name, metric.WithFloat64Callback(v.observe))
	}
	// The gauge has no rank, and would jump between theirs.
	leading := from.rank == nil || *from.rank == 0 || s.opts.Rank != nil && *from.rank == *s.opts.Rank
	pairs = make([]attribute.KeyValue, 0, count)
	v.mu.Lock()
	defer v.mu.Unlock()
	m.eachValue(func(name []byte, x float64) {
		known := v.byName[string(name)]
		switch {
		case known != nil:
		case len(name) > maxNameBytes:
			s.refuse(errLongName, now)
			return
		case len(v.byName) >= maxValueNames:
			s.refuse(errManyNames, now)
			return
		default:
			known = &value{name: text(name), wait: -1}
			known.label = metric.WithAttributes(schema.ValueName.Of(s.rec.Masker().Text(known.name)))
			v.byName[string(name)] = known
		}
		if !known.bad && !isFinite(x) {
			known.bad, v.turnedBad = true, true
		}
		if leading {
			known.last, known.wait = x, 0
		}
		pairs = append(pairs, attribute.Float64(known.name, x))
	})
	return pairs, true
}

func (v *values) observe(_ context.Context, o metric.Float64Observer) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, each := range v.byName {
		if each.wait == 0 {
			o.Observe(each.last, each.label)
			each.wait = repeatGauge
		}
		if each.wait > 0 {
			each.wait--
		}
	}
	return nil
}

func (s *session) takeValues(from *program, m message, now time.Time) error {
	pairs, present := s.readValues(from, m, now)
	if !present {
		return errMissing("values", "values")
	}
	s.rhythm.step(from, now)
	if len(pairs) == 0 {
		return nil
	}
	var step *int64
	if n, ok := m.integer("step"); ok {
		step = &n
	}
	v := &s.values
	// The first NaN of a name is news, in a flood too.
	if v.turnedBad || s.rates.values.AllowN(now, 1) {
		v.turnedBad = false
		s.overtakeHeld(pairs, now)
		s.recordValues(from, pairs, step, m.time(now))
		return nil
	}
	thinned := len(v.held) > 0
	if !thinned {
		v.heldDue = now.Add(holdValues)
	}
	v.hold(pairs)
	v.heldFrom, v.heldStep, v.heldAt = from, step, m.time(now)
	if thinned {
		return errTooFast
	}
	return nil
}

// overtakeHeld forgets the held values that newer ones replace.
func (s *session) overtakeHeld(newer []attribute.KeyValue, now time.Time) {
	v := &s.values
	if len(v.held) == 0 {
		return
	}
	v.held = slices.DeleteFunc(v.held, func(held attribute.KeyValue) bool { return indexOf(newer, held.Key) >= 0 })
	if len(v.held) == 0 {
		v.heldDue = time.Time{}
		s.refuse(errTooFast, now)
	}
}

func indexOf(pairs []attribute.KeyValue, key attribute.Key) int {
	return slices.IndexFunc(pairs, func(pair attribute.KeyValue) bool { return pair.Key == key })
}

// hold lays pairs over the held ones.
func (v *values) hold(pairs []attribute.KeyValue) {
	for i, pair := range pairs {
		if i >= len(v.held) || v.held[i].Key != pair.Key {
			i = indexOf(v.held, pair.Key)
		}
		if i < 0 {
			v.held = append(v.held, pair)
		} else {
			v.held[i] = pair
		}
	}
}

func (s *session) flushValues(now time.Time) (due time.Time) {
	v := &s.values
	if len(v.held) > 0 && !now.Before(v.heldDue) {
		s.recordValues(v.heldFrom, v.held, v.heldStep, v.heldAt)
		v.held, v.heldDue = nil, time.Time{}
	}
	return v.heldDue
}

func (s *session) recordValues(from *program, pairs []attribute.KeyValue, step *int64, at time.Time) {
	attrs := make([]attribute.KeyValue, 0, 4)
	body := make([]byte, 0, 128)
	if step != nil {
		attrs = append(attrs, schema.ValueStep.Of(*step))
		body = append(strconv.AppendInt(append(body, "step "...), *step, 10), ':')
	}
	body = appendValues(body, pairs)
	s.emit(from, record.Event{Name: schema.EventValues, Time: at, Body: string(body), Attrs: append(attrs, schema.Values.Of(pairs...))})
}

// appendValues puts the first few values in words.
func appendValues(body []byte, pairs []attribute.KeyValue) []byte {
	const shown = 8
	for _, pair := range pairs[:min(len(pairs), shown)] {
		if len(body) > 0 {
			body = append(body, ' ')
		}
		body = strconv.AppendFloat(append(append(body, pair.Key...), '='), pair.Value.AsFloat64(), 'g', 6, 64)
	}
	if len(pairs) > shown {
		body = append(body, " …"...)
	}
	return body
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
