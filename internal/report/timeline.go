package report

import (
	"math"
	"slices"
	"time"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// timeline is a panel of figures over the time since a start.
type timeline struct {
	title string
	unit  unit
	span  time.Duration
	lines []line
	limit *float64
	// Stages and alerts are placed from start.
	start  time.Time
	stages []story.Stage
	alerts []story.Alert
}

// line is one figure's course, broken where nothing was measured.
type line struct {
	name     string
	color    drawing.Color
	segments []chartdraw.ContinuousSeries
}

// A step that holds several samples is drawn by their mean, or by their peak
// where a peak is what kills a job.
func mean(p story.Point) float64 { return p.Mean }
func peak(p story.Point) float64 { return p.Max }

// add adds the line of a course, unless it has no point to draw.
func (t *timeline) add(name string, color drawing.Color, course story.Timeline, start time.Time, value func(story.Point) float64) {
	const largest = 1e300 // an axis around more would overflow
	l, points := line{name: name, color: color}, course.Points
	for i, p := range points {
		y := value(p)
		if !(math.Abs(y) <= largest) {
			continue
		}
		if len(l.segments) == 0 || !(math.Abs(value(points[i-1])) <= largest) || gapBefore(points, i) {
			l.segments = append(l.segments, chartdraw.ContinuousSeries{})
		}
		s := &l.segments[len(l.segments)-1]
		x := max(p.Time.Sub(start), 0)
		s.XValues, s.YValues = append(s.XValues, x.Seconds()), append(s.YValues, y)
		t.span = max(t.span, x)
	}
	if len(l.segments) > 0 {
		t.lines = append(t.lines, l)
	}
}

// gapBefore tells a hole in the samples from a change of their rhythm: a hole
// is much longer than the intervals on both sides of it.
func gapBefore(points []story.Point, i int) bool {
	var around time.Duration
	for j := max(i-3, 1); j < min(i+4, len(points)); j++ {
		if j != i {
			around = max(around, points[j].Time.Sub(points[j-1].Time))
		}
	}
	return around > 0 && points[i].Time.Sub(points[i-1].Time) > 4*around
}

func (t *timeline) caption() string { return t.title }

func (t *timeline) height() int { return panelHeight }

func (t *timeline) axis() (a axis, showLimit bool) {
	low, high := math.Inf(1), math.Inf(-1)
	for _, l := range t.lines {
		for _, s := range l.segments {
			for _, y := range s.YValues {
				low, high = min(low, y), max(high, y)
			}
		}
	}
	// A limit far above would flatten the lines; the title still names it.
	if showLimit = t.limit != nil && *t.limit > 0 && *t.limit <= 20*high; showLimit {
		high = max(high, *t.limit)
	}
	return valueAxis(t.unit, low, high), showLimit
}

func (t *timeline) draw(c canvas) {
	box := chartdraw.Box{Left: 62 * zoom, Right: (panelWidth - 18) * zoom, Top: 44 * zoom, Bottom: (panelHeight - 28) * zoom}
	across := timeAxis(t.span)
	up, showLimit := t.axis()
	xs := &chartdraw.ContinuousRange{Max: across.high, Domain: box.Width()}
	ys := &chartdraw.ContinuousRange{Min: up.low, Max: up.high, Domain: box.Height()}
	x := func(at time.Time) int {
		return box.Left + xs.Translate(min(max(at.Sub(t.start).Seconds(), 0), across.high))
	}

	t.drawLegend(c, c.title(t.title))
	t.drawStages(c, box, x)

	labels := font(10.5, muted)
	labels.StrokeColor, labels.StrokeWidth = faint, zoom
	for _, tick := range up.ticks {
		y := box.Bottom - ys.Translate(tick.Value)
		c.rule(box.Left, y, box.Right, y, stroke(1, faint))
	}
	hidden := chartdraw.Hidden()
	chartdraw.XAxis{GridMajorStyle: hidden, GridMinorStyle: hidden}.Render(c, box, xs, labels, across.ticks)
	chartdraw.YAxis{AxisType: chartdraw.YAxisSecondary, GridMajorStyle: hidden, GridMinorStyle: hidden, Zero: chartdraw.GridLine{Style: hidden}}.Render(c, box, ys, labels, up.ticks)

	if showLimit {
		y := box.Bottom - ys.Translate(*t.limit)
		c.rule(box.Left, y, box.Right, y, stroke(1, danger, 5*zoom, 4*zoom))
	}
	for _, l := range t.lines {
		for _, s := range l.segments {
			style := stroke(1.4, l.color)
			if len(t.lines) == 1 && t.unit != unitNumber {
				style.FillColor = l.color.WithAlpha(28)
			}
			if s.Len() <= 12 {
				style.DotColor, style.DotWidth = l.color, 2*zoom
			}
			chartdraw.Draw.LineSeries(c, box, xs, ys, style, placed{s, up})
			c.ResetStyle()
		}
	}
	t.drawAlerts(c, box, x, up)
}

// placed gives a series' values as they lie on an axis.
type placed struct {
	chartdraw.ContinuousSeries
	axis axis
}

func (p placed) GetValues(i int) (x, y float64) {
	return p.XValues[i], min(max(p.axis.place(p.YValues[i]), p.axis.low), p.axis.high)
}

// drawLegend names the lines beside the title, as many as fit.
func (t *timeline) drawLegend(c canvas, from int) {
	const swatch, space, right = 14 * zoom, 9 * zoom, (panelWidth - 18) * zoom
	if len(t.lines) == 1 && t.lines[0].name == "" {
		return
	}
	style, need := font(10.5, muted), -space
	var names []string
	for _, l := range t.lines[:min(len(t.lines), len(palette))] {
		name := c.fit(l.name, 130*zoom, style)
		width := swatch + c.width(name, style) + space
		if from+need+width+30*zoom > right {
			break
		}
		names, need = append(names, name), need+width
	}
	more := ""
	if len(names) < len(t.lines) {
		more = "+" + view.Int(len(t.lines)-len(names))
		need += space + c.width(more, style)
	}
	x := right - need
	for i, name := range names {
		c.rule(x, 15*zoom, x+swatch-4*zoom, 15*zoom, stroke(3, t.lines[i].color))
		x = c.text(name, x+swatch, 19*zoom, right, style) + space
	}
	c.text(more, x, 19*zoom, right, style)
}

// drawStages shades each stage, alike for those of one name, and names it above.
func (t *timeline) drawStages(c canvas, box chartdraw.Box, x func(time.Time) int) {
	tints, free := map[string]drawing.Color{}, 0
	for _, stage := range t.stages {
		band := chartdraw.Box{Left: x(stage.Start), Right: box.Right, Top: box.Top - 15*zoom, Bottom: box.Bottom}
		if !stage.End.IsZero() {
			band.Right = max(x(stage.End), band.Left+1)
		}
		tint, seen := tints[stage.Name]
		if !seen {
			tint = seriesColor(len(tints) + 2)
			tints[stage.Name] = tint
		}
		c.fill(band, tint.WithAlpha(9))
		band.Bottom = box.Top - 2*zoom
		c.fill(band, tint.WithAlpha(40))
		if room := band.Width() - 4*zoom; band.Left >= free && room > 16*zoom {
			free = c.text(stage.Name, band.Left+3*zoom, box.Top-5*zoom, room, font(9.5, ink))
		}
	}
}

// lowAt tells whether all lines are in the lower half at a time, leaving room above.
func (t *timeline) lowAt(at time.Time, up axis) bool {
	for _, l := range t.lines {
		for _, s := range l.segments {
			i, _ := slices.BinarySearch(s.XValues, at.Sub(t.start).Seconds())
			if 0 < i && i < s.Len() && up.place(s.YValues[i]) > (up.low+up.high)/2 {
				return false
			}
		}
	}
	return true
}

func (t *timeline) drawAlerts(c canvas, box chartdraw.Box, x func(time.Time) int, up axis) {
	const rows = 5
	style := font(10, danger)
	for i, alert := range t.alerts {
		at := x(alert.Time)
		c.rule(at, box.Top, at, box.Bottom, stroke(1.2, danger, 2*zoom, 2*zoom))
		if i >= rows {
			continue
		}
		label, baseline := string(alert.Kind)+" alert", box.Bottom-(6+14*i)*zoom
		if t.lowAt(alert.Time, up) {
			baseline = box.Top + (14+14*i)*zoom
		}
		width := c.width(label, style)
		left := at + 4*zoom
		if left+width > box.Right {
			left = at - 4*zoom - width
		}
		c.fill(chartdraw.Box{Left: left - 2*zoom, Right: left + width + 2*zoom, Top: baseline - 10*zoom, Bottom: baseline + 3*zoom}, drawing.ColorWhite.WithAlpha(220))
		c.text(label, left, baseline, width, style)
	}
}
