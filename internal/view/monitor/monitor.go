// Package monitor draws the live table of jgm monitor.
package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/monitor"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// idle is the utilisation below which a card is marked.
const idle = 0.05

// Frame lays out a row for each card of each job and node.
func Frame(s view.Screen, status monitor.Status) view.Frame {
	table := view.NewTable(
		view.Column{Title: "JOB"},
		view.Column{Title: "NAME", Min: 8, Drop: 2},
		view.Column{Title: "NODE"},
		view.Column{Title: "CPUS", Right: true, Drop: 1},
		view.Column{Title: "MEMORY", Right: true},
		view.Column{Title: "GPU", Right: true, HideEmpty: true},
		view.Column{Title: "USE", Right: true, HideEmpty: true},
		view.Column{Title: "", HideEmpty: true, Drop: 4},
		view.Column{Title: "GPU MEMORY", Right: true, HideEmpty: true},
		view.Column{Title: "POWER", Right: true, HideEmpty: true, Drop: 3},
		view.Column{Title: "NOTE", HideEmpty: true, Min: 11},
	)
	running := map[string]bool{}
	problems := slices.Clone(status.Problems)
	for _, row := range status.Rows {
		running[row.JobID] = true
		first := []view.Cell{{Text: row.JobID}, {Text: row.Name}, {Text: row.Node}, {Text: view.Absent}, {Text: view.Absent}}
		if row.Sample == nil {
			note := view.Cell{Text: "connecting", Style: view.Dim}
			if row.Usual() {
				note.Text = row.Problem
			} else if row.Problem != "" {
				note = view.Cell{Text: "not sampled", Style: view.Red}
				problems = append(problems, fmt.Sprintf("%s on %s: %s", row.JobID, row.Node, row.Problem))
			}
			table.Add(slices.Concat(first, make([]view.Cell, 5), []view.Cell{note})...)
			continue
		}
		first[3].Text = view.Or(row.BusyCPUs, func(n float64) string { return fmt.Sprintf("%.1f", n) }) + outOf(row.Sample.CPULimit, view.Number)
		first[4].Text = view.Or(row.Sample.Memory, view.Bytes) + outOf(row.Sample.MemoryLimit, view.Bytes)
		if len(row.Sample.GPUs) == 0 {
			table.Add(first...)
		}
		for _, card := range row.Sample.GPUs {
			table.Add(slices.Concat(first, cardCells(card))...)
			first = make([]view.Cell, len(first))
		}
	}
	summary := fmt.Sprintf("%s  %d running, %d waiting, %d ended", status.Time.Format(time.TimeOnly), len(running), status.Waiting, status.Ended)
	frame := view.Frame{Header: []string{s.Fit(summary)}}
	if lines := table.Lines(s); len(status.Rows) > 0 {
		frame.Header, frame.Lines = append(frame.Header, lines[0]), lines[1:]
	} else {
		frame.Lines = []string{s.Fit("Waiting for a job to start.")}
	}
	for _, problem := range problems {
		for _, line := range s.Wrap(view.Safe(problem), 0) {
			frame.Lines = append(frame.Lines, s.Paint(view.Red, line))
		}
	}
	return frame
}

func cardCells(card gpu.Card) []view.Cell {
	style := view.Green
	if card.Utilization != nil && *card.Utilization < idle {
		style = view.Yellow
	}
	bar := ""
	if card.Utilization != nil {
		bar = view.Bar(*card.Utilization, 10)
	}
	return []view.Cell{
		{Text: view.Int(card.Index)},
		{Text: view.Or(card.Utilization, view.Percent), Style: style},
		{Text: bar, Style: style},
		{Text: view.Or(card.MemoryUsed, view.Bytes) + outOf(card.MemoryTotal, view.Bytes)},
		{Text: view.Or(card.Power, func(w float64) string { return fmt.Sprintf("%.0f W", w) })},
		{Text: string(card.Problem), Style: view.Red},
	}
}

func outOf[T any](limit *T, format func(T) string) string {
	if limit == nil {
		return ""
	}
	return " / " + format(*limit)
}
