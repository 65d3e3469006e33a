package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/forward"
	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/retain"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/internal/watch"
	"github.com/jobgpumonitor/jgm/schema"
)

// abandoned is the silence after which a run that never said it ended is taken to have.
const abandoned = 7 * 24 * time.Hour

// CollectOptions say which runs Collect removes.
type CollectOptions struct {
	OlderThan time.Duration
	// Unshipped allows the removal of what an endpoint has yet to get.
	Unshipped bool
	DryRun    bool
}

// Collect removes a directory's old, finished runs.
func Collect(ctx context.Context, root string, o CollectOptions) (retain.Report, error) {
	saved, err := config.Load()
	if err != nil {
		return retain.Report{}, err
	}
	var owed []forward.Destination
	if !o.Unshipped {
		if owed, err = destinations(ctx, root, saved); err != nil {
			return retain.Report{}, fmt.Errorf("cannot tell what is shipped: %w", err)
		}
	}
	now, q := time.Now(), askQueue(ctx, saved)
	return retain.Apply(ctx, root, retain.Policy{
		Before: now.Add(-o.OlderThan), DryRun: o.DryRun,
		Keep: func(id schema.RunID, written time.Time) string {
			if !q.finished(root, id, now.Sub(written)) {
				return "not finished"
			}
			for _, to := range owed {
				if left, err := to.Unshipped(ctx, id); err != nil {
					return "cannot tell if it is shipped: " + err.Error()
				} else if left > 0 {
					return view.Bytes(left) + " not shipped to " + to.Name
				}
			}
			return ""
		},
		Expired: func(kind string, value []byte) bool { return kind != watch.KindDerived || watch.Expired(value, now) },
	})
}

// destinations lists those that were ever shipped to, and those that would be now.
func destinations(ctx context.Context, root string, saved config.Config) ([]forward.Destination, error) {
	all, err := forward.Destinations(ctx, root)
	if err != nil {
		return nil, err
	}
	for _, choice := range []forward.Choice{{Saved: saved}, {Getenv: os.Getenv}} {
		if e, err := choice.Endpoint(); err == nil {
			all = append(all, e.In(root))
		} else if choice.Getenv == nil && !errors.Is(err, forward.ErrNoEndpoint) {
			return nil, err
		}
	}
	return all, nil
}

// queue is the jobs that wait or run. Its cluster is empty if that is not known.
type queue struct {
	cluster string
	live    map[string]bool
}

func askQueue(ctx context.Context, saved config.Config) queue {
	scheduler, _ := openScheduler(saved)
	if scheduler == nil {
		return queue{}
	}
	cluster, errCluster := scheduler.Cluster(ctx)
	listing, err := scheduler.Queue(ctx, sched.Filter{})
	if errCluster != nil || err != nil || listing.Unreadable > 0 {
		return queue{}
	}
	q := queue{cluster, map[string]bool{}}
	for i := range listing.Jobs {
		if job := &listing.Jobs[i]; job.State != schema.StateEnded {
			for task := range job.Unfold() {
				q.live[task.ID] = true
			}
		}
	}
	return q
}

func (q queue) finished(root string, id schema.RunID, quiet time.Duration) bool {
	asked := id.Cluster == q.cluster
	if asked && q.live[id.Job] {
		return false
	}
	if quiet > abandoned && (asked || id.Cluster == schema.LocalCluster) {
		return true
	}
	run, err := runs.LoadFolder(spool.RunDir(root, id), story.Options{}, time.Now())
	if err == nil && run.State == schema.StateEnded {
		return true
	}
	// A job writes nothing while it waits, however long that is.
	return quiet > abandoned && (err != nil || run.State != schema.StatePending)
}
