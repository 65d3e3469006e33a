package pool

import (
	"fmt"
	"io"
	"time"

	"github.com/jobgpumonitor/jgm/internal/pool"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// Progress follows a submission: a line for each job that starts or ends, and
// below them a bar, which on a terminal is drawn in place.
type Progress struct {
	out, messages io.Writer
	submission    *pool.Submission
	states        []pool.State
	problems      map[string]string
	warned        map[string]bool
	status        string
}

// NewProgress returns a display that reports what changes from now on. The
// jobs' lines go to out and all else to messages.
func NewProgress(out, messages io.Writer, s *pool.Submission) *Progress {
	p := &Progress{out: out, messages: messages, submission: s, problems: map[string]string{}, warned: map[string]bool{}}
	for _, t := range s.Tasks {
		p.states = append(p.states, t.State)
	}
	return p
}

// Show brings the display up to date.
func (p *Progress) Show(nodes []pool.NodeStatus) {
	p.Clear()
	for _, node := range nodes {
		if node.Error == "" && p.problems[node.Name] != "" {
			fmt.Fprintln(p.messages, "jgm:", view.Safe(node.Name), "is back")
		} else if node.Error != "" && p.problems[node.Name] == "" {
			fmt.Fprintln(p.messages, "jgm:", view.Safe(node.Name+": "+node.Error))
		}
		p.problems[node.Name] = node.Error
	}
	for i, t := range p.submission.Tasks {
		if t.State != p.states[i] {
			p.states[i] = t.State
			p.showTask(t)
		}
	}
	all := len(p.submission.Tasks)
	gone := all - p.submission.Count(pool.Waiting, pool.Starting)
	status := fmt.Sprintf("%d/%d: %s", gone, all, tally(p.submission.Tasks))
	if view.IsTerminal(p.messages) {
		screen := view.Detect(p.messages)
		fmt.Fprint(p.messages, screen.Fit(screen.Paint(view.Cyan, view.Bar(float64(gone)/float64(all), 20))+" "+status))
	} else if status != p.status {
		fmt.Fprintln(p.messages, status)
	}
	p.status = status
}

func (p *Progress) showTask(t *pool.Task) {
	screen, cell := view.Detect(p.out), state(t)
	line := fmt.Sprintf("%s  %s  %s", time.Now().Format(time.TimeOnly), t.ID, screen.Paint(cell.Style, view.Safe(cell.Text)))
	if t.GPU != nil {
		line += fmt.Sprintf(" on %s GPU %d", view.Safe(t.Node), *t.GPU)
	}
	fmt.Fprintln(p.out, screen.Fit(line+": "+view.Safe(t.Job.String())))
	if t.State == pool.Starting {
		fmt.Fprintf(p.messages, "jgm: %s has not said whether it started %s; the job goes nowhere else until it does\n", view.Safe(t.Node), t.ID)
	}
	if t.NodeJgm != "" && !p.warned[t.Node] {
		p.warned[t.Node] = true
		fmt.Fprintln(p.messages, "jgm:", unshared(t))
	}
}

// Clear takes the bar off a terminal.
func (p *Progress) Clear() {
	if view.IsTerminal(p.messages) {
		fmt.Fprint(p.messages, "\r\x1b[K")
	}
}
