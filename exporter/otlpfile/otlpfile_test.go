package otlpfile_test

import (
	"bytes"
	"context"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/metric"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/jobgpumonitor/jgm/exporter/otlpfile"
)

// lines takes each write for one line.
type lines [][]byte

func (l *lines) Write(b []byte) (int, error) {
	*l = append(*l, bytes.Clone(b))
	return len(b), nil
}

func (l *lines) check(t *testing.T) {
	require.NotEmpty(t, *l)
	for _, line := range *l {
		require.LessOrEqual(t, len(line), otlpfile.MaxLineBytes)
		require.True(t, utf8.Valid(line))
		require.Equal(t, len(line)-1, bytes.IndexByte(line, '\n'))
	}
}

func exportLogs(t *testing.T, records ...log.Record) (out lines, got []plog.LogRecord) {
	provider := sdklog.NewLoggerProvider(
		sdklog.WithResource(resource.NewSchemaless(attribute.String("a", strings.Repeat("x", 2000)), attribute.String("service.instance.id", "unique"))),
		sdklog.WithProcessor(sdklog.NewBatchProcessor(otlpfile.NewLogExporter(&out))))
	for _, r := range records {
		provider.Logger("test").Emit(t.Context(), r)
	}
	require.NoError(t, provider.Shutdown(t.Context()))
	out.check(t)
	for _, line := range out {
		logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(line)
		require.NoError(t, err)
		for _, r := range logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().All() {
			got = append(got, r)
		}
	}
	return out, got
}

func withBody(body string) (r log.Record) {
	r.SetBody(attribute.StringValue(body))
	return r
}

func TestLogsAreOTLPJSON(t *testing.T) {
	r := withBody("bad \xff byte\n\x00")
	r.SetEventName("e")
	r.SetSeverity(log.SeverityWarn)
	r.AddAttributes(attribute.Int64("big", math.MaxInt64), attribute.Map("m", attribute.Float64("nan", math.NaN()), attribute.BoolSlice("b", []bool{true})))
	out, got := exportLogs(t, r)
	for _, want := range []string{`"intValue":"9223372036854775807"`, `"severityNumber":13`, `"doubleValue":"NaN"`, `"eventName":"e"`, `"values":[{"boolValue":true}]`} {
		require.Contains(t, string(out[0]), want)
	}
	require.Contains(t, string(out[0][:1000]), "unique", "file_log tells files apart by this much")
	require.Equal(t, "bad \ufffd byte\n\x00", got[0].Body().Str())
}

func TestLargeBatchesAreSplitAndLargeTextsCut(t *testing.T) {
	var records []log.Record
	for i := range 26 {
		records = append(records, withBody(strings.Repeat(string(rune('a'+i)), 50_000)))
	}
	_, got := exportLogs(t, append(records, withBody("head"+strings.Repeat("é\x01", 1<<20)+"tail"))...)
	require.Len(t, got, 27)
	for i, r := range records {
		require.Equal(t, r.Body().AsString(), got[i].Body().Str())
	}
	require.Regexp(t, `^head.* \[\.\.\.\] .*tail$`, got[26].Body().Str())
}

func TestSpans(t *testing.T) {
	var out lines
	exporter := otlpfile.NewSpanExporter(&out)
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter)).Tracer("test")
	ctx, parent := tracer.Start(t.Context(), "parent")
	_, span := tracer.Start(ctx, "child", trace.WithSpanKind(trace.SpanKindClient), trace.WithLinks(trace.Link{SpanContext: parent.SpanContext()}))
	span.AddEvent("event")
	span.SetStatus(codes.Error, "why")
	span.End()
	out.check(t)
	require.Contains(t, string(out[0]), `"parentSpanId":"`+parent.SpanContext().SpanID().String()+`"`)
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(out[0])
	require.NoError(t, err)
	got := traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0)
	require.Equal(t, ptrace.StatusCodeError, got.Status().Code())
	require.Equal(t, ptrace.SpanKindClient, got.Kind())
	require.Equal(t, "event", got.Events().At(0).Name())
	require.Equal(t, got.ParentSpanID(), got.Links().At(0).SpanID())

	require.NoError(t, exporter.Shutdown(t.Context()))
	require.ErrorIs(t, exporter.ExportSpans(t.Context(), nil), otlpfile.ErrShutdown)
}

func TestMetrics(t *testing.T) {
	var out lines
	provider := sdkmetric.NewMeterProvider(
		sdkmetric.WithCardinalityLimit(0),
		sdkmetric.WithReader(sdkmetric.NewPeriodicReader(otlpfile.NewMetricExporter(&out))),
		sdkmetric.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "exponential"},
			sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}})))
	ctx, meter := context.Background(), provider.Meter("test")
	counter, _ := meter.Int64Counter("counter")
	counter.Add(ctx, 7)
	for _, name := range []string{"histogram", "exponential"} {
		h, _ := meter.Float64Histogram(name)
		h.Record(ctx, 2.5)
	}
	gauge, _ := meter.Float64Gauge("gauge")
	for i := range 5000 {
		gauge.Record(ctx, 1, metric.WithAttributes(attribute.Int("i", i)))
	}
	require.NoError(t, provider.Shutdown(ctx))
	out.check(t)
	require.Greater(t, len(out), 1)

	got, points := map[string]pmetric.Metric{}, 0
	for _, line := range out {
		metrics, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(line)
		require.NoError(t, err)
		points += metrics.DataPointCount()
		for _, m := range metrics.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
			got[m.Name()] = m
		}
	}
	require.Equal(t, 5003, points)
	require.Equal(t, pmetric.AggregationTemporalityCumulative, got["counter"].Sum().AggregationTemporality())
	require.EqualValues(t, 7, got["counter"].Sum().DataPoints().At(0).IntValue())
	require.Equal(t, 2.5, got["histogram"].Histogram().DataPoints().At(0).Max())
	require.Equal(t, 2.5, got["exponential"].ExponentialHistogram().DataPoints().At(0).Sum())
}
