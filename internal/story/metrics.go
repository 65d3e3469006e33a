package story

import (
	"cmp"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/schema"
)

// usage is what one writer sampled.
type usage struct {
	gpus  map[string]*card
	disks map[string]*disk

	// ownTree tells that the figures are of one command, not of all the job on the node.
	ownTree                 bool
	cpu, oomKills           counter
	read, written           counter
	memory                  series
	cpuLimit, limit, peak   reading
	memoryFull, memoryRises episodes
	growth                  growth
}

// reading is the newest value of a figure.
type reading struct {
	at    instant
	value float64
}

func (r *reading) set(at instant, v float64) {
	if at > r.at {
		*r = reading{at, v}
	}
}

func (r reading) positive() *float64 {
	if r.value <= 0 {
		return nil
	}
	return new(r.value)
}

type card struct {
	model                            string
	index                            *int64
	utilization, memory, busy, power series
	energy                           counter
	limit, powerLimit                reading
	hottest                          *float64
	errors                           map[string]*fault

	idleSeconds float64
	longestIdle time.Duration
	idle        episodes
}

// fault counts a card's errors of one type.
type fault struct {
	count       float64
	first, last instant
}

type disk struct {
	free, size reading
	full       episodes
}

// point is a data point on its way to the writer's usage.
type point struct {
	begun, at instant
	value     float64
	labels    pcommon.Map
}

// AddMetrics folds in samples.
func (f *Fold) AddMetrics(metrics pmetric.Metrics) {
	for _, resource := range metrics.ResourceMetrics().All() {
		w := f.writerOf(resource.Resource().Attributes())
		if w == nil {
			continue
		}
		before := w.usage.memory.lastAt()
		for _, scope := range resource.ScopeMetrics().All() {
			for _, metric := range scope.Metrics().All() {
				f.addMetric(w, metric)
			}
		}
		// A figure and its limit come in one request, in either order.
		if w.usage.memory.lastAt() > before {
			w.usage.judgeMemory(f.opts.Thresholds)
		}
		for _, d := range w.usage.disks {
			d.judge(f.opts.Thresholds)
		}
	}
}

func (f *Fold) addMetric(w *writer, metric pmetric.Metric) {
	read := metricReaders[metric.Name()]
	if read == nil {
		return
	}
	var points pmetric.NumberDataPointSlice
	switch metric.Type() {
	case pmetric.MetricTypeGauge:
		points = metric.Gauge().DataPoints()
	case pmetric.MetricTypeSum:
		points = metric.Sum().DataPoints()
	default:
		return
	}
	for _, dp := range points.All() {
		p := point{instantOf(dp.StartTimestamp()), instantOf(dp.Timestamp()), dp.DoubleValue(), dp.Attributes()}
		if dp.ValueType() == pmetric.NumberDataPointValueTypeInt {
			p.value = float64(dp.IntValue())
		}
		if p.at != 0 && dp.ValueType() != pmetric.NumberDataPointValueTypeEmpty && p.value >= 0 && sane(p.value) {
			w.saw(p.at)
			read(f, &w.usage, p)
		}
	}
}

type metricReader func(*Fold, *usage, point)

func ofCard(read func(*Fold, *card, point)) metricReader {
	return func(f *Fold, u *usage, p point) {
		if id := schema.GPUID.Text(p.labels); id != "" {
			if c := entry(f, &u.gpus, clip(id, maxName), maxGPUs); c != nil {
				read(f, c, p)
			}
		}
	}
}

func ofDisk(read func(*disk, point)) metricReader {
	return func(f *Fold, u *usage, p point) {
		if d := entry(f, &u.disks, clip(schema.Path.Text(p.labels), maxLine), maxDisks); d != nil {
			read(d, p)
		}
	}
}

var metricReaders = map[string]metricReader{
	schema.MetricGPUUtilization.Name: ofCard((*Fold).addUtilization),
	schema.MetricGPUMemory.Name:      ofCard(func(f *Fold, c *card, p point) { c.memory.gauge(f.opts.Points, p.at, p.value) }),
	schema.MetricGPUMemoryBusy.Name:  ofCard(func(_ *Fold, c *card, p point) { c.busy.gauge(0, p.at, p.value) }),
	schema.MetricPower.Name:          ofCard(func(f *Fold, c *card, p point) { c.power.gauge(f.opts.Points, p.at, p.value) }),
	schema.MetricPowerLimit.Name:     ofCard(func(_ *Fold, c *card, p point) { c.powerLimit.set(p.at, p.value) }),
	schema.MetricEnergy.Name:         ofCard(func(_ *Fold, c *card, p point) { c.energy.count(0, p.begun, p.at, p.value) }),
	schema.MetricGPUErrors.Name:      ofCard((*Fold).addError),
	schema.MetricGPUMemoryLimit.Name: ofCard(func(_ *Fold, c *card, p point) {
		if c.limit.at == 0 {
			c.describe(p.labels)
		}
		c.limit.set(p.at, p.value)
	}),
	schema.MetricTemperature.Name: ofCard(func(_ *Fold, c *card, p point) {
		if c.hottest == nil || p.value > *c.hottest {
			c.hottest = new(p.value)
		}
	}),

	schema.MetricCPUTime.Name: func(f *Fold, u *usage, p point) {
		u.ownTree = schema.UsageScope.Text(p.labels) == schema.ScopeCommand
		u.cpu.count(f.opts.Points, p.begun, p.at, p.value)
	},
	schema.MetricMemory.Name: func(f *Fold, u *usage, p point) {
		u.ownTree = schema.UsageScope.Text(p.labels) == schema.ScopeCommand
		u.memory.gauge(f.opts.Points, p.at, p.value)
	},
	schema.MetricMemoryPeak.Name:  func(_ *Fold, u *usage, p point) { u.peak = reading{max(u.peak.at, p.at), max(u.peak.value, p.value)} },
	schema.MetricCPULimit.Name:    func(_ *Fold, u *usage, p point) { u.cpuLimit.set(p.at, p.value) },
	schema.MetricMemoryLimit.Name: func(_ *Fold, u *usage, p point) { u.limit.set(p.at, p.value) },
	schema.MetricOOMKills.Name:    func(_ *Fold, u *usage, p point) { u.oomKills.count(0, p.begun, p.at, p.value) },
	schema.MetricDiskIO.Name: func(_ *Fold, u *usage, p point) {
		switch schema.Direction.Text(p.labels) {
		case "read":
			u.read.count(0, p.begun, p.at, p.value)
		case "write":
			u.written.count(0, p.begun, p.at, p.value)
		}
	},
	schema.MetricDiskFree.Name: ofDisk(func(d *disk, p point) { d.free.set(p.at, p.value) }),
	schema.MetricDiskSize.Name: ofDisk(func(d *disk, p point) { d.size.set(p.at, p.value) }),
}

func (c *card) describe(labels pcommon.Map) {
	c.model = cmp.Or(c.model, clip(schema.GPUModel.Text(labels), maxName))
	c.index = cmp.Or(c.index, intOf(schema.GPUIndex, labels))
}

func (f *Fold) addUtilization(c *card, p point) {
	if !c.utilization.known() {
		c.describe(p.labels)
	}
	got, fresh := c.utilization.gauge(f.opts.Points, p.at, p.value)
	if !fresh {
		return
	}
	idle := p.value <= f.opts.Thresholds.GPUIdleUtilization
	if idle {
		c.idleSeconds += got.step.Seconds()
	}
	if !got.newest {
		return
	}
	if now := c.idle.current(); now != nil && (!idle || got.step == 0) {
		now.open = false
		// The writer's first stretch may go on from the command before.
		if now.length() < f.opts.Thresholds.GPUIdle && now.from != c.utilization.stretches[0].from {
			c.idle = c.idle[:len(c.idle)-1]
		}
	}
	if idle {
		if len(c.idle) == maxEpisodes && c.idle.current() == nil {
			c.idle = append(c.idle[:0], c.idle[1:]...)
		}
		c.idle.trouble(p.at, episode{}, maxEpisodes)
		c.longestIdle = max(c.longestIdle, c.idle[len(c.idle)-1].length())
	}
}

func (f *Fold) addError(c *card, p point) {
	const maxKinds = 32
	if p.value == 0 {
		return
	}
	e := entry(f, &c.errors, clip(schema.ErrorType.Text(p.labels), maxName), maxKinds)
	if e == nil {
		return
	}
	e.first = earliest(e.first, p.at)
	if p.value > e.count || p.value == e.count && p.at < e.last {
		e.count, e.last = p.value, p.at
	}
}

func (u *usage) judgeMemory(t Thresholds) {
	// Memory must fall this share of the limit below the threshold to have recovered.
	const margin = 0.05
	at, used, limit := u.memory.lastAt(), u.memory.last, u.limit.value
	if limit <= 0 {
		return
	}
	switch {
	case used > t.Memory*limit:
		u.memoryFull.trouble(at, episode{value: used, bound: limit}, maxEpisodes)
	case used < (t.Memory-margin)*limit:
		u.memoryFull.recovery(at)
	}
	if !u.growth.add(at, used) {
		return
	}
	rate, steady := u.growth.rate()
	switch left := (limit - used) / rate; {
	case steady && left < t.MemoryHorizon.Seconds() && used > limit/4:
		if u.memoryFull.current() == nil {
			u.memoryRises.trouble(at, episode{value: used, bound: limit, rate: rate}, maxEpisodes)
		}
	case !(rate > 0) || left > 2*t.MemoryHorizon.Seconds():
		u.memoryRises.recovery(at)
	}
}

// growth follows the least memory in use in each of the last few windows, which
// rises in a leak and not in the sawtooth of batches and checkpoints.
type growth struct {
	windows [7]reading
	filled  int
	opened  instant
	low     reading
}

const growthWindow = 3 * time.Minute

// add reports whether a window has closed.
func (g *growth) add(at instant, used float64) bool {
	closed := g.opened != 0 && at.since(g.opened) >= growthWindow
	if closed {
		copy(g.windows[:], g.windows[1:])
		g.windows[len(g.windows)-1] = g.low
		g.filled++
	}
	if closed || g.opened == 0 {
		g.opened, g.low = at, reading{at, used}
	} else if used < g.low.value {
		g.low.value = used
	}
	return closed
}

// rate is in bytes a second. Growth is steady when every window has its part in
// it: loading a data set levels off, and one jump is no trend.
func (g *growth) rate() (rate float64, steady bool) {
	n := len(g.windows)
	if g.filled < n {
		return 0, false
	}
	first, last := g.windows[0], g.windows[n-1]
	rise := last.value - first.value
	steady = rise > 0
	for i := 1; i < n; i++ {
		steady = steady && g.windows[i].value-g.windows[i-1].value >= rise/float64(n-1)/3
	}
	return rise / last.at.since(first.at).Seconds(), steady
}

func (d *disk) judge(t Thresholds) {
	if d.free.at == 0 {
		return
	}
	floor := float64(t.DiskFreeBytes)
	if d.size.value > 0 {
		floor = min(floor, t.DiskFree*d.size.value)
	} else {
		floor = min(floor, gib)
	}
	switch {
	case d.free.value < floor:
		d.full.trouble(d.free.at, episode{value: d.free.value, bound: d.size.value}, maxEpisodes)
	case d.free.value > 1.5*floor:
		d.full.recovery(d.free.at)
	}
}
