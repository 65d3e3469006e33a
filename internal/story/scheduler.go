package story

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/jobgpumonitor/jgm/schema"
)

// request is what a job was given, as a wrapper or the scheduler saw it.
type request struct {
	Job
	start instant
}

func requestOf(m pcommon.Map) request {
	text := func(k schema.StringKey) string { return clip(k.Text(m), 4096) }
	return request{start: timeOf(schema.JobStart, m), Job: Job{
		Deadline:         timeOf(schema.JobDeadline, m).time(),
		Partition:        text(schema.JobPartition),
		Account:          text(schema.JobAccount),
		QoS:              text(schema.JobQoS),
		NodeList:         text(schema.JobNodeList),
		Nodes:            intOf(schema.JobNodes, m),
		Tasks:            intOf(schema.JobTasks, m),
		CPUs:             intOf(schema.JobCPUs, m),
		GPUs:             intOf(schema.JobGPUs, m),
		MemoryBytes:      intOf(schema.JobMemory, m),
		TimeLimitSeconds: numberOf(schema.JobTimeLimit, m),
		ArrayID:          text(schema.JobArray),
		ArrayTask:        text(schema.JobArrayTask),
		ArraySize:        intOf(schema.JobArraySize, m),
		Stdout:           text(schema.Stdout),
		Stderr:           text(schema.Stderr),
		WorkDir:          text(schema.WorkDir),
	}}
}

// fill takes from o what r lacks.
func (r *request) fill(o request) {
	r.start = cmp.Or(r.start, o.start)
	r.Deadline = cmp.Or(r.Deadline, o.Deadline)
	r.Partition, r.Account, r.QoS = cmp.Or(r.Partition, o.Partition), cmp.Or(r.Account, o.Account), cmp.Or(r.QoS, o.QoS)
	r.NodeList, r.Nodes, r.Tasks = cmp.Or(r.NodeList, o.NodeList), cmp.Or(r.Nodes, o.Nodes), cmp.Or(r.Tasks, o.Tasks)
	r.CPUs, r.GPUs, r.MemoryBytes = cmp.Or(r.CPUs, o.CPUs), cmp.Or(r.GPUs, o.GPUs), cmp.Or(r.MemoryBytes, o.MemoryBytes)
	r.TimeLimitSeconds = cmp.Or(r.TimeLimitSeconds, o.TimeLimitSeconds)
	r.ArrayID, r.ArrayTask, r.ArraySize = cmp.Or(r.ArrayID, o.ArrayID), cmp.Or(r.ArrayTask, o.ArrayTask), cmp.Or(r.ArraySize, o.ArraySize)
	r.Stdout, r.Stderr, r.WorkDir = cmp.Or(r.Stdout, o.Stdout), cmp.Or(r.Stderr, o.Stderr), cmp.Or(r.WorkDir, o.WorkDir)
}

// report is one jgm.scheduler.state record.
type report struct {
	identity
	request
	moment
	submit, end instant
	exit        status
	cancelledBy string
	failedNode  string
	cpuSeconds  *float64
	peak        *int64
	// oomStep is the last step that ran out of memory.
	oomStep *step
}

type step struct {
	id, nodes string
	end       instant
}

// weight orders reports of one job. An end outweighs the rest whatever the
// clocks of two watchers say, and a known end an unknown one.
func (r *report) weight() int {
	switch {
	case r.State == schema.StateEnded && r.Outcome != schema.OutcomeUnknown && r.Outcome != "":
		return 2
	case r.State == schema.StateEnded:
		return 1
	}
	return 0
}

func compareReports(a, b *report) int {
	// As it happens, "pending" sorts before "running".
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.weight(), b.weight()), cmp.Compare(a.State, b.State),
		cmp.Compare(a.seq, b.seq), cmp.Compare(a.Outcome, b.Outcome), cmp.Compare(a.Reason, b.Reason))
}

func (f *Fold) addReport(who identity, e event) {
	const maxReports = 16
	m := e.attrs
	r := &report{
		identity:    who,
		request:     requestOf(m),
		moment:      e.moment,
		submit:      timeOf(schema.JobSubmit, m),
		end:         timeOf(schema.JobEnd, m),
		exit:        statusOf(m),
		cancelledBy: clip(schema.JobCancelledBy.Text(m), maxName),
		failedNode:  clip(schema.JobFailedNode.Text(m), maxName),
		peak:        intOf(schema.MemoryPeak, m),
	}
	if !schema.JobUsagePartial.Is(m) {
		r.cpuSeconds = numberOf(schema.CPUSeconds, m)
	}
	r.State = schema.JobState.Text(m)
	if r.State != schema.StatePending && r.State != schema.StateRunning && r.State != schema.StateEnded {
		return
	}
	r.Outcome = clip(schema.JobOutcome.Text(m), maxName)
	r.NativeState = clip(schema.JobNativeState.Text(m), maxName)
	r.Suspended = schema.JobSuspended.Is(m)
	r.Reason = clip(schema.JobReason.Text(m), maxLine)
	r.Submit, r.ExpectedStart = r.submit.time(), timeOf(schema.JobExpectedStart, m).time()
	for _, s := range schema.JobSteps.Get(m) {
		end := timeOf(schema.JobEnd, s)
		if schema.JobOutcome.Text(s) == schema.OutcomeOutOfMemory && (r.oomStep == nil || end > r.oomStep.end) {
			r.oomStep = &step{clip(schema.Step.Text(s), maxName), clip(schema.JobNodeList.Text(s), maxName), end}
		}
	}
	// Of one job's reports in one state only the newest matters.
	for i, old := range f.reports {
		if old.submit == r.submit && old.State == r.State && old.weight() == r.weight() {
			if compareReports(old, r) > 0 {
				return
			}
			f.reports = slices.Delete(f.reports, i, i+1)
			break
		}
	}
	f.reports = latest(f.reports, r, maxReports, compareReports)
}

// lastWord returns the report that counts, with what only the others know, or nil.
func lastWord(reports []*report) *report {
	if len(reports) == 0 {
		return nil
	}
	word := *slices.MaxFunc(reports, func(a, b *report) int {
		// A job that accounting lost sight of may turn up in the queue again.
		return cmp.Or(cmp.Compare(a.weight()/2, b.weight()/2), compareReports(a, b))
	})
	for _, r := range slices.Backward(reports) {
		word.fill(r.request)
		word.submit = cmp.Or(word.submit, r.submit)
	}
	word.Submit = word.submit.time()
	if word.State == schema.StatePending {
		word.start, word.Deadline = 0, time.Time{}
	}
	return &word
}
