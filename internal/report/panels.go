package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// maxValuePanels is how many of a run's values are plotted; values.csv has all.
const maxValuePanels = 24

// runPanels returns a timeline for each figure that was measured. They share
// one time axis.
func runPanels(s *story.Summary) []panel {
	var all []*timeline
	open := func(title string, u unit) *timeline {
		t := &timeline{title: title, unit: u, start: s.Start, stages: s.Stages, alerts: s.Alerts}
		all = append(all, t)
		return t
	}

	utilization, gpuMemory := open("GPU utilisation", unitShare), open("GPU memory", unitBytes)
	memory, cpu := open("Memory", unitBytes), open("Busy CPUs", unitAmount)
	for _, v := range s.ValueSeries[:min(len(s.ValueSeries), maxValuePanels)] {
		open(v.Name+": "+view.Number(float64(v.Last)), unitNumber).add("", seriesColor(0), v.Timeline, s.Start, mean)
	}
	power := open("GPU power, W", unitAmount)

	for i, g := range s.GPUs {
		name := gpuName(s, g)
		utilization.add(name, seriesColor(i), g.UtilizationTimeline, s.Start, mean)
		gpuMemory.add(name, seriesColor(i), g.MemoryTimeline, s.Start, peak)
		power.add(name, seriesColor(i), g.PowerTimeline, s.Start, mean)
	}
	gpuMemory.limitTo(shared(s.GPUs, func(g story.GPU) *int64 { return g.MemoryLimitBytes }), view.Bytes)
	for i, n := range s.Nodes {
		memory.add(n.Host, seriesColor(i), n.Memory.Timeline, s.Start, peak)
		cpu.add(n.Host, seriesColor(i), n.CPU.Timeline, s.Start, mean)
	}
	memory.limitTo(shared(s.Nodes, func(n story.Node) *int64 { return n.Memory.LimitBytes }), view.Bytes)
	cpu.limitTo(shared(s.Nodes, func(n story.Node) *float64 { return n.CPU.Limit }), view.Number)

	var span time.Duration
	if s.ElapsedSeconds != nil {
		span = time.Duration(*s.ElapsedSeconds * float64(time.Second))
	}
	return aligned(all, span)
}

// aligned gives the timelines that have lines the same span, at least that given.
func aligned(all []*timeline, span time.Duration) []panel {
	for _, t := range all {
		span = max(span, t.span)
	}
	var panels []panel
	for _, t := range all {
		if t.span = span; len(t.lines) > 0 {
			panels = append(panels, t)
		}
	}
	return panels
}

func (t *timeline) limitTo(limit *float64, format func(float64) string) {
	if t.limit = limit; limit != nil {
		t.title += ", of " + format(*limit)
	}
}

// shared returns the limit that all items have, if they agree.
func shared[T any, N int64 | float64](items []T, limit func(T) *N) *float64 {
	if len(items) == 0 {
		return nil
	}
	first := limit(items[0])
	if slices.ContainsFunc(items, func(item T) bool { l := limit(item); return l == nil || first == nil || *l != *first }) {
		return nil
	}
	return new(float64(*first))
}

func gpuName(s *story.Summary, g story.GPU) string {
	name := view.Truncate(g.UUID, 13)
	if g.Index != nil {
		name = view.Int(*g.Index)
	}
	if slices.ContainsFunc(s.GPUs, func(other story.GPU) bool { return other.Host != g.Host }) {
		return g.Host + ":" + name
	}
	if g.Index != nil && len(s.GPUs) <= 4 {
		return "GPU " + name
	}
	return name
}

// runName tells the attempts of a requeued job apart.
func runName(s *story.Summary) string {
	if s.Restart > 0 {
		return fmt.Sprintf("%s (attempt %d)", s.JobID, s.Restart+1)
	}
	return s.JobID
}

// overview returns the runs that a comparison shows, each in a colour of its
// own: the first of those that have GPUs, or else the first of all.
func overview(runs []Run) []Run {
	withGPUs := slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return len(r.GPUs) == 0 })
	if len(withGPUs) > 0 {
		runs = withGPUs
	}
	return runs[:min(len(runs), len(palette))]
}

// overviewPanels compares runs: by their GPUs, or else by CPUs and memory.
func overviewPanels(runs []Run) []panel {
	use, memory := &timeline{title: "GPU utilisation", unit: unitShare}, &timeline{title: "GPU memory, fullest card", unit: unitBytes}
	meanUse, peakMemory := &bars{title: "Mean GPU utilisation"}, &bars{title: "Peak GPU memory"}
	if len(runs[0].GPUs) == 0 {
		use.title, use.unit, memory.title = "Busy CPUs", unitAmount, "Memory"
		meanUse.title, peakMemory.title = "Busy CPUs, of those allocated", "Peak memory, of the limit"
	}
	for i, r := range runs {
		name, color := runName(r.Summary), seriesColor(i)
		compare := func(b *bars, used, limit float64, figure string) {
			if limit > 0 {
				b.rows = append(b.rows, bar{name + " " + r.Name, figure, used / limit, color})
			}
		}
		full := r.Memory
		if len(r.GPUs) > 0 {
			g := fullest(r.GPUs)
			full = story.Memory{PeakBytes: g.MemoryPeakBytes, LimitBytes: g.MemoryLimitBytes, Timeline: g.MemoryTimeline}
			use.add(name, color, r.Totals.GPUTimeline, r.Start, mean)
			if u := r.Totals.GPUUtilizationMean; u != nil {
				compare(meanUse, *u, 1, view.Percent(*u))
			}
		} else {
			use.add(name, color, r.CPU.Timeline, r.Start, mean)
			if r.CPU.Mean != nil && r.CPU.Limit != nil {
				compare(meanUse, *r.CPU.Mean, *r.CPU.Limit, cpuFigure(r.CPU))
			}
		}
		memory.add(name, color, full.Timeline, r.Start, peak)
		if full.PeakBytes != nil && full.LimitBytes != nil {
			compare(peakMemory, float64(*full.PeakBytes), float64(*full.LimitBytes), memoryFigure(full.PeakBytes, full.LimitBytes))
		}
	}
	panels := aligned([]*timeline{use, memory}, 0)
	for _, b := range []*bars{meanUse, peakMemory} {
		if len(b.rows) > 0 {
			panels = append(panels, b)
		}
	}
	return panels
}

func fullest(gpus []story.GPU) story.GPU {
	var most story.GPU
	for _, g := range gpus {
		if g.MemoryPeakBytes != nil && (most.MemoryPeakBytes == nil || *g.MemoryPeakBytes > *most.MemoryPeakBytes) {
			most = g
		}
	}
	return most
}

func memoryFigure(peak, limit *int64) string {
	if peak == nil || limit == nil {
		return view.Or(peak, view.Bytes)
	}
	return view.Bytes(*peak) + " of " + view.Bytes(*limit)
}

func cpuFigure(cpu story.CPU) string {
	if cpu.Mean == nil {
		return view.Absent
	}
	if cpu.Limit == nil {
		return amount(*cpu.Mean)
	}
	return amount(*cpu.Mean) + " of " + view.Number(*cpu.Limit)
}
