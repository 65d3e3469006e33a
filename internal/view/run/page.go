// Package run draws runs for the terminal: one job's story, an array's digest,
// the list of runs and a job's output.
package run

import (
	"cmp"
	"io"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

// page gathers the lines of a view. All that comes from a job goes through view.Safe.
type page struct {
	view.Screen
	lines []string
}

// line adds a line that is safe already, cut to the screen.
func (p *page) line(parts ...string) {
	p.lines = append(p.lines, p.Fit(strings.TrimRight(strings.Join(parts, ""), " ")))
}

func (p *page) gap() {
	if n := len(p.lines); n > 0 && p.lines[n-1] != "" {
		p.lines = append(p.lines, "")
	}
}

func (p *page) heading(title string) {
	p.gap()
	p.line(p.Paint(view.Bold, title))
}

// text adds a paragraph after a lead, which may be painted, and lines the rest up under it.
func (p *page) text(lead string, style view.Style, text string) {
	indent := view.Width(lead)
	for _, line := range p.Wrap(view.Safe(text), indent) {
		p.lines = append(p.lines, lead+p.Paint(style, line))
		lead = strings.Repeat(" ", indent)
	}
}

func (p *page) table(t *view.Table) {
	inner := p.Screen
	if inner.Width > 0 {
		inner.Width = max(inner.Width-2, 1)
	}
	for _, line := range t.Lines(inner) {
		p.line("  ", line)
	}
}

// quote adds the last lines of a traceback, or the first of a stack.
func (p *page) quote(text string, most int) {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if most > 0 && len(lines) > most+1 {
		if strings.Contains(lines[0], "most recent call first") {
			lines = append(lines[:most], "…")
		} else {
			lines = append([]string{"…"}, lines[len(lines)-most:]...)
		}
	}
	for _, line := range lines {
		p.line("    ", p.Paint(view.Dim, "│ "), view.Safe(line))
	}
}

func (p *page) String() string { return strings.Join(p.lines, "\n") + "\n" }

func (p *page) write(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}

// status is the one word for where a run stands, with its mark and look.
func status(state string, cause story.Cause) (mark, word string, style view.Style) {
	switch {
	case state == schema.StatePending:
		return "○", state, view.Blue
	case cause == "":
		return "●", state, view.Cyan
	case cause == story.Completed:
		return "✓", string(cause), view.Green
	case cause == story.Cancelled || cause == story.Preempted || cause == story.Unknown:
		return "■", string(cause), view.Yellow
	}
	return "✗", string(cause), view.Red
}

// joinKnown joins the parts that are not empty.
func joinKnown(parts ...string) string {
	var known []string
	for _, part := range parts {
		if part != "" {
			known = append(known, part)
		}
	}
	return strings.Join(known, " · ")
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return view.Int(n) + " " + noun
}

// jobLabel is what to type to get the run back.
func jobLabel(jobID string, restart int) string {
	if restart > 0 {
		return jobID + " (attempt " + view.Int(restart+1) + ")"
	}
	return cmp.Or(jobID, view.Absent)
}
