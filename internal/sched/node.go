package sched

import (
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// Node is one compute node. Its figures come from the scheduler's own
// counters, so they hold where other users' jobs are hidden.
type Node struct {
	Name       string
	Partitions []string
	State      string   // one of schema's node states
	Flags      []string // such as schema.NodeDrain; sorted, lower case
	Reason     string   // why it is down or drained

	CPUs       int
	CPUsUsed   int
	Memory     int64    // bytes; zero when not known
	MemoryUsed int64    // given to jobs
	MemoryFree *int64   // free according to the node's kernel
	Load       *float64 // load average
	Resources  []Resource
}

// Resource is one kind of a node's generic resources.
type Resource struct {
	Kind    string // GPU, MIG, or the site's own name, such as fpga or shard
	Model   string // a100, 1g.5gb; empty when the site names none
	Total   int64
	Used    int64
	Drained int64
}

// Kinds of Resource. A MIG slice is no whole card, so it is not counted as a GPU.
const (
	GPU = "gpu"
	MIG = "mig"
)

// closedFlags keep new jobs of ordinary users off a node.
var closedFlags = []string{
	schema.NodeDrain, schema.NodeReserved, schema.NodeMaintenance, schema.NodeNotResponding,
	"fail", "invalid_reg", "powering_down", "reboot_issued", "blocked",
}

// Open reports whether a job without a reservation could start on the node
// now, if there is room.
func (n *Node) Open() bool {
	if n.State == schema.NodeDown || n.State == schema.NodeUnknown {
		return false
	}
	return !slices.ContainsFunc(n.Flags, func(flag string) bool { return slices.Contains(closedFlags, flag) })
}

// Partition is a partition or queue.
type Partition struct {
	Name      string
	Default   bool
	Up        bool          // it starts jobs
	TimeLimit time.Duration // zero when there is none
}

// Reservation sets nodes aside for a time.
type Reservation struct {
	Name      string
	Start     time.Time
	End       time.Time
	NodeList  string
	Nodes     int
	CPUs      int
	Partition string
	Users     []string
	Accounts  []string
	Flags     []string // lower case
}

// Active reports whether the reservation holds at that time.
func (r *Reservation) Active(now time.Time) bool {
	return !now.Before(r.Start) && (r.End.IsZero() || now.Before(r.End))
}

// StateByUse returns idle, mixed or allocated, by the CPUs in use.
func (n *Node) StateByUse() string {
	switch {
	case n.CPUsUsed == 0:
		return schema.NodeIdle
	case n.CPUsUsed < n.CPUs:
		return schema.NodeMixed
	}
	return schema.NodeAllocated
}
