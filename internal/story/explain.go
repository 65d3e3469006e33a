package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/schema"
)

// detail adds the figure that a cause is about.
func (r *run) detail(f *failure) string {
	s := r.s
	switch {
	case f.cause == Timeout && s.Job.TimeLimitSeconds != nil:
		detail := " of " + lasting(seconds(*s.Job.TimeLimitSeconds))
		if done, ok := deref(s.Progress).Fraction(); ok && done < 1 {
			detail += ", " + percent(done) + " done"
		}
		return detail
	case f.cause == HostOOM && f.did == outcomeWords[HostOOM] && s.Memory.LimitBytes != nil:
		return " at its limit of " + amount(float64(*s.Memory.LimitBytes))
	case f.cause == Cancelled:
		detail := ""
		if by := r.word.cancelledBy; by != "" {
			detail = " by " + by
		}
		if s.Start.IsZero() || len(r.commands) == 0 && r.elapsed() == 0 {
			return detail + " before it started"
		}
		return detail + " after " + lasting(r.elapsed())
	case f.cause == Preempted && s.ElapsedSeconds != nil:
		return " after " + lasting(r.elapsed())
	}
	return ""
}

// circumstances are the measurements, alerts and scheduler's words that bear on a cause.
func (r *run) circumstances(f *failure) []string {
	s := r.s
	var facts []string
	switch f.cause {
	case HostOOM:
		if m := s.Memory; m.PeakBytes != nil && m.LimitBytes != nil {
			facts = append(facts, fmt.Sprintf("The most memory seen in use was %s of %s.", amount(float64(*m.PeakBytes)), amount(float64(*m.LimitBytes))))
		}
	case GPUOOM:
		if g, ok := s.FullestGPU(); ok {
			facts = append(facts, fmt.Sprintf("The most seen in use on %s was %s of %s.", gpuName(g.Index, g.UUID, g.Host),
				amount(float64(*g.MemoryPeakBytes)), amount(float64(*g.MemoryLimitBytes))))
		}
	}
	for _, kind := range []AlertKind{AlertHang, AlertNaN, AlertDisk} {
		if a, ok := r.lastStanding(kind); ok && (kind != AlertDisk || f.cause == DiskFull) {
			facts = append(facts, a.Summary)
		}
	}
	if s.Job.State == schema.StateEnded {
		name := cmp.Or(schedulerNames[s.Scheduler], "The scheduler")
		says := name + " says " + cmp.Or(s.Job.NativeState, s.Job.Outcome, "that it has ended")
		switch {
		case r.word.weight() < 2:
			says = name + " no longer lists the job, and its accounting has not said how it ended"
		case s.Job.Outcome == schema.OutcomeCompleted && f.cause != Completed:
			says += ", because the job script went on and exited with 0"
		case s.Job.Reason != "":
			says += ": " + s.Job.Reason
		}
		facts = append(facts, sentence(says))
	}
	return facts
}

// lastStanding returns the last alert of a kind that the run did not recover from.
func (r *run) lastStanding(kind AlertKind) (Alert, bool) {
	for _, a := range slices.Backward(r.s.Alerts) {
		if a.Kind == kind && a.standing {
			return a, true
		}
	}
	return Alert{}, false
}

// FullestGPU returns the card whose memory came nearest to its size.
func (s *Summary) FullestGPU() (fullest GPU, found bool) {
	share := func(g GPU) float64 { return float64(*g.MemoryPeakBytes) / float64(*g.MemoryLimitBytes) }
	for _, g := range s.GPUs {
		if g.MemoryPeakBytes != nil && deref(g.MemoryLimitBytes) > 0 && (!found || share(g) > share(fullest)) {
			fullest, found = g, true
		}
	}
	return fullest, found
}

// remedy is what to try when that depends on the run's own figures.
func (r *run) remedy(f *failure) string {
	switch f.cause {
	case HostOOM:
		try := "Hold less in memory: fewer DataLoader workers, smaller batches, or data read as it is needed."
		if ask := r.moreMemory(); ask != "" && f.did == outcomeWords[HostOOM] {
			try = "Ask for more (" + ask + "), or hold less in memory: fewer DataLoader workers, or data read as it is needed."
		}
		if slices.ContainsFunc(r.s.Alerts, func(a Alert) bool { return strings.HasPrefix(a.ID, growthID) }) {
			try = "Memory grew steadily, so look for a leak first, such as tensors kept in a list. " + try
		}
		return try
	case Timeout:
		if _, stuck := r.lastStanding(AlertHang); stuck || f.rank != nil {
			return cmp.Or(f.try, "It was stuck, so more time would not help. See where it waited with `jgm show -a`.")
		}
		if ask := r.moreTime(); ask != "" {
			return "Ask for more time (" + ask + "), or save checkpoints and resume."
		}
		return "Ask for more time, or save checkpoints and resume."
	case Preempted:
		return "Save checkpoints and resume from the last, or use a partition that is not preempted."
	case NodeFailure:
		return "This is the cluster, not your code. Submit it again" + r.avoiding(f.host) + "."
	case GPUFault:
		return "This is the hardware, not your code. Run it again" + r.avoiding(f.host) + ", and tell the admins."
	}
	return ""
}

func (r *run) avoiding(host string) string {
	if host != "" && r.s.Scheduler == "slurm" {
		return " with #SBATCH --exclude=" + host
	}
	return " on another node"
}
