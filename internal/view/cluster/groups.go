package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

// Groups is the view of `jgm cluster`. It reads no jobs, so it is whole where
// a site hides them.
type Groups struct {
	Heading
	Groups    []Group        `json:"groups"`
	NodeCount int            `json:"node_count"`
	Total     sched.Capacity `json:"total"`
	// MostFreeGPUs is the most GPUs that one node has free, by model.
	MostFreeGPUs map[string]int64 `json:"most_free_gpus_on_a_node,omitempty"`
}

// Group is nodes that are alike in partitions, flags and size.
type Group struct {
	Partitions []string `json:"partitions"`
	// Flags has the nodes' flags, after down or unknown if that is their state.
	Flags     []string `json:"flags"`
	NodeCount int      `json:"node_count"`
	IdleNodes int      `json:"idle_nodes"` // empty, and open to jobs
	NodeList  string   `json:"nodes"`
	sched.Capacity

	open  bool
	hosts []string
}

// LoadGroups asks for the nodes and groups them.
func LoadGroups(ctx context.Context, s sched.Scheduler, now time.Time) (*Groups, error) {
	v := &Groups{Groups: []Group{}, MostFreeGPUs: map[string]int64{}}
	var m machines
	if err := v.load(ctx, s, now, m.questions(s)...); err != nil {
		return nil, err
	}
	sortNodes(m.nodes)
	at := map[string]int{}
	for i := range m.nodes {
		n := &m.nodes[i]
		served, flags := n.Served(m.partitions), groupFlags(n)
		key := groupKey(n, flags)
		if _, known := at[key]; !known {
			at[key] = len(v.Groups)
			v.Groups = append(v.Groups, Group{Partitions: append([]string{}, n.Partitions...), Flags: flags, open: served && n.Open()})
		}
		g := &v.Groups[at[key]]
		g.Add(n, served)
		g.NodeCount, g.hosts = g.NodeCount+1, append(g.hosts, n.Name)
		if n.State == schema.NodeIdle && g.open {
			g.IdleNodes++
		}
		v.add(n, served)
	}
	for i := range v.Groups {
		v.Groups[i].NodeList = sched.FoldHosts(v.Groups[i].hosts)
	}
	slices.SortStableFunc(v.Groups, func(a, b Group) int {
		return cmp.Or(slices.Compare(a.Partitions, b.Partitions), slices.Compare(a.Flags, b.Flags))
	})
	for _, p := range m.partitions {
		if !p.Up {
			v.note("Partition " + p.Name + " is not starting jobs.")
		}
	}
	v.note(lacking[v.Scheduler].nodes)
	return v, nil
}

func (v *Groups) add(n *sched.Node, served bool) {
	v.NodeCount++
	v.Total.Add(n, served)
	var own sched.Capacity
	own.Add(n, served)
	for _, r := range own.Resources {
		if r.Kind == sched.GPU {
			v.MostFreeGPUs[resourceName(r)] = max(v.MostFreeGPUs[resourceName(r)], r.Free)
		}
	}
}

func sortNodes(nodes []sched.Node) {
	slices.SortFunc(nodes, func(a, b sched.Node) int { return sched.CompareNames(a.Name, b.Name) })
}

// passing flags come and go with the jobs, and would only split groups.
var passing = []string{"completing", "planned"}

func groupFlags(n *sched.Node) []string {
	flags := []string{}
	if n.State == schema.NodeDown || n.State == schema.NodeUnknown {
		flags = append(flags, n.State)
	}
	return slices.DeleteFunc(append(flags, n.Flags...), func(flag string) bool { return slices.Contains(passing, flag) })
}

func groupKey(n *sched.Node, flags []string) string {
	// Like machines report a few megabytes more or less.
	key := fmt.Sprint(n.Partitions, flags, n.CPUs, (n.Memory+1<<29)>>30)
	for _, r := range n.Resources {
		key += " " + r.Kind + ":" + r.Model + ":" + strconv.FormatInt(r.Total, 10)
	}
	return key
}

// WriteGroups draws the groups, and what is free now.
func WriteGroups(w io.Writer, s view.Screen, v *Groups) error {
	p := newPage(w, s)
	if len(v.Groups) == 0 {
		p.say(view.Plain, 0, "No nodes.")
		return p.finish(&v.Heading)
	}
	t := view.NewTable(
		view.Column{Title: "PARTITIONS", Min: 10, HideEmpty: true},
		view.Column{Title: "STATE", Min: 8},
		view.Column{Title: "NODES", Right: true},
		view.Column{Title: "IDLE", Right: true, Drop: 5},
		view.Column{Title: "CPUS", Right: true},
		view.Column{Title: "FREE", Right: true, Drop: 2},
		view.Column{Title: "MEMORY", Right: true, Drop: 1, HideEmpty: true},
		view.Column{Title: "FREE", Right: true, Drop: 4, HideEmpty: true},
		view.Column{Title: "GRES", Min: 8, HideEmpty: true},
		view.Column{Title: "USED", Right: true, HideEmpty: true},
		view.Column{Title: "FREE", Right: true, HideEmpty: true},
		view.Column{Title: "NODE LIST", Drop: 3, Min: 9},
	)
	idle := 0
	for i := range v.Groups {
		g := &v.Groups[i]
		idle += g.IdleNodes
		addCapacity(t, &g.Capacity, plain(brief(g.NodeList)),
			plain(brief(strings.Join(g.Partitions, ","))), g.state(), count(g.NodeCount), count(g.IdleNodes))
	}
	if len(v.Groups) > 1 {
		addCapacity(t, &v.Total, view.Cell{}, view.Cell{}, view.Cell{Text: "total", Style: view.Bold}, count(v.NodeCount), count(idle))
	}
	p.table(t)
	p.blank()
	p.say(view.Bold, 0, v.freeNow())
	return p.finish(&v.Heading)
}

func (g *Group) state() view.Cell {
	text := strings.Join(g.Flags, ",")
	switch {
	case g.open:
		return view.Cell{Text: cmp.Or(text, "up"), Style: view.Green}
	case text == schema.NodeReserved:
		return view.Cell{Text: text, Style: view.Magenta}
	}
	return view.Cell{Text: cmp.Or(text, "closed"), Style: view.Red}
}

// addCapacity adds a row, and one more for each further resource.
func addCapacity(t *view.Table, c *sched.Capacity, last view.Cell, first ...view.Cell) {
	row := append(first, usedOf(c.CPUs), free(c.CPUs, view.Int), memoryUsedOf(c.Memory), free(c.Memory, view.Bytes))
	if len(c.Resources) == 0 {
		t.Add(append(row, view.Cell{}, view.Cell{}, view.Cell{}, last)...)
	}
	for _, r := range c.Resources {
		t.Add(append(row, plain(resourceName(r)), usedOf(r.Amount), free(r.Amount, view.Int), last)...)
		clear(row)
		last = view.Cell{}
	}
}

func (v *Groups) freeNow() string {
	var parts []string
	for _, r := range v.Total.Resources {
		if r.Free == 0 {
			continue
		}
		part := view.Int(r.Free) + " " + resourceName(r)
		if most := v.MostFreeGPUs[resourceName(r)]; r.Kind == sched.GPU && most < r.Free {
			part += " (at most " + view.Int(most) + " on one node)"
		}
		parts = append(parts, part)
	}
	if v.Total.CPUs.Free == 0 {
		return "Free now: nothing."
	}
	parts = append(parts, plural(int(v.Total.CPUs.Free), "CPU"))
	if v.Total.Memory.Total > 0 {
		parts = append(parts, view.Bytes(v.Total.Memory.Free)+" of memory")
	}
	return "Free now: " + strings.Join(parts, ", ") + "."
}

func resourceName(r sched.ResourceAmount) string {
	if r.Model == "" {
		return r.Kind
	}
	return r.Kind + ":" + r.Model
}

func usedOf(a sched.Amount) view.Cell {
	if a.Total == 0 {
		return plain("")
	}
	return plain(view.Int(a.Used) + "/" + view.Int(a.Total))
}

// memoryUsedOf gives both figures in the unit of the total, as in "0.5/3.9 GiB".
func memoryUsedOf(a sched.Amount) view.Cell {
	if a.Total == 0 {
		return plain("")
	}
	unit, name := float64(1<<30), " GiB"
	if a.Total >= 10<<40 {
		unit, name = 1<<40, " TiB"
	}
	figure := func(bytes int64) string {
		if n := float64(bytes) / unit; n > 0 && n < 10 {
			return strconv.FormatFloat(n, 'f', 1, 64)
		}
		return view.Int(int64(float64(bytes)/unit + 0.5))
	}
	return plain(figure(a.Used) + "/" + figure(a.Total) + name)
}

func free(a sched.Amount, format func(int64) string) view.Cell {
	switch {
	case a.Total == 0:
		return plain("")
	case a.Free == 0:
		return view.Cell{Text: "0", Style: view.Dim}
	}
	return view.Cell{Text: format(a.Free), Style: view.Green}
}
