package otlpfile

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

type number interface{ int64 | float64 }

type point interface {
	Attributes() pcommon.Map
	SetStartTimestamp(pcommon.Timestamp)
	SetTimestamp(pcommon.Timestamp)
}

func (c converter) point(to point, attrs attribute.Set, start, at time.Time) {
	c.attributes(to.Attributes(), attrs.ToSlice())
	to.SetStartTimestamp(timestamp(start))
	to.SetTimestamp(timestamp(at))
}

func setNumber[N number](to interface {
	SetIntValue(int64)
	SetDoubleValue(float64)
}, n N) {
	if i, ok := any(n).(int64); ok {
		to.SetIntValue(i)
	} else {
		to.SetDoubleValue(float64(n))
	}
}

func temporality(t metricdata.Temporality) pmetric.AggregationTemporality {
	if t == metricdata.DeltaTemporality {
		return pmetric.AggregationTemporalityDelta
	}
	return pmetric.AggregationTemporalityCumulative
}

// numbers leaves out the start time unless asked: a gauge needs none. The SDK's
// points come in random order; sorted, one line differs from the next only in
// its numbers, which readers and compression profit from.
func numbers[N number](c converter, to pmetric.NumberDataPointSlice, from []metricdata.DataPoint[N], withStart bool) {
	byLabels := func(a, b metricdata.DataPoint[N]) int {
		return slices.CompareFunc(a.Attributes.ToSlice(), b.Attributes.ToSlice(), func(x, y attribute.KeyValue) int {
			return cmp.Or(cmp.Compare(x.Key, y.Key), cmp.Compare(x.Value.String(), y.Value.String()))
		})
	}
	for _, p := range slices.SortedFunc(slices.Values(from), byLabels) {
		if !withStart {
			p.StartTime = time.Time{}
		}
		point := to.AppendEmpty()
		c.point(point, p.Attributes, p.StartTime, p.Time)
		setNumber(point, p.Value)
		exemplars(c, point.Exemplars(), p.Exemplars)
	}
}

func sum[N number](c converter, to pmetric.Sum, from metricdata.Sum[N]) {
	to.SetAggregationTemporality(temporality(from.Temporality))
	to.SetIsMonotonic(from.IsMonotonic)
	numbers(c, to.DataPoints(), from.DataPoints, true)
}

func histogram[N number](c converter, to pmetric.Histogram, from metricdata.Histogram[N]) {
	to.SetAggregationTemporality(temporality(from.Temporality))
	for _, p := range from.DataPoints {
		point := to.DataPoints().AppendEmpty()
		c.point(point, p.Attributes, p.StartTime, p.Time)
		totals(point, p.Count, p.Sum, p.Min, p.Max)
		point.ExplicitBounds().FromRaw(p.Bounds)
		point.BucketCounts().FromRaw(p.BucketCounts)
		exemplars(c, point.Exemplars(), p.Exemplars)
	}
}

func exponential[N number](c converter, to pmetric.ExponentialHistogram, from metricdata.ExponentialHistogram[N]) {
	to.SetAggregationTemporality(temporality(from.Temporality))
	for _, p := range from.DataPoints {
		point := to.DataPoints().AppendEmpty()
		c.point(point, p.Attributes, p.StartTime, p.Time)
		totals(point, p.Count, p.Sum, p.Min, p.Max)
		point.SetScale(p.Scale)
		point.SetZeroCount(p.ZeroCount)
		point.SetZeroThreshold(p.ZeroThreshold)
		point.Positive().SetOffset(p.PositiveBucket.Offset)
		point.Positive().BucketCounts().FromRaw(p.PositiveBucket.Counts)
		point.Negative().SetOffset(p.NegativeBucket.Offset)
		point.Negative().BucketCounts().FromRaw(p.NegativeBucket.Counts)
		exemplars(c, point.Exemplars(), p.Exemplars)
	}
}

func totals[N number](to interface {
	SetCount(uint64)
	SetSum(float64)
	SetMin(float64)
	SetMax(float64)
}, count uint64, sum N, least, most metricdata.Extrema[N]) {
	to.SetCount(count)
	to.SetSum(float64(sum))
	if v, ok := least.Value(); ok {
		to.SetMin(float64(v))
	}
	if v, ok := most.Value(); ok {
		to.SetMax(float64(v))
	}
}

func summary(c converter, to pmetric.Summary, from metricdata.Summary) {
	for _, p := range from.DataPoints {
		point := to.DataPoints().AppendEmpty()
		c.point(point, p.Attributes, p.StartTime, p.Time)
		point.SetCount(p.Count)
		point.SetSum(p.Sum)
		for _, q := range p.QuantileValues {
			quantile := point.QuantileValues().AppendEmpty()
			quantile.SetQuantile(q.Quantile)
			quantile.SetValue(q.Value)
		}
	}
}

func exemplars[N number](c converter, to pmetric.ExemplarSlice, from []metricdata.Exemplar[N]) {
	for _, e := range from {
		exemplar := to.AppendEmpty()
		exemplar.SetTimestamp(timestamp(e.Time))
		setNumber(exemplar, e.Value)
		c.attributes(exemplar.FilteredAttributes(), e.FilteredAttributes)
		var traceID pcommon.TraceID
		var spanID pcommon.SpanID
		copy(traceID[:], e.TraceID)
		copy(spanID[:], e.SpanID)
		exemplar.SetTraceID(traceID)
		exemplar.SetSpanID(spanID)
	}
}
