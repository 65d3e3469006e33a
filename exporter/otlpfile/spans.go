package otlpfile

import (
	"context"
	"io"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// SpanExporter writes spans.
type SpanExporter struct{ lineWriter }

var _ sdktrace.SpanExporter = (*SpanExporter)(nil)

// NewSpanExporter returns an exporter that writes to w.
func NewSpanExporter(w io.Writer) *SpanExporter { return &SpanExporter{lineWriter{w: w}} }

// ExportSpans writes the spans, in their order.
func (e *SpanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	return e.export(ctx, len(spans), func(lo, hi int, c converter) ([]byte, error) {
		return new(ptrace.JSONMarshaler).MarshalTraces(c.traces(spans[lo:hi]))
	})
}

func (c converter) traces(spans []sdktrace.ReadOnlySpan) ptrace.Traces {
	traces := ptrace.NewTraces()
	var res ptrace.ResourceSpans
	var scope ptrace.ScopeSpans
	for i, s := range spans {
		newResource := i == 0 || s.Resource() != spans[i-1].Resource()
		if newResource {
			res = traces.ResourceSpans().AppendEmpty()
			res.SetSchemaUrl(s.Resource().SchemaURL())
			c.resource(res.Resource(), s.Resource())
		}
		if newResource || s.InstrumentationScope() != spans[i-1].InstrumentationScope() {
			scope = res.ScopeSpans().AppendEmpty()
			scope.SetSchemaUrl(s.InstrumentationScope().SchemaURL)
			c.scope(scope.Scope(), s.InstrumentationScope())
		}
		c.span(scope.Spans().AppendEmpty(), s)
	}
	return traces
}

func (c converter) span(to ptrace.Span, from sdktrace.ReadOnlySpan) {
	to.SetName(c.text(from.Name()))
	to.SetTraceID(pcommon.TraceID(from.SpanContext().TraceID()))
	to.SetSpanID(pcommon.SpanID(from.SpanContext().SpanID()))
	to.SetParentSpanID(pcommon.SpanID(from.Parent().SpanID()))
	to.TraceState().FromRaw(from.SpanContext().TraceState().String())
	to.SetFlags(uint32(from.SpanContext().TraceFlags()))
	to.SetKind(ptrace.SpanKind(from.SpanKind()))
	to.SetStartTimestamp(timestamp(from.StartTime()))
	to.SetEndTimestamp(timestamp(from.EndTime()))
	c.attributes(to.Attributes(), from.Attributes())
	to.SetDroppedAttributesCount(uint32(from.DroppedAttributes()))
	to.SetDroppedEventsCount(uint32(from.DroppedEvents()))
	to.SetDroppedLinksCount(uint32(from.DroppedLinks()))

	// The API and OTLP number these two the other way round.
	switch from.Status().Code {
	case codes.Ok:
		to.Status().SetCode(ptrace.StatusCodeOk)
	case codes.Error:
		to.Status().SetCode(ptrace.StatusCodeError)
		to.Status().SetMessage(c.text(from.Status().Description))
	}
	for _, e := range from.Events() {
		event := to.Events().AppendEmpty()
		event.SetName(c.text(e.Name))
		event.SetTimestamp(timestamp(e.Time))
		event.SetDroppedAttributesCount(uint32(e.DroppedAttributeCount))
		c.attributes(event.Attributes(), e.Attributes)
	}
	for _, l := range from.Links() {
		link := to.Links().AppendEmpty()
		link.SetTraceID(pcommon.TraceID(l.SpanContext.TraceID()))
		link.SetSpanID(pcommon.SpanID(l.SpanContext.SpanID()))
		link.TraceState().FromRaw(l.SpanContext.TraceState().String())
		link.SetFlags(uint32(l.SpanContext.TraceFlags()))
		link.SetDroppedAttributesCount(uint32(l.DroppedAttributeCount))
		c.attributes(link.Attributes(), l.Attributes)
	}
}
