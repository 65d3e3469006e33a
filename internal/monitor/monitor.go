// Package monitor samples running jobs from outside, through a jgm on each of
// their nodes, and opens a way into them.
package monitor

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// Options say what to monitor, and how.
type Options struct {
	Selection
	// Me is the caller's user name. Only ssh leads to another's jobs.
	Me       string
	Via      Via
	Interval time.Duration
	// Duration, if not zero, is when to stop at the latest.
	Duration time.Duration
	// Root is the jgm directory that the samples are written to.
	Root string
	// Notify is told once of each problem, by one goroutine at a time.
	Notify func(string)
}

// Monitor follows the selected jobs as they come and go.
type Monitor struct {
	opts      Options
	scheduler sched.Scheduler
	via       Via // resolved
	board     *board
	masker    *mask.Masker

	sessions map[sessionKey]*session
	running  sync.WaitGroup
	dialing  chan struct{}
}

// maxDialing keeps a large array from sending the controller all its steps at once.
const maxDialing = 32

// New checks the options against the scheduler. It connects to no node yet.
func New(ctx context.Context, scheduler sched.Scheduler, opts Options) (*Monitor, error) {
	via, err := opts.Via.Resolve(ctx, scheduler.Name())
	if err != nil {
		return nil, err
	}
	if err := opts.check(ctx, scheduler); err != nil {
		return nil, err
	}
	return &Monitor{
		opts: opts, scheduler: scheduler, via: via, board: newBoard(opts.Interval, opts.Notify), masker: mask.New(nil, nil),
		sessions: map[sessionKey]*session{}, dialing: make(chan struct{}, maxDialing),
	}, nil
}

// Status returns the latest of every job and node. It may be called during Run.
func (m *Monitor) Status() Status { return m.board.status(time.Now()) }

// Runs returns the runs that have been sampled.
func (m *Monitor) Runs() []schema.RunID { return m.board.sampled() }

// Run monitors until ctx or the duration ends, or no job is left to wait for.
// It fails only if the scheduler cannot be asked at the start.
func (m *Monitor) Run(ctx context.Context) error {
	defer m.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if m.opts.Duration > 0 {
		defer time.AfterFunc(m.opts.Duration, cancel).Stop()
	}
	// The scheduler is shared by everyone, so it is asked less often than the nodes.
	ticker := time.NewTicker(min(max(2*m.opts.Interval, 2*time.Second), 30*time.Second))
	defer ticker.Stop()
	expectMore := len(m.opts.Jobs) == 0
	for first := true; ; first = false {
		listing, err := m.scheduler.Queue(ctx, sched.Filter{User: m.opts.User})
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && first:
			return err
		case err != nil:
			m.board.setProblem("scheduler", fmt.Sprintf("the scheduler does not answer, so new jobs are not taken up: %v", err))
		default:
			m.board.setProblem("scheduler", "")
			live := m.follow(ctx, listing)
			if live == 0 && !expectMore && listing.Unreadable == 0 {
				return nil
			}
			expectMore = expectMore && (live == 0 || m.opts.Duration > 0)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

// follow makes the sessions match the queue, and returns how many of the
// selected jobs wait or run.
func (m *Monitor) follow(ctx context.Context, listing sched.Listing) (live int) {
	wanted, waiting := map[sessionKey][]target{}, 0
	var all []target
	for i := range listing.Jobs {
		job := &listing.Jobs[i]
		n := m.opts.count(job)
		if n == 0 || job.State == schema.StateEnded {
			continue
		}
		if live += n; job.State != schema.StateRunning {
			waiting += n
			continue
		}
		posts, err := posts(job)
		if err != nil {
			m.board.setProblem(job.ID, err.Error())
		}
		for _, p := range posts {
			t := target{p, job.RunID(), m.masker.Text(job.Name), pauseOf(job)}
			key := sessionKey{m.via, p}
			if m.via == SSH || m.opts.Via == Auto && (job.User != m.opts.Me || m.board.crowded(t)) {
				key = sessionKey{SSH, post{node: p.node}}
			}
			wanted[key], all = append(wanted[key], t), append(all, t)
		}
	}
	m.board.setJobs(all, waiting)

	for key, s := range m.sessions {
		if wanted[key] == nil {
			s.stop()
			delete(m.sessions, key)
		}
	}
	for key, targets := range wanted {
		if s := m.sessions[key]; s != nil {
			s.want(targets)
		} else {
			m.sessions[key] = m.startSession(ctx, key, targets)
		}
	}
	return live
}
