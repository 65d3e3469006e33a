package follow

import (
	"bytes"
	"context"
	"unicode/utf8"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

// MaxDepth is how deep a line's objects and arrays may nest. A record's own
// attributes are at 10, and each map or list within takes 4 or 3 more.
const MaxDepth = 100

// signal indexes a batch's parts.
type signal int

const (
	logsSignal signal = iota
	metricsSignal
	tracesSignal
	signals
)

func signalOf(s spool.Signal) signal {
	switch s {
	case spool.Logs:
		return logsSignal
	case spool.Metrics:
		return metricsSignal
	default:
		return tracesSignal
	}
}

// payload is telemetry of one signal.
type payload interface {
	// absorb moves in another payload of the same signal.
	absorb(payload)
	// setUser makes name the one user.name that a backend can find in the payload.
	setUser(name string)
	phase() phase
	show(Observer)
	send(context.Context, Sink) error
}

// decode reports whether the line is an export request of the signal, with something in it.
func (l line) decode(s signal) (data payload, ok bool) {
	text := bytes.TrimSpace(bytes.TrimPrefix(l.text, []byte("\ufeff")))
	if !utf8.Valid(text) || !balanced(text) {
		return nil, false
	}
	switch s {
	case logsSignal:
		d, err := new(plog.JSONUnmarshaler).UnmarshalLogs(text)
		data, ok = logs{d}, err == nil && d.ResourceLogs().Len() > 0
	case metricsSignal:
		d, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(text)
		data, ok = metrics{d}, err == nil && d.ResourceMetrics().Len() > 0
	default:
		d, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(text)
		data, ok = traces{d}, err == nil && d.ResourceSpans().Len() > 0
	}
	if ok && l.owner != "" {
		data.setUser(l.owner)
	}
	return data, ok
}

var structural = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}

// balanced reports whether text is one object that nests within MaxDepth.
// pdata's decoder checks neither: it recurses without a limit, and ignores what
// follows the first object.
func balanced(text []byte) bool {
	depth := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		if !structural[c] {
			continue
		}
		switch c {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			if depth++; depth > MaxDepth {
				return false
			}
		default:
			if depth--; depth <= 0 {
				return depth == 0 && i == len(text)-1
			}
		}
	}
	return false
}

// dropUser removes every user.name: a key may come twice, and backends let a
// record's attribute win over its resource's.
func dropUser(m pcommon.Map) {
	for m.Remove(schema.User.Name()) {
		continue
	}
}

func putUser(r pcommon.Resource, name string) {
	dropUser(r.Attributes())
	schema.User.Put(r.Attributes(), name)
}

func dropUsers[T interface{ Attributes() pcommon.Map }](items interface {
	Len() int
	At(int) T
},
) {
	for i := range items.Len() {
		dropUser(items.At(i).Attributes())
	}
}

type logs struct{ plog.Logs }

func (d logs) absorb(other payload)                   { other.(logs).ResourceLogs().MoveAndAppendTo(d.ResourceLogs()) }
func (d logs) show(o Observer)                        { o.AddLogs(d.Logs) }
func (d logs) send(ctx context.Context, s Sink) error { return s.ConsumeLogs(ctx, d.Logs) }

func (d logs) setUser(name string) {
	for _, resource := range d.ResourceLogs().All() {
		putUser(resource.Resource(), name)
		for _, scope := range resource.ScopeLogs().All() {
			dropUser(scope.Scope().Attributes())
			dropUsers(scope.LogRecords())
		}
	}
}

func (d logs) phase() (p phase) {
	for _, resource := range d.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				switch record.EventName() {
				case schema.EventCommandStart:
					p = max(p, phaseStarted)
				case schema.EventCommandEnd, schema.EventVerdict:
					p = phaseEnded
				}
			}
		}
	}
	return p
}

type metrics struct{ pmetric.Metrics }

func (d metrics) phase() phase                           { return phaseUnknown }
func (d metrics) show(o Observer)                        { o.AddMetrics(d.Metrics) }
func (d metrics) send(ctx context.Context, s Sink) error { return s.ConsumeMetrics(ctx, d.Metrics) }

func (d metrics) absorb(other payload) {
	other.(metrics).ResourceMetrics().MoveAndAppendTo(d.ResourceMetrics())
}

func (d metrics) setUser(name string) {
	for _, resource := range d.ResourceMetrics().All() {
		putUser(resource.Resource(), name)
		for _, scope := range resource.ScopeMetrics().All() {
			dropUser(scope.Scope().Attributes())
			for _, metric := range scope.Metrics().All() {
				switch metric.Type() {
				case pmetric.MetricTypeGauge:
					dropUsers(metric.Gauge().DataPoints())
				case pmetric.MetricTypeSum:
					dropUsers(metric.Sum().DataPoints())
				case pmetric.MetricTypeHistogram:
					dropUsers(metric.Histogram().DataPoints())
				case pmetric.MetricTypeExponentialHistogram:
					dropUsers(metric.ExponentialHistogram().DataPoints())
				case pmetric.MetricTypeSummary:
					dropUsers(metric.Summary().DataPoints())
				}
			}
		}
	}
}

type traces struct{ ptrace.Traces }

func (d traces) phase() phase                           { return phaseUnknown }
func (d traces) show(o Observer)                        { o.AddTraces(d.Traces) }
func (d traces) send(ctx context.Context, s Sink) error { return s.ConsumeTraces(ctx, d.Traces) }

func (d traces) absorb(other payload) {
	other.(traces).ResourceSpans().MoveAndAppendTo(d.ResourceSpans())
}

func (d traces) setUser(name string) {
	for _, resource := range d.ResourceSpans().All() {
		putUser(resource.Resource(), name)
		for _, scope := range resource.ScopeSpans().All() {
			dropUser(scope.Scope().Attributes())
			dropUsers(scope.Spans())
		}
	}
}
