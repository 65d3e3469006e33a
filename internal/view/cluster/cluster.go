// Package cluster holds the views of a scheduler: its jobs, its nodes in groups
// and one by one, and its reservations. Each is a struct that a Load function
// fills, that is its own JSON, and that a Write function draws.
package cluster

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// Heading is what every view begins with.
type Heading struct {
	Scheduler string    `json:"scheduler"`
	Cluster   string    `json:"cluster"`
	Time      time.Time `json:"time"`
	// Notes say what the view lacks, and why.
	Notes []string `json:"notes,omitempty"`
}

// load asks for the cluster's name and runs the other questions, all at once.
func (h *Heading) load(ctx context.Context, s sched.Scheduler, now time.Time, questions ...func(context.Context) error) error {
	h.Scheduler, h.Time = s.Name(), now.Truncate(time.Second)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		h.Cluster, _ = s.Cluster(ctx) // the other questions report a scheduler that is down
		return nil
	})
	for _, ask := range questions {
		group.Go(func() error { return ask(ctx) })
	}
	return group.Wait()
}

// lacking lists what a scheduler's commands do not tell of jobs and of nodes.
var lacking = map[string]struct{ jobs, nodes string }{
	"oar": {"OAR does not report tasks, memory, efficiency, billing or QoS.", "OAR does not report memory, load, or which queues a node serves."},
	"pbs": {"PBS does not report GPU efficiency, billing or QoS.", "PBS does not report drained resources, and only Torque load and free memory."},
	"lsf": {"LSF does not report tasks, GPU efficiency, billing or QoS.", "On LSF, CPUs are job slots; memory, load, GPUs and queues are not shown."},
}

func (h *Heading) note(text string) {
	if text != "" {
		h.Notes = append(h.Notes, text)
	}
}

// machines is the nodes and what is needed to tell which are free.
type machines struct {
	nodes      []sched.Node
	partitions []sched.Partition
}

func (m *machines) questions(s sched.Scheduler) []func(context.Context) error {
	return []func(context.Context) error{
		func(ctx context.Context) (err error) {
			m.nodes, err = s.Nodes(ctx)
			return err
		},
		func(ctx context.Context) (err error) {
			if m.partitions, err = s.Partitions(ctx); errors.Is(err, errors.ErrUnsupported) {
				return nil
			}
			return err
		},
	}
}

// page writes a view's parts, and keeps the first error for the end.
type page struct {
	*bufio.Writer
	screen view.Screen
}

func newPage(w io.Writer, s view.Screen) page { return page{bufio.NewWriter(w), s} }

func (p page) table(t *view.Table) { _ = t.Write(p, p.screen) }

func (p page) blank() { _ = p.WriteByte('\n') }

// say writes a sentence, wrapped to the screen.
func (p page) say(style view.Style, indent int, text string) {
	for _, line := range p.screen.Wrap(view.Safe(text), indent) {
		_, _ = p.WriteString(strings.Repeat(" ", indent) + p.screen.Paint(style, line) + "\n")
	}
}

func (p page) finish(h *Heading) error {
	if len(h.Notes) > 0 {
		p.blank()
	}
	for _, note := range h.Notes {
		p.say(view.Dim, 0, note)
	}
	return p.Flush()
}

func plain(text string) view.Cell {
	if text == "" {
		return view.Cell{Text: view.Absent, Style: view.Dim}
	}
	return view.Cell{Text: text}
}

func count[T int | int64](n T) view.Cell {
	if n == 0 {
		return plain("")
	}
	return plain(view.Int(n))
}

func size(bytes int64) view.Cell {
	if bytes == 0 {
		return plain("")
	}
	return plain(view.Bytes(bytes))
}

// brief cuts text that would widen a whole column, also where the screen has no limit.
func brief(text string) string {
	const widest = 60
	if len(text) <= widest {
		return text
	}
	return view.Truncate(view.Safe(text), widest)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return view.Int(n) + " " + noun
}
