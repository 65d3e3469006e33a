package cluster

import (
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

var jobColumns = []view.Column{
	{Title: "USER", Drop: 2, Min: 8},
	{Title: "JOB", Min: 12},
	{Title: "NAME", Drop: 1, Min: 10},
	{Title: "STATE"},
	{Title: "ELAPSED", Right: true},
	{Title: "LIMIT", Right: true, Drop: 1},
	{Title: "START", Drop: 6},
	{Title: "END", Drop: 8, HideEmpty: true},
	{Title: "TASKS", Right: true, Drop: 11, HideEmpty: true},
	{Title: "CPUS", Right: true, Drop: 3},
	{Title: "GPUS", Right: true, Drop: 1, HideEmpty: true},
	{Title: "MEMORY", Right: true, Drop: 5, HideEmpty: true},
	{Title: "CPU%", Right: true, Drop: 3, HideEmpty: true},
	{Title: "MEM%", Right: true, Drop: 3, HideEmpty: true},
	{Title: "GPU%", Right: true, Drop: 2, HideEmpty: true},
	{Title: "BILL/H", Right: true, Drop: 9, HideEmpty: true},
	{Title: "N", Right: true, Drop: 10},
	{Title: "PARTITION", Drop: 7, Min: 9},
	{Title: "ACCOUNT", Drop: 12, Min: 7, HideEmpty: true},
	{Title: "QOS", Drop: 13, HideEmpty: true},
	{Title: "NODES (REASON)", Drop: 4, Min: 14},
}

var statusStyles = map[string]view.Style{
	schema.StateRunning: view.Green, schema.StatePending: view.Yellow, "suspended": view.Magenta,
	schema.OutcomeCompleted: view.Blue, schema.OutcomeCancelled: view.Dim, schema.OutcomeUnknown: view.Dim,
	schema.OutcomePreempted: view.Magenta, schema.OutcomeRequeued: view.Magenta,
	schema.OutcomeFailed: view.Red, schema.OutcomeOutOfMemory: view.Red, schema.OutcomeTimeout: view.Red, schema.OutcomeNodeFailure: view.Red,
}

// WriteJobs draws the jobs and their totals.
func WriteJobs(w io.Writer, s view.Screen, v *Jobs) error {
	p := newPage(w, s)
	if len(v.Jobs) == 0 {
		p.say(view.Plain, 0, strings.TrimSuffix("No jobs of "+v.User, " of ")+".")
		return p.finish(&v.Heading)
	}
	t := view.NewTable(jobColumns...)
	t.Grow(len(v.Jobs))
	clock := clock{v.Time, map[int64]string{}}
	var partial, peak bool
	for i := range v.Jobs {
		j := &v.Jobs[i]
		cpu, gpu := efficiency(j.CPUEfficiency), efficiency(j.GPUEfficiency)
		if j.Partial && j.CPUEfficiency != nil {
			cpu, partial = view.Cell{Text: ">" + cpu.Text}, true
		}
		if j.GPUEfficiency == nil && j.GPUPeak != nil {
			gpu, peak = efficiency(j.GPUPeak), true
			gpu.Text = "<" + gpu.Text
		}
		start, end := clock.span(j)
		t.Add(
			plain(j.User), plain(jobLabel(j)), plain(brief(j.Name)), view.Cell{Text: j.status(), Style: statusStyles[j.status()]},
			elapsed(j), length(j.TimeLimit), start, end, count(j.Tasks), count(j.CPUs), count(j.GPUs), size(j.Memory),
			cpu, memoryEfficiency(j.MemoryEfficiency), gpu, amount(j.Billing),
			count(j.Nodes), plain(j.Partition), plain(j.Account), plain(j.QoS), where(j),
		)
	}
	p.table(t)
	if partial {
		p.say(view.Dim, 0, "> At least: the scheduler missed the work of a killed step, or of a node that ran no step.")
	}
	if peak {
		p.say(view.Dim, 0, "< At most: the scheduler keeps only the peak. Jobs under 'jgm run' show their mean.")
	}
	p.blank()
	p.table(totalsTable("STATE", v.Totals.ByState))
	p.blank()
	p.table(totalsTable("PARTITION", v.Totals.ByPartition))
	p.blank()
	p.table(totalsTable("USER", v.Totals.ByUser))
	return p.finish(&v.Heading)
}

func totalsTable(by string, list []Total) *view.Table {
	t := view.NewTable(
		view.Column{Title: by, Min: 10},
		view.Column{Title: "JOBS", Right: true},
		view.Column{Title: "RUNNING", Right: true, Drop: 2, HideEmpty: true},
		view.Column{Title: "PENDING", Right: true, Drop: 2, HideEmpty: true},
		view.Column{Title: "CPUS", Right: true, Drop: 1, HideEmpty: true},
		view.Column{Title: "GPUS", Right: true, HideEmpty: true},
		view.Column{Title: "MEMORY", Right: true, Drop: 4, HideEmpty: true},
		view.Column{Title: "BILL/H", Right: true, HideEmpty: true},
		view.Column{Title: "BILLED", Right: true, Drop: 3, HideEmpty: true},
		view.Column{Title: "GPU-HOURS", Right: true, Drop: 5, HideEmpty: true},
	)
	for _, total := range list {
		name, running, pending := plain(brief(total.Name)), count(total.Running), count(total.Pending)
		if by == "STATE" {
			name.Style, running, pending = statusStyles[total.Name], plain(""), plain("")
		}
		t.Add(name, count(total.Jobs), running, pending, count(total.CPUs), count(total.GPUs), size(total.Memory),
			amount(total.Billing), amount(total.Billed), amount(total.GPUHours))
	}
	return t
}

func jobLabel(j *Job) string {
	if j.Restart > 0 {
		return j.ID + "/" + strconv.Itoa(j.Restart)
	}
	return brief(j.ID)
}

func where(j *Job) view.Cell {
	if j.State == schema.StatePending && j.NativeReason != "" {
		return view.Cell{Text: brief("(" + j.NativeReason + ")"), Style: view.Yellow}
	}
	return plain(brief(j.NodeList))
}

func length(seconds int64) view.Cell {
	if seconds == 0 {
		return plain("")
	}
	return plain(view.Duration(time.Duration(seconds) * time.Second))
}

func elapsed(j *Job) view.Cell {
	if j.Start.IsZero() {
		return plain("")
	}
	cell := plain(view.Duration(time.Duration(j.Elapsed) * time.Second))
	if j.State == schema.StateRunning && j.TimeLimit > 0 && j.Elapsed*10 >= j.TimeLimit*9 {
		cell.Style = view.Red
	}
	return cell
}

// amount shows billing units or hours, with a decimal while they are few.
func amount(v float64) view.Cell {
	switch {
	case v == 0:
		return plain("")
	case v < 0.05:
		return plain("<0.1")
	case v < 100 && v != float64(int64(v)):
		return plain(strconv.FormatFloat(v, 'f', 1, 64))
	}
	return count(int64(v + 0.5))
}

func efficiency(ratio *float64) view.Cell {
	switch {
	case ratio == nil:
		return plain("")
	case *ratio < 0.25:
		return view.Cell{Text: view.Percent(*ratio), Style: view.Red}
	case *ratio < 0.6:
		return view.Cell{Text: view.Percent(*ratio), Style: view.Yellow}
	}
	return view.Cell{Text: view.Percent(*ratio), Style: view.Green}
}

// memoryEfficiency also warns of a job that is close to its limit.
func memoryEfficiency(ratio *float64) view.Cell {
	cell := efficiency(ratio)
	if ratio != nil && *ratio > 0.9 {
		cell.Style = view.Red
	}
	return cell
}

// clock formats each minute once, since many jobs share it.
type clock struct {
	now     time.Time
	minutes map[int64]string
}

func (c clock) cell(t time.Time, forecast bool) view.Cell {
	if t.IsZero() {
		return plain("")
	}
	text, ok := c.minutes[t.Unix()/60]
	if !ok {
		text = "~" + view.Time(t, c.now)
		c.minutes[t.Unix()/60] = text
	}
	if forecast {
		return view.Cell{Text: text, Style: view.Dim}
	}
	return plain(text[1:])
}

// span gives a job's start and end, marked with ~ where they are still to come.
func (c clock) span(j *Job) (start, end view.Cell) {
	switch {
	case j.State == schema.StatePending:
		return c.cell(j.ExpectedStart, true), plain("")
	case j.State == schema.StateRunning && j.TimeLimit > 0 && !j.Start.IsZero():
		return c.cell(j.Start, false), c.cell(j.Start.Add(time.Duration(j.TimeLimit)*time.Second), true)
	}
	return c.cell(j.Start, false), c.cell(j.End, false)
}
