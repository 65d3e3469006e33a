// Package agent watches, ships and notifies for one user who has no admin to do
// it, and keeps itself alive through cron or systemd.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/forward"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/internal/version"
)

const (
	// leaseLife outlasts a file server's hiccup. It is also how long another
	// login node waits after this one has crashed.
	leaseLife = 2 * time.Minute
	// checkEvery is how often the agent looks for new settings and for its own removal.
	checkEvery = 2 * time.Second
	// stopWait is how long the agent waits for a directory that hangs when it is told to stop.
	stopWait = 5 * time.Second

	// Three followers read at once, and share the agent's 30 MB.
	batchBytes = 64 << 10
	readers    = 1
)

// ErrStopped tells that the agent's installation has been removed.
var ErrStopped = errors.New("the agent has been stopped")

// The holders of the agent's lease.
const (
	roleInstalled  = "installed"
	roleForeground = "foreground"
)

// Options say what an agent does.
type Options struct {
	Root string
	// Interval is the time between polls of the scheduler; 0 is the default.
	Interval time.Duration
	Log      Log
	// Installed, if set, ends the agent when it is removed or replaced.
	Installed *Installation
}

func lease(root string) state.Lease {
	return state.Lease{Path: state.In(root, "agent").Path("lease"), Life: leaseLife}
}

// Thrift fits the Go runtime to a login node, where it would otherwise keep
// threads and caches for each of a hundred cores.
func Thrift() {
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2))
	debug.SetGCPercent(30)
}

// Run is the directory's one agent, until ctx ends. If there is another, the
// error is a *state.HeldError.
func Run(ctx context.Context, o Options) error {
	return LeaveIfHung(ctx, nil, func() error {
		role := roleForeground
		if o.Installed != nil {
			role = roleInstalled
		}
		for lost := (time.Time{}); ; {
			// A directory that has vanished gets a while to return.
			if time.Since(lost) > leaseLife {
				if err := os.MkdirAll(o.Root, 0o700); err != nil {
					return err
				}
			}
			held, release, err := lease(o.Root).Take(ctx, role)
			if _, taken := errors.AsType[*state.HeldError](err); taken || err != nil && lost.IsZero() {
				return err
			}
			if err == nil {
				err = o.serve(held)
				_ = state.In(o.Root, "agent").Delete(ctx, activityFile) // the next agent writes its own
				release()
				if !errors.Is(err, state.ErrLost) {
					return err
				}
				lost = time.Now()
				o.Log.Say("lost the lease on " + o.Root + "; waiting to get it back")
			}
			if !pause(ctx, checkEvery) {
				return nil
			}
			if stop, err := o.Installed.revoked(); stop {
				return err
			}
		}
	})
}

// LeaveIfHung runs work, and returns hung if that goes on for long after ctx has ended.
func LeaveIfHung(ctx context.Context, hung error, work func() error) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(stopWait):
		return hung
	}
}

// serve runs the agent's parts, and starts them anew when the settings change.
func (o Options) serve(ctx context.Context) error {
	o.Log.Say("jgm " + version.Version + " started as the agent of " + o.Root)
	var current *parts
	defer func() { current.stop() }()
	for complaint := ""; ; {
		saved, err := config.Load()
		if err != nil && err.Error() != complaint {
			complaint = err.Error()
			o.Log.Warn(err)
		}
		// A file that cannot be read, or is half edited, changes nothing.
		if current == nil || err == nil && !reflect.DeepEqual(saved, current.saved) {
			current.stop()
			current = o.start(ctx, saved)
		}
		current.report(ctx, err)
		if !pause(ctx, checkEvery) {
			if err := context.Cause(ctx); errors.Is(err, state.ErrLost) {
				return err
			}
			return nil
		}
		if stop, err := o.Installed.revoked(); stop {
			o.Log.Say("stopped, as it was removed or installed anew")
			return err
		}
	}
}

// parts is what runs under one version of the settings.
type parts struct {
	Options
	saved  config.Config
	cancel context.CancelFunc
	done   sync.WaitGroup

	forwarder *forward.Forwarder
	messenger *messenger

	mu       sync.Mutex
	activity Activity
	reported []byte
}

func (o Options) start(ctx context.Context, saved config.Config) *parts {
	p := &parts{Options: o, saved: saved, activity: Activity{Version: version.Version}}
	ctx, p.cancel = context.WithCancel(ctx)

	if w, err := NewWatch(WatchOptions{Root: o.Root, Interval: o.Interval, Saved: saved, Warn: p.warn}); err != nil {
		p.warn(err)
	} else {
		p.activity.Scheduler = w.Scheduler()
		p.done.Go(func() {
			if err := w.Run(ctx); err != nil {
				p.warn(err)
			}
		})
	}

	// Jobs ship to the saved endpoint, and the agent must pick up after them.
	choice := forward.Choice{Saved: saved}
	if saved.URL == "" {
		choice.Getenv = os.Getenv
	}
	if e, err := choice.Endpoint(); err == nil {
		p.forwarder, p.activity.Endpoint = forward.New(o.Root, e, o.Log.Warn), e.String()
		p.done.Go(func() { p.forwarder.Run(ctx) })
	} else if !errors.Is(err, forward.ErrNoEndpoint) {
		p.warn(fmt.Errorf("cannot ship: %w", err))
	}

	if p.messenger = newMessenger(o, saved, p.warn); p.messenger != nil {
		p.activity.Channels = p.messenger.names()
		p.done.Go(func() { p.messenger.run(ctx) })
	}
	return p
}

func (p *parts) warn(err error) {
	p.Log.Warn(err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.activity.Warning, p.activity.Warned = err.Error(), time.Now()
}

func (p *parts) stop() {
	if p != nil {
		p.cancel()
		p.done.Wait()
	}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
