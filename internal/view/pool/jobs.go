package pool

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/jobgpumonitor/jgm/internal/pool"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// Jobs writes a row for each task.
func Jobs(w io.Writer, s view.Screen, tasks []*pool.Task, now time.Time) error {
	if len(tasks) == 0 {
		return writeLines(w, []string{"No pool jobs."})
	}
	table := view.NewTable(
		view.Column{Title: "JOB"},
		view.Column{Title: "STATE"},
		view.Column{Title: "NODE"},
		view.Column{Title: "GPU", Right: true},
		view.Column{Title: "STARTED", Drop: 2},
		view.Column{Title: "ELAPSED", Right: true, Drop: 1},
		view.Column{Title: "COMMAND", Min: 20},
	)
	var remarks []string
	remarked := map[string]bool{}
	for _, t := range tasks {
		elapsed := view.Absent
		if !t.Start.IsZero() && t.State != pool.Lost {
			elapsed = view.Duration(max(0, cmp.Or(t.End, now).Sub(t.Start)))
		}
		table.Add(view.Cell{Text: t.ID}, state(t), view.Cell{Text: cmp.Or(t.Node, view.Absent)}, view.Cell{Text: view.Or(t.GPU, view.Int)},
			view.Cell{Text: view.Time(t.Start, now)}, view.Cell{Text: elapsed}, view.Cell{Text: t.Job.String()})
		if t.Error != "" {
			remarks = append(remarks, view.Safe(t.ID+": "+t.Error))
		}
		if !remarked[t.Node] && t.NodeError != "" {
			remarked[t.Node], remarks = true, append(remarks, view.Safe(t.Node+" did not answer, so its jobs are as last seen: "+t.NodeError))
		} else if !remarked[t.Node] && t.NodeJgm != "" {
			remarked[t.Node], remarks = true, append(remarks, unshared(t))
		}
	}
	lines := append(table.Lines(s), "", tally(tasks))
	return writeLines(w, append(lines, notes(s, view.Yellow, remarks)...))
}

func unshared(t *pool.Task) string {
	return view.Safe(fmt.Sprintf("%s does not share your jgm directory, so its jobs' records stay there: %s",
		t.Node, shellescape.QuoteCommand([]string{"ssh", t.Node, t.NodeJgm, "show", t.ID})))
}

func state(t *pool.Task) view.Cell {
	cell := view.Cell{Text: string(t.State), Style: map[pool.State]view.Style{
		pool.Starting: view.Yellow, pool.Running: view.Cyan, pool.Completed: view.Green, pool.Failed: view.Red, pool.Lost: view.Red,
	}[t.State]}
	switch {
	case t.NodeError != "":
		cell = view.Cell{Text: cell.Text + "?", Style: view.Yellow}
	case t.State == pool.Failed && t.ExitCode != nil:
		cell.Text += fmt.Sprintf(" (exit %d)", *t.ExitCode)
	case t.State == pool.Failed && t.Signal != "":
		cell.Text += " (" + t.Signal + ")"
	}
	return cell
}

func tally(tasks []*pool.Task) string {
	counts := map[pool.State]int{}
	for _, t := range tasks {
		counts[t.State]++
	}
	var parts []string
	for _, state := range []pool.State{pool.Waiting, pool.Starting, pool.Running, pool.Completed, pool.Failed, pool.Cancelled, pool.Lost} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return strings.Join(parts, ", ")
}

// Plan writes where each waiting task would start.
func Plan(w io.Writer, s view.Screen, plan []pool.Assignment, nodes []pool.NodeStatus) error {
	table := view.NewTable(
		view.Column{Title: "#", Right: true},
		view.Column{Title: "NODE"},
		view.Column{Title: "GPU", Right: true},
		view.Column{Title: "ENV", HideEmpty: true, Drop: 1},
		view.Column{Title: "DIRECTORY", HideEmpty: true, Min: 12, Drop: 2},
		view.Column{Title: "COMMAND", Min: 20},
	)
	now := 0
	for _, a := range plan {
		node, gpu := view.Cell{Text: "(waits)", Style: view.Dim}, view.Absent
		if a.GPU != nil {
			node, gpu = view.Cell{Text: a.Node}, view.Int(*a.GPU)
			now++
		}
		table.Add(view.Cell{Text: view.Int(a.Index)}, node, view.Cell{Text: gpu}, view.Cell{Text: a.Job.Env},
			view.Cell{Text: a.Job.RelativePath}, view.Cell{Text: a.Job.String()})
	}
	lines := append(table.Lines(s), "", fmt.Sprintf("%d would start now and %d would wait. Nothing was started.", now, len(plan)-now))
	var problems []string
	for _, node := range slices.DeleteFunc(slices.Clone(nodes), func(n pool.NodeStatus) bool { return n.Error == "" }) {
		problems = append(problems, view.Safe(node.Name+": "+node.Error))
	}
	return writeLines(w, append(lines, notes(s, view.Red, problems)...))
}
