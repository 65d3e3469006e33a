package run

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

// gauge is one line of figures: use against the request, and its course.
type gauge struct {
	label string
	// share is NaN when there is nothing to hold the figure against; value then stands in for the bar.
	share float64
	value string
	style view.Style
	text  string
	// The course is drawn from 0 to top, or over its own range when top is 0.
	course story.Timeline
	top    float64
}

func writeGauges(p *page, s *story.Summary, now time.Time, detail bool) {
	use := slices.Concat(progressGauges(s, now), gpuGauges(s), hostGauges(s))
	values, more := valueGauges(s, detail)
	all := slices.Concat(use, values)
	labelWidth, textWidth := 0, 0
	for i := range all {
		g := &all[i]
		g.label, g.text = view.Truncate(view.Safe(g.label), 20), view.Safe(g.text)
		labelWidth = max(labelWidth, view.Width(g.label))
		if len(g.course.Points) > 0 {
			textWidth = max(textWidth, view.Width(g.text))
		}
	}
	const percentWidth = 5
	// What is left goes to the bars first, and then to the sparklines.
	room := cmp.Or(p.Width, 100) - (2 + labelWidth + 2 + percentWidth + 2 + textWidth)
	barWidth := min(max(room/3, 6), 20)
	sparkWidth := min(room-barWidth-2, 48)
	for i, g := range all {
		if i == len(use) {
			p.gap()
		}
		gaugeText := view.Pad(g.value, barWidth+percentWidth)
		if !math.IsNaN(g.share) {
			gaugeText = p.Paint(g.style, view.Bar(g.share, barWidth)) + fmt.Sprintf("%*s", percentWidth, view.Percent(min(g.share, 9.99)))
		} else if g.value != "" {
			gaugeText = p.Paint(g.style, gaugeText)
		}
		spark := ""
		if sparkWidth >= 8 && len(g.course.Points) > 0 {
			spark = p.Paint(view.Cyan, sparkline(g, s, now, sparkWidth)) + "  "
		} else if sparkWidth >= 8 && textWidth > 0 && view.Width(g.text) <= textWidth {
			spark = strings.Repeat(" ", sparkWidth+2)
		}
		p.line("  ", view.Pad(g.label, labelWidth), "  ", gaugeText, "  ", spark, g.text)
	}
	if more > 0 {
		p.line("  ", p.Paint(view.Dim, fmt.Sprintf("and %d more values; -a shows all", more)))
	}
}

// sparkline spans the whole run, so that all are on one axis and what was not measured is blank.
func sparkline(g gauge, s *story.Summary, now time.Time, width int) string {
	points := g.course.Points
	from := cmp.Or(s.Start, points[0].Time)
	span := max(cmp.Or(s.End, now).Sub(from), time.Second)
	cell := func(t time.Time) int {
		return min(max(int(t.Sub(from).Seconds()/span.Seconds()*float64(width)), 0), width-1)
	}
	sums, counts := make([]float64, width), make([]float64, width)
	for i, point := range points {
		last := cell(point.Time.Add(g.course.Step - 1))
		// A value holds until the next is logged.
		if g.value != "" && i+1 < len(points) {
			last = max(last, cell(points[i+1].Time)-1)
		}
		for c := cell(point.Time); c <= last; c++ {
			sums[c], counts[c] = sums[c]+point.Mean, counts[c]+1
		}
	}
	for c := range sums {
		sums[c] /= counts[c]
	}
	return view.Sparkline(sums, 0, g.top, width)
}

// wanted colours a figure that should be high, and limited one that must not reach its limit.
func wanted(share float64) view.Style {
	switch {
	case share < 0.15:
		return view.Red
	case share < 0.5:
		return view.Yellow
	}
	return view.Green
}

func limited(share float64) view.Style {
	if share > 0.9 {
		return view.Red
	}
	return view.Green
}

// wholePercent rounds down, so that 100% is done.
func wholePercent(done float64) float64 { return math.Floor(done*100+1e-9) / 100 }

func progressGauges(s *story.Summary, now time.Time) []gauge {
	const mostBars = 3
	var gauges []gauge
	bars := s.Bars[:min(len(s.Bars), mostBars)]
	if len(bars) == 0 && s.Progress != nil {
		bars = []story.Bar{*s.Progress}
	}
	for _, b := range bars {
		g := gauge{label: cmp.Or(b.Name, "Progress"), share: math.NaN(), style: view.Cyan, text: view.Number(b.N)}
		if done, ok := b.Fraction(); ok {
			g.share, g.text = wholePercent(done), g.text+" of "+view.Number(*b.Total)
		}
		if b.Unit != "" && b.Unit != "it" {
			g.text += " " + b.Unit
		}
		if s.State == schema.StateRunning && !b.Done {
			if quiet := now.Sub(b.Time); b.ETASeconds != nil && quiet.Seconds() < max(*b.ETASeconds, 60) {
				g.text += ", " + view.Seconds(math.Round(max(*b.ETASeconds, 0))) + " to go"
			} else if quiet > time.Minute {
				g.text += ", " + view.Duration(quiet) + " ago"
			}
		}
		gauges = append(gauges, g)
	}
	if limit := s.Job.TimeLimitSeconds; s.ElapsedSeconds != nil && limit != nil && *limit > 0 {
		share := *s.ElapsedSeconds / *limit
		gauges = append(gauges, gauge{label: "Time", share: share, style: limited(share), text: view.Seconds(*s.ElapsedSeconds) + " of " + view.Seconds(*limit)})
	}
	return gauges
}

func gpuGauges(s *story.Summary) []gauge {
	if len(s.GPUs) == 0 {
		return nil
	}
	cards := plural(len(s.GPUs), "GPU")
	if model := s.GPUs[0].Model; model != "" && !slices.ContainsFunc(s.GPUs, func(g story.GPU) bool { return g.Model != model }) {
		cards = view.Int(len(s.GPUs)) + " × " + view.Truncate(strings.TrimPrefix(view.Safe(model), "NVIDIA "), 22)
	}
	use := gauge{label: "GPU", share: math.NaN(), value: "not known", style: view.Dim, text: cards}
	if mean := s.Totals.GPUUtilizationMean; mean != nil {
		use = gauge{label: "GPU", share: *mean, style: wanted(*mean), text: cards, course: s.Totals.GPUTimeline, top: 1}
	}
	gauges := []gauge{use}
	if g, ok := s.FullestGPU(); ok {
		gauges = append(gauges, memoryGauge("GPU memory", g.MemoryPeakBytes, g.MemoryLimitBytes, g.MemoryTimeline))
	}
	return gauges
}

func memoryGauge(label string, peak, limit *int64, course story.Timeline) gauge {
	g := gauge{label: label, share: math.NaN(), text: "peak " + outOf(peak, limit), course: course, top: float64(max(*peak, 1))}
	if limit != nil && *limit > 0 {
		g.share, g.top = float64(*peak)/float64(*limit), float64(*limit)
		g.style = limited(g.share)
	}
	return g
}

func outOf(used, limit *int64) string {
	if limit == nil {
		return view.Or(used, view.Bytes)
	}
	return view.Or(used, view.Bytes) + " of " + view.Bytes(*limit)
}

func hostGauges(s *story.Summary) []gauge {
	var gauges []gauge
	if m := s.Memory; m.PeakBytes != nil {
		g := memoryGauge("Memory", m.PeakBytes, m.LimitBytes, m.Timeline)
		if m.FromAccounting {
			g.text += ", cache included"
		}
		gauges = append(gauges, g)
	}
	if cpu := s.CPU; cpu.Mean != nil {
		g := gauge{label: "CPU", share: math.NaN(), text: busyCPUs(cpu) + " busy", course: cpu.Timeline, top: max(*cpu.Mean, 1)}
		if cpu.Limit != nil && *cpu.Limit > 0 {
			g.share, g.top = *cpu.Mean / *cpu.Limit, *cpu.Limit
			// Idle CPUs beside a busy GPU are no alarm.
			g.style = wanted(max(g.share, 0.15))
		}
		gauges = append(gauges, g)
	}
	return gauges
}

func busyCPUs(cpu story.CPU) string {
	text := view.Or(cpu.Mean, func(v float64) string { return fmt.Sprintf("%.1f", v) })
	if cpu.Limit != nil {
		text += " of " + view.Number(*cpu.Limit)
	}
	return text
}

func valueGauges(s *story.Summary, detail bool) (gauges []gauge, more int) {
	const most = 6
	series := slices.Clone(s.ValueSeries)
	if !detail && len(series) > most {
		interest := func(v story.ValueSeries) int {
			switch name := strings.ToLower(v.Name); {
			case math.IsNaN(float64(v.Last)):
				return 0
			case strings.Contains(name, "loss"):
				return 1
			case strings.Contains(name, "acc"):
				return 2
			}
			return 3
		}
		slices.SortStableFunc(series, func(a, b story.ValueSeries) int { return cmp.Compare(interest(a), interest(b)) })
		series, more = series[:most-1], len(series)-most+1
	}
	for _, v := range series {
		g := gauge{label: v.Name, share: math.NaN(), value: view.Number(float64(v.Last)), style: view.Bold}
		if math.IsNaN(float64(v.Last)) || math.IsInf(float64(v.Last), 0) {
			g.style = view.Red.Bold()
		}
		if v.Min != nil && *v.Min != *v.Max {
			g.text, g.course = view.Number(*v.Min)+" to "+view.Number(*v.Max), v.Timeline
		}
		gauges = append(gauges, g)
	}
	return gauges, more
}
