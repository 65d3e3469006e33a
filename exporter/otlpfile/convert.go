package otlpfile

import (
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/jobgpumonitor/jgm/schema"
)

// converter turns the SDK's values into pdata's.
type converter struct {
	maxText int
}

// text makes s valid UTF-8 and cuts its middle if it is too long: a traceback
// says most at its end.
func (c converter) text(s string) string {
	if len(s) > c.maxText {
		s = s[:c.maxText/2] + " [...] " + s[len(s)-c.maxText/2:]
	}
	return strings.ToValidUTF8(s, "\ufffd")
}

func (c converter) attributes(to pcommon.Map, from []attribute.KeyValue) {
	to.EnsureCapacity(len(from))
	for _, kv := range from {
		c.attribute(to, kv)
	}
}

func (c converter) attribute(to pcommon.Map, kv attribute.KeyValue) {
	c.value(to.PutEmpty(c.text(string(kv.Key))), kv.Value)
}

func (c converter) value(to pcommon.Value, from attribute.Value) {
	switch from.Type() {
	case attribute.BOOL:
		to.SetBool(from.AsBool())
	case attribute.INT64:
		to.SetInt(from.AsInt64())
	case attribute.FLOAT64:
		to.SetDouble(from.AsFloat64())
	case attribute.STRING:
		to.SetStr(c.text(from.AsString()))
	case attribute.BYTESLICE:
		to.SetEmptyBytes().FromRaw(from.AsByteSlice())
	case attribute.BOOLSLICE:
		fill(to, from.AsBoolSlice(), pcommon.Value.SetBool)
	case attribute.INT64SLICE:
		fill(to, from.AsInt64Slice(), pcommon.Value.SetInt)
	case attribute.FLOAT64SLICE:
		fill(to, from.AsFloat64Slice(), pcommon.Value.SetDouble)
	case attribute.STRINGSLICE:
		fill(to, from.AsStringSlice(), func(v pcommon.Value, s string) { v.SetStr(c.text(s)) })
	case attribute.SLICE:
		fill(to, from.AsSlice(), c.value)
	case attribute.MAP:
		c.attributes(to.SetEmptyMap(), from.AsMap())
	}
}

func fill[T any](to pcommon.Value, items []T, set func(pcommon.Value, T)) {
	slice := to.SetEmptySlice()
	slice.EnsureCapacity(len(items))
	for _, item := range items {
		set(slice.AppendEmpty(), item)
	}
}

// resource puts service.instance.id first: the Collector's file reader tells
// files apart by their first 1,000 bytes, and skips twins. An attribute
// without a value is left out, which is how one from the environment is unset.
func (c converter) resource(to pcommon.Resource, from *resource.Resource) {
	key := attribute.Key(schema.Writer)
	if id, ok := from.Set().Value(key); ok {
		c.attribute(to.Attributes(), attribute.KeyValue{Key: key, Value: id})
	}
	c.attributes(to.Attributes(), from.Attributes())
	to.Attributes().RemoveIf(func(_ string, v pcommon.Value) bool { return v.Type() == pcommon.ValueTypeEmpty })
}

func (c converter) scope(to pcommon.InstrumentationScope, from instrumentation.Scope) {
	to.SetName(c.text(from.Name))
	to.SetVersion(c.text(from.Version))
	c.attributes(to.Attributes(), from.Attributes.ToSlice())
}

func timestamp(t time.Time) pcommon.Timestamp {
	if t.IsZero() {
		return 0
	}
	return pcommon.NewTimestampFromTime(t)
}
