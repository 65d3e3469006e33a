package forward

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// What the last pass may add to a job's exit: in all, and to find out whether
	// there is a network, the first time and after there was none.
	lastPass     = 3 * time.Second
	lastProbe    = time.Second
	hopefulProbe = 250 * time.Millisecond

	maxPushPause = 5 * time.Minute
	// holdOn is how long a running job waits for an endpoint that answers "not now".
	holdOn = 5 * time.Minute
)

// Push ships one run's files to the saved endpoint while the run goes on, and
// once more when finish closes; then it returns. Without a saved endpoint it
// returns at once. It prints nothing, and any number of a run's processes may
// call it: one ships for all. A root of "" is spool.Root(). It waits for
// storage, so call it in a goroutine that can be left behind.
func Push(ctx context.Context, root string, run schema.RunID, finish <-chan struct{}) error {
	saved, err := config.Load()
	if saved.URL == "" {
		return err
	}
	e, err := Choice{Saved: saved}.Endpoint()
	if err != nil {
		return err
	}
	if root == "" {
		root = spool.Root()
	}
	p := &pusher{to: e.In(root), run: run, client: newClient(e, func(error) {}), probeTime: lastProbe}
	defer p.client.close()

	running, stop := context.WithCancel(ctx)
	defer stop()
	ending, end := context.WithCancel(ctx)
	defer end()
	p.client.abort = ending
	go func() {
		select {
		case <-finish:
			stop()
			pause(ending, lastPass)
			end()
		case <-ending.Done():
		}
	}()
	for wait := time.Second; running.Err() == nil; {
		if p.whileRunning(running) {
			wait = time.Second
		}
		pause(running, wait+rand.N(wait/2))
		if wait = min(2*wait, maxPushPause); p.probeTime == lastProbe {
			wait = min(wait, leaseLife) // ready to take over
		}
	}
	return p.last(ending)
}

// pusher is one process of a job that ships its own files.
type pusher struct {
	to     Destination
	run    schema.RunID
	client *client
	// reached tells that the endpoint answered the last request.
	reached   bool
	probeTime time.Duration
}

// probe comes before the lease, so that a node without a network never keeps the agent from a run.
func (p *pusher) probe(ctx context.Context) (err error) {
	if p.reached {
		return nil
	}
	began := time.Now()
	for _, signal := range signals {
		if l := p.client.lines[signal]; l != nil && !p.reached && (err == nil || unknownPath(err)) {
			err = l.probe(ctx)
			p.reached = err == nil
		}
	}
	if p.reached {
		p.probeTime = lastProbe
	} else if ctx.Err() == nil || time.Since(began) > lastProbe {
		p.probeTime = hopefulProbe
	}
	return err
}

// whileRunning ships until ctx ends or a request fails, unless another process
// does. It reports whether anything was sent.
func (p *pusher) whileRunning(ctx context.Context) bool {
	lease := p.to.lease(p.run)
	if _, held := lease.Holder(); held || p.probe(ctx) != nil {
		return false
	}
	held, release, err := lease.Take(ctx, roleJob)
	if err != nil {
		return false
	}
	defer release()
	before := p.client.snapshot().Sent
	held, follower := p.follower(held, holdOn)
	follower.Run(held)
	return p.client.snapshot().Sent != before
}

// follower returns one that stops at a failure, with that as the context's cause.
// It bears with a busy endpoint for a while: the agent would fare no better, and
// a batch that is dropped between its signals is sent again whole.
func (p *pusher) follower(ctx context.Context, bear time.Duration) (context.Context, *follow.Follower) {
	ctx, fail := context.WithCancelCause(ctx)
	p.client.failed = func(err error) {
		if busy := statusOf(err) != 0 && transient(err); !busy || time.Since(p.client.snapshot().Sent) >= bear {
			p.reached = false
			fail(err)
		}
	}
	_ = p.to.enlist(ctx) // gc knows the saved endpoint anyway
	return ctx, follow.New(follow.Config{
		Dirs: []string{p.to.root}, Only: &p.run, Store: p.to.store(), Sink: p.client, BatchBytes: batchBytes / 2, Readers: 1,
	})
}

// last makes sure that a pass over the run begins after this process's last
// write: its own, one by whoever takes the lease from now on, or the last pass
// of a process that still runs.
func (p *pusher) last(ctx context.Context) error {
	lease := p.to.lease(p.run)
	earlier, _ := lease.Holder()
	for {
		holder, held := lease.Holder()
		if held && (holder.Role == roleJob || holder.Token != earlier.Token) {
			return nil
		}
		if !held {
			if err := p.lastPass(ctx, lease); !errors.As(err, new(*state.HeldError)) {
				return err
			}
		}
		if !pause(ctx, 20*time.Millisecond+rand.N(80*time.Millisecond)) {
			return ctx.Err()
		}
	}
}

func (p *pusher) lastPass(ctx context.Context, lease state.Lease) error {
	probing, cancel := context.WithTimeout(ctx, p.probeTime)
	defer cancel()
	if err := p.probe(probing); err != nil {
		return err
	}
	held, release, err := lease.Take(ctx, rolePass)
	if err != nil {
		return err
	}
	defer release()
	held, follower := p.follower(held, 0)
	if left, err := follower.Once(held); left {
		return cmp.Or(context.Cause(held), err)
	}
	return nil
}
