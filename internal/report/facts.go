package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

const nothingMeasured = "Nothing was sampled, so there is nothing to plot."

const timeLayout = "2006-01-02 15:04 MST"

// outcome is a run's cause, or its state while it has none.
func outcome(s *story.Summary) string {
	if s.Verdict != nil {
		return string(s.Verdict.Cause)
	}
	return s.State
}

// headline is the one sentence about a run.
func headline(s *story.Summary) string {
	switch {
	case s.Verdict != nil:
		return s.Verdict.Summary
	case s.State == schema.StatePending && s.Job.Reason != "":
		return "Waiting in the queue: " + s.Job.Reason + "."
	case s.State == schema.StatePending:
		return "Waiting in the queue."
	}
	return "Still running."
}

func started(s *story.Summary, now time.Time) string {
	if s.Start.IsZero() {
		return view.Absent
	}
	return s.Start.In(now.Location()).Format(timeLayout)
}

// fact is a figure and what it is.
type fact struct{ name, figure string }

// facts returns the figures of a run that are known.
func facts(s *story.Summary) []fact {
	elapsed := view.Or(s.ElapsedSeconds, view.Seconds)
	if s.ElapsedSeconds != nil && s.Job.TimeLimitSeconds != nil {
		elapsed += " of " + view.Seconds(*s.Job.TimeLimitSeconds)
	}
	progress := view.Absent
	if s.Progress != nil {
		if progress = view.Number(s.Progress.N); s.Progress.Total != nil {
			progress += " of " + view.Number(*s.Progress.Total)
		}
	}
	gpuHours := view.Or(s.Totals.GPUHours, amount)
	if s.Totals.GPUHours != nil && s.Totals.GPUIdleHours != nil {
		gpuHours += ", " + amount(*s.Totals.GPUIdleHours) + " idle"
	}
	g := fullest(s.GPUs)
	return slices.DeleteFunc([]fact{
		{"Elapsed", elapsed},
		{"Progress", progress},
		{"GPU utilisation", view.Or(s.Totals.GPUUtilizationMean, view.Percent)},
		{"Peak GPU memory", memoryFigure(g.MemoryPeakBytes, g.MemoryLimitBytes)},
		{"Peak memory", memoryFigure(s.Memory.PeakBytes, s.Memory.LimitBytes)},
		{"Busy CPUs", cpuFigure(s.CPU)},
		{"GPU-hours", gpuHours},
		{"GPU energy", view.Or(s.Totals.EnergyKWh, func(kWh float64) string { return amount(kWh) + " kWh" })},
		{"Measured", view.Or(s.Coverage.Time, view.Percent)},
	}, func(f fact) bool { return f.figure == view.Absent })
}

func amount(v float64) string {
	if v >= 10 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.2f", v)
}

// table is figures in rows, for the page and the text alike.
type table struct {
	columns []view.Column
	rows    [][]string
}

func runsTable(runs []Run, now time.Time) table {
	t := table{columns: []view.Column{
		{Title: "Job"}, {Title: "Name"}, {Title: "Result"}, {Title: "Started"}, {Title: "Elapsed", Right: true},
		{Title: "GPUs", Right: true, HideEmpty: true}, {Title: "GPU use", Right: true, HideEmpty: true},
		{Title: "Idle GPU-hours", Right: true, HideEmpty: true}, {Title: "Peak memory", Right: true},
	}}
	for _, r := range runs {
		gpus := view.Or(r.Job.GPUs, view.Int)
		if len(r.GPUs) > 0 {
			gpus = view.Int(len(r.GPUs))
		}
		t.rows = append(t.rows, []string{
			runName(r.Summary), r.Name, outcome(r.Summary), started(r.Summary, now), view.Or(r.ElapsedSeconds, view.Seconds),
			gpus, view.Or(r.Totals.GPUUtilizationMean, view.Percent), view.Or(r.Totals.GPUIdleHours, amount),
			memoryFigure(r.Memory.PeakBytes, r.Memory.LimitBytes),
		})
	}
	return t
}

func gpuTable(gpus []story.GPU) table {
	t := table{columns: []view.Column{{Title: "Node"}, {Title: "GPU"}, {Title: "Model"}}}
	for _, title := range []string{"Mean use", "Most use", "Idle", "Peak memory", "Mean power", "Hottest"} {
		t.columns = append(t.columns, view.Column{Title: title, Right: true, HideEmpty: true})
	}
	whole := func(unit string) func(float64) string {
		return func(v float64) string { return fmt.Sprintf("%.0f %s", v, unit) }
	}
	for _, g := range gpus {
		t.rows = append(t.rows, []string{
			g.Host, cmp.Or(indexCell(g.Index), g.UUID), g.Model, view.Or(g.UtilizationMean, view.Percent), view.Or(g.UtilizationMax, view.Percent),
			view.Or(g.IdleSeconds, view.Seconds), memoryFigure(g.MemoryPeakBytes, g.MemoryLimitBytes),
			view.Or(g.PowerMeanWatts, whole("W")), view.Or(g.TemperatureMax, whole("°C")),
		})
	}
	return t
}

func (t table) hidden(column int) bool {
	return t.columns[column].HideEmpty && !slices.ContainsFunc(t.rows, func(row []string) bool { return row[column] != view.Absent })
}

func (t table) String() string {
	text := view.NewTable(t.columns...)
	for _, row := range t.rows {
		text.AddText(row...)
	}
	return text.String()
}
