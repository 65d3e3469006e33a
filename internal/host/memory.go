package host

// MemoryUsed returns the cgroup's anonymous and shared memory, which is what
// it holds that the kernel cannot drop.
func (c Cgroup) MemoryUsed() (int64, bool) {
	p := c.places[memory]
	stat := readTable(p.file("memory.stat"))
	if p.v2 {
		anon, ok := stat.get("anon")
		return anon + stat.sum("shmem"), ok
	}
	rss, ok := stat.get("total_rss")
	if shared, known := stat.get("total_shmem"); known {
		return rss + shared, ok
	}
	// Before Linux 4.12, shared memory shows only as part of the anonymous lists.
	return max(rss, stat.sum("total_active_anon", "total_inactive_anon")), ok
}

// MemoryCharged returns what the cgroup is charged, cache included: now, and
// at most so far. cgroup v2 has no peak before Linux 5.19.
func (c Cgroup) MemoryCharged() (now, peak int64, ok bool) {
	p := c.places[memory]
	nowFile, peakFile := "memory.usage_in_bytes", "memory.max_usage_in_bytes"
	if p.v2 {
		nowFile, peakFile = "memory.current", "memory.peak"
	}
	if peak, ok = readNumber(p.file(peakFile)); ok {
		now, ok = readNumber(p.file(nowFile))
	}
	return now, peak, ok
}

// MemoryLimit returns the tightest limit on the way up, and the outermost
// cgroup that sets it.
func (c Cgroup) MemoryLimit() (limit int64, holder Cgroup, ok bool) {
	limit = noLimit
	leaf := c.places[memory]
	for _, p := range leaf.upward() {
		name := "memory.limit_in_bytes"
		if p.v2 {
			name = "memory.max"
		}
		if n, ok := readNumber(p.file(name)); ok && n > 0 && n <= limit && n < noLimit {
			limit, holder.places[memory] = n, p
		}
	}
	// v1 also tells of a limit that is set above a container's view.
	if !leaf.v2 {
		if n, ok := readTable(leaf.file("memory.stat")).get("hierarchical_memory_limit"); ok && n > 0 && n < limit {
			limit, holder = n, Cgroup{}
		}
	}
	return limit, holder, limit < noLimit
}

// OOMKills returns how many processes of the cgroup the kernel has killed for
// memory. Under v2 that covers its descendants; under v1 it does not.
func (c Cgroup) OOMKills() (int64, bool) {
	p := c.places[memory]
	if !p.v2 {
		return readTable(p.file("memory.oom_control")).get("oom_kill")
	}
	// A cgroup without the memory controller is counted by the nearest that has it.
	for _, p := range p.upward() {
		if kills, ok := readTable(p.file("memory.events")).get("oom_kill"); ok {
			return kills, true
		}
	}
	return 0, false
}

// OOMTally counts the kills in a cgroup and all below it. Under v1 a count
// goes with its cgroup when a step ends, so the tally remembers it.
type OOMTally struct {
	counts map[string]int64
	total  int64
}

// Count returns the kills seen so far.
func (t *OOMTally) Count(c Cgroup) (int64, bool) {
	if c.places[memory].v2 {
		return c.OOMKills()
	}
	counts := map[string]int64{}
	for _, p := range c.places[memory].downward() {
		var below Cgroup
		below.places[memory] = p
		if kills, ok := below.OOMKills(); ok {
			counts[p.path] = kills
			t.total += max(kills-t.counts[p.path], 0)
		}
	}
	t.counts = counts
	return t.total, len(counts) > 0
}
