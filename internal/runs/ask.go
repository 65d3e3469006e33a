package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// askEvery keeps a view that refreshes itself from pressing the scheduler.
const askEvery = 10 * time.Second

// maxUnfolded is the most waiting tasks of an array that become runs.
const maxUnfolded = 20_000

// answer is what the scheduler said to one question, and when.
type answer struct {
	at   time.Time
	jobs []sched.Job
	err  error
}

// gone tells that the scheduler answered, and knows no such job.
func (a answer) gone() bool { return errors.Is(a.err, sched.ErrNoSuchJob) }

func (s *Store) ask(question string, put func() ([]sched.Job, error)) answer {
	if a, ok := s.answers[question]; ok && s.now().Sub(a.at) < askEvery {
		return a
	}
	jobs, err := put()
	a := answer{at: s.now(), jobs: jobs, err: err}
	if err != nil && !a.gone() && !errors.Is(err, sched.ErrNoAccounting) && !errors.Is(err, context.Canceled) {
		s.trouble = fmt.Errorf("the scheduler did not answer, so this may be out of date: %w", err)
		s.warn(s.trouble)
	} else {
		s.trouble = nil
	}
	if s.answers == nil {
		s.answers = map[string]answer{}
	}
	s.answers[question] = a
	return a
}

// Trouble returns what went wrong when the scheduler was last asked, or nil.
func (s *Store) Trouble() error { return s.trouble }

// askJob gives each waiting task of an array a record of its own.
func (s *Store) askJob(ctx context.Context, id string) answer {
	return s.ask("job "+id, func() (tasks []sched.Job, err error) {
		jobs, err := s.Scheduler.Job(ctx, id)
		for i := range jobs {
			for task := range jobs[i].Unfold() {
				if len(tasks) >= len(jobs)+maxUnfolded {
					s.warn(fmt.Errorf("only the first %d waiting tasks of the array are shown", maxUnfolded))
					break
				}
				tasks = append(tasks, task)
			}
		}
		return tasks, err
	})
}

// measure adds to a running job what the scheduler has measured so far, where that takes a question of its own.
func (s *Store) measure(ctx context.Context, a answer) answer {
	meter, ok := s.Scheduler.(sched.Meter)
	last := len(a.jobs) - 1
	if !ok || a.err != nil || last < 0 || a.jobs[last].State != schema.StateRunning || a.jobs[0].ID != a.jobs[last].ID {
		return a
	}
	return s.ask("usage "+a.jobs[last].ID, func() ([]sched.Job, error) {
		jobs := slices.Clone(a.jobs)
		_ = meter.Measure(ctx, []*sched.Job{&jobs[last]}) // the figures then stay absent
		return jobs, nil
	})
}

// wanting reports whether the scheduler may know more of a run than its files do.
func (s *Store) wanting(summary *story.Summary) bool {
	return s.Scheduler != nil && (summary.Scheduler == s.Scheduler.Name() || summary.Scheduler == "") &&
		(summary.Verdict == nil || !summary.Verdict.Final)
}

// askAll completes many runs with one question. With queued, it also returns the
// jobs in the user's queue that are none of those runs; an array's waiting tasks are one.
func (s *Store) askAll(ctx context.Context, readers []*reader, queued bool) []*reader {
	var since time.Time
	for _, r := range readers {
		if summary := r.run(s.now()).Summary; s.wanting(summary) {
			if seen := firstSeen(summary); since.IsZero() || seen.Before(since) {
				since = seen
			}
		}
	}
	if s.Scheduler == nil || since.IsZero() && !queued {
		return nil
	}
	// Accounting is slow, or refuses, over long times; `jgm show` asks for older jobs one by one.
	const furthest = 30 * 24 * time.Hour
	if since.IsZero() {
		since = s.now()
	}
	since = slices.MaxFunc([]time.Time{since, s.now().Add(-furthest)}, time.Time.Compare).Truncate(time.Hour)
	a := s.ask("since "+since.String(), func() ([]sched.Job, error) {
		listing, err := sched.Since(ctx, s.Scheduler, sched.Filter{User: s.User}, since)
		return listing.Jobs, err
	})
	if others := s.hear(a, readers, false); queued {
		return others
	}
	return nil
}

func firstSeen(s *story.Summary) time.Time {
	if s.Start.IsZero() {
		return s.Job.Submit
	}
	return s.Start
}

// hear folds an answer into the runs that it is about, and returns the other
// runs that it tells of: the live ones or, with ended, all.
func (s *Store) hear(a answer, readers []*reader, ended bool) (others []*reader) {
	type attempt struct {
		job     string
		restart int
	}
	byAttempt := map[attempt][]*reader{}
	for _, r := range readers {
		key := attempt{r.id.Job, r.id.Restart}
		byAttempt[key] = append(byAttempt[key], r)
		r.asked = a.err == nil || errors.Is(a.err, sched.ErrNoAccounting)
	}
	for i := range a.jobs {
		job := &a.jobs[i]
		known := false
		for _, r := range byAttempt[attempt{job.ID, job.Restart}] {
			if summary := r.run(s.now()).Summary; isRun(job, summary) {
				known = true
				if s.wanting(summary) {
					r.fold.AddLogs(s.record(job, a.at))
					r.asked = job.Accounted
				}
			}
		}
		if !known && (ended || job.State != schema.StateEnded) {
			r := newReader(job.RunID(), s.Story)
			r.fold.AddLogs(s.record(job, a.at))
			others = append(others, r)
		}
	}
	return others
}

// isRun tells a job from another of its id, in an earlier round of ids or on
// another cluster that shares the home. Clusters' names cannot: JGM_CLUSTER may
// be set in the job script alone.
func isRun(job *sched.Job, s *story.Summary) bool {
	const skew = 2 * time.Minute
	switch {
	case s.User != "" && job.User != "" && s.User != job.User && s.Cluster != job.Cluster:
		return false
	case s.Start.IsZero():
		return s.Cluster == job.Cluster && (s.State != schema.StateEnded || job.Submit.Sub(s.Job.Submit).Abs() < skew)
	}
	return !job.Submit.After(s.Start.Add(skew)) && (job.End.IsZero() || !job.End.Before(s.Start.Add(-skew)))
}

func (s *Store) record(job *sched.Job, at time.Time) plog.Logs {
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	attrs := resource.Resource().Attributes()
	schema.ServiceName.Put(attrs, job.Name)
	schema.User.Put(attrs, job.User)
	schema.Scheduler.Put(attrs, s.Scheduler.Name())
	record := resource.ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	job.Record(record)
	record.SetTimestamp(pcommon.NewTimestampFromTime(at))
	return logs
}
