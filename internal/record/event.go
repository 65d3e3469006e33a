package record

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/jobgpumonitor/jgm/exporter/otlpfile"
	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/schema"
)

// Event is one log record.
type Event struct {
	Name     string       // one of the schema's
	Time     time.Time    // zero is now
	Severity log.Severity // zero is info
	Body     string
	Attrs    []attribute.KeyValue // kept, and never changed; events may share it
	Span     *Span                // the span that it belongs to, if any
}

// Emit queues an event, with the writer's next sequence number.
func (r *Recorder) Emit(e Event) {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	if e.Severity == log.SeverityUndefined {
		e.Severity = log.SeverityInfo
	}
	r.store.add(e)
}

// eventEncoder turns events into lines, through the SDK. It is the SDK's
// processor too: the stock batcher would drop records, and not say which.
type eventEncoder struct {
	masker   *mask.Masker
	logger   log.Logger
	exporter *otlpfile.LogExporter
	batch    []sdklog.Record
}

func newEventEncoder(masker *mask.Masker, res *resource.Resource, exporter *otlpfile.LogExporter) *eventEncoder {
	enc := &eventEncoder{masker: masker, exporter: exporter}
	enc.logger = sdklog.NewLoggerProvider(
		sdklog.WithResource(res),
		sdklog.WithProcessor(enc),
		sdklog.WithAttributeCountLimit(-1),
		sdklog.WithAttributeValueLengthLimit(-1),
		sdklog.WithAllowKeyDuplication(), // the exporter keeps the last of a key anyway
	).Logger(schema.ScopeName, log.WithInstrumentationVersion(schema.FormatVersion))
	return enc
}

func (enc *eventEncoder) encode(events []numbered) error {
	for _, e := range events {
		var rec log.Record
		rec.SetEventName(enc.masker.Text(e.Name))
		rec.SetTimestamp(e.Time)
		rec.SetObservedTimestamp(e.Time)
		rec.SetSeverity(e.Severity)
		rec.SetBody(attribute.StringValue(enc.masker.Text(e.Body)))
		rec.AddAttributes(schema.Sequence.Of(e.sequence))
		rec.AddAttributes(maskAll(enc.masker, e.Attrs, false)...)
		ctx := context.Background()
		if e.Span != nil {
			ctx = e.Span.ctx
		}
		enc.logger.Emit(ctx, rec)
	}
	err := enc.exporter.Export(context.Background(), enc.batch)
	clear(enc.batch)
	enc.batch = enc.batch[:0]
	return err
}

func (enc *eventEncoder) OnEmit(_ context.Context, rec *sdklog.Record) error {
	enc.batch = append(enc.batch, *rec)
	return nil
}

func (*eventEncoder) Enabled(context.Context, sdklog.EnabledParameters) bool { return true }
func (*eventEncoder) ForceFlush(context.Context) error                       { return nil }
func (*eventEncoder) Shutdown(context.Context) error                         { return nil }
