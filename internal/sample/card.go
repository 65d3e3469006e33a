package sample

import (
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/schema"
)

// The names of a card's counters in its ledger. All but the first are also
// values of error.type.
const (
	markEnergy      = "energy"
	markCorrected   = "ecc_corrected"
	markUncorrected = "ecc_uncorrected"
	errorLost       = "lost"
)

// card is what a sampler remembers of one of the job's GPUs.
type card struct {
	seat    *ledger
	id      attribute.KeyValue
	labeled metric.ObserveOption

	last       gpu.Card
	lastAt     time.Time
	powerLimit *float64
	lost       bool

	// What the files have been told.
	described bool
	throttled []string
	errors    map[string]float64
}

func newCard(t *Target, uuid string) *card {
	id := schema.GPUID.Of(uuid)
	return &card{seat: newLedger(newSeat(t, jobName(t)+" card "+uuid)), id: id, labeled: labels(id), errors: map[string]float64{}}
}

// inherit takes over from the last reading of the sampler before this one.
func (c *card) inherit(last gpu.Card) {
	if last.Energy != nil {
		c.seat.marks[markEnergy] = *last.Energy
	}
	c.lost = last.Problem == gpu.Lost
}

func (c *card) release() {
	c.seat.close()
	c.seat.held = false
	clear(c.seat.marks)
}

// sample records a reading if this sampler has the card's seat, and returns it
// for the snapshot. A reading that is not full lacks the slow figures.
func (c *card) sample(r *round, now gpu.Card, full bool, programs func([]gpu.Process) map[string]int64) gpu.Card {
	at := time.Now()
	if now.PowerLimit != nil {
		c.powerLimit = now.PowerLimit
	}
	if c.seat.open() {
		c.reportLoad(r.out, now, at)
		c.reportThrottle(r.out, now)
		describe := full && (r.slow || !c.described) && now.Problem == ""
		if describe {
			c.describe(r.out, now, programs(now.Processes))
			c.described = !r.warmUp
		}
		c.reportErrors(r, now)
		c.seat.share()
	} else {
		c.mark(now)
	}
	c.lost = c.lost || now.Problem == gpu.Lost
	now.Processes, now.PowerLimit = nil, c.powerLimit
	c.last, c.lastAt = now, at
	return now
}

// mark gives a follower somewhere to count from, should the holder end without a word.
func (c *card) mark(now gpu.Card) {
	if _, ok := c.seat.marks[markEnergy]; !ok && now.Energy != nil {
		c.seat.marks[markEnergy] = *now.Energy
	}
}

func (c *card) reportLoad(out *batch, now gpu.Card, at time.Time) {
	addKnown(out, &schema.MetricGPUUtilization, now.Utilization, c.labeled)
	addKnown(out, &schema.MetricGPUMemory, now.MemoryUsed, c.labeled)
	addKnown(out, &schema.MetricGPUMemoryBusy, now.MemoryBusy, c.labeled)
	addKnown(out, &schema.MetricPower, now.Power, c.labeled)
	switch {
	case now.Energy != nil:
		out.add(&schema.MetricEnergy, c.seat.count(markEnergy, *now.Energy), c.labeled)
	case now.Power != nil:
		// Without a counter, as with nvidia-smi, amdgpu and cards before Volta,
		// power is added up over time.
		if c.last.Power != nil {
			c.seat.totals[markEnergy] += (*c.last.Power + *now.Power) / 2 * at.Sub(c.lastAt).Seconds()
		}
		delete(c.seat.marks, markEnergy)
		out.add(&schema.MetricEnergy, c.seat.totals[markEnergy], c.labeled)
	}
}

// reportThrottle reports each reason while it holds, and once more when it has ended.
func (c *card) reportThrottle(out *batch, now gpu.Card) {
	if now.Problem != "" {
		return
	}
	reasons := now.Throttle.Reasons()
	for _, reason := range reasons {
		out.add(&schema.MetricGPUThrottled, 1, labels(c.id, schema.GPUThrottle.Of(reason)))
	}
	for _, reason := range c.throttled {
		if !slices.Contains(reasons, reason) {
			out.add(&schema.MetricGPUThrottled, 0, labels(c.id, schema.GPUThrottle.Of(reason)))
		}
	}
	c.throttled = reasons
}

func (c *card) describe(out *batch, now gpu.Card, programs map[string]int64) {
	about := []attribute.KeyValue{c.id, schema.GPUIndex.Of(int64(now.Index))}
	if now.Model != "" {
		about = append(about, schema.GPUModel.Of(now.Model))
	}
	addKnown(out, &schema.MetricGPUMemoryLimit, now.MemoryTotal, labels(about...))
	addKnown(out, &schema.MetricPowerLimit, now.PowerLimit, c.labeled)
	addKnown(out, &schema.MetricTemperature, now.Temperature, c.labeled)
	addKnown(out, &schema.MetricGPUClock, now.SMClock, labels(c.id, schema.GPUClock.Of("sm")))
	addKnown(out, &schema.MetricGPUClock, now.MemoryClock, labels(c.id, schema.GPUClock.Of("memory")))
	for name, bytes := range programs {
		out.add(&schema.MetricGPUProcessMemory, float64(bytes), labels(c.id, schema.ProcessName.Of(name)))
	}
}

// reportErrors reports a count at first, when it rises, and from then on as a slow figure.
func (c *card) reportErrors(r *round, now gpu.Card) {
	totals := c.seat.totals
	for name, count := range map[string]*int64{markCorrected: now.ECCCorrected, markUncorrected: now.ECCUncorrected} {
		if count != nil {
			totals[name] = c.seat.count(name, float64(*count))
		}
	}
	for _, xid := range now.Xids {
		totals["xid_"+strconv.Itoa(xid)]++
	}
	if now.Problem == gpu.Lost && !c.lost {
		totals[errorLost]++
	}
	for name, total := range totals {
		told, ok := c.errors[name]
		if name != markEnergy && !r.warmUp && (!ok || total != told || r.slow && total > 0) {
			r.out.add(&schema.MetricGPUErrors, total, labels(c.id, schema.ErrorType.Of(name)))
			c.errors[name] = total
		}
	}
}
