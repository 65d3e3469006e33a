package sample

import (
	"os"
	"slices"
	"syscall"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/schema"
)

// processes samples CPU, memory and I/O: of the job's cgroup where the
// scheduler has made one, and else of the command's own process tree.
type processes struct {
	target *Target
	root   host.Root
	seat   *ledger
	tree   *host.Tree // the command's or, from outside, the sampler's own
	job    *job       // nil when only the command can be measured

	own       host.Cgroup // the command's
	holder    host.Cgroup // the one that sets its memory limit
	firstOOMs [2]int64    // in those two
	cpuLimit  *float64
	limit     *int64
	reported  map[*schema.Metric]float64
}

// reading is the usage of a scope. A nil figure is not reported this time.
type reading struct {
	scope         string
	cpu           *float64
	memory, peak  *int64
	peakSource    string
	limit         *int64
	oomKills      *float64
	read, written *float64
	threads       *int64
}

func newProcesses(root host.Root, t *Target) *processes {
	p := &processes{target: t, root: root, tree: root.NewTree(), reported: map[*schema.Metric]float64{}}
	var group *host.JobGroup
	if t.Outside != nil {
		group = t.Outside.Group
		p.job = &job{group: group, tree: root.NewTree()}
		if group != nil {
			p.own = group.Cgroup
		}
	} else {
		// A command starts in its wrapper's cgroup, and may be gone by now.
		p.own, _ = root.Mounts().Of(os.Getpid())
		if found, ok := p.own.Job(); ok && found.Is(t.Job.Scheduler, t.Job.NativeID) {
			group = &found
			p.job = &job{group: group, tree: root.NewTree()}
		}
	}
	p.readLimits()
	p.firstOOMs[0], _ = p.own.OOMKills()
	p.firstOOMs[1], _ = p.holder.OOMKills()

	subject := jobName(t)
	if group != nil {
		key, _ := group.Key()
		subject = "cgroup " + key
	}
	// A wrapper in a container may not see the cgroup, and goes by the job's name.
	p.seat = newLedger(newSeat(t, subject, jobName(t)))
	if t.Outside == nil {
		if p.seat.open(); p.job != nil {
			p.job.mark(p.seat)
		}
	} else if t.Outside.New {
		p.seat.marks = map[string]float64{markCPU: 0, markRead: 0, markWritten: 0, markOOM: 0}
	}
	return p
}

func (p *processes) readLimits() {
	t := p.target
	p.limit = nil
	limit, holder, ok := p.own.MemoryLimit()
	// Where the scheduler enforces nothing, a far larger limit is the machine's.
	if given := t.Job.NodeMemory; given > 0 && (!ok || p.job == nil && given < limit) {
		limit, ok = given, true
	}
	if ok {
		p.limit = &limit
	}
	if p.holder == (host.Cgroup{}) {
		p.holder = holder
	}

	cpus := t.Job.NodeCPUs
	if p.job != nil && p.job.group != nil {
		bound, _ := p.job.group.CPUSet()
		cpus = max(cpus, bound) // a step's environment counts only the step's
	}
	if cpus == 0 && t.Outside == nil {
		cpus, _ = p.root.CPUs(os.Getpid())
	}
	if quota, ok := p.own.CPUQuota(); ok && (cpus == 0 || quota < float64(cpus)) {
		p.cpuLimit = &quota
	} else if cpus > 0 {
		p.cpuLimit = new(float64(cpus))
	}
}

func (p *processes) sample(r *round, exit *syscall.Rusage) {
	var own host.Usage
	if p.target.Outside == nil {
		if exit != nil {
			p.tree.Ended(exit)
		}
		own = p.tree.Follow(p.target.PID, r.slow)
		r.final = exit != nil || own.Processes == 0
		r.slow = r.slow || r.final
	} else if slices.Contains(r.view.PIDs, os.Getpid()) { // we came in as a step
		own = p.tree.Follow(os.Getpid(), r.slow)
		r.view.PIDs = slices.DeleteFunc(slices.Clone(r.view.PIDs), func(pid int) bool {
			_, ours := p.tree.Name(pid)
			return ours
		})
	}
	if r.slow && len(p.reported) > 0 && !r.final {
		p.readLimits()
	}
	wasHeld := p.seat.held
	held := p.seat.open()
	r.slow = r.slow || held && !wasHeld
	r.snap.CPULimit, r.snap.MemoryLimit, r.snap.OOMKills = p.cpuLimit, p.limit, p.oomKills()
	r.snap.Elected = held || p.job == nil

	var got reading
	if p.target.Outside != nil {
		got = p.job.read(r, own, p.seat)
		got.limit = p.limit
		r.snap.Memory, r.snap.MemoryPeak = got.memory, got.peak
	} else {
		got = p.readCommand(r, own)
	}
	if r.snap.Elected {
		p.report(r, got)
	}
	if held {
		p.seat.share()
	}
}

func (p *processes) readCommand(r *round, own host.Usage) reading {
	r.snap.CPUSeconds, r.snap.IOBytes = own.CPUSeconds, own.Moved
	if own.Processes > 0 {
		r.snap.Memory = &own.Memory
	}
	if own.Peak > 0 {
		r.snap.MemoryPeak = &own.Peak
	}
	switch {
	case p.job != nil && p.seat.held:
		got := p.job.read(r, host.Usage{}, p.seat)
		got.limit = p.jobLimit(got.memory)
		if r.final {
			got.memory = nil // what is left after the command is not its use
		}
		return got
	case p.job != nil:
		if seconds, ok := p.job.group.CPUSeconds(); ok {
			r.snap.JobCPUSeconds = &seconds
		}
		return reading{}
	}
	got := reading{
		scope: schema.ScopeCommand, cpu: &own.CPUSeconds, limit: p.limit,
		memory: r.snap.Memory, peak: r.snap.MemoryPeak, peakSource: schema.PeakSampled,
		read: new(float64(own.Read)), written: new(float64(own.Written)),
	}
	if own.Processes > 0 {
		got.threads = new(int64(own.Threads))
	}
	// Commands side by side share a cgroup, so only one of them counts its kills.
	if kills := r.snap.OOMKills; kills != nil && p.seat.held {
		got.oomKills = new(float64(*kills))
	}
	return got
}

// jobLimit returns the limit to hold the whole job's memory against. A step's
// tighter one applies only while the job is little more than that step.
func (p *processes) jobLimit(used *int64) *int64 {
	outer, ok := p.job.limit()
	if !ok || p.limit == nil || outer <= *p.limit {
		return p.limit
	}
	if step, ok := p.holder.MemoryUsed(); ok && used != nil && *used-step <= *p.limit/10 {
		return p.limit
	}
	return &outer
}

func (p *processes) oomKills() *int64 {
	kills, ok := p.own.OOMKills()
	if !ok {
		return nil
	}
	kills -= p.firstOOMs[0]
	if above, ok := p.holder.OOMKills(); ok {
		kills = max(kills, above-p.firstOOMs[1])
	}
	return new(max(kills, 0))
}

func (p *processes) report(r *round, got reading) {
	scope := schema.UsageScope.Of(got.scope)
	scoped := labels(scope)
	addKnown(r.out, &schema.MetricCPUTime, got.cpu, scoped)
	addKnown(r.out, &schema.MetricMemory, got.memory, scoped)
	if got.peak != nil && p.due(r, &schema.MetricMemoryPeak, float64(*got.peak)) {
		addKnown(r.out, &schema.MetricMemoryPeak, got.peak, labels(scope, schema.PeakSource.Of(got.peakSource)))
	}
	if got.limit != nil && p.due(r, &schema.MetricMemoryLimit, float64(*got.limit)) {
		addKnown(r.out, &schema.MetricMemoryLimit, got.limit, noLabels)
	}
	if got.oomKills != nil && p.due(r, &schema.MetricOOMKills, *got.oomKills) {
		addKnown(r.out, &schema.MetricOOMKills, got.oomKills, noLabels)
	}
	if r.slow {
		addKnown(r.out, &schema.MetricCPULimit, p.cpuLimit, noLabels)
		addKnown(r.out, &schema.MetricThreads, got.threads, scoped)
		addKnown(r.out, &schema.MetricDiskIO, got.read, labels(scope, schema.Direction.Of("read")))
		addKnown(r.out, &schema.MetricDiskIO, got.written, labels(scope, schema.Direction.Of("write")))
	}
}

// due reports whether a figure that seldom changes belongs in this sample.
func (p *processes) due(r *round, m *schema.Metric, value float64) bool {
	last, ok := p.reported[m]
	p.reported[m] = value
	return r.slow || !ok || value != last
}

// owns reports whether a process is known to be the job's, and its name.
func (p *processes) owns(pid int) (string, bool) {
	if p.job != nil {
		if name, ok := p.job.tree.Name(pid); ok || p.target.Outside != nil {
			return name, ok
		}
	}
	return p.tree.Name(pid)
}
