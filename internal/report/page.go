package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

//go:embed page.css
var pageCSS string

// maxPlottedRuns keeps the page of a large array small enough to open.
const maxPlottedRuns = 50

// writePage builds the page from nodes, not with html/template: templates keep
// the linker from dropping unused methods, and every wrapped job would load them.
func writePage(w io.Writer, runs []Run, now time.Time) error {
	title := "Job " + runName(runs[0].Summary)
	if len(runs) > 1 {
		title = view.Int(len(runs)) + " runs"
	}
	sections := g.Group{g.Iff(len(runs) > 1, func() g.Node { return overviewSection(runs, now) })}
	for i, plot := range plotted(runs) {
		sections = append(sections, runSection(i, runs[i].Summary, plot, now))
	}
	return h.Doctype(h.HTML(h.Lang("en"),
		h.Head(
			h.Meta(h.Charset("utf-8")),
			h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.Meta(g.Attr("http-equiv", "Content-Security-Policy"), h.Content("default-src 'none'; style-src 'unsafe-inline'")),
			h.TitleEl(text(title+" · jgm report")),
			h.StyleEl(g.Raw(pageCSS))),
		h.Body(h.H1(h.B(text("jgm report")), text(" · "+title+" · written "+now.Format(timeLayout))), sections),
	)).Render(w)
}

// plotted chooses the runs whose timelines the page holds, those that failed first.
func plotted(runs []Run) []bool {
	chosen, left := make([]bool, len(runs)), maxPlottedRuns
	for _, onlyFailed := range []bool{true, false} {
		for i, r := range runs {
			if left > 0 && !chosen[i] && (!onlyFailed || tone(r.Summary) == toneBad) {
				chosen[i], left = true, left-1
			}
		}
	}
	return chosen
}

const toneBad = "bad"

// tone is the CSS class for how a run went.
func tone(s *story.Summary) string {
	if s.Verdict == nil {
		return "live"
	}
	switch s.Verdict.Cause {
	case story.Completed:
		return "good"
	case story.Cancelled, story.Preempted, story.Unknown:
		return "unsure"
	}
	return toneBad
}

func text(s string) g.Node { return g.Text(view.Safe(s)) }

// prose sets what a story's sentence has between backticks as code.
func prose(s string) g.Node {
	before, rest, _ := strings.Cut(s, "`")
	code, after, closed := strings.Cut(rest, "`")
	if !closed {
		return text(s)
	}
	return g.Group{text(before), h.Code(text(code)), prose(after)}
}

func note(s string) g.Node { return h.P(h.Class("note"), text(s)) }

func badge(s *story.Summary) g.Node { return h.Span(h.Class("badge "+tone(s)), text(outcome(s))) }

func anchor(i int) string { return "run-" + view.Int(i+1) }

func overviewSection(runs []Run, now time.Time) g.Node {
	list := tableNode(runsTable(runs, now), func(row, column int, cell g.Node) g.Node {
		switch column {
		case 0:
			return h.A(h.Href("#"+anchor(row)), cell)
		case 2:
			return badge(runs[row].Summary)
		}
		return cell
	})
	comparison := overviewSheet(runs)
	return h.Section(list, plots(comparison.panels), note(comparison.subtitle))
}

func runSection(i int, s *story.Summary, plot bool, now time.Time) g.Node {
	where := []string{s.User, s.Cluster, s.Job.Partition, s.Job.NodeList}
	if !s.Start.IsZero() {
		where = append(where, "started "+started(s, now))
	}
	where = slices.DeleteFunc(where, func(part string) bool { return part == "" })
	return h.Section(h.ID(anchor(i)),
		h.H2(text("Job "+runName(s)+" · "+s.Name+" "), badge(s)),
		note(strings.Join(where, " · ")),
		verdictNode(s),
		h.Dl(g.Map(facts(s), func(f fact) g.Node { return h.Div(h.Dt(text(f.name)), h.Dd(text(f.figure))) })),
		list("Alerts", s.Alerts, func(a story.Alert) g.Node {
			return g.Group{h.B(text(string(a.Kind))), prose(" after " + view.Duration(max(a.Time.Sub(cmp.Or(s.Start, a.Time)), 0)) + ": " + a.Summary), folded("Stack", a.Stack)}
		}),
		list("Advice", s.Advice, func(a story.Advice) g.Node {
			return g.Group{prose(strings.TrimSuffix(a.Summary, a.Directive)), h.Code(text(a.Directive))}
		}),
		timelines(s, plot),
		g.If(len(s.GPUs) > 0, tableNode(gpuTable(s.GPUs), nil)),
		folded("Commands", commandLines(s.Commands)),
	)
}

func verdictNode(s *story.Summary) g.Node {
	directives := regexp.MustCompile(`\((#[A-Z]+ [^)]+)\)`)
	box := g.Group{h.Class("verdict " + tone(s)), h.P(prose(headline(s)))}
	if v := s.Verdict; v != nil {
		box = append(box,
			g.If(len(v.Evidence) > 0, h.Ul(g.Map(v.Evidence, func(e string) g.Node { return h.Li(prose(e)) }))),
			g.If(v.Try != "", h.P(h.B(text("Try: ")), prose(directives.ReplaceAllString(v.Try, "(`$1`)")))),
			g.If(!v.Final, note("The scheduler has yet to confirm this.")),
			folded("Traceback", v.Traceback))
	}
	return h.Div(box...)
}

func timelines(s *story.Summary, plot bool) g.Node {
	if !plot {
		return note("The timelines are in " + pictureName(s.JobID) + ".")
	}
	panels := runPanels(s)
	if len(panels) == 0 {
		return g.If(s.State != schema.StatePending, note(nothingMeasured))
	}
	return g.Group{plots(panels), g.If(len(s.ValueSeries) > maxValuePanels,
		note(fmt.Sprintf("%d of %d values are plotted; values.csv has them all.", maxValuePanels, len(s.ValueSeries))))}
}

func plots(panels []panel) g.Node {
	return h.Div(h.Class("plots"), g.Map(panels, func(p panel) g.Node {
		return h.Figure(h.Role("img"), h.Aria("label", view.Safe(p.caption())), g.NodeFunc(func(w io.Writer) error { return writeSVG(w, p) }))
	}))
}

func list[T any](title string, items []T, item func(T) g.Node) g.Node {
	return g.If(len(items) > 0, g.Group{h.H3(text(title)), h.Ul(g.Map(items, func(v T) g.Node { return h.Li(item(v)) }))})
}

// folded shows lines of a program's text on a click.
func folded(title, lines string) g.Node {
	var safe strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(lines, "\n"), "\n") {
		safe.WriteString(view.Screen{}.SafeLine(line) + "\n")
	}
	return g.If(lines != "", h.Details(h.Summary(text(title)), h.Pre(g.Text(safe.String()))))
}

func commandLines(commands []story.Command) string {
	if len(commands) == 0 {
		return ""
	}
	t := view.NewTable(view.Column{Title: "Node"}, view.Column{Title: "Rank", HideEmpty: true}, view.Column{Title: "Exit"}, view.Column{Title: "Command"})
	for _, c := range commands {
		t.AddText(c.Host, view.Or(c.Rank, view.Int), cmp.Or(c.Signal, view.Or(c.ExitCode, view.Int)), c.Command)
	}
	return t.String()
}

func tableNode(t table, decorate func(row, column int, cell g.Node) g.Node) g.Node {
	var head, body g.Group
	for column, c := range t.columns {
		head = append(head, g.If(!t.hidden(column), h.Th(g.If(c.Right, h.Class("right")), text(c.Title))))
	}
	for row, cells := range t.rows {
		var line g.Group
		for column, figure := range cells {
			cell := text(figure)
			if decorate != nil {
				cell = decorate(row, column, cell)
			}
			line = append(line, g.If(head[column] != nil, h.Td(g.If(t.columns[column].Right, h.Class("right")), cell)))
		}
		body = append(body, h.Tr(line...))
	}
	return h.Div(h.Class("scroll"), h.Table(h.THead(h.Tr(head...)), h.TBody(body...)))
}
