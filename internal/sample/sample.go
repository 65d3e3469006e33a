// Package sample turns one job's usage on one node into OpenTelemetry
// instruments. Any number of samplers may run in a job: they elect one for its
// cgroup and one for each card, so that nothing is counted twice.
package sample

import (
	"cmp"
	"context"
	"os"
	"sync"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// Target is what to sample.
type Target struct {
	Run schema.RunID
	// Job is what the scheduler gave, as detect.FromEnv finds it.
	Job sched.Placement
	// PID is the wrapped command, and Env its environment.
	PID int
	Env []string
	// Dirs are the directories whose free space is watched.
	Dirs []string
	// Interval is about how often Sample will be called; 10 s if zero.
	Interval time.Duration
	// Outside is set in place of PID and Env for a job that is not wrapped.
	Outside *Outside
}

// Outside describes a job to a sampler that is no part of it.
type Outside struct {
	Role Role
	UID  int
	// Group is the job's cgroup, if it has one.
	Group *host.JobGroup
	// New says that no sampler can have seen the job before, so all its CPU time counts.
	New bool
	// Look is called once in each Sample.
	Look func() View
}

// View is a job and its node's cards at one moment.
type View struct {
	PIDs []int
	// Cards is a reading of all cards, and Allocated names the job's in the
	// form of JGM_GPUS.
	Cards     []gpu.Card
	Allocated string
}

// Role ranks samplers. Each stands back where one of a lower number samples.
type Role int

// The roles.
const (
	Wrapper Role = iota
	Monitor
	Site
)

// Snapshot is the latest reading, whichever sampler was elected to record it.
// It covers the command's process tree or, from outside, the job. Nil is not
// measured.
type Snapshot struct {
	Time time.Time `json:"time"`
	// CPUSeconds and IOBytes never fall. IOBytes counts all reads and writes,
	// also of pipes and the page cache.
	CPUSeconds float64 `json:"cpu_seconds"`
	IOBytes    int64   `json:"io_bytes"`
	// JobCPUSeconds is the time of the job's cgroup on this node, which has the
	// steps that a wrapped srun only waits for.
	JobCPUSeconds *float64 `json:"job_cpu_seconds,omitempty"`
	CPULimit      *float64 `json:"cpu_limit,omitempty"`
	Memory        *int64   `json:"memory_bytes,omitempty"`
	MemoryPeak    *int64   `json:"memory_peak_bytes,omitempty"`
	MemoryLimit   *int64   `json:"memory_limit_bytes,omitempty"`
	// OOMKills counts from New, in the command's own cgroup and the one that limits it.
	OOMKills *int64 `json:"oom_kills,omitempty"`
	// GPUs are the job's cards, without their processes. Where another wrapper
	// reads them, they are up to one of its intervals old.
	GPUs []gpu.Card `json:"gpus,omitempty"`
	// Elected says that this sampler records the job's processes.
	Elected bool `json:"elected"`
}

const (
	// warmUpDelay keeps a very short command from starting any program.
	warmUpDelay = 100 * time.Millisecond
	// Figures that change slowly go into every sixth sample, and into enough
	// for Prometheus, which forgets a series after five minutes.
	slowEvery  = 6
	slowAtMost = 270 * time.Second
)

// Sampler samples one target. Its methods are safe for concurrent use.
type Sampler struct {
	target Target
	points points
	// turn is held by the goroutine that reads, which alone uses what follows.
	turn      chan struct{}
	processes *processes
	cards     *cards
	disks     disks
	last      time.Time
	lastSlow  time.Time
	sinceSlow int

	life        context.Context
	end         context.CancelFunc
	endWarmUp   context.CancelFunc
	warmUpTimer *time.Timer

	mu     sync.Mutex
	latest Snapshot
	exit   *syscall.Rusage
}

// round is one reading.
type round struct {
	out  *batch
	snap Snapshot
	view *View // from outside
	// slow asks for all figures, and final says that the command has ended.
	slow, final bool
	// warmUp marks the reading that only notes where counters stand.
	warmUp bool
}

// New starts a sampler whose instruments are made on meter. It does not block.
func New(meter metric.Meter, target Target) *Sampler {
	target.Interval = cmp.Or(target.Interval, 10*time.Second)
	s := &Sampler{target: target, turn: make(chan struct{}, 1), disks: disks{dirs: target.Dirs}}
	s.life, s.end = context.WithCancel(context.Background())
	warmUp, endWarmUp := context.WithCancel(s.life)
	s.endWarmUp = endWarmUp
	s.turn <- struct{}{}
	go func() {
		defer func() { <-s.turn }()
		s.processes = newProcesses(host.System, &s.target)
		s.cards = newCards(&s.target, s.processes)
		s.points.register(meter)
	}()
	s.warmUpTimer = time.AfterFunc(warmUpDelay, func() { s.warmUp(warmUp) })
	if target.Outside != nil {
		s.warmUpTimer.Stop()
	}
	return s
}

// warmUp starts the driver and notes where its counters stand.
func (s *Sampler) warmUp(ctx context.Context) {
	if !s.take(ctx) {
		return
	}
	defer func() { <-s.turn }()
	if s.processes.tree.Follow(s.target.PID, true).Processes > 0 {
		s.cards.sample(ctx, &round{out: &batch{}, slow: true, warmUp: true}, time.Hour)
	}
}

func (s *Sampler) take(ctx context.Context) bool {
	select {
	case s.turn <- struct{}{}:
		if ctx.Err() == nil && s.life.Err() == nil {
			return true
		}
		<-s.turn
	case <-ctx.Done():
	}
	return false
}

// Exited hands over what wait(2) told of the command. Called before the last
// Sample, it makes CPU time, I/O and peak memory cover the command's last moments.
func (s *Sampler) Exited(usage *syscall.Rusage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exit = usage
}

// Sample takes a reading, which the meter's next collection reports, once. When
// ctx ends first, it returns what has been read by then.
func (s *Sampler) Sample(ctx context.Context) Snapshot {
	s.endWarmUp()
	if s.take(ctx) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer func() { <-s.turn }()
			s.read(ctx)
		}()
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

func (s *Sampler) read(ctx context.Context) {
	now := time.Now()
	r := &round{out: &batch{}, snap: Snapshot{Time: now}}
	r.slow = s.lastSlow.IsZero() || s.sinceSlow+1 >= slowEvery || now.Sub(s.lastSlow)+now.Sub(s.last) > slowAtMost
	if s.target.Outside != nil {
		r.view = new(s.target.Outside.Look())
	}
	s.mu.Lock()
	exit := s.exit
	s.mu.Unlock()

	s.processes.sample(r, exit)
	s.points.replace(r.out)
	s.publish(r.snap)
	if s.last, s.sinceSlow = now, s.sinceSlow+1; r.slow {
		s.lastSlow, s.sinceSlow = now, 0
	}

	// What can hang comes last, and within a part of the time that is left.
	share := func(most time.Duration) time.Duration {
		if deadline, ok := ctx.Deadline(); ok {
			return min(most, time.Until(deadline)*2/3)
		}
		return most
	}
	r.out = &batch{}
	s.cards.sample(ctx, r, share(2*time.Second))
	if r.snap.Elected {
		s.disks.sample(r, share(250*time.Millisecond))
	}
	s.points.extend(r.out)
	s.publish(r.snap)
}

func (s *Sampler) publish(snap Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = snap
}

// Close gives up what the sampler was elected for and stops its programs. It
// does not wait for a reading that is stuck.
func (s *Sampler) Close() {
	if s.life.Err() != nil {
		return
	}
	s.end()
	s.warmUpTimer.Stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.turn <- struct{}{}
		defer func() { <-s.turn }()
		s.cards.close()
		s.processes.seat.close()
	}()
	select {
	case <-done:
	case <-time.After(100 * time.Millisecond):
	}
}

// uid returns the job's owner.
func (t *Target) uid() int {
	if t.Outside != nil {
		return t.Outside.UID
	}
	return os.Geteuid()
}

func (t *Target) scheduled() bool {
	return t.Job.Scheduler != "" && t.Job.Scheduler != schema.NoScheduler
}
