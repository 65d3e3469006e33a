package run

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
)

func writeDetail(p *page, r runs.Run, now time.Time) {
	for _, section := range []struct {
		title string
		table *view.Table
	}{
		{"GPUs", gpuTable(r.Summary, now)},
		{"Nodes", nodeTable(r.Summary, now)},
		{"Stages", stageTable(r.Summary, now)},
		{"Commands", commandTable(r.Summary, now)},
	} {
		if section.table.Len() > 0 {
			p.heading(section.title)
			p.table(section.table)
		}
	}

	p.heading("Job")
	fact := func(label, text string) {
		if text != "" {
			p.text("  "+p.Paint(view.Dim, view.Pad(label, 10)), view.Plain, text)
		}
	}
	job := r.Job
	fact("Run", r.RunID)
	fact("User", joinKnown(r.User, job.Account, job.QoS))
	fact("Request", request(job))
	if !job.Submit.IsZero() && !r.Start.IsZero() {
		fact("Queued", view.Duration(max(r.Start.Sub(job.Submit), 0))+", from "+view.Time(job.Submit, now))
	}
	fact("Directory", job.WorkDir)
	if len(r.Commands) > 0 {
		fact("Commit", r.Commands[0].GitCommit)
		fact("Container", r.Commands[0].Container)
	}
	fact("Stdout", job.Stdout)
	if job.Stderr != job.Stdout {
		fact("Stderr", job.Stderr)
	}
	for _, folder := range r.Folders {
		fact("Files", folder)
	}
}

const tableSpark = 16

func courseCell(course story.Timeline, top float64, s *story.Summary, now time.Time) view.Cell {
	if len(course.Points) == 0 {
		return view.Cell{}
	}
	return view.Cell{Text: sparkline(gauge{course: course, top: top}, s, now, tableSpark), Style: view.Cyan}
}

func shareCell(share *float64, style func(float64) view.Style) view.Cell {
	if share == nil {
		return view.Cell{Text: view.Absent}
	}
	return view.Cell{Text: view.Percent(*share), Style: style(*share)}
}

func plain(text string) view.Cell { return view.Cell{Text: text} }

func withUnit(unit string) func(float64) string {
	return func(v float64) string { return fmt.Sprintf("%.0f %s", v, unit) }
}

func gpuTable(s *story.Summary, now time.Time) *view.Table {
	t := view.NewTable(
		view.Column{Title: "NODE", Min: 8}, view.Column{Title: "GPU", Min: 12}, view.Column{Title: "MODEL", Drop: 5, HideEmpty: true},
		view.Column{Title: "USE", Right: true}, view.Column{Title: "OVER TIME", Drop: 2, HideEmpty: true},
		view.Column{Title: "IDLE", Right: true, Drop: 1, HideEmpty: true}, view.Column{Title: "LONGEST", Right: true, Drop: 4, HideEmpty: true},
		view.Column{Title: "PEAK MEMORY", Right: true}, view.Column{Title: "POWER", Right: true, Drop: 3, HideEmpty: true},
		view.Column{Title: "HOTTEST", Right: true, Drop: 6, HideEmpty: true}, view.Column{Title: "ERRORS", HideEmpty: true, Min: 10},
	)
	for _, g := range s.GPUs {
		var errors []string
		for _, kind := range slices.Sorted(maps.Keys(g.Errors)) {
			errors = append(errors, fmt.Sprintf("%s ×%d", kind, g.Errors[kind]))
		}
		name := g.UUID
		if g.Index != nil && !strings.HasPrefix(g.UUID, "MIG-") {
			name = view.Int(*g.Index)
		}
		t.Add(plain(g.Host), plain(name), plain(g.Model), shareCell(g.UtilizationMean, wanted), courseCell(g.UtilizationTimeline, 1, s, now),
			plain(view.Or(g.IdleSeconds, view.Seconds)), plain(view.Or(g.LongestIdleSeconds, view.Seconds)),
			plain(outOf(g.MemoryPeakBytes, g.MemoryLimitBytes)), plain(view.Or(g.PowerMeanWatts, withUnit("W"))),
			plain(view.Or(g.TemperatureMax, withUnit("°C"))), view.Cell{Text: strings.Join(errors, ", "), Style: view.Red})
	}
	return t
}

func nodeTable(s *story.Summary, now time.Time) *view.Table {
	t := view.NewTable(
		view.Column{Title: "NODE", Min: 8}, view.Column{Title: "CPUS BUSY", Right: true}, view.Column{Title: "PEAK MEMORY", Right: true},
		view.Column{Title: "OVER TIME", Drop: 2, HideEmpty: true}, view.Column{Title: "OOM KILLS", Right: true, HideEmpty: true},
		view.Column{Title: "READ", Right: true, Drop: 3, HideEmpty: true}, view.Column{Title: "WRITTEN", Right: true, Drop: 3, HideEmpty: true},
		view.Column{Title: "LEAST DISK FREE", Right: true, Drop: 4, HideEmpty: true}, view.Column{Title: "MEASURED", Right: true, Drop: 1},
	)
	for _, n := range s.Nodes {
		kills, free, top := "", "", 1.0
		if n.Memory.OOMKills != nil && *n.Memory.OOMKills > 0 {
			kills = view.Int(*n.Memory.OOMKills)
		}
		if len(n.Disks) > 0 {
			free = view.Bytes(slices.MinFunc(n.Disks, func(a, b story.Disk) int { return cmp.Compare(a.FreeBytes, b.FreeBytes) }).FreeBytes)
		}
		if most := cmp.Or(n.Memory.LimitBytes, n.Memory.PeakBytes); most != nil {
			top = max(float64(*most), 1)
		}
		t.Add(plain(n.Host), plain(busyCPUs(n.CPU)), plain(outOf(n.Memory.PeakBytes, n.Memory.LimitBytes)),
			courseCell(n.Memory.Timeline, top, s, now), view.Cell{Text: kills, Style: view.Red},
			plain(view.Or(n.ReadBytes, view.Bytes)), plain(view.Or(n.WrittenBytes, view.Bytes)), plain(free), plain(view.Seconds(n.MeasuredSeconds)))
	}
	return t
}

func stageTable(s *story.Summary, now time.Time) *view.Table {
	t := view.NewTable(view.Column{Title: "STAGE", Min: 12}, view.Column{Title: "STARTED"}, view.Column{Title: "TOOK", Right: true})
	for _, stage := range s.Stages {
		t.AddText(stage.Name, view.Time(stage.Start, now), view.Duration(max(cmp.Or(stage.End, now).Sub(stage.Start), 0)))
	}
	return t
}

func commandTable(s *story.Summary, now time.Time) *view.Table {
	t := view.NewTable(
		view.Column{Title: "RANK", Right: true, HideEmpty: true}, view.Column{Title: "NODE", Min: 8}, view.Column{Title: "STARTED", Drop: 2},
		view.Column{Title: "TOOK", Right: true, Drop: 1}, view.Column{Title: "EXIT"}, view.Column{Title: "COMMAND", Min: 20},
	)
	for _, c := range s.Commands {
		exit := view.Cell{Text: cmp.Or(c.Signal, view.Or(c.ExitCode, view.Int)), Style: view.Red}
		switch {
		case c.End.IsZero() && s.End.IsZero():
			exit = view.Cell{Text: "running", Style: view.Cyan}
		case c.End.IsZero():
			exit = view.Cell{Text: "no record", Style: view.Yellow}
		case exit.Text == "0":
			exit.Style = view.Green
		}
		t.Add(plain(view.Or(c.Rank, view.Int)), plain(c.Host), plain(view.Time(c.Start, now)),
			plain(view.Duration(max(cmp.Or(c.End, c.LastSeen).Sub(c.Start), 0))), exit, plain(c.Command))
	}
	return t
}
