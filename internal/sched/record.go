package sched

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/schema"
)

// MaxRecordSteps is the most steps that a record lists, which keeps it within
// a line. The steps that went wrong come first in line for a place.
const MaxRecordSteps = 100

// Record makes rec the job's jgm.scheduler.state event: its name, severity,
// body and attributes. The caller sets the times and the resource.
func (j *Job) Record(rec plog.LogRecord) {
	rec.SetEventName(schema.EventSchedulerState)
	rec.Body().SetStr(j.Summary())
	severity := plog.SeverityNumberInfo
	if j.State == schema.StateEnded && j.Outcome != schema.OutcomeCompleted {
		severity = plog.SeverityNumberWarn
	}
	rec.SetSeverityNumber(severity)
	rec.SetSeverityText(strings.ToUpper(severity.String()))

	var a attributes
	a.text(schema.JobState, j.State)
	a.text(schema.JobOutcome, j.Outcome)
	a.text(schema.JobNativeState, j.NativeState)
	a.text(schema.JobReason, j.Reason)
	a.text(schema.JobCancelledBy, j.CancelledBy)
	a.text(schema.JobFailedNode, j.FailedNode)
	a.time(schema.JobSubmit, j.Submit)
	a.time(schema.JobExpectedStart, j.ExpectedStart)
	a.time(schema.JobEnd, j.End)
	a.limits(j.Start, j.TimeLimit, j.Deadline())
	a.allocation(&j.Allocation, &j.Array)
	a.text(schema.Stdout, j.Stdout)
	a.text(schema.Stderr, j.Stderr)
	a.text(schema.WorkDir, j.WorkDir)
	a.exit(j.Exit)
	if j.Suspended {
		a = append(a, schema.JobSuspended.Of(true))
	}
	if j.Usage.CPUSeconds != nil {
		a = append(a, schema.CPUSeconds.Of(*j.Usage.CPUSeconds))
	}
	if j.Usage.MemoryPeak != nil {
		a = append(a, schema.MemoryPeak.Of(*j.Usage.MemoryPeak))
	}
	if j.Usage.Partial {
		a = append(a, schema.JobUsagePartial.Of(true))
	}
	a.putIn(rec.Attributes())

	if len(j.Steps) == 0 {
		return
	}
	list := rec.Attributes().PutEmptySlice(schema.JobSteps.Name())
	for _, step := range notableSteps(j.Steps) {
		a = a[:0]
		a.text(schema.Step, step.ID)
		a.text(schema.StepName, fmt.Sprintf("%.100s", step.Name))
		a.text(schema.JobOutcome, step.Outcome)
		if len(step.NodeList) <= 1000 {
			a.text(schema.JobNodeList, step.NodeList)
		}
		a.time(schema.JobEnd, step.End)
		a.exit(step.Exit)
		a.putIn(list.AppendEmpty().SetEmptyMap())
	}
}

func notableSteps(steps []Step) []Step {
	spare := len(steps) - MaxRecordSteps
	if spare <= 0 {
		return steps
	}
	kept := slices.Clone(steps)
	for _, dull := range []func(Step) bool{
		func(s Step) bool { return s.Outcome == schema.OutcomeCompleted },
		func(s Step) bool { return s.Outcome != schema.OutcomeOutOfMemory },
		func(Step) bool { return true },
	} {
		kept = slices.DeleteFunc(kept, func(s Step) bool {
			drop := spare > 0 && IsNumber(s.ID) && dull(s)
			if drop {
				spare--
			}
			return drop
		})
	}
	return kept[:min(len(kept), MaxRecordSteps)]
}

var outcomeWords = map[string]string{
	schema.OutcomeCompleted:   "completed",
	schema.OutcomeFailed:      "failed",
	schema.OutcomeOutOfMemory: "ran out of memory",
	schema.OutcomeTimeout:     "reached its time limit",
	schema.OutcomeCancelled:   "was cancelled",
	schema.OutcomePreempted:   "was preempted",
	schema.OutcomeRequeued:    "was requeued",
	schema.OutcomeNodeFailure: "lost a node",
	schema.OutcomeUnknown:     "ended, and the scheduler does not say how",
}

// Summary says in one sentence where the job stands. It does not change with
// the passing of time alone.
func (j *Job) Summary() string {
	s := "Job " + j.ID + " "
	switch {
	case j.State == schema.StatePending:
		s += "is waiting"
	case j.Suspended:
		s += "is suspended"
	case j.State == schema.StateRunning:
		s += "is running"
		if j.NodeList != "" {
			s += fmt.Sprintf(" on %.200s", j.NodeList)
		}
	default:
		s += j.ending()
	}
	if j.Reason != "" {
		s += ": " + j.Reason
	}
	return s
}

func (j *Job) ending() string {
	s := outcomeWords[j.Outcome]
	switch {
	case j.CancelledBy != "":
		s += " by " + j.CancelledBy
	case j.FailedNode != "":
		s += " (" + j.FailedNode + ")"
	case j.Outcome != schema.OutcomeFailed:
	case j.Exit.Signal != 0:
		s += " on " + signalName(j.Exit.Signal)
	case j.Exit.Code != nil:
		s += fmt.Sprintf(" with exit code %d", *j.Exit.Code)
	}
	switch {
	case j.Outcome == schema.OutcomeUnknown || j.End.IsZero():
	case j.Start.IsZero():
		s += " before it started"
	default:
		s += " after " + j.Elapsed(j.End).String()
	}
	return s
}

func signalName(n int) string {
	if name := unix.SignalName(syscall.Signal(n)); name != "" {
		return name
	}
	return fmt.Sprintf("signal %d", n)
}

// attributes collects the values that are known.
type attributes []attribute.KeyValue

func (a *attributes) text(k schema.StringKey, v string) {
	if v != "" {
		*a = append(*a, k.Of(CleanText(v)))
	}
}

func (a *attributes) count(k schema.IntKey, v int64) {
	if v > 0 {
		*a = append(*a, k.Of(v))
	}
}

func (a *attributes) time(k schema.TimeKey, v time.Time) {
	if !v.IsZero() {
		*a = append(*a, k.Of(v))
	}
}

func (a *attributes) limits(start time.Time, limit time.Duration, deadline time.Time) {
	a.time(schema.JobStart, start)
	a.time(schema.JobDeadline, deadline)
	if limit > 0 {
		*a = append(*a, schema.JobTimeLimit.Of(limit.Seconds()))
	}
}

func (a *attributes) allocation(given *Allocation, array *Array) {
	a.text(schema.JobPartition, given.Partition)
	a.text(schema.JobAccount, given.Account)
	a.text(schema.JobQoS, given.QoS)
	a.text(schema.JobNodeList, given.NodeList)
	a.count(schema.JobNodes, int64(given.Nodes))
	a.count(schema.JobTasks, int64(given.Tasks))
	a.count(schema.JobCPUs, int64(given.CPUs))
	a.count(schema.JobGPUs, int64(given.GPUs))
	a.count(schema.JobMemory, given.Memory)
	a.text(schema.JobArray, array.ID)
	a.text(schema.JobArrayTask, array.Task)
	a.count(schema.JobArraySize, int64(array.Size))
}

func (a *attributes) exit(e Exit) {
	switch {
	case e.Signal != 0:
		*a = append(*a, schema.SignalName.Of(signalName(e.Signal)), schema.SignalNum.Of(int64(e.Signal)))
	case e.Code != nil:
		*a = append(*a, schema.ExitCode.Of(int64(*e.Code)))
	}
}

func (a attributes) putIn(m pcommon.Map) {
	m.EnsureCapacity(m.Len() + len(a))
	for _, kv := range a {
		// FromRaw fails only on types that attributes never holds.
		_ = m.PutEmpty(string(kv.Key)).FromRaw(kv.Value.AsInterface())
	}
}

// CleanText returns s as valid UTF-8. Schedulers pass on any bytes that users give them.
func CleanText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
