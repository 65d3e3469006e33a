package detect

import (
	"context"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// renaming is a scheduler whose cluster goes by a name that the user chose.
type renaming struct {
	sched.Scheduler
	cluster string
}

func renamed(s sched.Scheduler, cluster string) sched.Scheduler {
	if cluster == "" {
		return s
	}
	return renaming{s, cluster}
}

func (r renaming) Cluster(context.Context) (string, error) { return r.cluster, nil }

func (r renaming) Queue(ctx context.Context, f sched.Filter) (sched.Listing, error) {
	list, err := r.Scheduler.Queue(ctx, f)
	r.rename(list.Jobs)
	return list, err
}

func (r renaming) Accounting(ctx context.Context, f sched.Filter, since time.Time) (sched.Listing, error) {
	list, err := r.Scheduler.Accounting(ctx, f, since)
	r.rename(list.Jobs)
	return list, err
}

func (r renaming) Job(ctx context.Context, id string) ([]sched.Job, error) {
	jobs, err := r.Scheduler.Job(ctx, id)
	r.rename(jobs)
	return jobs, err
}

func (r renaming) Measure(ctx context.Context, jobs []*sched.Job) error {
	if meter, ok := r.Scheduler.(sched.Meter); ok {
		return meter.Measure(ctx, jobs)
	}
	return nil
}

func (r renaming) rename(jobs []sched.Job) {
	for i := range jobs {
		jobs[i].Cluster = r.cluster
	}
}
