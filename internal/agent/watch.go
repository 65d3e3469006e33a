package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/internal/watch"
	"github.com/jobgpumonitor/jgm/schema"
)

// WatchOptions say whose jobs to watch, and where to write of them.
type WatchOptions struct {
	Root string
	// User is the caller's own name unless set, and counts for nothing with AllUsers.
	User     string
	AllUsers bool
	Interval time.Duration
	Saved    config.Config
	Warn     func(error)
}

// Watch writes the scheduler's records, alerts and verdicts into a directory's
// runs. For the same users, one process at a time does.
type Watch struct {
	root   string
	config watch.Config
	lease  state.Lease
}

// Me returns the caller's user name.
func Me() string { return host.UserName(os.Getuid()) }

// openScheduler returns this machine's scheduler, or nil if it has none.
func openScheduler(saved config.Config) (sched.Scheduler, error) {
	s, err := detect.Open(detect.Auto, detect.Options{Cluster: saved.ClusterName("")})
	if errors.Is(err, sched.ErrNoScheduler) {
		return nil, nil
	}
	return s, err
}

// NewWatch finds the scheduler. Without one, alerts and verdicts come from the files alone.
func NewWatch(o WatchOptions) (*Watch, error) {
	scheduler, err := openScheduler(o.Saved)
	if err != nil {
		return nil, err
	}
	thresholds, err := o.Saved.Thresholds()
	if err != nil {
		o.Warn(fmt.Errorf("%w; using the defaults", err))
	}
	// A watermark is good only for the users that were asked about.
	filter, dir := sched.Filter{}, state.In(o.Root, "watch", "all")
	if !o.AllUsers {
		filter.User = cmp.Or(o.User, Me())
		dir = state.In(o.Root, "watch", "user+"+schema.Escape(filter.User))
	}
	return &Watch{
		root:  o.Root,
		lease: state.Lease{Path: dir.Path("lease"), Life: leaseLife},
		config: watch.Config{
			Follow:  follow.Config{Dirs: []string{o.Root}, Store: state.Store{Dir: dir}, Warn: o.Warn, BatchBytes: batchBytes, Readers: readers},
			WriteTo: o.Root, Scheduler: scheduler, Filter: filter, Interval: o.Interval, Thresholds: thresholds,
			// Other people's output is not ours to copy.
			Tail: filter.User == Me(),
		},
	}, nil
}

// Scheduler returns the scheduler's name, or schema.NoScheduler.
func (w *Watch) Scheduler() string {
	if w.config.Scheduler == nil {
		return schema.NoScheduler
	}
	return w.config.Scheduler.Name()
}

// Once polls once. If another process is watching, the error is a *state.HeldError.
func (w *Watch) Once(ctx context.Context) error {
	return LeaveIfHung(ctx, errors.New(w.root+" does not answer"), func() error {
		if err := os.MkdirAll(w.root, 0o700); err != nil {
			return err
		}
		held, release, err := w.lease.Take(ctx, "once")
		if err != nil {
			return err
		}
		defer release()
		return watch.New(w.config).Once(held)
	})
}

// Run watches until ctx ends, standing by while another process does.
func (w *Watch) Run(ctx context.Context) error {
	return LeaveIfHung(ctx, nil, func() error {
		if err := os.MkdirAll(w.root, 0o700); err != nil {
			return err
		}
		for complaint := ""; ; {
			if held, release, err := w.lease.Take(ctx, "watcher"); err == nil {
				watch.New(w.config).Run(held)
				release()
			} else if err.Error() != complaint {
				complaint = err.Error()
				w.config.Follow.Warn(fmt.Errorf("waiting to watch %s: %w", w.root, err))
			}
			if !pause(ctx, checkEvery) {
				return nil
			}
		}
	})
}
