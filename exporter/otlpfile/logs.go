package otlpfile

import (
	"context"
	"io"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/otel/attribute"
	sdklog "go.opentelemetry.io/otel/sdk/log"
)

// LogExporter writes log records.
type LogExporter struct{ lineWriter }

var _ sdklog.Exporter = (*LogExporter)(nil)

// NewLogExporter returns an exporter that writes to w.
func NewLogExporter(w io.Writer) *LogExporter { return &LogExporter{lineWriter{w: w}} }

// Export writes the records, in their order.
func (e *LogExporter) Export(ctx context.Context, records []sdklog.Record) error {
	return e.export(ctx, len(records), func(lo, hi int, c converter) ([]byte, error) {
		return new(plog.JSONMarshaler).MarshalLogs(c.logs(records[lo:hi]))
	})
}

func (c converter) logs(records []sdklog.Record) plog.Logs {
	logs := plog.NewLogs()
	var res plog.ResourceLogs
	var scope plog.ScopeLogs
	for i := range records {
		r := &records[i]
		newResource := i == 0 || r.Resource() != records[i-1].Resource()
		if newResource {
			res = logs.ResourceLogs().AppendEmpty()
			res.SetSchemaUrl(r.Resource().SchemaURL())
			c.resource(res.Resource(), r.Resource())
		}
		if newResource || r.InstrumentationScope() != records[i-1].InstrumentationScope() {
			scope = res.ScopeLogs().AppendEmpty()
			scope.SetSchemaUrl(r.InstrumentationScope().SchemaURL)
			c.scope(scope.Scope(), r.InstrumentationScope())
		}
		c.record(scope.LogRecords().AppendEmpty(), r)
	}
	return logs
}

func (c converter) record(to plog.LogRecord, from *sdklog.Record) {
	to.SetEventName(c.text(from.EventName()))
	to.SetTimestamp(timestamp(from.Timestamp()))
	to.SetObservedTimestamp(timestamp(from.ObservedTimestamp()))
	to.SetSeverityNumber(plog.SeverityNumber(from.Severity()))
	to.SetSeverityText(c.text(from.SeverityText()))
	to.SetTraceID(pcommon.TraceID(from.TraceID()))
	to.SetSpanID(pcommon.SpanID(from.SpanID()))
	to.SetFlags(plog.LogRecordFlags(from.TraceFlags()))
	to.SetDroppedAttributesCount(uint32(from.DroppedAttributes()))
	c.value(to.Body(), from.Body())
	attrs := to.Attributes()
	attrs.EnsureCapacity(from.AttributesLen())
	from.WalkAttributes(func(kv attribute.KeyValue) bool {
		c.attribute(attrs, kv)
		return true
	})
}
