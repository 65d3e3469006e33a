package slurm

import (
	"context"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// maxMeasured bounds the calls to nodes, of which sstat makes one for each step.
const maxMeasured = 64

// Measure joins accounting's figures for the steps that have ended with
// sstat's for those that run.
func (s *scheduler) Measure(ctx context.Context, jobs []*sched.Job) error {
	var ids []string
	byID := map[string]*sched.Job{}
	for _, j := range jobs {
		if len(ids) < maxMeasured && j.Components == nil {
			ids = append(ids, j.NativeID)
			byID[j.NativeID] = j
		}
	}
	if len(ids) == 0 {
		return nil
	}
	selection := "--jobs=" + strings.Join(ids, ",")
	accounting, err := s.sacct(ctx, selection)
	if err != nil {
		return err
	}
	// sstat fails for a step that has just ended, and still answers for the others.
	out, err := s.ask(ctx, "sstat", "--noheader", "--parsable2", "--noconvert", "--allsteps", "--format=JobID,TRESUsageInTot", selection)
	if out == "" && err != nil {
		return err
	}
	live := map[string]string{}
	for line := range strings.Lines(out) {
		step, used, _ := strings.Cut(strings.TrimSpace(line), "|")
		live[step] = used
	}
	for _, a := range accounting.Jobs {
		if j := byID[a.NativeID]; j != nil && a.End.IsZero() && !a.Start.IsZero() {
			j.Usage = s.usageSoFar(&a, live)
		}
	}
	return nil
}

func (s *scheduler) usageSoFar(j *sched.Job, live map[string]string) (u sched.Usage) {
	for i := range j.Steps {
		step := &j.Steps[i]
		if step.Outcome == "" {
			used := sched.Fields(live).First(j.NativeID+"."+step.ID, j.ID+"."+step.ID)
			step.End = s.now()
			setStepUsage(step, used, "", j.GPUs)
			// An extern step with no process reports the largest time there is.
			seconds, ok := sched.ParseClockSeconds(tresValue(used, "cpu"))
			if ok && seconds < 1e13 {
				step.Usage.CPUSeconds = &seconds
			} else if step.ID != "extern" {
				u.Partial = true
			}
		}
		if step.ID != "extern" || step.Usage.MemoryPeak != nil {
			u.CPUSeconds = sum(u.CPUSeconds, step.Usage.CPUSeconds)
		}
	}
	setPeaks(&u, j.Steps)
	return u
}
