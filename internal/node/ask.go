package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/internal/sched/slurm"
	"github.com/jobgpumonitor/jgm/schema"
)

// A question that failed is put again, after so many scans and so many times.
const (
	askAgainAfter = 20
	maxAsks       = 3
)

// question is what the scheduler is asked, once, about a job whose processes
// do not tell: they may not be read, or none has started on this node.
type question struct {
	scheduler, id, node string
	identity, cards     bool
}

type answer struct {
	placement sched.Placement
	guessed   bool
	indices   []int
	err       error
}

func (f *finder) enquire(j *job) {
	// A job that has just appeared is given a scan to start its script.
	again := j.failed && j.asks < maxAsks && j.scans >= j.askedAt+askAgainAfter
	if j.asks > 0 && !again || j.new && j.scans < 2 {
		return
	}
	hostname, _ := os.Hostname()
	short, _, _ := strings.Cut(hostname, ".")
	q := question{scheduler: j.placement.Scheduler, id: j.placement.NativeID, node: cmp.Or(j.node(), f.opts.Node, short)}
	if q.identity = j.placement.ID == "" || j.guessed; q.identity {
		q.scheduler, q.id = j.group.Scheduler, j.group.ID
	}
	// A monitor's own step is given all the job's cards.
	q.cards = q.scheduler == slurm.Name && !j.complete && !slices.Contains(j.pids, os.Getpid()) && f.hasGPUs()
	if q.id == "" || !q.identity && !q.cards {
		return
	}
	j.asks, j.askedAt, j.failed, j.waited, j.answer = j.asks+1, j.scans, false, false, make(chan answer, 1)
	go func(reply chan<- answer) { reply <- f.ask(f.asking, q) }(j.answer)
}

// await takes the answer about a job. Only the scan that asked waits for it.
func (f *finder) await(ctx context.Context, j *job) {
	if j.answer == nil || j.waited && len(j.answer) == 0 {
		return
	}
	if j.waited = true; len(j.answer) == 0 {
		select {
		case a := <-j.answer:
			j.answer <- a
		case <-ctx.Done():
			return
		}
	}
	a := <-j.answer
	j.answer, j.failed = nil, a.err != nil
	j.indices = addOnce(j.indices, a.indices...)
	if j.placement.ID == "" || j.guessed {
		j.placement, j.guessed = a.placement, a.guessed
	}
	if u, err := user.Lookup(a.placement.User); j.uid == noUser && err == nil {
		j.uid, _ = strconv.Atoi(u.Uid)
	}
	if a.err != nil && f.asking.Err() == nil {
		f.warned.Do(func() { f.opts.Warn(a.err) })
	}
}

func askScheduler(ctx context.Context, q question) answer {
	var a answer
	if q.cards {
		out, err := sched.Exec(0)(ctx, sched.Command{Name: "scontrol", Args: []string{"--details", "show", "job", q.id}})
		if a.indices = parseGPUIndices(out, q.id, q.node); err != nil {
			a.err = fmt.Errorf("cannot learn the GPUs of job %s, so idle ones will not show: %w", q.id, err)
		}
	}
	if !q.identity {
		return a
	}
	// Without an answer, the cgroup's number is still the id of most jobs.
	a.placement = sched.Placement{Scheduler: q.scheduler, Cluster: q.scheduler, ID: q.id, NativeID: q.id}
	if a.guessed = true; q.scheduler == slurm.Name {
		a.placement.Node = q.node
	}
	scheduler, err := detect.Open(q.scheduler, detect.Options{})
	var jobs []sched.Job
	if err == nil {
		jobs, err = scheduler.Job(ctx, q.id)
	}
	if err != nil {
		a.err = fmt.Errorf("cannot identify job %s: no process of it can be read (that takes root or CAP_SYS_PTRACE), and %w", q.id, err)
	}
	for _, j := range jobs {
		isPart := slices.ContainsFunc(j.Components, func(c sched.Component) bool { return c.NativeID == q.id })
		if j.State != schema.StatePending && (isPart || j.NativeID == q.id || len(jobs) == 1) {
			p := &a.placement
			a.guessed = false
			p.Cluster, p.ID, p.Restart, p.Name, p.User = j.Cluster, j.ID, j.Restart, j.Name, j.User
			if !isPart {
				p.NativeID = j.NativeID
			}
			if j.Nodes == 1 {
				p.NodeCPUs, p.NodeGPUs, p.NodeMemory = j.CPUs, j.GPUs, j.Memory
			}
		}
	}
	return a
}

// parseGPUIndices finds a job's cards on a node in scontrol's details, which
// have lines such as "Nodes=n[1-2] CPU_IDs=0-3 Mem=512 GRES=gpu:a100:2(IDX:0,3)".
// The id of an array or a heterogeneous job lists its other members too.
func parseGPUIndices(details, id, node string) []int {
	current := ""
	for line := range strings.Lines(details) {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if job, ok := strings.CutPrefix(fields[0], "JobId="); ok {
			current = job
		}
		list, ok := strings.CutPrefix(fields[0], "Nodes=")
		if !ok || current != id {
			continue
		}
		if hosts, _ := sched.ExpandHosts(list); !slices.Contains(hosts, node) {
			continue
		}
		var indices []int
		_, gres, _ := strings.Cut(fields[len(fields)-1], "=")
		for item := range strings.SplitSeq(gres, ")") {
			name, spans, ok := strings.Cut(item, "(IDX:")
			if name = name[strings.LastIndexByte(name, ',')+1:]; !ok || name != "gpu" && !strings.HasPrefix(name, "gpu:") {
				continue
			}
			numbers, _ := sched.ExpandHosts("g[" + spans + "]")
			for _, number := range numbers[:min(len(numbers), maxCards)] {
				if n, err := strconv.Atoi(strings.TrimPrefix(number, "g")); err == nil && n >= 0 {
					indices = addOnce(indices, n)
				}
			}
		}
		return indices
	}
	return nil
}
