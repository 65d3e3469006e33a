package sched

import (
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// Job is one attempt of a job, as its scheduler sees it. The components of a
// heterogeneous job are added up into one Job. A zero time or duration, and an
// empty text, is not known.
type Job struct {
	Cluster string
	// ID is the job part of the run id: <array>_<task> in an array, the
	// leader's id in a heterogeneous job.
	ID      string
	Restart int
	// NativeID names exactly this job to the scheduler's own commands. On
	// Slurm it is the plain number that srun --jobid takes and cgroups carry.
	NativeID string
	// Components holds the NativeID and nodes of each part of a heterogeneous job.
	Components []Component

	Name string // valid UTF-8, but it may hold control characters
	User string
	Allocation
	Array       Array
	Reservation string
	// Required lists the nodes that a waiting job insists on, as a host list.
	Required string

	State       string // schema.StatePending, StateRunning or StateEnded
	Outcome     string // one of schema's outcomes, once it has ended
	NativeState string
	// Suspended marks a running job whose processes are stopped.
	Suspended bool
	// Reason says in plain words why the job waits, or why it ended.
	Reason string
	// NativeReason is the scheduler's short code for Reason, such as Priority.
	NativeReason string
	CancelledBy  string
	FailedNode   string
	Exit         Exit

	// Submit moves on with each requeue, and is not known while one is under way.
	Submit        time.Time
	ExpectedStart time.Time
	Start         time.Time // zero for a job that never started
	End           time.Time
	TimeLimit     time.Duration

	// Stdout and Stderr are absolute, with the scheduler's patterns filled in.
	Stdout  string
	Stderr  string
	WorkDir string

	// Accounted marks the scheduler's last word: accounting has the end of the
	// job and of all its steps.
	Accounted bool
	Steps     []Step
	Usage     Usage
}

// Component is one part of a heterogeneous job.
type Component struct {
	NativeID string
	NodeList string
}

// Allocation is what a whole job was given or, while it waits, asks for. A
// zero count is none or not known.
type Allocation struct {
	Partition string
	Account   string
	QoS       string
	NodeList  string // a host list; see ExpandHosts
	Nodes     int
	Tasks     int
	CPUs      int
	GPUs      int
	GPUModel  string
	Memory    int64   // bytes
	Billing   float64 // Slurm's billing units, charged for each hour
}

// Array places a job in its array. It is zero for other jobs.
type Array struct {
	ID   string
	Task string
	Size int
	// Folded is set, in place of Task, on a record that stands for several
	// tasks that have not started, such as "4-99,120". The record's ID is then
	// <array>_[<Folded>], which is no run; Unfold gives the runs.
	Folded string
}

// Exit is how a process ended: with a code, by a signal, or in a way not known.
type Exit struct {
	Code   *int
	Signal int
}

// The names of the steps that jgm adds to others' jobs. They are no part of the job.
const (
	MonitorStep = "jgm-monitor"
	AttachStep  = "jgm-attach"
)

// Step is one of a job's steps.
type Step struct {
	ID       string // batch, extern, 0, 1...
	Name     string
	Outcome  string // empty while it runs
	NodeList string
	Tasks    int
	Start    time.Time
	End      time.Time
	Exit     Exit
	Usage    Usage
}

// Usage is what the scheduler measured. Nil is not measured.
type Usage struct {
	CPUSeconds *float64
	// MemoryPeak is the most memory in use at once over all nodes, in bytes.
	MemoryPeak *int64
	// GPUPeak is the highest utilisation seen, from 0 to 1 over the job's
	// GPUs. It is no mean.
	GPUPeak *float64
	// Partial says that some of the job's work is missing from these figures:
	// a step was killed, or a node ran no step.
	Partial bool
}

// RunID returns the run that this attempt is. FromEnv gives the same inside the job.
func (j *Job) RunID() schema.RunID {
	return schema.RunID{Cluster: j.Cluster, Job: j.ID, Restart: j.Restart}
}

// Elapsed returns how long the job has run, or ran.
func (j *Job) Elapsed(now time.Time) time.Duration {
	if j.Start.IsZero() {
		return 0
	}
	if j.State == schema.StateEnded {
		now = j.End
	}
	return max(now.Sub(j.Start), 0)
}

// Deadline returns when the time limit runs out, or the zero time.
func (j *Job) Deadline() time.Time {
	if j.Start.IsZero() || j.TimeLimit == 0 {
		return time.Time{}
	}
	return j.Start.Add(j.TimeLimit)
}

// Count returns how many jobs the record stands for: one, unless it is folded.
func (j *Job) Count() int {
	if j.Array.Folded == "" {
		return 1
	}
	return max(countTasks(j.Array.Folded), 1)
}
