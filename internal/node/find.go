package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/internal/sched/oar"
	"github.com/jobgpumonitor/jgm/internal/sched/slurm"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	noUser = -1
	// looks is how often a process is looked at. A second look catches one that
	// was between its fork and its exec, or not yet in its cgroup.
	looks = 2
	// maxJobs bounds the jobs that are found by their environment, which any user can make up.
	maxJobs = 1024
	// scanPatience is how long a scan waits for the scheduler, or for one process.
	scanPatience = 3 * time.Second
)

// job is one job on this node.
type job struct {
	group *host.JobGroup // nil for one that was found by its processes
	uid   int
	new   bool // it began after the watcher did
	pids  []int
	scans int

	// placement has no ID while the job has not been identified.
	placement sched.Placement
	// guessed says that the placement is only what the cgroup's name tells.
	guessed bool
	// What it was given: cards by UUID or by index, and whether that is all.
	uuids    []string
	indices  []int
	complete bool

	asks, askedAt  int  // how often the scheduler was asked, and at which of the job's scans
	failed, waited bool // the last time
	answer         chan answer
}

// sighting is what is known of one process.
type sighting struct {
	job   *job
	looks int
	// described says that its environment, or an ancestor's, has been read.
	described bool
}

// finder finds jobs. It lists /proc at each scan, but reads only new processes.
type finder struct {
	root   host.Root
	opts   Options
	mounts *host.Mounts
	seen   map[int]*sighting
	jobs   map[string]*job
	scans  int
	named  []string // by opts.Jobs, at this scan

	hasGPUs func() bool
	warned  sync.Once
	ask     func(ctx context.Context, q question) answer
	asking  context.Context
	stop    context.CancelFunc
}

func newFinder(root host.Root, opts Options, hasGPUs func() bool) *finder {
	f := &finder{root: root, opts: opts, seen: map[int]*sighting{}, jobs: map[string]*job{}, hasGPUs: hasGPUs, ask: askScheduler}
	f.asking, f.stop = context.WithCancel(context.Background())
	return f
}

// scan returns the jobs that run now and have been identified.
func (f *finder) scan(ctx context.Context) []*job {
	if len(f.jobs) == 0 {
		f.mounts = new(f.root.Mounts()) // slurmd may mount them after we start
	}
	if f.opts.Jobs != nil {
		f.named = f.opts.Jobs()
	}
	for _, j := range f.jobs {
		j.pids = nil
	}
	seen := make(map[int]*sighting, len(f.seen))
	for _, pid := range f.root.PIDs() {
		if s := f.visit(pid, seen); s.job != nil {
			s.job.pids = append(s.job.pids, pid)
		}
	}
	f.seen = seen
	f.scans++

	for key, j := range f.jobs {
		if j.group != nil {
			j.pids = j.group.PIDs()
		}
		if j.scans++; len(j.pids) == 0 {
			delete(f.jobs, key)
		} else if f.wanted(j) {
			f.enquire(j)
		}
	}
	patience, cancel := context.WithTimeout(ctx, scanPatience)
	defer cancel()
	var found []*job
	for _, j := range f.jobs {
		f.await(patience, j)
		if j.placement.ID != "" && j.uid != noUser && f.wanted(j) && !f.shadow(j) {
			found = append(found, j)
		}
	}
	return found
}

// visit returns what is known of a process at this scan.
func (f *finder) visit(pid int, seen map[int]*sighting) *sighting {
	s := seen[pid]
	if s == nil {
		s = cmp.Or(f.seen[pid], &sighting{})
		if seen[pid] = s; s.looks < looks && !s.described {
			s.looks++
			f.look(pid, s, seen)
		}
	}
	return s
}

// look finds the job of a process: by its cgroup, else by its parent, else by its environment.
func (f *finder) look(pid int, s *sighting, seen map[int]*sighting) {
	cgroup, exists := f.mounts.Of(pid)
	if !exists {
		return
	}
	s.job = nil
	if group, ok := cgroup.Job(); ok {
		if key, ok := group.Key(); ok {
			s.job = f.job(key, &group)
		}
	}
	ppid, _ := f.root.Parent(pid)
	// The parent comes first, though its number may be higher once they have wrapped around.
	if parent := f.visit(ppid, seen); parent.described && (s.job == parent.job || s.job == nil && parent.job.group == nil) {
		// Its environment would only be the user's changes to the scheduler's.
		s.job, s.described = parent.job, true
		return
	}
	uid, ok := f.root.Owner(pid)
	if !ok || ppid == 2 { // a kernel thread
		return
	}
	if s.job != nil && s.job.uid == noUser && !isDaemon(uid) {
		s.job.uid = uid
	}
	p, getenv, ok := f.placement(pid)
	switch {
	case !ok:
		s.looks = looks
		return
	case p.Scheduler == schema.NoScheduler:
		return
	case isDaemon(uid) && (uid != 0 || p.User != "" && p.User != "root"):
		return // a prolog, an epilog or oarexec has the job's variables too
	case s.job != nil && !s.job.group.Is(p.Scheduler, p.NativeID):
		return // users can write their environment, but not their cgroup
	case s.job == nil && (p.Scheduler == slurm.Name && p.Node == "" || len(f.jobs) >= maxJobs):
		return // salloc's shell has the job's variables, and runs elsewhere
	case s.job == nil:
		s.job = f.job(fmt.Sprint(uid, " ", p.Node, " ", p.RunID()), nil)
	}
	s.described = true
	s.job.describe(p, uid, getenv)
}

// isDaemon reports whether schedulers run their own programs as this user.
func isDaemon(uid int) bool { return uid == 0 || host.UserName(uid) == oar.Name }

// placement reads a process's environment and the files named there. Either can
// block, when the process or the file is on a mount that hangs.
func (f *finder) placement(pid int) (sched.Placement, func(string) string, bool) {
	var getenv func(string) string
	read := make(chan sched.Placement, 1)
	go func() {
		env, _ := f.root.Environ(pid)
		getenv = lookupIn(env)
		read <- detect.FromEnv(getenv)
	}()
	select {
	case p := <-read:
		return p, getenv, true
	case <-time.After(scanPatience):
		return sched.Placement{}, nil, false
	}
}

func lookupIn(env []string) func(string) string {
	values := make(map[string]string, len(env))
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func (f *finder) job(key string, group *host.JobGroup) *job {
	j := f.jobs[key]
	if j == nil {
		j = &job{group: group, uid: noUser, new: f.scans > 0}
		if group != nil && group.UID != nil {
			j.uid = *group.UID
		}
		f.jobs[key] = j
	}
	return j
}

// describe takes what the environment of one of the job's tasks says.
func (j *job) describe(p sched.Placement, uid int, getenv func(string) string) {
	if j.uid == noUser {
		j.uid = uid
	}
	// A numbered step may have only a part of what the job has.
	whole := !sched.IsNumber(p.Step)
	if j.placement.ID == "" || j.guessed || whole && !j.complete {
		j.placement, j.guessed = p, false
	}
	j.complete = j.complete || whole
	for entry := range strings.SplitSeq(cmp.Or(getenv("CUDA_VISIBLE_DEVICES"), getenv("ROCR_VISIBLE_DEVICES")), ",") {
		if strings.HasPrefix(entry, "GPU-") || strings.HasPrefix(entry, "MIG-") {
			j.uuids = addOnce(j.uuids, entry)
		}
	}
	j.indices = addOnce(j.indices, p.GPUIndices...)
}

// node returns the scheduler's name for the node that the job is on, if known.
func (j *job) node() string {
	if j.group != nil && j.group.Node != "" {
		return j.group.Node
	}
	return j.placement.Node
}

// wanted reports whether the options may ask for the job.
func (f *finder) wanted(j *job) bool {
	if node := j.node(); f.opts.Node != "" && node != "" && node != f.opts.Node {
		return false
	}
	return f.opts.Jobs == nil || slices.ContainsFunc(f.named, func(id string) bool {
		if j.placement.ID == "" {
			return j.group.Is(j.group.Scheduler, id)
		}
		return id == j.placement.ID || id == j.placement.NativeID
	})
}

// shadow reports whether a job that was found by its processes is none: they
// have only the variables of one that has a cgroup, or are all the watcher's own.
func (f *finder) shadow(j *job) bool {
	if j.group != nil {
		return false
	}
	for _, other := range f.jobs {
		if other.group != nil && other.uid == j.uid && other.node() == j.node() && other.placement.RunID() == j.placement.RunID() {
			return true
		}
	}
	self := os.Getpid()
	return slices.Contains(j.pids, self) && !slices.ContainsFunc(j.pids, func(pid int) bool {
		return !slices.Contains(f.root.Lineage(pid), self) && !slices.Contains(f.root.Lineage(self), pid)
	})
}
