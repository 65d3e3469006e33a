package sched

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// Inherit fills in what only an earlier record of the same attempt knew.
// Accounting has no output paths, for one, and the queue has.
func (j *Job) Inherit(earlier *Job) {
	j.Stdout = cmp.Or(j.Stdout, earlier.Stdout)
	j.Stderr = cmp.Or(j.Stderr, earlier.Stderr)
	j.WorkDir = cmp.Or(j.WorkDir, earlier.WorkDir)
	j.Tasks = cmp.Or(earlier.Tasks, j.Tasks)
	j.TimeLimit = cmp.Or(j.TimeLimit, earlier.TimeLimit)
	j.Array = cmp.Or(j.Array, earlier.Array)
	j.Name = cmp.Or(earlier.Name, j.Name) // accounting mangles what is not Latin-1
	// Older releases of sacct print an exit code without its top bit: 139 as 11.
	if j.Exit.Code != nil && earlier.Exit.Code != nil && *earlier.Exit.Code == *j.Exit.Code+128 {
		j.Exit = earlier.Exit
	}
}

// Merge joins the queue's records and accounting's into one for each attempt,
// in the order of CompareJobs. Accounting has the last word on an attempt that has ended.
func Merge(queue, accounted []Job) []Job {
	// Jobs are large and there may be many, so each is moved only once.
	order := make([]*Job, len(queue), len(queue)+len(accounted))
	at := make(map[schema.RunID]int, min(len(queue), len(accounted)))
	for i := range accounted {
		at[accounted[i].RunID()] = -1
	}
	for i := range queue {
		order[i] = &queue[i]
		if _, both := at[queue[i].RunID()]; both {
			at[queue[i].RunID()] = i
		}
	}
	for k := range accounted {
		job := &accounted[k]
		switch i := at[job.RunID()]; {
		case i < 0 || order[i].User != job.User:
			order = append(order, job)
		case job.State == schema.StateEnded && !job.End.Before(order[i].Submit):
			merged := *job
			merged.Inherit(order[i])
			order[i] = &merged
		case job.State == schema.StateEnded: // an older job with the same id
			order = append(order, job)
		default:
			merged := *order[i]
			merged.Steps, order[i] = job.Steps, &merged
		}
	}
	slices.SortFunc(order, CompareJobs)
	jobs := make([]Job, len(order))
	for i, job := range order {
		jobs[i] = *job
	}
	return jobs
}

// CompareJobs orders jobs by id, and the attempts of one from oldest to newest.
func CompareJobs(a, b *Job) int {
	if byID := CompareNames(a.ID, b.ID); byID != 0 {
		return byID
	}
	return cmp.Or(cmp.Compare(a.Restart, b.Restart), a.Submit.Compare(b.Submit))
}

// CompareNames orders ids and host names as people do: n9 before n10.
func CompareNames(a, b string) int {
	digits := func(s string) int {
		n := 0
		for n < len(s) && '0' <= s[n] && s[n] <= '9' {
			n++
		}
		return n
	}
	for a != "" && b != "" {
		n, m := digits(a), digits(b)
		if n == 0 || m == 0 {
			n, m = 1, 1
		}
		if order := cmp.Or(cmp.Compare(n, m), strings.Compare(a[:n], b[:m])); order != 0 {
			return order
		}
		a, b = a[n:], b[m:]
	}
	return cmp.Compare(len(a), len(b))
}

// Since lists the jobs that wait, run or have ended since then, each attempt
// once. When only accounting fails, it returns the queue's part with the error.
func Since(ctx context.Context, s Scheduler, f Filter, since time.Time) (Listing, error) {
	queue, err := s.Queue(ctx, f)
	if err != nil {
		return Listing{}, err
	}
	ended, err := s.Accounting(ctx, f, since)
	if err != nil {
		err = &AccountingError{err}
	}
	jobs := slices.DeleteFunc(queue.Jobs, func(j Job) bool { return j.State == schema.StateEnded && j.End.Before(since) })
	return Listing{Merge(jobs, ended.Jobs), queue.Unreadable + ended.Unreadable, queue.Private}, err
}

// AccountingError says that an answer lacks accounting's part.
type AccountingError struct{ Err error }

func (e *AccountingError) Error() string { return e.Err.Error() }
func (e *AccountingError) Unwrap() error { return e.Err }

// Found finishes Scheduler.Job: it keeps the jobs that the id names, and when
// there are none, tells a job that does not exist from a scheduler that did not answer.
func Found(id string, jobs []Job, errs ...error) ([]Job, error) {
	array, task, _ := strings.Cut(id, "_")
	var found []Job
	for i := range jobs {
		job := &jobs[i]
		isPart := func(c Component) bool { return c.NativeID == id }
		switch {
		case job.ID == id || job.NativeID == id || job.Array.ID == id || slices.ContainsFunc(job.Components, isPart):
			found = append(found, *job)
		case job.Array.ID == array && IsNumber(task) && hasTask(job.Array.Folded, Count(task)):
			found = append(found, *job)
			found[len(found)-1].SetTask(array, task)
		}
	}
	if len(found) > 0 {
		return Merge(found, nil), nil
	}
	errs = slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, ErrNoAccounting) })
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("job %s: %w", id, ErrNoSuchJob)
}

// Keep narrows a listing to a filter, for commands that cannot.
func (l Listing) Keep(f Filter) Listing {
	l.Jobs = slices.DeleteFunc(l.Jobs, func(j Job) bool { return f.User != "" && j.User != f.User })
	return l
}

// Ended narrows a listing to the jobs that ended at or after since.
func (l Listing) Ended(since time.Time) Listing {
	since = since.Truncate(time.Second)
	l.Jobs = slices.DeleteFunc(l.Jobs, func(j Job) bool { return j.State != schema.StateEnded || j.End.Before(since) })
	return l
}
