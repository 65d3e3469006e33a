package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/schema"
)

// batchBytes bounds both memory and what a kill makes the endpoint get twice.
const batchBytes = 256 << 10

// Forwarder ships every run of a directory, but for those that ship themselves.
type Forwarder struct {
	to     Destination
	client *client
	warn   func(error)

	follower atomic.Pointer[follow.Follower]
	// refused counts the lines that earlier followers gave up.
	refused atomic.Int64
	// claims counts the leases that are held.
	claims atomic.Int64

	mu sync.Mutex
	// holders has, for each run whose lease was refused, who had it at the first refusal.
	holders map[schema.RunID]state.Holder
	// blocked is why a run could not be claimed, unless a living job has it.
	blocked error
}

// New returns a forwarder that has not started.
func New(root string, e Endpoint, warn func(error)) *Forwarder {
	return &Forwarder{to: e.In(root), client: newClient(e, warn), warn: warn}
}

// Run ships until ctx ends, through any outage.
func (f *Forwarder) Run(ctx context.Context) {
	defer f.close()
	f.follow(ctx, f.warn).Run(ctx)
}

// Once ships what is there, trying until ctx ends. It is an error if anything is left.
func (f *Forwarder) Once(ctx context.Context) error {
	defer f.close()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	f.holders = map[schema.RunID]state.Holder{}
	f.client.failed = func(err error) {
		deadline, limited := ctx.Deadline()
		if status := statusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
			giveUp(err)
		} else if again := f.client.pace.notBefore; limited && again.After(deadline) {
			giveUp(fmt.Errorf("%w, and asks to be left alone until %s", err, again.Format(time.TimeOnly)))
		}
	}
	for {
		_ = f.setBlocked(nil)
		_, err := f.follow(ctx, f.warnOfData).Once(ctx)
		if ctx.Err() == nil && err != nil {
			return err
		}
		blocked := f.setBlocked(nil)
		if err == nil && blocked == nil {
			return nil
		}
		if _, held := errors.AsType[*state.HeldError](blocked); err == nil && !held {
			return blocked
		}
		if !pause(ctx, time.Second) {
			return f.whyLeft(context.Cause(ctx), cmp.Or(blocked, err))
		}
	}
}

func (f *Forwarder) whyLeft(stop, last error) error {
	switch failure := f.Progress().Error; {
	case statusOf(stop) != 0:
		return stop
	case failure != "":
		return errors.New(failure)
	case errors.Is(last, context.DeadlineExceeded), errors.Is(last, context.Canceled):
		return errors.New("there was not time for all of it")
	}
	return last
}

// warnOfData leaves out failed requests, the last of which Once returns.
func (f *Forwarder) warnOfData(err error) {
	if f.Progress().Error == "" {
		f.warn(err)
	}
}

// close gives the follower's readers a moment to release their leases, which
// other nodes would otherwise have to outwait.
func (f *Forwarder) close() {
	f.client.close()
	for limit := time.Now().Add(time.Second); f.claims.Load() > 0 && time.Now().Before(limit); {
		time.Sleep(5 * time.Millisecond)
	}
}

// Progress may be called at any time.
func (f *Forwarder) Progress() Progress {
	p := f.client.snapshot()
	if follower := f.follower.Load(); follower != nil {
		p.Rejected += f.refused.Load() + follower.Stats().RefusedLines
	}
	return p
}

func (f *Forwarder) follow(ctx context.Context, warn func(error)) *follow.Follower {
	var enlisted atomic.Bool
	var warned atomic.Int64
	follower := follow.New(follow.Config{
		Dirs: []string{f.to.root}, Store: f.to.store(), Sink: f.client, BatchBytes: batchBytes, Readers: 2, Warn: warn,
		Claim: func(run follow.Run) (func(), bool) {
			_, release, err := f.to.lease(run.ID).Take(ctx, rolePass)
			if held, ok := errors.AsType[*state.HeldError](err); ok {
				f.declined(run.ID, held)
				return nil, false
			}
			if err != nil {
				err = fmt.Errorf("cannot keep track of what is shipped: %w", err)
				_ = f.setBlocked(err)
				if now := time.Now().Unix(); f.holders == nil && now/60 != warned.Swap(now)/60 {
					warn(err)
				}
				return nil, false
			}
			if !enlisted.Swap(true) && f.to.enlist(ctx) != nil {
				enlisted.Store(false)
			}
			f.claims.Add(1)
			return func() {
				release()
				f.claims.Add(-1)
			}, true
		},
	})
	if earlier := f.follower.Swap(follower); earlier != nil {
		f.refused.Add(earlier.Stats().RefusedLines)
	}
	return follower
}

// declined notes that a run is left, unless its job is seen to renew the lease
// and so is alive to ship it.
func (f *Forwarder) declined(run schema.RunID, held *state.HeldError) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.holders == nil {
		return
	}
	before := f.holders[run]
	if before.Token != held.Token {
		before, f.holders[run] = held.Holder, held.Holder
	}
	if held.Role != roleJob || !held.Local() && held.Renewed.Equal(before.Renewed) {
		f.blocked = fmt.Errorf("run %s is %w", run, held)
	}
}

func (f *Forwarder) setBlocked(err error) (was error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	was, f.blocked = f.blocked, err
	return was
}
