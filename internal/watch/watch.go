// Package watch joins the runs that a follower reads with what the scheduler
// says of them, and derives what no job can say of itself: scheduler states,
// alerts, verdicts, the spans that complete a trace, and the output of jobs
// that nobody wrapped. Each is derived once, across restarts.
package watch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// DefaultInterval is the time between polls of the scheduler.
const DefaultInterval = 30 * time.Second

// Config says what to watch and where the results go.
type Config struct {
	// Follow names the directories and the store; its Observe is the watcher's.
	// Unless WriteTo is set its Sink gets derived records too, and must then
	// take two calls at a time. With UserName set, a run is joined with a job
	// only if the job's user owns its directory.
	Follow follow.Config
	// WriteTo, if set, is a directory into whose runs derived records are
	// written. It should be among those followed: what is found there is not
	// derived again.
	WriteTo string

	// Scheduler may be nil.
	Scheduler sched.Scheduler
	Filter    sched.Filter
	Interval  time.Duration
	// Tail has the output files of unwrapped jobs read.
	Tail bool
	// Metrics has each poll's queue, nodes, partitions and reservations sent
	// to the Sink, and NodeSeries adds series for each node to the sums.
	Metrics, NodeSeries bool

	// Thresholds are the defaults when left zero.
	Thresholds story.Thresholds
}

// Watcher watches. It is good for one call of Run or Once.
type Watcher struct {
	cfg      Config
	follower *follow.Follower
	// once is set when nothing can be left for later.
	once bool

	// These belong to the goroutine that ticks. Only index.Since is read by others.
	index  index
	poller poller
	tails  tails

	mu   sync.Mutex
	runs map[runKey]*run
}

// runKey tells runs apart. Anyone can make a directory with any job's id, so
// where owners count the user is part of it.
type runKey struct {
	user string
	id   schema.RunID
}

// New returns a watcher that has not started.
func New(cfg Config) *Watcher {
	cfg.Interval = cmp.Or(cfg.Interval, DefaultInterval)
	cfg.Follow.Poll = cmp.Or(cfg.Follow.Poll, follow.DefaultPoll)
	if cfg.Follow.Warn == nil {
		cfg.Follow.Warn = func(error) {}
	}
	w := &Watcher{cfg: cfg, runs: map[runKey]*run{}}
	// Of several shards the first derives for all: a verdict needs the files and the scheduler in one place.
	if cfg.Follow.Shard.Index == 0 {
		cfg.Follow.Observe = w.observe
	}
	w.follower = follow.New(cfg.Follow)
	return w
}

// Stats returns the follower's. It may be called at any time.
func (w *Watcher) Stats() follow.Stats { return w.follower.Stats() }

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	if w.cfg.Follow.Shard.Index != 0 {
		w.follower.Run(ctx)
		return
	}
	if w.retry(ctx, func() error { return w.restore(ctx) }) != nil {
		return
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { w.follower.Run(ctx) })

	answers := make(chan *answer, 1)
	ticker := time.NewTicker(w.cfg.Follow.Poll)
	defer ticker.Stop()
	for asking := false; ; {
		if w.cfg.Scheduler != nil && !asking && time.Since(w.poller.asked) >= w.cfg.Interval-w.cfg.Follow.Poll/2 {
			asking = true
			q := w.question()
			wg.Go(func() { answers <- w.ask(ctx, q) })
		}
		select {
		case <-ctx.Done():
			return
		case a := <-answers:
			asking = false
			w.hear(ctx, a)
		case <-ticker.C:
		}
		w.tick(ctx)
	}
}

// Once reads the directories, polls the scheduler once, and derives all that
// follows. Its error is the scheduler's, or the reason why ctx ended first.
func (w *Watcher) Once(ctx context.Context) error {
	const poll = 20 * time.Millisecond
	cfg := w.cfg.Follow
	cfg.Observe, cfg.Poll, cfg.Sink, cfg.Claim = w.observe, poll, nil, nil
	// Cursors mean delivery where there is a sink, so this reading stores none.
	if w.cfg.Follow.Sink != nil {
		cfg.Store = readOnly{cfg.Store}
	}
	w.follower, w.once = follow.New(cfg), true
	if err := w.restore(ctx); err != nil {
		return err
	}
	following, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { w.follower.Run(following) })
	settle := func() {
		for began := time.Now(); ctx.Err() == nil; time.Sleep(poll) {
			listed := w.follower.Listed("").After(began)
			if waiting := w.tick(ctx); listed && !waiting {
				return
			}
		}
	}
	settle()
	var err error
	if w.cfg.Scheduler != nil {
		a := w.ask(ctx, w.question())
		w.hear(ctx, a)
		err = a.queueErr
		settle()
	}
	stop()
	wg.Wait()
	if ctx.Err() != nil {
		return cmp.Or(w.poller.failure, ctx.Err())
	}
	if w.cfg.Follow.Sink != nil {
		_, followErr := follow.New(w.cfg.Follow).Once(ctx)
		err = cmp.Or(err, followErr)
	}
	return err
}

type readOnly struct{ follow.Store }

func (readOnly) Put(context.Context, map[follow.Key][]byte) error { return nil }

func (w *Watcher) keyOf(user string, id schema.RunID) runKey {
	if w.cfg.Follow.UserName == nil {
		user = ""
	}
	return runKey{user, id}
}

func (w *Watcher) snapshot() []*run {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.AppendSeq(make([]*run, 0, len(w.runs)), maps.Values(w.runs))
}

// tick derives what is due for every run. It reports whether any waits for its files.
func (w *Watcher) tick(ctx context.Context) (waiting bool) {
	runs := w.snapshot()
	t := tick{w: w, now: time.Now(), listed: map[string]time.Time{}}
	// Telling a story costs, so the more runs there are the less often it is done.
	t.pace = min(max(2*w.cfg.Follow.Poll, time.Duration(len(runs))*5*time.Millisecond), 15*w.cfg.Follow.Poll)
	for _, r := range runs {
		r.mu.Lock()
		t.step(r)
		r.mu.Unlock()
		if t.out.full() && w.flush(ctx, &t.out) != nil {
			return true
		}
	}
	w.tails.start(t.toTail)
	if w.flush(ctx, &t.out) != nil {
		return true
	}
	w.saveIndex(ctx)
	return t.waiting
}

// retry calls op until it succeeds or ctx ends.
func (w *Watcher) retry(ctx context.Context, op func() error) error {
	for wait := w.cfg.Follow.Poll / 20; ; wait = min(2*wait, 15*w.cfg.Follow.Poll) {
		err := op()
		if err == nil || ctx.Err() != nil {
			return err
		}
		w.warn(err)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(wait):
		}
	}
}

// warn passes on trouble, but not the same twice in ten minutes.
func (w *Watcher) warn(err error) {
	p := &w.poller
	if p.failure == nil || p.failure.Error() != err.Error() || time.Since(p.warned) > 10*time.Minute {
		p.failure, p.warned = err, time.Now()
		w.cfg.Follow.Warn(err)
	}
}
