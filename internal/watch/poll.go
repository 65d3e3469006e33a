package watch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// overlap is how far before the watermark accounting is asked, as records reach it late.
	overlap = 7 * time.Minute
	// longestGap is the most that accounting is asked about after a watcher was down.
	longestGap = 7 * 24 * time.Hour
	// correctionWait is how long accounting has to say how a job ended.
	correctionWait = 24 * time.Hour
	// Accounting is asked about the ends that it owes at every so many polls: the answer can be long.
	deepPolls = 10
	// lagPolls is how many polls accounting gets before an end is reported without it.
	lagPolls = 2

	// The tasks of an array that are taken up while they wait, and when they end without having run.
	mostWaitingTasks = 100
	mostEndedTasks   = 1000
)

// poller is what is known of the scheduler itself.
type poller struct {
	cluster string
	// asked is when the last poll began, and heard the same of the last that has ended.
	asked, heard time.Time
	// deep is when accounting was last asked further back than the watermark.
	deep          time.Time
	accountingErr error

	failure error
	warned  time.Time
}

type question struct {
	at, since time.Time
	cluster   string
}

type answer struct {
	question
	queue, accounting       sched.Listing
	queueErr, accountingErr error
	snapshot                *sched.Snapshot
}

// question returns the next poll.
func (w *Watcher) question() question {
	p, now := &w.poller, time.Now()
	q := question{at: now, cluster: p.cluster, since: earlier(w.index.Watermark, now).Add(-overlap)}
	wanted, fresh := q.since, false
	for _, r := range w.snapshot() {
		r.mu.Lock()
		if !r.wanted.IsZero() {
			wanted, fresh = earlier(wanted, r.wanted), fresh || r.born.After(p.deep)
		}
		r.mu.Unlock()
	}
	if fresh || now.Sub(p.deep) >= deepPolls*w.cfg.Interval {
		q.since, p.deep = wanted, now
	}
	q.since, p.asked = later(q.since, now.Add(-longestGap)), now
	return q
}

// ask runs the scheduler's commands. The queue comes first, so that a job that
// has just left it is in the answer from accounting.
func (w *Watcher) ask(ctx context.Context, q question) *answer {
	s, a := w.cfg.Scheduler, &answer{question: q}
	if a.cluster == "" {
		a.cluster, a.queueErr = s.Cluster(ctx)
	}
	if a.queueErr == nil {
		a.queue, a.queueErr = s.Queue(ctx, w.cfg.Filter)
	}
	a.accounting, a.accountingErr = s.Accounting(ctx, w.cfg.Filter, q.since)
	if w.cfg.Metrics && a.queueErr == nil && w.cfg.Follow.Sink != nil {
		// What a scheduler cannot tell is left out of the metrics.
		a.snapshot = &sched.Snapshot{Scheduler: s.Name(), Cluster: a.cluster, Time: q.at, Jobs: a.queue.Jobs, NoNodeSeries: !w.cfg.NodeSeries}
		a.snapshot.Nodes, _ = s.Nodes(ctx)
		a.snapshot.Partitions, _ = s.Partitions(ctx)
		a.snapshot.Reservations, _ = s.Reservations(ctx)
	}
	return a
}

// hear gives every run the scheduler's word on it. The next tick reports it.
func (w *Watcher) hear(ctx context.Context, a *answer) {
	if ctx.Err() != nil {
		return
	}
	p := &w.poller
	if a.queueErr != nil {
		w.warn(fmt.Errorf("cannot list the queue: %w", a.queueErr))
	} else if a.accountingErr != nil && !noAccounting(a.accountingErr) {
		w.warn(fmt.Errorf("cannot ask accounting, so jobs' ends may be unknown for now: %w", a.accountingErr))
	} else if n := a.queue.Unreadable + a.accounting.Unreadable; n > 0 {
		w.warn(fmt.Errorf("cannot read %d of the scheduler's records", n))
	}
	p.cluster, p.heard, p.accountingErr = a.cluster, a.at, a.accountingErr

	jobs := sched.Merge(a.queue.Jobs, a.accounting.Jobs)
	for i := range jobs {
		room := mostWaitingTasks
		if jobs[i].State == schema.StateEnded {
			room = mostEndedTasks
		}
		for job := range jobs[i].Unfold() {
			if err := w.hearOf(ctx, &job, a.at); err != nil {
				w.warn(err)
				return
			}
			if room--; room == 0 {
				break
			}
		}
	}
	if a.queueErr == nil {
		w.miss(a)
		w.index.dirty = true
	}
	if a.accountingErr == nil {
		w.index.Watermark, w.index.dirty = a.at, true
	}
	if a.snapshot != nil {
		// Not offered again: the next poll has newer figures.
		if err := w.cfg.Follow.Sink.ConsumeMetrics(ctx, a.snapshot.Metrics()); err != nil && ctx.Err() == nil {
			w.warn(fmt.Errorf("cannot deliver the cluster's metrics: %w", err))
		}
	}
}

func noAccounting(err error) bool {
	return errors.Is(err, sched.ErrNoAccounting) || errors.Is(err, errors.ErrUnsupported)
}

func (w *Watcher) hearOf(ctx context.Context, job *sched.Job, at time.Time) error {
	key := w.keyOf(job.User, job.RunID())
	w.mu.Lock()
	r := w.runs[key]
	w.mu.Unlock()
	if r == nil {
		if job.State == schema.StateEnded && !job.End.IsZero() && !job.End.After(w.index.Since) {
			return nil
		}
		// A listing's strings are cut from the command's whole output, which must not be kept alive.
		job = clone(job)
		loaded, err := w.load(ctx, w.keyOf(job.User, job.RunID()))
		if err != nil {
			return err
		}
		if !loaded.update(job) && loaded.Done {
			return nil
		}
		w.mu.Lock()
		if w.runs[key] == nil {
			w.runs[loaded.key] = loaded
		}
		r = w.runs[key]
		w.mu.Unlock()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listed = at
	if r.loadErr == nil {
		r.update(job)
	}
	return nil
}

// update takes the scheduler's word, and reports whether it says anything new.
func (r *run) update(word *sched.Job) bool {
	job, old := *word, r.Job
	// Job ids wrap around, and on PBS and LSF a job that is run again keeps its run id.
	if old != nil && before(&job, old) {
		return false
	}
	if old != nil && before(old, &job) {
		r.said, r.fold, r.found, r.tail.read, old = said{Version: stateVersion}, nil, nil, time.Time{}, nil
	}
	if old != nil {
		if old.Accounted && !job.Accounted {
			job, old = *old, word
		}
		job.Inherit(old)
		job.Submit = cmp.Or(job.Submit, old.Submit)
		// The estimate moves at every turn of the scheduler. Only a large move is news.
		if moved := job.ExpectedStart.Sub(old.ExpectedStart).Abs(); job.State == schema.StatePending &&
			(job.ExpectedStart.IsZero() || moved < max(15*time.Minute, time.Until(job.ExpectedStart)/4)) {
			job.ExpectedStart = old.ExpectedStart
		}
	}
	if job.State != schema.StateEnded {
		r.Gone, r.Alive = time.Time{}, true
	} else if r.Gone.IsZero() {
		r.Gone = time.Now()
	}
	if r.Job != nil && digest(&job) == digest(r.Job) {
		return false
	}
	if r.Job = clone(&job); job.State == schema.StatePending {
		r.Waited = r.Job.Reason
	}
	r.dirty, r.prompt, r.resting, r.Done = true, true, false, false
	if r.fold != nil {
		r.foldJob()
	}
	return true
}

// before reports whether one job had ended before another with the same id began.
func before(a, b *sched.Job) bool {
	return a.State == schema.StateEnded && !a.End.IsZero() && a.End.Before(later(b.Submit, b.Start))
}

// miss ends the jobs that have left the queue and that accounting does not have.
func (w *Watcher) miss(a *answer) {
	restarts := map[string]int{}
	for i := range a.queue.Jobs {
		if job := &a.queue.Jobs[i]; job.Restart > 0 {
			restarts[job.ID] = job.Restart
		}
	}
	for _, r := range w.snapshot() {
		r.mu.Lock()
		if r.Job != nil && r.Job.State != schema.StateEnded && !r.listed.Equal(a.at) && w.covers(r) {
			if r.Gone.IsZero() {
				r.Gone, r.dirty = a.at, true
			}
			wait := lagPolls * w.cfg.Interval
			if a.queue.Unreadable > 0 {
				wait = correctionWait // It may be the record that could not be read.
			} else if a.accountingErr != nil {
				wait = 0
			}
			if a.at.Sub(r.Gone) >= wait {
				job := *r.Job
				job.State, job.Outcome, job.End = schema.StateEnded, schema.OutcomeUnknown, r.Gone.Round(0)
				job.NativeState, job.Reason, job.NativeReason, job.Suspended = "", "", "", false
				if restarts[job.ID] > job.Restart {
					job.Outcome = schema.OutcomeRequeued
				} else if r.Job.State == schema.StatePending && job.Array.ID != "" && a.accountingErr == nil && !r.Wrapped {
					// Slurm keeps no record of one waiting task that is cancelled out of its array.
					job.Outcome = schema.OutcomeCancelled
				}
				r.update(&job)
			}
		}
		r.mu.Unlock()
	}
}

// covers reports whether the polls would show the run's job, as far as is known.
func (w *Watcher) covers(r *run) bool {
	if w.cfg.Scheduler == nil || r.key.id.Cluster == schema.LocalCluster && r.Job == nil && w.poller.cluster != schema.LocalCluster {
		return false
	}
	if user := w.cfg.Filter.User; user != "" && r.Job != nil && r.Job.User != user {
		return false
	}
	return w.poller.cluster == "" || w.poller.cluster == r.key.id.Cluster
}

// digest differs between two words on a job when the second is worth a record.
func digest(j *sched.Job) string {
	code := -1
	if j.Exit.Code != nil {
		code = *j.Exit.Code
	}
	h := sha256.New()
	fmt.Fprintln(h, j.State, j.Outcome, j.NativeState, j.Reason, j.Suspended, j.Accounted, j.Partition, j.NodeList, j.Stdout,
		j.Submit.Unix(), j.ExpectedStart.Unix(), j.Start.Unix(), j.End.Unix(), int64(j.TimeLimit), code, j.Exit.Signal)
	if j.Accounted {
		for _, step := range j.Steps {
			fmt.Fprintln(h, step.ID, step.Outcome)
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}

func clone(job *sched.Job) *sched.Job {
	copied := new(sched.Job)
	if text, err := json.Marshal(job); err != nil || json.Unmarshal(text, copied) != nil {
		return job
	}
	return copied
}

// report derives the jgm.scheduler.state of a job that has changed.
func (t *tick) report(r *run) {
	state := digest(r.Job)
	if state == r.State {
		return
	}
	if r.Repeats == nil || len(r.Repeats) >= mostRecords {
		r.Repeats = map[string]int{}
	}
	who := r.jobIdentity()
	uid := r.uid(who.user, fmt.Sprintf("state/%s/%d", state, r.Repeats[state]))
	first := r.State == ""
	r.Repeats[state]++
	r.State, r.dirty = state, true
	if r.found[uid] {
		return
	}
	record := plog.NewLogRecord()
	r.Job.Record(record)
	schema.RecordUID.Put(record.Attributes(), uid)
	old := first && cmp.Or(r.Job.Start, r.Job.Submit).Before(t.w.index.Since.Truncate(time.Second))
	if r.Job.State == schema.StateEnded {
		old = !r.Alive && r.Job.End.Before(t.w.index.Since)
	}
	if old {
		schema.Backfill.Put(record.Attributes(), true)
	}
	t.out.log(r, who, record)
}
