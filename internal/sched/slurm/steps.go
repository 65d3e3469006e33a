package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// externFloor is more memory than the idle extern step takes. Above it, the
// step has adopted a user's ssh sessions.
const externFloor = 16 << 20

func (a *accounted) addStep(id string, row []string) {
	cpuSeconds, timed := sched.ParseClockSeconds(row[aCPUTime])
	if name := row[aName]; name == sched.MonitorStep || name == sched.AttachStep {
		a.cpuSeconds -= cpuSeconds
		return
	}
	id, _, _ = strings.Cut(id, "+")
	step := sched.Step{
		ID: id, Name: sched.CleanText(row[aName]), NodeList: text(row[aNodeList]), Tasks: sched.Count(row[aTasks]),
		Start: parseTime(row[aStart]), End: parseTime(row[aEnd]),
	}
	var state sched.Job
	if setState(&state, row[aState]); state.State == schema.StateEnded {
		step.Outcome, step.Exit = state.Outcome, parseExit(row[aExit])
		if step.Exit.OK() && step.Outcome != schema.OutcomeCompleted {
			step.Exit = sched.Exit{}
		}
		if timed {
			step.Usage.CPUSeconds = &cpuSeconds
		}
	}
	setStepUsage(&step, row[aUsed], row[aMaxRSS], a.GPUs)
	a.Steps = append(a.Steps, step)
}

func setStepUsage(step *sched.Step, used, maxRSS string, gpus int) {
	// MaxRSS is one task's peak. A step too short to be sampled shows 0.
	memory, summed := sched.ParseSize(tresValue(used, "mem"), 1)
	if !summed {
		memory = quantity(maxRSS) * int64(max(step.Tasks, 1))
	}
	if memory > 0 && (step.ID != "extern" || memory > externFloor) {
		step.Usage.MemoryPeak = &memory
	}
	// The percentages of a step's GPUs are added up.
	if percent, ok := sched.ParseSize(tresValue(used, "gres/gpuutil"), 1); ok && gpus > 0 && step.ID != "extern" {
		step.Usage.GPUPeak = new(min(float64(percent)/100/float64(gpus), 1))
	}
}

// settling is how long after a job's end its steps may still report. A step on
// a dead node never does.
const settling = 5 * time.Minute

// sumUp draws from the steps what the job's own row lacks.
func (a *accounted) sumUp(now time.Time) {
	j := &a.Job
	open := false
	for i := range j.Steps {
		step := &j.Steps[i]
		open = open || step.Outcome == ""
		j.Tasks = max(j.Tasks, tasksOf(step))
		if j.Start.IsZero() && j.NodeList != "" { // it was requeued before its start reached accounting
			j.Start = step.Start
		}
		if step.ID != "batch" {
			continue
		}
		if a.hasOutput {
			setOutput(j, a.stdout, a.stderr, step.NodeList)
		}
		if j.Exit == (sched.Exit{}) && !step.Exit.OK() {
			j.Exit = step.Exit
		}
	}
	if j.State != schema.StateEnded {
		return
	}
	j.Accounted = !open || now.Sub(j.End) > settling
	if a.cpuSeconds > 0 {
		j.Usage.CPUSeconds = new(a.cpuSeconds)
	}
	setPeaks(&j.Usage, j.Steps)
	j.Usage.Partial = len(j.Steps) > 0 && (open || slices.ContainsFunc(j.Steps, killed) || !coversNodes(j))
	blameStep(j)
}

func setPeaks(u *sched.Usage, steps []sched.Step) {
	if peak := memoryPeak(steps); peak > 0 {
		u.MemoryPeak = &peak
	}
	for i := range steps {
		if peak := steps[i].Usage.GPUPeak; peak != nil && (u.GPUPeak == nil || *peak > *u.GPUPeak) {
			u.GPUPeak = peak
		}
	}
}

func tasksOf(step *sched.Step) int {
	if step.ID == "extern" { // one for each node
		return 0
	}
	return step.Tasks
}

// killed reports a step whose children's CPU time was never collected.
func killed(step sched.Step) bool {
	return step.ID != "extern" && step.Outcome != schema.OutcomeCompleted && step.Outcome != schema.OutcomeFailed
}

// coversNodes reports whether every node ran a step. Work that was started on
// a node in another way is not accounted.
func coversNodes(j *sched.Job) bool {
	if j.Nodes <= 1 {
		return true
	}
	lists := map[string]bool{}
	for i := range j.Steps {
		if step := &j.Steps[i]; step.ID != "extern" {
			lists[step.NodeList] = true
		}
	}
	if lists[j.NodeList] && j.NodeList != "" {
		return true
	}
	covered := map[string]bool{}
	for list := range lists {
		hosts, _ := sched.ExpandHosts(list)
		for _, host := range hosts {
			covered[host] = true
		}
	}
	return len(covered) >= j.Nodes
}

// memoryPeak adds up srun's steps that ran at the same time, and never those
// that followed each other. The batch step spans them all, so when its peak
// came is not known, and it counts alone.
func memoryPeak(steps []sched.Step) int64 {
	type change struct {
		at    time.Time
		bytes int64
	}
	var changes []change
	var peak int64
	for i := range steps {
		step := &steps[i]
		if step.Usage.MemoryPeak == nil {
			continue
		}
		bytes := *step.Usage.MemoryPeak
		peak = max(peak, bytes)
		if sched.IsNumber(step.ID) && step.End.After(step.Start) {
			changes = append(changes, change{step.Start, bytes}, change{step.End, -bytes})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.bytes, b.bytes)) })
	var inUse int64
	for _, c := range changes {
		inUse += c.bytes
		peak = max(peak, inUse)
	}
	return peak
}

// blameStep finds the job that Slurm calls COMPLETED or FAILED although a step
// was killed for memory. One that went on to complete a later step survived it.
func blameStep(j *sched.Job) {
	if j.Outcome != schema.OutcomeCompleted && j.Outcome != schema.OutcomeFailed {
		return
	}
	for _, step := range slices.Backward(j.Steps) {
		if step.Outcome != schema.OutcomeOutOfMemory {
			continue
		}
		survived := slices.ContainsFunc(j.Steps, func(later sched.Step) bool {
			return later.Outcome == schema.OutcomeCompleted && sched.IsNumber(later.ID) && sched.IsNumber(step.ID) &&
				sched.Count(later.ID) > sched.Count(step.ID) && !later.Start.Before(step.End)
		})
		j.Reason = fmt.Sprintf("step %s (%.100s) was killed for memory", step.ID, step.Name)
		if !survived {
			j.Outcome = schema.OutcomeOutOfMemory
		}
		return
	}
}
