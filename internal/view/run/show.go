package run

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

// Points is the story.Options.Points that suits the sparklines.
const Points = 128

// Shown is what `jgm show` has to show: a Job or an Array.
type Shown interface {
	// Write draws it. With detail it also shows each node, GPU, command or task.
	Write(w io.Writer, s view.Screen, now time.Time, detail bool) error
}

// Show makes one story of what runs.Find has found.
func Show(found []runs.Run) Shown {
	if slices.ContainsFunc(found, func(r runs.Run) bool { return r.JobID != found[0].JobID }) {
		return newArray(found)
	}
	job := &Job{Run: found[len(found)-1]}
	for _, earlier := range found[:len(found)-1] {
		job.Earlier = append(job.Earlier, runs.RowOf(earlier.Summary))
	}
	return job
}

// Job is a job's last attempt, and those before it in brief.
type Job struct {
	runs.Run
	Earlier []runs.Row `json:"earlier_attempts,omitempty"`
}

// Write implements Shown.
func (j *Job) Write(w io.Writer, s view.Screen, now time.Time, detail bool) error {
	p := &page{Screen: s}
	j.writeTitle(p, now)
	j.writeVerdict(p, now, detail)
	j.writeAlerts(p, now, detail)
	j.writeAttempts(p, now)
	p.gap()
	writeGauges(p, j.Summary, now, detail)
	writeAdvice(p, j.Advice)
	if detail {
		writeDetail(p, j.Run, now)
	}
	p.gap()
	if use := totals(j.Summary); use != "" {
		p.text("", view.Plain, use)
	}
	if note := j.coverage(); note != "" {
		p.text("", view.Dim, note)
	}
	if n := len(p.lines); p.lines[n-1] == "" {
		p.lines = p.lines[:n-1]
	}
	return p.write(w)
}

func (j *Job) writeTitle(p *page, now time.Time) {
	kind := "Job "
	if j.Scheduler == schema.NoScheduler {
		kind = "Run "
	}
	when := ""
	switch {
	case j.State == schema.StateEnded && !j.End.IsZero():
		when = "ended " + view.Time(j.End, now)
	case !j.Start.IsZero():
		when = "started " + view.Time(j.Start, now)
	case !j.Job.Submit.IsZero():
		when = "submitted " + view.Time(j.Job.Submit, now)
	}
	about := joinKnown(j.Job.Partition, runs.RowOf(j.Summary).Nodes, when)
	title := p.Paint(view.Bold, view.Safe(strings.TrimSpace(kind+jobLabel(j.JobID, j.Restart)+"  "+j.Name)))
	if p.Width > 0 && view.Width(title)+2+view.Width(about) > p.Width {
		p.line(title)
		p.line(p.Paint(view.Dim, view.Safe(about)))
	} else {
		p.line(title, "  ", p.Paint(view.Dim, view.Safe(about)))
	}
	p.gap()
}

// headline is the one sentence on where a run stands.
func headline(s *story.Summary, now time.Time) string {
	switch {
	case s.Verdict != nil:
		return s.Verdict.Summary
	case s.State == schema.StatePending:
		text := "It waits in the queue"
		if !s.Job.Submit.IsZero() {
			text = "It has waited for " + view.Duration(max(now.Sub(s.Job.Submit), 0).Round(time.Second))
		}
		if s.Job.Reason != "" {
			text += ": " + strings.TrimSuffix(s.Job.Reason, ".")
		}
		if s.Job.ExpectedStart.After(now) {
			text += ". It is expected to start at " + view.Time(s.Job.ExpectedStart, now)
		}
		return text + "."
	case s.Job.Suspended:
		return "The scheduler has suspended it."
	}
	text := "It is running"
	if s.ElapsedSeconds != nil {
		text = "It has run for " + view.Seconds(*s.ElapsedSeconds)
	}
	for _, stage := range slices.Backward(s.Stages) {
		if stage.End.IsZero() {
			text += ", and is in stage `" + stage.Name + "`"
			break
		}
	}
	if len(s.Commands) > 0 && !slices.ContainsFunc(s.Commands, func(c story.Command) bool { return c.End.IsZero() }) {
		text += ". Its wrapped commands have ended, but the scheduler still has it running"
	}
	return text + "."
}

func causeOf(s *story.Summary) story.Cause {
	if s.Verdict == nil {
		return ""
	}
	return s.Verdict.Cause
}

func (j *Job) writeVerdict(p *page, now time.Time, detail bool) {
	mark, word, style := status(j.State, causeOf(j.Summary))
	lead := p.Paint(style.Bold(), mark+" "+word) + "  "
	if p.Width > 0 && p.Width < 60 {
		p.line(lead)
		lead = "  "
	}
	p.text(lead, view.Bold, headline(j.Summary, now))
	if j.State == schema.StatePending {
		if asks := request(j.Job); asks != "" {
			p.text("  ", view.Plain, "It asks for "+asks+".")
		}
	}
	v := j.Verdict
	if v == nil {
		return
	}
	for _, fact := range v.Evidence {
		// The alerts follow.
		if !slices.ContainsFunc(j.Alerts, func(a story.Alert) bool { return a.Summary == fact }) {
			p.text("  - ", view.Plain, fact)
		}
	}
	if v.Traceback != "" {
		p.quote(v.Traceback, map[bool]int{false: 6}[detail])
	}
	if v.Try != "" {
		p.text("  "+p.Paint(view.Green.Bold(), "Try:")+" ", view.Plain, v.Try)
	}
	switch {
	case j.State == schema.StateRunning:
		p.text("  ", view.Dim, "The scheduler still has the job running, so this may change.")
	case !v.Final && v.Cause != story.Unknown:
		p.text("  ", view.Dim, "This is from the job's own records; the scheduler has not confirmed it.")
	}
}

func request(job story.Job) string {
	var parts []string
	add := func(n *int64, noun string) {
		if n != nil {
			parts = append(parts, plural(int(*n), noun))
		}
	}
	add(job.Nodes, "node")
	add(job.CPUs, "CPU")
	add(job.GPUs, "GPU")
	if job.MemoryBytes != nil {
		parts = append(parts, view.Bytes(*job.MemoryBytes))
	}
	if job.TimeLimitSeconds != nil {
		parts = append(parts, view.Seconds(*job.TimeLimitSeconds))
	}
	return strings.Join(parts, ", ")
}

func (j *Job) writeAlerts(p *page, now time.Time, detail bool) {
	const most = 6
	if len(j.Alerts) == 0 {
		return
	}
	p.heading("Alerts")
	alerts := j.Alerts
	if !detail && len(alerts) > most {
		// The active ones, the newest of each kind, and then the newest.
		alerts = slices.Clone(alerts)
		slices.Reverse(alerts)
		seen := map[story.AlertKind]int{}
		place := map[string]int{}
		for _, a := range alerts {
			place[a.ID] = 2*seen[a.Kind] + map[bool]int{false: 1}[a.Active]
			seen[a.Kind]++
		}
		slices.SortStableFunc(alerts, func(a, b story.Alert) int { return cmp.Compare(place[a.ID], place[b.ID]) })
		alerts = alerts[:most-1]
		slices.SortStableFunc(alerts, func(a, b story.Alert) int { return a.Time.Compare(b.Time) })
	}
	timeWidth, kindWidth := 0, 0
	for _, a := range alerts {
		timeWidth, kindWidth = max(timeWidth, len(view.Time(a.Time, now))), max(kindWidth, len(a.Kind))
	}
	for _, a := range alerts {
		style, text := view.Yellow, a.Summary
		if a.Active {
			style = view.Red.Bold()
		} else if j.State == schema.StateRunning {
			style, text = view.Dim, text+" It has passed."
		}
		lead := "  " + p.Paint(view.Dim, view.Pad(view.Time(a.Time, now), timeWidth)) + "  " + p.Paint(style, view.Pad(string(a.Kind), kindWidth)) + "  "
		if p.Width > 0 && p.Width-view.Width(lead) < 45 {
			p.line(lead)
			lead = "    "
		}
		p.text(lead, view.Plain, text)
		if a.Stack != "" && (detail || a.Active) {
			p.quote(a.Stack, map[bool]int{false: 6}[detail])
		}
	}
	if more := len(j.Alerts) - len(alerts); more > 0 {
		p.line("  ", p.Paint(view.Dim, fmt.Sprintf("and %d more; -a shows all", more)))
	}
}

func (j *Job) writeAttempts(p *page, now time.Time) {
	if len(j.Earlier) == 0 {
		return
	}
	p.heading("Earlier attempts")
	for _, row := range j.Earlier {
		_, word, style := status(row.State, row.Cause)
		p.text(fmt.Sprintf("  %d  %s  %s  ", row.Restart+1, p.Paint(view.Dim, view.Time(row.Began(), now)), p.Paint(style, word)), view.Plain, row.Summary)
	}
}

func writeAdvice(p *page, advice []story.Advice) {
	if len(advice) > 0 {
		p.heading("Advice")
	}
	for _, a := range advice {
		text, _, _ := strings.Cut(a.Summary, " Next time: ")
		p.text("  - ", view.Plain, text)
		if a.Directive != "" {
			p.line("    ", p.Paint(view.Green.Bold(), view.Safe(a.Directive)))
		}
	}
}

// totals says what the run's GPUs cost.
func totals(s *story.Summary) string {
	t := s.Totals
	if t.GPUHours == nil {
		return ""
	}
	text := figure(*t.GPUHours) + " GPU-hours"
	if t.GPUIdleHours != nil {
		text += ", " + figure(*t.GPUIdleHours) + " of them idle"
	}
	if t.EnergyKWh != nil {
		text = joinKnown(text, figure(*t.EnergyKWh)+" kWh")
	}
	return text
}

func figure(v float64) string {
	switch {
	case v == 0 || v >= 100:
		return fmt.Sprintf("%.0f", v)
	case v >= 1:
		return fmt.Sprintf("%.1f", v)
	case v < 0.005:
		return "<0.01"
	}
	return fmt.Sprintf("%.2f", v)
}

// coverage says how much of the run the figures stand for.
func (j *Job) coverage() string {
	c := j.Coverage
	var notes []string
	switch {
	case j.Start.IsZero():
	case len(j.Commands) == 0 && c.Nodes == 0:
		notes = append(notes, "Nothing measured this job: these figures are the scheduler's. Start its program with `jgm run --` for more.")
	case c.Time != nil && (*c.Time < 0.95 && *j.ElapsedSeconds*(1-*c.Time) > 75 || j.Job.Nodes != nil && int64(c.Nodes) < *j.Job.Nodes):
		note := "Measured for " + view.Percent(*c.Time) + " of the time"
		if j.Job.Nodes != nil && int64(c.Nodes) < *j.Job.Nodes {
			note += fmt.Sprintf(", on %d of its %d nodes", c.Nodes, *j.Job.Nodes)
		}
		notes = append(notes, note+".")
	case c.Nodes == 0:
		notes = append(notes, "It has no usage samples.")
	}
	for _, loss := range []struct {
		n          int
		noun, fate string
	}{
		{int(c.DroppedRecords), "record", "could not be stored"},
		{int(c.SkippedLines), "line", "of a flood of output left out"},
		{j.BadLines, "damaged line", "skipped"},
	} {
		if loss.n > 0 {
			notes = append(notes, plural(loss.n, loss.noun)+" "+loss.fate+".")
		}
	}
	if c.Truncated {
		notes = append(notes, "It has more commands, values or stages than jgm keeps track of; some are left out.")
	}
	return strings.Join(notes, " ")
}

// Closing returns the three lines that `jgm run` ends with, from the run's
// folder. It returns "" when that cannot be read.
func Closing(dir string, s view.Screen) string {
	now := time.Now()
	r, err := runs.LoadFolder(dir, story.Options{}, now)
	if err != nil {
		return ""
	}
	p := &page{Screen: s}
	mark, _, style := status(r.State, causeOf(r.Summary))
	lead := p.Paint(view.Dim, "jgm: ")
	p.line(lead, p.Paint(style.Bold(), mark+" "+view.Safe(headline(r.Summary, now))))

	var use []string
	if r.ElapsedSeconds != nil {
		use = append(use, view.Seconds(*r.ElapsedSeconds))
	}
	if mean := r.Totals.GPUUtilizationMean; mean != nil {
		use = append(use, plural(len(r.GPUs), "GPU")+" at "+view.Percent(*mean))
	}
	if r.CPU.Mean != nil {
		use = append(use, fmt.Sprintf("%.1f CPUs", *r.CPU.Mean))
	}
	if r.Memory.PeakBytes != nil {
		use = append(use, "memory "+outOf(r.Memory.PeakBytes, r.Memory.LimitBytes))
	}
	p.line(lead, joinKnown(append(use, totals(r.Summary))...))

	next := "More: jgm show " + r.JobID
	if len(r.Advice) > 0 {
		next = "There is advice for next time: jgm show " + r.JobID
	}
	p.line(lead, view.Safe(next))
	return p.String()
}
