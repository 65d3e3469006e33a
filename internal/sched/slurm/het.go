package slurm

import (
	"cmp"
	"slices"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// jobList collects jobs, and joins the components of heterogeneous ones.
type jobList struct {
	jobs  []sched.Job
	parts []component
}

type component struct {
	sched.Job
	offset int
}

func (l *jobList) add(j *sched.Job, offset int) {
	if offset < 0 {
		l.jobs = append(l.jobs, *j)
	} else {
		l.parts = append(l.parts, component{*j, offset})
	}
}

func (l *jobList) joined() []sched.Job {
	slices.SortStableFunc(l.parts, func(a, b component) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.offset, b.offset), a.Submit.Compare(b.Submit))
	})
	// Each attempt has a record for each component: the n-th of each belong together.
	first, attempt := 0, 0
	for i, part := range l.parts {
		switch {
		case i == 0 || part.ID != l.parts[i-1].ID:
			first, attempt = len(l.jobs), 0
		case part.offset != l.parts[i-1].offset:
			attempt = 0
		default:
			attempt++
		}
		if first+attempt == len(l.jobs) {
			l.jobs = append(l.jobs, part.Job)
		} else {
			addComponent(&l.jobs[first+attempt], &part.Job)
		}
		whole := &l.jobs[first+attempt]
		whole.Components = append(whole.Components, sched.Component{NativeID: part.NativeID, NodeList: part.NodeList})
	}
	return l.jobs
}

func addComponent(whole, part *sched.Job) {
	addAllocation(&whole.Allocation, &part.Allocation)
	whole.Steps = append(whole.Steps, part.Steps...)
	whole.Accounted = whole.Accounted && part.Accounted
	whole.Usage.Partial = whole.Usage.Partial || part.Usage.Partial
	whole.Usage.CPUSeconds = sum(whole.Usage.CPUSeconds, part.Usage.CPUSeconds)
	whole.Usage.MemoryPeak = sum(whole.Usage.MemoryPeak, part.Usage.MemoryPeak)
	if whole.Usage.GPUPeak == nil {
		whole.Usage.GPUPeak = part.Usage.GPUPeak
	}
	// The others are cancelled when the leader ends, so that says nothing.
	ownFault := part.Outcome == schema.OutcomeOutOfMemory || part.Outcome == schema.OutcomeNodeFailure
	if ownFault && (whole.Outcome == schema.OutcomeCompleted || whole.Outcome == schema.OutcomeFailed) {
		whole.Outcome, whole.Reason, whole.FailedNode = part.Outcome, part.Reason, part.FailedNode
	}
}

func sum[T int64 | float64](a, b *T) *T {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}
