package otlpfile

import (
	"context"
	"io"

	"go.opentelemetry.io/collector/pdata/pmetric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// MetricExporter writes metrics, with cumulative sums and the default aggregations.
type MetricExporter struct{ lineWriter }

var _ sdkmetric.Exporter = (*MetricExporter)(nil)

// NewMetricExporter returns an exporter that writes to w.
func NewMetricExporter(w io.Writer) *MetricExporter { return &MetricExporter{lineWriter{w: w}} }

// Temporality is always cumulative, so a lost line loses no count.
func (*MetricExporter) Temporality(sdkmetric.InstrumentKind) metricdata.Temporality {
	return metricdata.CumulativeTemporality
}

// Aggregation returns the SDK's default.
func (*MetricExporter) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return sdkmetric.DefaultAggregationSelector(kind)
}

// Export writes one collection. One without points writes nothing.
func (e *MetricExporter) Export(ctx context.Context, from *metricdata.ResourceMetrics) error {
	whole := converter{maxText: MaxLineBytes}.metrics(from)
	points := whole.DataPointCount()
	first := true
	return e.export(ctx, points, func(lo, hi int, c converter) ([]byte, error) {
		part := whole
		if !first {
			part = c.metrics(from)
		}
		first = false
		keepPoints(part, lo, hi)
		return new(pmetric.JSONMarshaler).MarshalMetrics(part)
	})
}

// ToMetrics converts one collection to the Collector's form.
func ToMetrics(from *metricdata.ResourceMetrics) pmetric.Metrics {
	return converter{maxText: MaxLineBytes}.metrics(from)
}

func (c converter) metrics(from *metricdata.ResourceMetrics) pmetric.Metrics {
	metrics := pmetric.NewMetrics()
	res := metrics.ResourceMetrics().AppendEmpty()
	res.SetSchemaUrl(from.Resource.SchemaURL())
	c.resource(res.Resource(), from.Resource)
	for _, s := range from.ScopeMetrics {
		scope := res.ScopeMetrics().AppendEmpty()
		scope.SetSchemaUrl(s.Scope.SchemaURL)
		c.scope(scope.Scope(), s.Scope)
		for _, m := range s.Metrics {
			c.metric(scope.Metrics().AppendEmpty(), m)
		}
	}
	return metrics
}

func (c converter) metric(to pmetric.Metric, from metricdata.Metrics) {
	to.SetName(c.text(from.Name))
	to.SetDescription(c.text(from.Description))
	to.SetUnit(c.text(from.Unit))
	switch data := from.Data.(type) {
	case metricdata.Gauge[int64]:
		numbers(c, to.SetEmptyGauge().DataPoints(), data.DataPoints, false)
	case metricdata.Gauge[float64]:
		numbers(c, to.SetEmptyGauge().DataPoints(), data.DataPoints, false)
	case metricdata.Sum[int64]:
		sum(c, to.SetEmptySum(), data)
	case metricdata.Sum[float64]:
		sum(c, to.SetEmptySum(), data)
	case metricdata.Histogram[int64]:
		histogram(c, to.SetEmptyHistogram(), data)
	case metricdata.Histogram[float64]:
		histogram(c, to.SetEmptyHistogram(), data)
	case metricdata.ExponentialHistogram[int64]:
		exponential(c, to.SetEmptyExponentialHistogram(), data)
	case metricdata.ExponentialHistogram[float64]:
		exponential(c, to.SetEmptyExponentialHistogram(), data)
	case metricdata.Summary:
		summary(c, to.SetEmptySummary(), data)
	}
}

// keepPoints leaves only points lo to hi, counted through all metrics.
func keepPoints(metrics pmetric.Metrics, lo, hi int) {
	w := &window{lo: lo, hi: hi}
	metrics.ResourceMetrics().At(0).ScopeMetrics().RemoveIf(func(scope pmetric.ScopeMetrics) bool {
		scope.Metrics().RemoveIf(func(m pmetric.Metric) bool {
			switch m.Type() {
			case pmetric.MetricTypeGauge:
				return emptied(w, m.Gauge().DataPoints())
			case pmetric.MetricTypeSum:
				return emptied(w, m.Sum().DataPoints())
			case pmetric.MetricTypeHistogram:
				return emptied(w, m.Histogram().DataPoints())
			case pmetric.MetricTypeExponentialHistogram:
				return emptied(w, m.ExponentialHistogram().DataPoints())
			case pmetric.MetricTypeSummary:
				return emptied(w, m.Summary().DataPoints())
			}
			return true
		})
		return scope.Metrics().Len() == 0
	})
}

type window struct{ lo, hi, seen int }

func emptied[P any](w *window, points interface {
	RemoveIf(func(P) bool)
	Len() int
}) bool {
	points.RemoveIf(func(P) bool {
		w.seen++
		return w.seen <= w.lo || w.seen > w.hi
	})
	return points.Len() == 0
}
