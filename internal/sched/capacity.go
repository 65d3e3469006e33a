package sched

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/schema"
)

// Amount is how much there is of something. What is neither used nor free is
// out of reach: on a node that is not Open, or that has no CPU or memory left.
type Amount struct {
	Total int64 `json:"total"`
	Used  int64 `json:"used"`
	Free  int64 `json:"free"`
}

func (a *Amount) add(total, used, drained int64, reachable bool) {
	used = min(used, total)
	a.Total += total
	a.Used += used
	if reachable {
		a.Free += max(total-used-drained, 0)
	}
}

// ResourceAmount is the Amount of one kind and model of generic resource.
type ResourceAmount struct {
	Kind  string `json:"kind"`
	Model string `json:"model,omitempty"`
	Amount
}

// Capacity adds up nodes. The views and the metrics both count with it.
type Capacity struct {
	CPUs      Amount           `json:"cpus"`
	Memory    Amount           `json:"memory_bytes"`
	Resources []ResourceAmount `json:"resources,omitempty"` // GPUs first
}

// Add counts a node in. Nothing on it is free unless served: some partition
// that is up has it.
func (c *Capacity) Add(n *Node, served bool) {
	reachable := served && n.Open() && n.CPUsUsed < n.CPUs && (n.Memory == 0 || n.MemoryUsed < n.Memory)
	c.CPUs.add(int64(n.CPUs), int64(n.CPUsUsed), 0, reachable)
	c.Memory.add(n.Memory, n.MemoryUsed, 0, reachable)
	for _, r := range n.Resources {
		key := ResourceAmount{Kind: r.Kind, Model: r.Model}
		i, found := slices.BinarySearchFunc(c.Resources, key, compareResources)
		if !found {
			c.Resources = slices.Insert(c.Resources, i, key)
		}
		c.Resources[i].add(r.Total, r.Used, r.Drained, reachable)
	}
}

func compareResources(a, b ResourceAmount) int {
	rank := func(kind string) int { return -slices.Index([]string{MIG, GPU}, kind) }
	return cmp.Or(cmp.Compare(rank(a.Kind), rank(b.Kind)), strings.Compare(a.Kind, b.Kind), strings.Compare(a.Model, b.Model))
}

// Served reports whether one of the node's partitions starts jobs. It does
// where the scheduler ties nodes to no partition.
func (n *Node) Served(partitions []Partition) bool {
	return len(n.Partitions) == 0 || slices.ContainsFunc(n.Partitions, func(name string) bool { return isUp(partitions, name) })
}

func isUp(partitions []Partition, name string) bool {
	return !slices.ContainsFunc(partitions, func(p Partition) bool { return p.Name == name && !p.Up })
}

// Status sums a node's state and flags up in one word, a value of jgm.node.state.
func (n *Node) Status() string {
	has := func(flag string) bool { return slices.Contains(n.Flags, flag) }
	switch {
	case n.State == schema.NodeDown || has(schema.NodeNotResponding):
		return schema.NodeDown
	case has(schema.NodeDrain):
		return schema.NodeDrain
	case has(schema.NodeReserved) || has(schema.NodeMaintenance):
		return schema.NodeReserved
	}
	return n.State
}
