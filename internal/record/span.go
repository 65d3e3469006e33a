package record

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobgpumonitor/jgm/exporter/otlpfile"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

// maxListedSpans bounds a heartbeat. The oldest spans, the outer ones, are listed.
const maxListedSpans = 64

// Span is a span of the run's trace.
type Span struct {
	recorder *Recorder
	ctx      context.Context
	span     trace.Span
	listing  attribute.Value
}

func (r *Recorder) newTracer(res *resource.Resource) trace.Tracer {
	return sdktrace.NewTracerProvider(
		sdktrace.WithResource(res),
		sdktrace.WithSampler(sdktrace.AlwaysSample()),
		sdktrace.WithIDGenerator(runIDs{r.traceID, r.rootID}),
		sdktrace.WithRawSpanLimits(sdktrace.SpanLimits{
			AttributeValueLengthLimit: -1, AttributeValueDepthLimit: -1, AttributeCountLimit: -1,
			EventCountLimit: -1, LinkCountLimit: -1, AttributePerEventCountLimit: -1, AttributePerLinkCountLimit: -1,
		}),
		sdktrace.WithSyncer(otlpfile.NewSpanExporter(r.store.sink(spool.Traces))),
	).Tracer(schema.ScopeName, trace.WithInstrumentationVersion(schema.FormatVersion))
}

// runIDs gives the one span without a parent the run's own ids.
type runIDs struct {
	trace trace.TraceID
	root  trace.SpanID
}

func (ids runIDs) NewIDs(context.Context) (trace.TraceID, trace.SpanID) { return ids.trace, ids.root }

func (runIDs) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], rand.Uint64()|1)
	return id
}

// StartSpan opens a span of one of the schema's kinds. A nil parent is the
// run's root; schema.SpanJob opens that root itself.
func (r *Recorder) StartSpan(parent *Span, kind, name string, at time.Time, attrs ...attribute.KeyValue) *Span {
	ctx := context.Background()
	if parent != nil {
		ctx = parent.ctx
	} else if kind != schema.SpanJob {
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: r.traceID, SpanID: r.rootID, TraceFlags: trace.FlagsSampled,
		}))
	}
	name = r.opts.Masker.Text(name)
	listing := []attribute.KeyValue{schema.SpanKind.Of(kind), schema.SpanName.Of(name), schema.SpanStart.Of(at)}
	if above := trace.SpanContextFromContext(ctx); above.IsValid() {
		listing = append(listing, schema.SpanOwner.Of(above.SpanID().String()))
	}
	s := &Span{recorder: r}
	s.ctx, s.span = r.tracer.Start(ctx, name, trace.WithTimestamp(at),
		trace.WithAttributes(schema.SpanKind.Of(kind)), trace.WithAttributes(maskAll(r.opts.Masker, attrs, false)...))
	s.listing = attribute.MapValue(append(listing, schema.SpanID.Of(s.span.SpanContext().SpanID().String()))...)

	r.mu.Lock()
	r.open = append(r.open, s)
	r.mu.Unlock()
	select {
	case r.opened <- struct{}{}:
	default:
	}
	return s
}

// End closes the span. A failure other than "" gives it the error status.
func (s *Span) End(at time.Time, failure string, attrs ...attribute.KeyValue) {
	r := s.recorder
	r.mu.Lock()
	r.open = slices.DeleteFunc(r.open, func(other *Span) bool { return other == s })
	r.mu.Unlock()
	if failure != "" {
		s.span.SetStatus(codes.Error, r.opts.Masker.Text(failure))
	}
	s.span.SetAttributes(maskAll(r.opts.Masker, attrs, false)...)
	s.span.End(trace.WithTimestamp(at))
}

// TraceParent returns the span as a value for TRACEPARENT.
func (s *Span) TraceParent() string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(s.ctx, carrier)
	return carrier.Get("traceparent")
}

// Link links the span to the one that an inherited TRACEPARENT names, if that
// is valid and of another trace.
func (s *Span) Link(traceParent string) {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": traceParent})
	if other := trace.SpanContextFromContext(ctx); other.IsValid() && other.TraceID() != s.recorder.traceID {
		s.span.AddLink(trace.Link{SpanContext: other})
	}
}

// OpenSpans lists the spans that have not ended, so that the watcher can close
// what a SIGKILL leaves.
func (r *Recorder) OpenSpans() attribute.KeyValue {
	r.mu.Lock()
	defer r.mu.Unlock()
	var listings []attribute.Value
	for _, s := range r.open[:min(len(r.open), maxListedSpans)] {
		listings = append(listings, s.listing)
	}
	return schema.OpenSpans.Of(listings...)
}

// SpanOpened has a value after a span was opened.
func (r *Recorder) SpanOpened() <-chan struct{} { return r.opened }
