package host

import "time"

// privateShare is the part of a CPU that may go into finding out what forked
// processes share. The kernel walks all their page tables for it.
const privateShare = 20_000

// footprint is the memory of one process.
type footprint struct {
	anon, shared int64
	mostMapped   int64 // of files, which the kernel can drop
	// inherited is the part of anon that a fork still shares with its parent.
	inherited int64
	weighed   bool
	stale     bool // it has run since inherited was measured
}

func (t *Tree) weigh(p *process) {
	status := readTable(t.root.proc(p.stat.PID, "status"))
	anon, ok := status.get("RssAnon")
	if !ok {
		anon = status.sum("VmRSS") // before Linux 4.5
	}
	p.anon, p.shared = anon, status.sum("RssShmem")
	p.mostMapped = max(p.mostMapped, status.sum("RssFile"))
	t.mostMapped = max(t.mostMapped, p.mostMapped)
	if !p.weighed {
		p.weighed = true
		if parent := t.processes[p.stat.PPID]; parent != nil {
			p.inherited = anon
		}
	}
	p.stale = p.stale || p.changed
	// The high-water mark shows a spike between two readings.
	t.usage.Peak = max(t.usage.Peak, status.sum("VmHWM")-p.mostMapped)
}

// addUpMemory counts once what processes share. A forked worker, such as a
// DataLoader's, shows all its parent's memory as its own, so only its private
// pages are added. Shared memory counts as the most that one process maps.
func (t *Tree) addUpMemory() {
	began := time.Now()
	measure, measured := !began.Before(t.nextPrivate), false
	var anon, shared int64
	for _, p := range t.processes {
		shared = max(shared, p.shared)
		if p.stat.Flags&forkNoExec == 0 || t.processes[p.stat.PPID] == nil {
			anon += p.anon
			continue
		}
		if measure && p.stale {
			if private, ok := readTable(t.root.proc(p.stat.PID, "smaps_rollup")).get("Private_Dirty"); ok {
				p.inherited = max(p.anon-private, 0)
			}
			p.stale, measured = false, true
		}
		anon += max(p.anon-p.inherited, 0)
	}
	if measured {
		t.nextPrivate = began.Add(min(time.Since(began)*privateShare, 10*time.Minute))
	}
	t.usage.Memory = anon + shared
	t.usage.Peak = max(t.usage.Peak, t.usage.Memory)
}
