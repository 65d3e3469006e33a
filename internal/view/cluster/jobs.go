package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// Jobs is the view of `jgm jobs`.
type Jobs struct {
	Heading
	User   string `json:"user,omitempty"` // whose jobs they are, if not everybody's
	Jobs   []Job  `json:"jobs"`
	Totals struct {
		ByState     []Total `json:"by_state"`
		ByPartition []Total `json:"by_partition"`
		ByUser      []Total `json:"by_user"`
	} `json:"totals"`
}

// Job is one row of Jobs. What is not known is left out.
type Job struct {
	RunID   string `json:"run_id,omitempty"`
	ID      string `json:"job_id"`
	Restart int    `json:"restart,omitempty"`
	// Count is above 1 for an array's waiting tasks, which each ask for what the row says.
	Count        int    `json:"count"`
	Name         string `json:"name"`
	User         string `json:"user"`
	State        string `json:"state"`
	Outcome      string `json:"outcome,omitempty"`
	NativeState  string `json:"native_state"`
	Suspended    bool   `json:"suspended,omitempty"`
	Reason       string `json:"reason,omitempty"`
	NativeReason string `json:"native_reason,omitempty"`
	ExitCode     *int   `json:"exit_code,omitempty"`
	Signal       int    `json:"signal,omitempty"`

	Submit        time.Time `json:"submit_time,omitzero"`
	ExpectedStart time.Time `json:"expected_start_time,omitzero"`
	Start         time.Time `json:"start_time,omitzero"`
	End           time.Time `json:"end_time,omitzero"`
	Elapsed       int64     `json:"elapsed_seconds"`
	TimeLimit     int64     `json:"time_limit_seconds,omitempty"`

	Tasks     int     `json:"tasks,omitempty"`
	CPUs      int     `json:"cpus,omitempty"`
	GPUs      int     `json:"gpus,omitempty"`
	GPUModel  string  `json:"gpu_model,omitempty"`
	Memory    int64   `json:"memory_bytes,omitempty"`
	Billing   float64 `json:"billing_per_hour,omitempty"`
	Nodes     int     `json:"node_count,omitempty"`
	NodeList  string  `json:"nodes,omitempty"`
	Partition string  `json:"partition,omitempty"`
	Account   string  `json:"account,omitempty"`
	QoS       string  `json:"qos,omitempty"`

	// CPUEfficiency is CPU time over elapsed time and CPUs.
	CPUEfficiency *float64 `json:"cpu_efficiency,omitempty"`
	// MemoryEfficiency is the peak over what the job was given.
	MemoryEfficiency *float64 `json:"memory_efficiency,omitempty"`
	// GPUEfficiency is the mean utilisation that jgm recorded.
	GPUEfficiency *float64 `json:"gpu_efficiency,omitempty"`
	// GPUPeak is the scheduler's highest reading, which the mean cannot exceed.
	GPUPeak *float64 `json:"gpu_utilization_peak,omitempty"`
	// Partial says that the CPU efficiency may be higher.
	Partial bool `json:"usage_partial,omitempty"`
}

// Total adds up jobs. In a partition's or a user's, the resources and the
// billing per hour are those of the jobs that run now.
type Total struct {
	Name     string  `json:"name"`
	Jobs     int     `json:"jobs"`
	Running  int     `json:"running"`
	Pending  int     `json:"pending"`
	CPUs     int     `json:"cpus"`
	GPUs     int     `json:"gpus"`
	Memory   int64   `json:"memory_bytes"`
	Billing  float64 `json:"billing_per_hour"`
	GPUHours float64 `json:"gpu_hours"`
	Billed   float64 `json:"billed"`
}

// JobsQuery says which jobs to show.
type JobsQuery struct {
	// User narrows the view to one user's jobs.
	User string
	// Since, unless zero, adds the jobs that have ended since then.
	Since time.Time
	// Me is who asks. The scheduler measures only that user's running jobs.
	Me string
	// GPUMeans, if set, gives the mean GPU utilisation that jgm recorded of Me's
	// newest jobs, at least that many, by run id.
	GPUMeans func(ctx context.Context, jobs int) map[string]float64
}

// LoadJobs asks for the jobs and adds them up.
func LoadJobs(ctx context.Context, s sched.Scheduler, q JobsQuery, now time.Time) (*Jobs, error) {
	v := &Jobs{Heading: Heading{Scheduler: s.Name(), Time: now.Truncate(time.Second)}, User: q.User}
	list, err := listJobs(ctx, s, q)
	if _, partly := errors.AsType[*sched.AccountingError](err); partly {
		v.note("Most ended jobs are missing: " + err.Error() + ".")
	} else if err != nil {
		return nil, err
	}
	v.Cluster, _ = s.Cluster(ctx) // the jobs are worth having without it

	var jobs, measurable []*sched.Job
	started, hasGPUs := 0, false
	for i := range list.Jobs {
		j := &list.Jobs[i]
		if j.State == schema.StateEnded && q.Since.IsZero() {
			continue
		}
		jobs = append(jobs, j)
		if j.User != q.Me || j.Start.IsZero() {
			continue
		}
		started, hasGPUs = started+1, hasGPUs || j.GPUs > 0
		if j.State == schema.StateRunning {
			measurable = append(measurable, j)
		}
	}
	if meter, ok := s.(sched.Meter); ok && len(measurable) > 0 {
		if err := meter.Measure(ctx, measurable); err != nil && !errors.Is(err, sched.ErrNoAccounting) {
			v.note("Running jobs were not measured: " + err.Error() + ".")
		}
	}
	var gpuMeans map[string]float64
	if hasGPUs && q.GPUMeans != nil {
		gpuMeans = q.GPUMeans(ctx, started)
	}
	slices.SortFunc(jobs, sched.CompareJobs)
	v.Jobs = make([]Job, len(jobs))
	for i, j := range jobs {
		v.Jobs[i].fill(j, now, gpuMeans)
	}
	v.addUp()

	if list.Private && q.User != q.Me {
		v.note("This site hides other users' jobs from ordinary users (PrivateData).")
	}
	if list.Unreadable > 0 {
		v.note(plural(list.Unreadable, "record") + " of the scheduler's could not be read.")
	}
	v.note(lacking[v.Scheduler].jobs)
	return v, nil
}

func listJobs(ctx context.Context, s sched.Scheduler, q JobsQuery) (sched.Listing, error) {
	if q.Since.IsZero() {
		return s.Queue(ctx, sched.Filter{User: q.User})
	}
	return sched.Since(ctx, s, sched.Filter{User: q.User}, q.Since)
}

func (row *Job) fill(j *sched.Job, now time.Time, gpuMeans map[string]float64) {
	elapsed := j.Elapsed(now).Seconds()
	*row = Job{
		ID: j.ID, Restart: j.Restart, Count: j.Count(), Name: j.Name, User: j.User,
		State: j.State, Outcome: j.Outcome, NativeState: j.NativeState, Suspended: j.Suspended,
		Reason: j.Reason, NativeReason: j.NativeReason, ExitCode: j.Exit.Code, Signal: j.Exit.Signal,
		Submit: j.Submit, ExpectedStart: j.ExpectedStart, Start: j.Start, End: j.End,
		Elapsed: int64(elapsed), TimeLimit: int64(j.TimeLimit.Seconds()),
		Tasks: j.Tasks, CPUs: j.CPUs, GPUs: j.GPUs, GPUModel: j.GPUModel, Memory: j.Memory, Billing: j.Billing,
		Nodes: j.Nodes, NodeList: j.NodeList, Partition: j.Partition, Account: j.Account, QoS: j.QoS,
		GPUPeak: j.Usage.GPUPeak, Partial: j.Usage.Partial,
	}
	if j.Array.Folded == "" {
		row.RunID = j.RunID().String()
	}
	if used := j.Usage.CPUSeconds; used != nil && elapsed >= 1 && j.CPUs > 0 {
		row.CPUEfficiency = new(*used / elapsed / float64(j.CPUs))
	}
	if peak := j.Usage.MemoryPeak; peak != nil && j.Memory > 0 {
		row.MemoryEfficiency = new(float64(*peak) / float64(j.Memory))
	}
	if mean, ok := gpuMeans[row.RunID]; ok && j.GPUs > 0 && !j.Start.IsZero() {
		row.GPUEfficiency = new(mean)
	}
}

// status is the one word for where a job stands.
func (row *Job) status() string {
	if row.Suspended {
		return "suspended"
	}
	return cmp.Or(row.Outcome, row.State)
}

func (t *Total) add(j *Job, holds bool) {
	t.Jobs += j.Count
	switch j.State {
	case schema.StateRunning:
		t.Running += j.Count
	case schema.StatePending:
		t.Pending += j.Count
	}
	hours := float64(j.Elapsed) / 3600
	t.GPUHours += hours * float64(j.GPUs)
	t.Billed += hours * j.Billing
	if holds {
		t.CPUs += j.Count * j.CPUs
		t.GPUs += j.Count * j.GPUs
		t.Memory += int64(j.Count) * j.Memory
		t.Billing += float64(j.Count) * j.Billing
	}
}

type totals map[string]*Total

func (m totals) of(name string) *Total {
	t := m[name]
	if t == nil {
		t = &Total{Name: name}
		m[name] = t
	}
	return t
}

// sorted puts the largest users of the cluster first.
func (m totals) sorted() []Total {
	list := make([]Total, 0, len(m))
	for _, t := range m {
		list = append(list, *t)
	}
	slices.SortFunc(list, func(a, b Total) int {
		return cmp.Or(cmp.Compare(min(b.Running, 1), min(a.Running, 1)), cmp.Compare(b.Billing, a.Billing),
			cmp.Compare(b.Jobs, a.Jobs), strings.Compare(a.Name, b.Name))
	})
	return list
}

func (v *Jobs) addUp() {
	states, partitions, users := totals{}, totals{}, totals{}
	for i := range v.Jobs {
		j := &v.Jobs[i]
		running := j.State == schema.StateRunning
		states.of(j.status()).add(j, true)
		partitions.of(j.Partition).add(j, running)
		users.of(j.User).add(j, running)
	}
	v.Totals.ByState, v.Totals.ByPartition, v.Totals.ByUser = states.sorted(), partitions.sorted(), users.sorted()
}
