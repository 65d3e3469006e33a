package sched

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/jobgpumonitor/jgm/schema"
)

// Placement is a job as a process inside it sees it, from its environment.
// What the environment does not say is zero.
type Placement struct {
	// Scheduler is slurm, oar, pbs, lsf or schema.NoScheduler. Without one,
	// Cluster is schema.LocalCluster, ID is empty and only the ranks are set.
	Scheduler string
	Cluster   string
	ID        string // as Job.ID
	Restart   int
	NativeID  string // as Job.NativeID; in a heterogeneous job, this component's
	Name      string
	User      string
	Step      string // batch, interactive, 0, 1...; on Slurm only
	Node      string // this node, by the scheduler's name for it

	// Rank is nil unless the process is one of several that a launcher started.
	Rank      *int
	LocalRank *int
	WorldSize int

	Allocation
	Array      Array
	NodeCPUs   int
	NodeGPUs   int
	NodeMemory int64
	// GPUIndices are the job's cards on this node, in the scheduler's numbering
	// of all the node's cards. It is nil when the environment does not say.
	GPUIndices []int

	Start     time.Time
	TimeLimit time.Duration
	Deadline  time.Time
}

// RunID returns the run that the process belongs to.
func (p *Placement) RunID() schema.RunID {
	return schema.RunID{Cluster: p.Cluster, Job: p.ID, Restart: p.Restart}
}

// Attributes returns what is known of the job for jgm.command.start: the
// jgm.job.* attributes, the step, the world size and this node's share.
func (p *Placement) Attributes() []attribute.KeyValue {
	var a attributes
	a.allocation(&p.Allocation, &p.Array)
	a.limits(p.Start, p.TimeLimit, p.Deadline)
	a.text(schema.Step, p.Step)
	a.count(schema.WorldSize, int64(p.WorldSize))
	a.count(schema.NodeCPUs, int64(p.NodeCPUs))
	a.count(schema.NodeGPUs, int64(p.NodeGPUs))
	a.count(schema.NodeMemory, p.NodeMemory)
	return a
}
