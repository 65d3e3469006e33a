package run

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

// Table lists runs. A live table shows what running jobs use now, and not their means and peaks.
func Table(rows []runs.Row, now time.Time, live bool) *view.Table {
	clusters := slices.ContainsFunc(rows, func(r runs.Row) bool { return r.Cluster != rows[0].Cluster })
	t := view.NewTable(
		view.Column{Title: "CLUSTER", Drop: 7, HideEmpty: true},
		view.Column{Title: "JOB"},
		view.Column{Title: "NAME", Min: 12},
		view.Column{Title: "STATE", Drop: 1},
		view.Column{Title: "CAUSE", HideEmpty: true},
		view.Column{Title: "ALERTS", HideEmpty: true, Min: 13},
		view.Column{Title: "STARTED", Drop: 4},
		view.Column{Title: "TIME", Right: true, Drop: 2},
		view.Column{Title: "PROGRESS", Drop: 2, HideEmpty: true},
		view.Column{Title: "GPU", Right: true, Drop: 3, HideEmpty: true},
		view.Column{Title: "MEMORY", Right: true, Drop: 5, HideEmpty: true},
		view.Column{Title: "NODES", Drop: 6, HideEmpty: true},
		view.Column{Title: "WAITS FOR", Drop: 8, HideEmpty: true, Min: 24},
	)
	for i := range rows {
		r := &rows[i]
		var cluster, waits string
		if clusters {
			cluster = r.Cluster
		}
		state := view.Cell{Text: r.State, Style: view.Dim}
		if r.State != schema.StateEnded {
			_, _, state.Style = status(r.State, "")
		}
		if r.State == schema.StatePending {
			waits = r.Summary
		}
		job := view.Truncate(view.Safe(r.JobID), 32)
		if r.Restart > 0 {
			job += fmt.Sprintf(" #%d", r.Restart+1)
		}
		alerts := make([]string, len(r.Alerts))
		for i, kind := range r.Alerts {
			alerts[i] = string(kind)
		}
		_, _, causeStyle := status(r.State, r.Cause)
		t.Add(plain(cluster), plain(job), plain(view.Truncate(view.Safe(r.Name), 32)), state, view.Cell{Text: string(r.Cause), Style: causeStyle},
			view.Cell{Text: strings.Join(alerts, ","), Style: view.Red.Bold()}, plain(view.Time(r.Start, now)), plain(timeText(r)),
			plain(progressText(r, live)), gpuCell(r, live), memoryCell(r, live), plain(r.Nodes), plain(waits))
	}
	return t
}

func timeText(r *runs.Row) string {
	text := view.Or(r.ElapsedSeconds, view.Seconds)
	if r.State != schema.StateEnded && r.TimeLimitSeconds != nil {
		text += "/" + view.Seconds(*r.TimeLimitSeconds)
	}
	return text
}

func progressText(r *runs.Row, live bool) string {
	if r.Progress == nil {
		return view.Absent
	}
	text := fmt.Sprintf("%4s", view.Percent(wholePercent(*r.Progress)))
	if live {
		text = view.Bar(*r.Progress, 8) + " " + text
	}
	if r.ETASeconds != nil {
		text += " +" + view.Seconds(math.Round(max(*r.ETASeconds, 0)))
	}
	return text
}

func gpuCell(r *runs.Row, live bool) view.Cell {
	use := r.GPUUtilizationMean
	if live {
		use = cmp.Or(r.GPUUtilizationLast, use)
	}
	cell := shareCell(use, wanted)
	if r.GPUs > 1 || r.GPUs == 1 && use == nil {
		cell.Text = fmt.Sprintf("%d×%4s", r.GPUs, cell.Text)
	}
	return cell
}

func memoryCell(r *runs.Row, live bool) view.Cell {
	used := r.MemoryPeakBytes
	if live {
		used = cmp.Or(r.MemoryLastBytes, used)
	}
	cell := plain(view.Or(used, view.Bytes))
	if used != nil && r.MemoryLimitBytes != nil && limited(float64(*used)/float64(*r.MemoryLimitBytes)) == view.Red {
		cell.Style = view.Red
	}
	return cell
}

// Top is the picture of `jgm top`: the runs, of which each can be opened by its id.
func Top(rows []runs.Row, s view.Screen, now time.Time) view.Frame {
	if len(rows) == 0 {
		return view.Frame{Lines: s.Wrap("No runs yet. Start one with: jgm run -- COMMAND", 0)}
	}
	counts := map[string]int{}
	gpus, alerts := 0, 0
	frame := view.Frame{}
	for _, r := range rows {
		counts[r.State]++
		alerts += len(r.Alerts)
		if r.State == schema.StateRunning {
			gpus += r.GPUs
		}
		frame.Keys = append(frame.Keys, r.RunID)
	}
	parts := []string{fmt.Sprintf("%d running", counts[schema.StateRunning]), fmt.Sprintf("%d pending", counts[schema.StatePending])}
	if gpus > 0 {
		parts[0] += " on " + plural(gpus, "GPU")
	}
	if alerts > 0 {
		parts = append(parts, s.Paint(view.Red.Bold(), plural(alerts, "alert")))
	}
	lines := Table(rows, now, true).Lines(s)
	frame.Header, frame.Lines = []string{s.Fit(joinKnown(parts...)), "", lines[0]}, lines[1:]
	return frame
}
