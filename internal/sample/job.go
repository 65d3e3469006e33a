package sample

import (
	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/schema"
)

// The names of a job's counters in its ledger.
const (
	markCPU     = "cpu"
	markRead    = "read"
	markWritten = "written"
	markOOM     = "oom"
)

// job measures all of a job on this node: by its cgroup, and by its processes
// for what that has no controller for.
type job struct {
	group *host.JobGroup // nil for a job that was found by its processes
	tree  *host.Tree

	oom      host.OOMTally
	ownKills int64
	outer    *int64 // the job's memory limit

	peak        int64
	chargedPeak int64
	cache       int64 // at the last reading
}

// mark notes where the counters stand as a command starts. Those who follow
// read only the cheapest; the holder will tell them the others.
func (j *job) mark(l *ledger) {
	if seconds, ok := j.group.CPUSeconds(); ok {
		l.marks[markCPU] = seconds
	}
	if !l.held {
		return
	}
	usage := j.tree.Measure(j.group.PIDs(), true)
	l.marks[markRead], l.marks[markWritten] = float64(usage.Read), float64(usage.Written)
	if _, ok := l.marks[markCPU]; !ok {
		l.marks[markCPU] = usage.CPUSeconds
	}
	if kills, ok := j.oom.Count(j.group.Cgroup); ok {
		l.marks[markOOM] = float64(kills)
	}
}

func (j *job) limit() (int64, bool) {
	if j.outer == nil {
		limit, _, ok := j.group.MemoryLimit()
		if !ok {
			limit = 0
		}
		j.outer = &limit
	}
	return *j.outer, *j.outer > 0
}

// read measures the job, less the sampler's own use, and books it if the
// ledger's seat is held.
func (j *job) read(r *round, sampler host.Usage, l *ledger) reading {
	var group host.Cgroup
	if j.group != nil {
		group = j.group.Cgroup
	}
	book := func(name string, value float64) *float64 {
		if !l.held {
			return nil
		}
		return new(l.count(name, value))
	}
	got := reading{scope: schema.ScopeJob, peakSource: schema.PeakSampled}
	seconds, hasCPU := group.CPUSeconds()
	memory, hasMemory := group.MemoryUsed()
	if hasCPU {
		seconds = max(seconds-sampler.CPUSeconds, 0)
		r.snap.JobCPUSeconds = new(seconds)
	}
	if hasMemory {
		memory = max(memory-sampler.Memory, 0)
		if j.notePeak(group, memory) {
			got.peakSource = schema.PeakKernel
		}
	}

	outside := r.view != nil
	if outside || r.slow || !hasCPU || !hasMemory {
		var pids []int
		if outside {
			pids = r.view.PIDs
		} else {
			pids = j.group.PIDs()
		}
		usage := j.tree.Measure(pids, r.slow)
		got.read, got.written = book(markRead, float64(usage.Read)), book(markWritten, float64(usage.Written))
		got.threads = new(int64(usage.Threads))
		if !hasCPU {
			seconds = usage.CPUSeconds
		}
		if !hasMemory {
			memory, hasMemory, j.peak = usage.Memory, usage.Processes > 0, max(j.peak, usage.Peak)
		}
		if outside {
			r.snap.CPUSeconds, r.snap.IOBytes = max(seconds, 0), usage.Moved
		}
	}
	got.cpu = book(markCPU, seconds)
	if hasMemory {
		got.memory = &memory
	}
	if j.peak > 0 {
		got.peak = new(j.peak)
	}

	// Under v1 this reads every step and task, so a wrapper waits for a sign.
	if own := r.snap.OOMKills; outside || r.slow || own != nil && *own != j.ownKills {
		if kills, ok := j.oom.Count(group); ok {
			got.oomKills = book(markOOM, float64(kills))
		}
		if own != nil {
			j.ownKills = *own
		}
	}
	return got
}

// notePeak raises the peak, and reports whether the kernel keeps one. The
// kernel's includes cache, so the most cache seen around its rise is taken off.
func (j *job) notePeak(group host.Cgroup, used int64) bool {
	j.peak = max(j.peak, used)
	charged, peak, ok := group.MemoryCharged()
	if !ok {
		return false
	}
	cache := max(charged-used, 0)
	if peak > j.chargedPeak {
		j.peak = max(j.peak, peak-max(cache, j.cache))
	}
	j.chargedPeak, j.cache = peak, cache
	return true
}
