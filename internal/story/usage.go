package story

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

func (u *usage) sampled() bool {
	return len(u.gpus) > 0 || u.cpu.known() || u.memory.known()
}

// device is one GPU as all writers saw it.
type device struct {
	uuid, host string
	cards      []*card
	writers    []*writer
}

func (r *run) devices() []*device {
	byID := map[string]*device{}
	for _, w := range r.writers {
		for uuid, c := range w.usage.gpus {
			d := byID[uuid]
			if d == nil {
				d = &device{uuid: uuid, host: w.host}
				byID[uuid] = d
			}
			d.cards, d.writers = append(d.cards, c), append(d.writers, w)
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b *device) int {
		return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(rankOrder(a.index()), rankOrder(b.index())), cmp.Compare(a.uuid, b.uuid))
	})
}

func (d *device) index() *int64 {
	for _, c := range d.cards {
		if c.index != nil {
			return c.index
		}
	}
	return nil
}

func (d *device) idleSpells() []spell {
	var spells []spell
	for i, c := range d.cards {
		spells = append(spells, spellsOf(d.writers[i], c.idle)...)
	}
	return joined(spells)
}

func (r *run) addUsage(s *Summary) {
	covered := map[string]intervals{}
	r.addGPUs(s, covered)

	byHost := map[string][]*writer{}
	for _, w := range r.writers {
		if w.usage.sampled() || w.command.start != 0 {
			byHost[w.host] = append(byHost[w.host], w)
		}
	}
	var cpuTracks []*track
	var measured time.Duration
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		node, tracks := r.node(host, byHost[host], covered[host])
		s.Nodes = append(s.Nodes, node)
		cpuTracks = append(cpuTracks, tracks...)
		if slices.ContainsFunc(byHost[host], func(w *writer) bool { return w.usage.sampled() }) {
			s.Coverage.Nodes++
			measured += seconds(node.MeasuredSeconds)
		}
		s.CPU.Seconds, s.CPU.Mean = plus(s.CPU.Seconds, node.CPU.Seconds), plus(s.CPU.Mean, node.CPU.Mean)
		s.CPU.Limit = plus(s.CPU.Limit, node.CPU.Limit)
		kills := plus(s.Memory.OOMKills, node.Memory.OOMKills)
		if len(s.Nodes) == 1 || node.Memory.fuller(s.Memory) {
			s.Memory = node.Memory
		}
		s.Memory.OOMKills = kills
	}
	s.CPU.Timeline = timelineOf(r.fold.opts.Points, blendSum, cpuTracks...)
	if elapsed := r.elapsed(); s.Coverage.Nodes > 0 && elapsed > 0 {
		s.Coverage.Time = new(min(measured.Seconds()/float64(s.Coverage.Nodes)/elapsed.Seconds(), 1))
	}
	r.addAccounting(s)
}

// addAccounting fills in from the scheduler what nobody measured.
func (r *run) addAccounting(s *Summary) {
	if s.CPU.Limit == nil && s.Job.CPUs != nil {
		s.CPU.Limit = new(float64(*s.Job.CPUs))
	}
	if s.Memory.LimitBytes == nil && deref(s.Job.MemoryBytes) > 0 {
		s.Memory.LimitBytes = new(*s.Job.MemoryBytes / max(deref(s.Job.Nodes), 1))
	}
	if r.word == nil {
		return
	}
	if s.CPU.Seconds == nil && r.word.cpuSeconds != nil && r.elapsed() > 0 {
		s.CPU.Seconds, s.CPU.Mean = r.word.cpuSeconds, new(*r.word.cpuSeconds/r.elapsed().Seconds())
	}
	if s.Memory.PeakBytes == nil && deref(r.word.peak) > 0 {
		s.Memory.PeakBytes, s.Memory.FromAccounting = new(*r.word.peak/max(deref(s.Job.Nodes), 1)), true
	}
}

func plus[T int64 | float64](a, b *T) *T {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}

func greater[T int64 | float64](a, b *T) *T {
	if a == nil || b != nil && *b > *a {
		return b
	}
	return a
}

func (m Memory) fuller(o Memory) bool {
	if deref(m.LimitBytes) > 0 && deref(o.LimitBytes) > 0 {
		return float64(deref(m.PeakBytes))/float64(*m.LimitBytes) > float64(deref(o.PeakBytes))/float64(*o.LimitBytes)
	}
	return deref(m.PeakBytes) > deref(o.PeakBytes)
}

func (r *run) addGPUs(s *Summary, covered map[string]intervals) {
	var all pool
	var measured float64
	var idle, joules *float64
	for _, d := range r.devices() {
		g, seen := d.summary(r.fold.opts.Points)
		for _, i := range seen {
			covered[d.host] = covered[d.host].with(i)
		}
		for _, c := range d.cards {
			all.add(&c.utilization)
		}
		measured += g.MeasuredSeconds
		idle, joules = plus(idle, g.IdleSeconds), plus(joules, g.EnergyJoules)
		s.GPUs = append(s.GPUs, g)
	}
	t := &s.Totals
	t.GPUUtilizationMean = all.mean()
	t.GPUTimeline = timelineOf(r.fold.opts.Points, blendMean, all.tracks...)
	if held := deref(s.Job.GPUs); held > 0 && s.ElapsedSeconds != nil {
		t.GPUHours = new(max(float64(held)**s.ElapsedSeconds, measured) / 3600)
	} else if len(s.GPUs) > 0 {
		t.GPUHours = new(measured / 3600)
	}
	if idle != nil {
		t.GPUIdleHours = new(*idle / 3600)
	}
	if joules != nil {
		t.EnergyKWh = new(*joules / 3.6e6)
	}
}

func (d *device) summary(points int) (GPU, intervals) {
	g := GPU{UUID: d.uuid, Host: d.host, Index: d.index()}
	var utilization, memory, busy, power pool
	var energy []*counter
	var limit, powerLimit reading
	var idle float64
	var longest time.Duration
	for _, c := range d.cards {
		utilization.add(&c.utilization)
		memory.add(&c.memory)
		busy.add(&c.busy)
		power.add(&c.power)
		if c.energy.known() {
			energy = append(energy, &c.energy)
		}
		limit.set(c.limit.at, c.limit.value)
		powerLimit.set(c.powerLimit.at, c.powerLimit.value)
		g.Model, g.TemperatureMax = cmp.Or(g.Model, c.model), greater(g.TemperatureMax, c.hottest)
		idle, longest = idle+c.idleSeconds, max(longest, c.longestIdle)
		for kind, e := range c.errors {
			if g.Errors == nil {
				g.Errors = map[string]int64{}
			}
			g.Errors[kind] = max(g.Errors[kind], int64(e.count))
		}
	}
	g.UtilizationMean, g.UtilizationMax, g.UtilizationLast = utilization.mean(), utilization.peak(), utilization.last()
	g.MemoryBusyMean, g.MemoryBusyMax = busy.mean(), busy.peak()
	g.MemoryMeanBytes, g.MemoryPeakBytes, g.MemoryLastBytes = whole(memory.mean()), whole(memory.peak()), whole(memory.last())
	g.MemoryLimitBytes = whole(limit.positive())
	g.PowerMeanWatts, g.PowerLimitWatts = power.mean(), powerLimit.positive()
	if len(energy) > 0 {
		joules, _ := once(energy)
		g.EnergyJoules = &joules
	} else if power.weight > 0 {
		// Cards before Volta count no energy.
		g.EnergyJoules = new(*g.PowerMeanWatts * power.covered.length().Seconds())
	}
	if utilization.weight > 0 {
		g.IdleSeconds = new(idle / utilization.weight * utilization.covered.length().Seconds())
		for _, s := range d.idleSpells() {
			longest = max(longest, s.length())
		}
		g.LongestIdleSeconds = new(longest.Seconds())
	}
	g.UtilizationTimeline = timelineOf(points, blendMean, utilization.tracks...)
	g.MemoryTimeline = timelineOf(points, blendMean, memory.tracks...)
	g.PowerTimeline = timelineOf(points, blendMean, power.tracks...)
	seen := utilization.covered
	for _, i := range memory.covered {
		seen = seen.with(i)
	}
	g.MeasuredSeconds = seen.length().Seconds()
	return g, seen
}

// node also returns the tracks that add up to its busy CPUs.
func (r *run) node(host string, writers []*writer, covered intervals) (Node, []*track) {
	n := Node{Host: host}
	var cpuLimit reading
	var waited *float64
	disks := map[string]*disk{}
	for _, w := range writers {
		for _, i := range slices.Concat(w.usage.memory.stretches, w.usage.cpu.stretches) {
			covered = covered.with(i)
		}
		cpuLimit.value = max(cpuLimit.value, w.usage.cpuLimit.value)
		waited = plus(waited, w.command.cpuSeconds)
		for path, d := range w.usage.disks {
			if d.free.at != 0 && (disks[path] == nil || d.free.at > disks[path].free.at) {
				disks[path] = d
			}
		}
	}
	n.MeasuredSeconds = covered.length().Seconds()
	for _, path := range slices.Sorted(maps.Keys(disks)) {
		n.Disks = append(n.Disks, Disk{path, int64(disks[path].free.value), whole(disks[path].size.positive())})
	}
	read, _, _ := total(writers, func(u *usage) *counter { return &u.read })
	written, _, _ := total(writers, func(u *usage) *counter { return &u.written })
	n.ReadBytes, n.WrittenBytes = whole(read), whole(written)

	sampled, during, tracks := total(writers, func(u *usage) *counter { return &u.cpu })
	n.CPU = CPU{Seconds: greater(sampled, waited), Limit: cpuLimit.positive()}
	for _, w := range writers {
		if c := &w.command; c.cpuSeconds != nil {
			during = during.with(interval{min(c.start, c.end), c.end})
		}
		if cpus := deref(w.command.nodeCPUs); cpus > 0 {
			n.CPU.Limit = greater(n.CPU.Limit, new(float64(cpus)))
		}
	}
	if job := r.s.Job; deref(job.Nodes) == 1 && deref(job.CPUs) > 0 {
		// A step sees only its own part of them.
		n.CPU.Limit = greater(n.CPU.Limit, new(float64(*job.CPUs)))
	}
	if n.CPU.Seconds != nil && during.length() > 0 {
		n.CPU.Mean = new(*n.CPU.Seconds / during.length().Seconds())
	}
	n.CPU.Timeline = timelineOf(r.fold.opts.Points, blendSum, tracks...)
	n.Memory = r.nodeMemory(writers)
	return n, tracks
}

// total adds up a counter on one node. Commands add up; the job as a whole is
// counted once, and holds the commands that ran meanwhile.
func total(writers []*writer, of func(*usage) *counter) (*float64, intervals, []*track) {
	var jobs, trees []*counter
	for _, w := range writers {
		switch c := of(&w.usage); {
		case !c.known():
		case w.usage.ownTree:
			trees = append(trees, c)
		default:
			jobs = append(jobs, c)
		}
	}
	if len(jobs)+len(trees) == 0 {
		return nil, nil, nil
	}
	sum, asJob := once(jobs)
	var covered intervals
	var tracks []*track
	for _, c := range jobs {
		if covered.outside(c.during()) > 0.5 {
			tracks = append(tracks, &c.track)
		}
		covered = covered.with(c.during())
	}
	for _, c := range trees {
		share := asJob.outside(c.during())
		sum += share * c.peak
		if share > 0.5 {
			tracks = append(tracks, &c.track)
		}
		covered = covered.with(c.during())
	}
	return &sum, covered, tracks
}

func (r *run) nodeMemory(writers []*writer) Memory {
	var m Memory
	var job pool
	var trees []*writer
	var limit, granted float64
	for _, w := range writers {
		u := &w.usage
		m.PeakBytes = greater(m.PeakBytes, w.memoryPeak())
		// Commands that share a cgroup each count its kills.
		m.OOMKills = greater(m.OOMKills, w.oomKills())
		limit, granted = max(limit, u.limit.value), max(granted, float64(deref(w.command.nodeMemory)))
		if !u.ownTree {
			job.add(&u.memory)
		} else if u.memory.known() {
			trees = append(trees, w)
		}
	}
	m.LimitBytes = whole(reading{value: cmp.Or(limit, granted)}.positive())
	if job.newest != nil {
		m.LastBytes = whole(job.last())
		m.Timeline = timelineOf(r.fold.opts.Points, blendMean, job.tracks...)
		return m
	}
	// Commands side by side may have had their peaks at once. Writers are in order of start.
	var together []*writer
	var tracks []*track
	for _, w := range trees {
		together = slices.DeleteFunc(together, func(o *writer) bool { return o.last < w.first })
		together = append(together, w)
		var peak, last int64
		for _, o := range together {
			peak, last = peak+deref(o.memoryPeak()), last+int64(o.usage.memory.last)
		}
		m.PeakBytes, m.LastBytes = greater(m.PeakBytes, &peak), &last
		tracks = append(tracks, &w.usage.memory.track)
	}
	m.Timeline = timelineOf(r.fold.opts.Points, blendSum, tracks...)
	return m
}

func (w *writer) memoryPeak() *int64 {
	peak := greater(w.command.peak, whole(w.usage.peak.positive()))
	if w.usage.memory.known() {
		peak = greater(peak, whole(&w.usage.memory.peak))
	}
	return peak
}

func (w *writer) oomKills() *int64 {
	if w.usage.oomKills.known() {
		return greater(w.command.oomKills, whole(&w.usage.oomKills.peak))
	}
	return w.command.oomKills
}
