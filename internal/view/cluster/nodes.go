package cluster

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

// Nodes is the view of `jgm nodes`.
type Nodes struct {
	Heading
	Nodes []Node `json:"nodes"`
}

// Node is one row of Nodes.
type Node struct {
	Name       string   `json:"name"`
	State      string   `json:"state"`
	Flags      []string `json:"flags"`
	Reason     string   `json:"reason,omitempty"`
	Partitions []string `json:"partitions"`
	Load       *float64 `json:"load,omitempty"`
	// MemoryFree is what the kernel calls free, whatever jobs were given.
	MemoryFree *int64 `json:"memory_free_bytes,omitempty"`
	sched.Capacity
	// Drained counts the drained generic resources, by kind and model.
	Drained map[string]int64 `json:"drained,omitempty"`

	status string
}

// LoadNodes asks for the nodes, or for those with GPUs or slices of them.
func LoadNodes(ctx context.Context, s sched.Scheduler, gpuOnly bool, now time.Time) (*Nodes, error) {
	v := &Nodes{}
	var m machines
	if err := v.load(ctx, s, now, m.questions(s)...); err != nil {
		return nil, err
	}
	sortNodes(m.nodes)
	v.Nodes = make([]Node, 0, len(m.nodes))
	for i := range m.nodes {
		n := &m.nodes[i]
		if gpuOnly && !hasGPUs(n) {
			continue
		}
		row := Node{
			Name: n.Name, State: n.State, Flags: append([]string{}, n.Flags...), Reason: n.Reason, status: n.Status(),
			Partitions: append([]string{}, n.Partitions...), Load: n.Load, MemoryFree: n.MemoryFree,
		}
		row.Add(n, n.Served(m.partitions))
		for _, r := range n.Resources {
			if r.Drained == 0 {
				continue
			}
			if row.Drained == nil {
				row.Drained = map[string]int64{}
			}
			row.Drained[resourceName(sched.ResourceAmount{Kind: r.Kind, Model: r.Model})] = r.Drained
		}
		v.Nodes = append(v.Nodes, row)
	}
	v.note(lacking[v.Scheduler].nodes)
	return v, nil
}

func hasGPUs(n *sched.Node) bool {
	return slices.ContainsFunc(n.Resources, func(r sched.Resource) bool { return r.Kind == sched.GPU || r.Kind == sched.MIG })
}

var nodeStyles = map[string]view.Style{
	schema.NodeIdle: view.Green, schema.NodeMixed: view.Cyan, schema.NodeAllocated: view.Blue,
	schema.NodeReserved: view.Magenta, schema.NodeDrain: view.Red, schema.NodeDown: view.Red, schema.NodeUnknown: view.Red,
}

// WriteNodes draws a row for each node.
func WriteNodes(w io.Writer, s view.Screen, v *Nodes) error {
	p := newPage(w, s)
	if len(v.Nodes) == 0 {
		p.say(view.Plain, 0, "No nodes.")
		return p.finish(&v.Heading)
	}
	t := view.NewTable(
		view.Column{Title: "NODE"},
		view.Column{Title: "STATE", Min: 10},
		view.Column{Title: "CPUS", Right: true},
		view.Column{Title: "LOAD", Right: true, Drop: 3, HideEmpty: true},
		view.Column{Title: "MEMORY", Right: true, Drop: 2, HideEmpty: true},
		view.Column{Title: "OS FREE", Right: true, Drop: 4, HideEmpty: true},
		view.Column{Title: "GRES", Min: 14, HideEmpty: true},
		view.Column{Title: "DRAINED", Drop: 1, Min: 7, HideEmpty: true},
		view.Column{Title: "PARTITIONS", Drop: 5, Min: 10, HideEmpty: true},
		view.Column{Title: "REASON", Drop: 1, Min: 13, HideEmpty: true},
	)
	for i := range v.Nodes {
		n := &v.Nodes[i]
		var resources, drained []string
		for _, r := range n.Resources {
			resources = append(resources, resourceName(r)+" "+usedOf(r.Amount).Text)
			if lost := n.Drained[resourceName(r)]; lost > 0 {
				drained = append(drained, resourceName(r)+" "+view.Int(lost))
			}
		}
		t.Add(
			plain(n.Name), view.Cell{Text: strings.Join(append([]string{n.State}, n.Flags...), "+"), Style: nodeStyles[n.status]},
			usedOf(n.CPUs), n.load(), memoryUsedOf(n.Memory), plain(view.Or(n.MemoryFree, view.Bytes)),
			plain(strings.Join(resources, ", ")), view.Cell{Text: strings.Join(drained, ", "), Style: view.Red},
			plain(brief(strings.Join(n.Partitions, ","))), view.Cell{Text: n.Reason, Style: view.Yellow},
		)
	}
	p.table(t)
	return p.finish(&v.Heading)
}

func (n *Node) load() view.Cell {
	if n.Load == nil {
		return plain("")
	}
	cell := plain(strconv.FormatFloat(*n.Load, 'f', 1, 64))
	if *n.Load > 1.5*float64(n.CPUs.Total) {
		cell.Style = view.Red
	}
	return cell
}
