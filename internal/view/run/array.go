package run

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

// Array is the digest of an array's tasks, each by its last attempt. So that
// any job's JSON has the same keys, it lies over the story of the first group's example.
type Array struct {
	runs.Run
	ArrayID string `json:"array_id"`
	Name    string `json:"name"`
	// State is running while any task is, and else pending while any is.
	State string `json:"state"`
	// Size is how many tasks the array has, which may be more than are known.
	Size   int64   `json:"size"`
	Groups []Group `json:"groups"`
	// Advice is that of the task that needed the most.
	Advice []story.Advice `json:"advice"`
	Totals story.Totals   `json:"totals"`
	Tasks  []runs.Row     `json:"tasks"`
}

// Group is the tasks that ended by one cause, or that run or wait.
type Group struct {
	State string      `json:"state"`
	Cause story.Cause `json:"cause,omitempty"`
	Count int         `json:"count"`
	// Tasks lists their indices as sbatch --array takes them.
	Tasks string `json:"tasks"`
	// Example is the job id of the first, and Summary and Try are its own.
	Example string `json:"example"`
	Summary string `json:"summary,omitempty"`
	Try     string `json:"try,omitempty"`
}

func newArray(found []runs.Run) *Array {
	a := &Array{Name: found[0].Name, State: schema.StateEnded, Advice: []story.Advice{}}
	a.ArrayID, _, _ = strings.Cut(found[0].JobID, "_")
	var tasks []runs.Run
	for i, r := range found {
		add(&a.Totals.GPUHours, r.Totals.GPUHours)
		add(&a.Totals.GPUIdleHours, r.Totals.GPUIdleHours)
		add(&a.Totals.EnergyKWh, r.Totals.EnergyKWh)
		if i == len(found)-1 || found[i+1].JobID != r.JobID {
			tasks = append(tasks, r)
		}
	}
	var indices [][]string
	for _, r := range tasks {
		row := runs.RowOf(r.Summary)
		a.Tasks = append(a.Tasks, row)
		if r.Job.ArraySize != nil {
			a.Size = max(a.Size, *r.Job.ArraySize)
		}
		if r.State == schema.StateRunning || r.State == schema.StatePending && a.State == schema.StateEnded {
			a.State = r.State
		}
		i := slices.IndexFunc(a.Groups, func(g Group) bool { return g.State == row.State && g.Cause == row.Cause })
		if i < 0 {
			g := Group{State: row.State, Cause: row.Cause, Example: r.JobID, Summary: row.Summary}
			if r.Verdict != nil {
				g.Try = r.Verdict.Try
			}
			i, a.Groups, indices = len(a.Groups), append(a.Groups, g), append(indices, nil)
		}
		_, index, _ := strings.Cut(r.JobID, "_")
		indices[i] = append(indices[i], index)
	}
	a.Size = max(a.Size, int64(len(tasks)))
	for i := range a.Groups {
		a.Groups[i].Count, a.Groups[i].Tasks = len(indices[i]), ranges(indices[i])
	}
	slices.SortStableFunc(a.Groups, func(x, y Group) int { return cmp.Or(cmp.Compare(x.order(), y.order()), cmp.Compare(y.Count, x.Count)) })
	a.Run = tasks[slices.IndexFunc(tasks, func(r runs.Run) bool { return r.JobID == a.Groups[0].Example })]
	if a.State == schema.StateEnded {
		a.advise(tasks)
	}
	return a
}

func add(sum **float64, v *float64) {
	switch {
	case v == nil:
	case *sum == nil:
		*sum = new(*v)
	default:
		**sum += *v
	}
}

// order puts failures first.
func (g Group) order() int {
	switch {
	case g.State == schema.StatePending:
		return 3
	case g.Cause == "":
		return 2
	case g.Cause == story.Completed:
		return 1
	}
	return 0
}

// advise takes each kind from the task that needed the most, as all share one request.
func (a *Array) advise(tasks []runs.Run) {
	most := func(cause story.Cause, need func(runs.Run) *float64) runs.Run {
		return slices.MaxFunc(tasks, func(x, y runs.Run) int {
			key := func(r runs.Run) []float64 {
				key := []float64{0, 0}
				if causeOf(r.Summary) == cause {
					key[0] = 1
				}
				if v := need(r); v != nil {
					key[1] = *v
				}
				return key
			}
			return slices.Compare(key(x), key(y))
		})
	}
	longest := most(story.Timeout, func(r runs.Run) *float64 { return r.ElapsedSeconds })
	largest := most(story.HostOOM, func(r runs.Run) *float64 {
		if r.Memory.PeakBytes == nil {
			return nil
		}
		return new(float64(*r.Memory.PeakBytes))
	})
	for _, advice := range largest.Advice {
		if advice.Kind == story.AdviceMemory {
			a.Advice = append(a.Advice, advice)
		}
	}
	for _, advice := range longest.Advice {
		if advice.Kind != story.AdviceMemory {
			a.Advice = append(a.Advice, advice)
		}
	}
}

// ranges writes sorted indices as "0-3,7".
func ranges(indices []string) string {
	var parts []string
	for i := 0; i < len(indices); {
		first, err := strconv.Atoi(indices[i])
		n := 1
		for err == nil && i+n < len(indices) && indices[i+n] == strconv.Itoa(first+n) {
			n++
		}
		part := indices[i]
		if n > 1 {
			part += "-" + indices[i+n-1]
		}
		parts, i = append(parts, part), i+n
	}
	return strings.Join(parts, ",")
}

// Write implements Shown.
func (a *Array) Write(w io.Writer, s view.Screen, now time.Time, detail bool) error {
	p := &page{Screen: s}
	about := plural(int(a.Size), "task")
	if missing := int(a.Size) - len(a.Tasks); missing > 0 {
		about += fmt.Sprintf(", %d with no record", missing)
	}
	p.line(p.Paint(view.Bold, view.Safe("Array "+a.ArrayID+"  "+a.Name)), "  ", p.Paint(view.Dim, joinKnown(about, a.State)))
	p.gap()
	wordWidth, countWidth := 0, len(view.Int(a.Size))
	for _, g := range a.Groups {
		_, word, _ := status(g.State, g.Cause)
		wordWidth = max(wordWidth, len(word))
	}
	for _, g := range a.Groups {
		mark, word, style := status(g.State, g.Cause)
		p.line(p.Paint(style.Bold(), mark+" "+view.Pad(word, wordWidth)), fmt.Sprintf("  %*d  ", countWidth, g.Count),
			p.Paint(style, view.Bar(float64(g.Count)/float64(a.Size), 10)), "  ", view.Safe(g.Tasks))
		if g.Cause != story.Completed && g.Summary != "" {
			p.text("    ", view.Plain, g.Example+": "+g.Summary)
		}
		if g.Try != "" {
			p.text("    "+p.Paint(view.Green.Bold(), "Try:")+" ", view.Plain, g.Try)
		}
	}
	writeAdvice(p, a.Advice)
	if detail {
		p.heading("Tasks")
		p.table(Table(a.Tasks, now, false))
	}
	p.gap()
	if use := totals(&story.Summary{Totals: a.Totals}); use != "" {
		p.text("", view.Plain, use)
	}
	p.text("", view.Dim, "One task's story: jgm show "+a.Groups[0].Example)
	return p.write(w)
}
