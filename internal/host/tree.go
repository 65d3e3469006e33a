package host

import (
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a set of processes uses. Its counts never fall, and keep what
// processes that have ended were seen to use.
type Usage struct {
	CPUSeconds float64
	// Read and Written are bytes from and to storage. Moved is all bytes
	// through read and write calls, also those of pipes and the page cache.
	Read, Written, Moved int64
	// Memory is anonymous and shared memory, and Peak the most that is known
	// to have been in use.
	Memory, Peak       int64
	Processes, Threads int
}

// What a process has used, together with the children that it has waited for.
const (
	cpuMicros = iota
	bytesRead
	bytesWritten
	bytesMoved
	countKinds
)

type counts [countKinds]int64

const (
	tickMicros = 10_000 // USER_HZ is 100 on every architecture
	forkNoExec = 0x40   // PF_FORKNOEXEC
)

type process struct {
	proc procfs.Proc
	stat procfs.ProcStat
	// changed says that it has run since the last reading.
	changed bool
	counts  counts
	// owed is what its ended children were already counted for. The kernel adds
	// that to its own counts once it has waited for them, which it may never do.
	owed    counts
	owedFor int // readings
	footprint
}

// Tree follows a set of processes from one reading to the next, at a cost that
// depends on those processes alone.
type Tree struct {
	root      Root
	processes map[int]*process
	total     counts
	usage     Usage

	top         int
	mostMapped  int64
	nextPrivate time.Time
}

// NewTree returns a tree with no processes yet.
func (r Root) NewTree() *Tree { return &Tree{root: r, processes: map[int]*process{}} }

// Follow reads top and its descendants, also those that have since lost their
// parent. This program and its own children are no part of another's tree.
// Unless thorough, it takes a process that has not run to be as it was.
func (t *Tree) Follow(top int, thorough bool) Usage {
	queue := slices.Collect(maps.Keys(t.processes))
	if t.top == 0 {
		t.top, queue = top, []int{top}
	}
	self, children := os.Getpid(), t.root.childFinder()
	now := map[int]*process{}
	for known := len(queue); len(queue) > 0; known-- {
		pid := queue[0]
		queue = queue[1:]
		if now[pid] != nil || pid == self && top != self {
			continue
		}
		// A process that only has the number of one that we knew is a stranger.
		if p := t.read(pid, known <= 0 || len(t.processes) == 0); p != nil {
			now[pid] = p
			if p.changed || thorough {
				queue = append(queue, children(pid, p.stat.NumThreads)...)
			}
		}
	}
	return t.settle(now, thorough)
}

// Measure reads exactly these processes.
func (t *Tree) Measure(pids []int, thorough bool) Usage {
	now := map[int]*process{}
	for _, pid := range pids {
		if now[pid] == nil {
			if p := t.read(pid, true); p != nil {
				now[pid] = p
			}
		}
	}
	return t.settle(now, thorough)
}

// Ended takes what wait(2) told of the top process, which covers the time
// since the last reading.
func (t *Tree) Ended(usage *syscall.Rusage) {
	micros := (usage.Utime.Nano() + usage.Stime.Nano()) / 1000
	final := counts{cpuMicros: micros, bytesRead: usage.Inblock * 512, bytesWritten: usage.Oublock * 512}
	for kind := range final {
		t.total[kind] = max(t.total[kind], final[kind]) // the total may also hold orphans
	}
	// ru_maxrss is one process's peak, so it is a floor under the total, once
	// mapped files are taken off.
	t.usage.Peak = max(t.usage.Peak, usage.Maxrss<<10-t.mostMapped)
	t.top = -1
}

// Name returns the name of a process, if it was in the last reading.
func (t *Tree) Name(pid int) (string, bool) {
	if p := t.processes[pid]; p != nil {
		return strings.ToValidUTF8(p.stat.Comm, "?"), true
	}
	return "", false
}

func (t *Tree) read(pid int, admit bool) *process {
	p := t.processes[pid]
	if p == nil {
		proc, err := t.root.process(pid)
		if err != nil {
			return nil
		}
		p = &process{proc: proc}
	}
	stat, err := p.proc.Stat()
	if err != nil {
		return nil
	}
	if p.stat.Starttime != stat.Starttime || p.stat.PID == 0 {
		if !admit {
			return nil
		}
		p = &process{proc: p.proc}
	}
	p.changed, p.stat = stat != p.stat, stat
	return p
}

func (t *Tree) settle(now map[int]*process, thorough bool) Usage {
	for pid, gone := range t.processes {
		if now[pid] != gone {
			t.bequeath(gone, now)
		}
	}
	t.processes = now
	t.usage.Processes, t.usage.Threads = 0, 0
	for _, p := range now {
		if p.changed || thorough {
			t.count(p)
			t.weigh(p)
		}
		if p.owedFor--; p.owedFor <= 0 {
			p.owed = counts{}
		}
		if p.stat.State != "Z" {
			t.usage.Processes++
			t.usage.Threads += p.stat.NumThreads
		}
	}
	t.addUpMemory()
	t.usage.CPUSeconds = float64(t.total[cpuMicros]) / 1e6
	t.usage.Read, t.usage.Written, t.usage.Moved = t.total[bytesRead], t.total[bytesWritten], t.total[bytesMoved]
	return t.usage
}

// bequeath charges an ended process to its nearest ancestor that still runs.
func (t *Tree) bequeath(gone *process, now map[int]*process) {
	pid := gone.stat.PPID
	for range len(t.processes) {
		heir := t.processes[pid]
		if heir == nil {
			return
		}
		if now[pid] == heir {
			for kind := range heir.owed {
				heir.owed[kind] += gone.counts[kind] + gone.owed[kind]
			}
			heir.owedFor = 2 // it may have been read just before it waited
			return
		}
		pid = heir.stat.PPID
	}
}

func (t *Tree) count(p *process) {
	now := p.counts
	now[cpuMicros] = (int64(p.stat.UTime+p.stat.STime) + int64(p.stat.CUTime+p.stat.CSTime)) * tickMicros
	if io, err := p.proc.IO(); err == nil {
		now[bytesRead], now[bytesWritten], now[bytesMoved] = int64(io.ReadBytes), int64(io.WriteBytes), int64(io.RChar+io.WChar)
	}
	for kind := range now {
		rise := max(now[kind]-p.counts[kind], 0)
		paid := min(rise, p.owed[kind])
		t.total[kind] += rise - paid
		p.owed[kind] -= paid
	}
	p.counts = now
}
