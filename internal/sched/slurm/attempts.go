package slurm

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// Accounting has no restart count before 24.05, so attempts are counted. Each
// has a record of its own, submitted about when the one before it ended. An id
// that comes round again belongs to another user, or comes much later.
const (
	requeueGap = 24 * time.Hour
	// maxLookups keeps the list of ids within the length of one argument.
	maxLookups = 6000
)

// earlierAttempts fetches the other records of the jobs whose past may reach
// back beyond since.
func (s *scheduler) earlierAttempts(ctx context.Context, jobs []sched.Job, since time.Time) ([]sched.Job, error) {
	var ids []string
	for i := range jobs {
		if j := &jobs[i]; j.Array.Folded == "" && !j.End.Before(since.Truncate(time.Second)) && j.Submit.Before(since.Add(time.Hour)) {
			ids = append(ids, j.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	list, err := s.sacct(ctx, "--allocations", "--jobs="+strings.Join(ids[:min(len(ids), maxLookups)], ","))
	return list.Jobs, err
}

// numberAttempts sets each job's restart count from the records before it,
// among the jobs themselves and the others.
func numberAttempts(jobs, others []sched.Job) {
	all := make([]*sched.Job, 0, len(jobs)+len(others))
	for _, list := range [][]sched.Job{jobs, others} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	slices.SortFunc(all, func(a, b *sched.Job) int {
		if a.ID != b.ID {
			return strings.Compare(a.ID, b.ID)
		}
		return cmp.Or(strings.Compare(a.Cluster, b.Cluster), a.Submit.Compare(b.Submit))
	})
	for i, j := range all {
		j.Restart = 0
		if i == 0 || !follows(j, all[i-1]) {
			continue
		}
		before := all[i-1]
		j.Restart = before.Restart
		// The start time is no sign: an attempt that is requeued within seconds has none.
		if j.Submit.After(before.Submit) && (before.NodeList != "" || !before.End.IsZero()) {
			j.Restart++
		}
	}
}

func follows(j, before *sched.Job) bool {
	return j.ID == before.ID && j.Cluster == before.Cluster && j.User == before.User &&
		(before.End.IsZero() || j.Submit.Sub(before.End) < requeueGap)
}

// latestUse drops the records of older jobs that had the same id as a later one.
func latestUse(accounted, queued []sched.Job) []sched.Job {
	born := map[string]time.Time{}
	for _, j := range slices.Concat(accounted, queued) {
		if j.Restart == 0 && j.Submit.After(born[j.ID]) {
			born[j.ID] = j.Submit
		}
	}
	return slices.DeleteFunc(accounted, func(j sched.Job) bool { return !j.End.IsZero() && j.End.Before(born[j.ID]) })
}
