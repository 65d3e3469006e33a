package sample

import (
	"context"
	"math"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/jobgpumonitor/jgm/schema"
)

// instruments lists what a sampler reports.
var instruments = []*schema.Metric{
	&schema.MetricGPUUtilization, &schema.MetricGPUMemory, &schema.MetricGPUMemoryLimit, &schema.MetricGPUMemoryBusy,
	&schema.MetricGPUProcessMemory, &schema.MetricPower, &schema.MetricPowerLimit, &schema.MetricEnergy,
	&schema.MetricTemperature, &schema.MetricGPUClock, &schema.MetricGPUThrottled, &schema.MetricGPUErrors,
	&schema.MetricCPUTime, &schema.MetricCPULimit, &schema.MetricMemory, &schema.MetricMemoryLimit, &schema.MetricMemoryPeak,
	&schema.MetricOOMKills, &schema.MetricDiskIO, &schema.MetricThreads, &schema.MetricDiskFree, &schema.MetricDiskSize,
}

type point struct {
	metric *schema.Metric
	value  float64
	labels metric.ObserveOption
}

// batch is the points of one reading.
type batch []point

func labels(attrs ...attribute.KeyValue) metric.ObserveOption {
	return metric.WithAttributeSet(attribute.NewSet(attrs...))
}

var noLabels = labels()

// add rounds to thousandths, since every digit is stored.
func (b *batch) add(m *schema.Metric, value float64, labels metric.ObserveOption) {
	if value < 1e9 {
		value = math.Round(value*1000) / 1000
	}
	*b = append(*b, point{m, value, labels})
}

// addKnown adds a figure if it was measured.
func addKnown[T int64 | float64](b *batch, m *schema.Metric, value *T, labels metric.ObserveOption) {
	if value != nil {
		b.add(m, float64(*value), labels)
	}
}

// points hands the latest reading to the SDK. The instruments are observable,
// so what a reading lacks is absent from the collection and not repeated.
type points struct {
	mu      sync.Mutex
	pending batch
}

func (p *points) register(meter metric.Meter) {
	byMetric := make(map[*schema.Metric]metric.Float64Observable, len(instruments))
	var all []metric.Observable
	for _, m := range instruments {
		// Only a name that is not valid fails, and then the instrument still works.
		unit, doc := metric.WithUnit(m.Unit), metric.WithDescription(m.Doc)
		switch m.Kind {
		case schema.Counter:
			byMetric[m], _ = meter.Float64ObservableCounter(m.Name, unit, doc)
		case schema.UpDown:
			byMetric[m], _ = meter.Float64ObservableUpDownCounter(m.Name, unit, doc)
		default:
			byMetric[m], _ = meter.Float64ObservableGauge(m.Name, unit, doc)
		}
		all = append(all, byMetric[m])
	}
	_, _ = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, pt := range p.pending {
			o.ObserveFloat64(byMetric[pt.metric], pt.value, pt.labels)
		}
		p.pending = nil
		return nil
	}, all...)
}

func (p *points) replace(b *batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = *b
}

func (p *points) extend(b *batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = append(p.pending, *b...)
}
