package watch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// A job's steps outlive its end, so while a command has no end of its own the
	// files must be quiet: for this many polls before the verdict, and before
	// spans are closed, which cannot be corrected.
	verdictPolls = 5
	closePolls   = 20
	// unheardPolls is how long a run must be quiet to count as ended when no
	// scheduler will say so, as its script may start another command.
	unheardPolls = 45
	// stuckPolls is how long a verdict waits for a directory that does not answer.
	stuckPolls = 300
)

// tick is one round over all runs.
type tick struct {
	w   *Watcher
	now time.Time
	// pace is the time between tellings of a run that nothing special has happened to.
	pace   time.Duration
	listed map[string]time.Time

	out     output
	toTail  []tailing
	waiting bool
}

// polls returns the time of n polls, which is none when there is no later.
func (t *tick) polls(n int) time.Duration {
	if t.w.once {
		return 0
	}
	return time.Duration(n) * t.w.cfg.Follow.Poll
}

// read reports whether all that the run had written by then has been folded
// in, and hurries the follower if not.
func (t *tick) read(r *run, by time.Time) bool {
	listed, ok := t.listed[r.key.user]
	if !ok {
		listed = t.w.follower.Listed(r.key.user)
		t.listed[r.key.user] = listed
	}
	caughtUp, _ := r.caughtUp(t.now)
	if caughtUp.Before(by) && !t.now.Before(by) {
		r.urgent.Store(true)
	}
	done := !earlier(listed, caughtUp).Before(by)
	t.waiting = t.waiting || !done
	return done
}

// step derives what is due for one run, which is locked.
func (t *tick) step(r *run) {
	if r.loadErr != nil {
		loaded, err := t.w.load(context.Background(), r.key)
		if r.loadErr = err; err != nil {
			t.w.warn(err)
			return
		}
		loaded.Wrapped = loaded.Wrapped || r.Wrapped
		r.said = loaded.said
	}
	if r.dirty && r.Job != nil {
		t.report(r)
	}
	tailed := t.tail(r)
	rest := r.resting
	if !rest {
		rest = t.tell(r, tailed)
	}
	if r.dirty || rest && (!r.resting || len(r.feeds) == 0) {
		t.out.keep(r, rest)
	}
}

// tell derives alerts, the verdict and spans. It reports whether nothing more
// is to come unless the files grow.
func (t *tick) tell(r *run, tailed bool) (rest bool) {
	caughtUp, looked := r.caughtUp(t.now)
	ended := r.Job != nil && r.Job.State == schema.StateEnded
	switch {
	case r.Job == nil && len(r.feeds) == 0:
		return true
	case r.Job == nil && r.history(t.now):
		return !caughtUp.IsZero()
	case !ended && len(r.feeds) == 0:
		return false
	}
	stuck := ended && t.now.Sub(later(later(r.Gone, r.born), looked)) > stuckPolls*t.w.cfg.Follow.Poll
	if caughtUp.IsZero() && !stuck {
		t.waiting = true
		return false
	}
	if !r.prompt && !t.w.once && t.now.Sub(r.told) < t.pace && (!ended || r.Closed) {
		return false
	}
	if ended && !stuck && (!t.read(r, later(r.Gone, r.born)) || !tailed) {
		t.waiting = true
		return false
	}
	r.told, r.prompt = t.now, false

	asOf := caughtUp
	if r.Job != nil && !ended {
		// Silence counts only while the scheduler says that the job runs.
		asOf = earlier(asOf, later(r.listed, r.Job.Start))
	}
	s := r.story().Summary(asOf)
	s.User = cmp.Or(r.key.user, s.User)
	for _, alert := range s.Alerts {
		t.say(r, s, alert.ID, !alert.Active && alert.Time.Before(t.w.index.Since), func(record plog.LogRecord) { s.PutAlert(record, alert) })
	}
	switch {
	case ended:
		return t.concludeJob(r, s, stuck)
	case r.Job != nil:
		// A command has failed and the script goes on.
		if s.Verdict != nil && s.Verdict.Cause != story.Completed && r.Gone.IsZero() && r.listed.Sub(r.grew) >= lagPolls*t.w.cfg.Interval {
			t.verdict(r, s)
		}
		return !t.w.covers(r) && t.concludeAlone(r, s)
	default:
		return t.concludeAlone(r, s)
	}
}

// quiet reports whether the files have been read after n polls in which they did not grow.
func (t *tick) quiet(r *run, end time.Time, n int) bool {
	// By the job's clock for a run that ended long ago, and by ours in case that clock is ahead.
	by := earlier(later(r.newest, end), later(r.grew, r.Gone)).Add(t.polls(n))
	return t.read(r, later(by, r.born))
}

func unfinished(s *story.Summary) bool {
	return len(s.OpenSpans) > 0 || slices.ContainsFunc(s.Commands, func(c story.Command) bool { return c.End.IsZero() })
}

// concludeJob ends a run whose scheduler has ended it.
func (t *tick) concludeJob(r *run, s *story.Summary, stuck bool) (rest bool) {
	p, job := &t.w.poller, r.Job
	owed := !job.Accounted && t.w.covers(r) && !noAccounting(p.accountingErr) && t.now.Sub(r.Gone) < correctionWait
	if r.wanted = (time.Time{}); owed {
		r.wanted = later(job.Start, job.End.Add(-correctionWait)).Add(-overlap)
		if job.Outcome != schema.OutcomeUnknown || job.Start.IsZero() {
			r.wanted = cmp.Or(job.End, r.Gone).Add(-overlap)
		}
	}
	// Only accounting knows of a step that ran out of memory.
	if owed && p.accountingErr == nil && !t.w.once && p.heard.Sub(r.Gone) < lagPolls*t.w.cfg.Interval {
		return false
	}
	open := unfinished(s) && !stuck
	if open && !t.quiet(r, job.End, verdictPolls) {
		return false
	}
	// A word that comes after the files were let go would be judged without them.
	if !r.Closed || !r.Wrapped || len(r.feeds) > 0 {
		t.verdict(r, s)
	}
	if open && !t.quiet(r, job.End, closePolls) {
		return false
	}
	t.closeTrace(r, s)
	if r.Done == owed {
		r.Done, r.dirty = !owed, true
	}
	return r.Done
}

// concludeAlone ends a run that no scheduler has spoken of.
func (t *tick) concludeAlone(r *run, s *story.Summary) (rest bool) {
	p := &t.w.poller
	if t.w.covers(r) && s.Scheduler != schema.NoScheduler && (s.Verdict == nil || !s.Verdict.Final) {
		// The run may have ended before the watermark, or a moment ago.
		r.wanted = later(r.newest, t.now.Add(-correctionWait)).Add(-overlap)
		if p.heard.Before(r.born) || !t.w.once && p.heard.Sub(r.born) < lagPolls*t.w.cfg.Interval {
			return false
		}
	}
	r.wanted = time.Time{}
	if s.Verdict == nil {
		// Nothing will end a run whose wrapper was killed under a scheduler that is not asked.
		if t.now.Sub(later(r.grew, r.born)) < correctionWait {
			return false
		}
		t.closeTrace(r, s)
		return true
	}
	if !s.Verdict.Final && !t.quiet(r, time.Time{}, verdictPolls) {
		return false
	}
	t.verdict(r, s)
	if s.State != schema.StateEnded {
		return false
	}
	// The wrapper of a run without a scheduler writes the root itself, last of all.
	if wait := !s.RootSpan || unfinished(s); wait && !r.Closed {
		if !s.Verdict.Final && t.w.once && t.now.Sub(r.newest) < unheardPolls*t.w.cfg.Follow.Poll {
			return false
		}
		polls := closePolls
		if !s.Verdict.Final {
			polls = unheardPolls
		}
		if !t.quiet(r, time.Time{}, polls) {
			return false
		}
	}
	t.closeTrace(r, s)
	return true
}

func (t *tick) verdict(r *run, s *story.Summary) {
	if s.Verdict != nil {
		t.say(r, s, s.Verdict.ID(), !r.Alive && later(s.End, r.newest).Before(t.w.index.Since), s.PutVerdict)
	}
}

// say derives an alert or a verdict, unless that has been done.
func (t *tick) say(r *run, s *story.Summary, id string, old bool, put func(plog.LogRecord)) {
	uid := s.UID(id)
	if r.found[uid] || slices.Contains(r.Sent, uid) || len(r.Sent) >= mostRecords && (s.Verdict == nil || id != s.Verdict.ID()) {
		return
	}
	r.Sent, r.dirty = append(r.Sent, uid), true
	record := plog.NewLogRecord()
	put(record)
	if old {
		schema.Backfill.Put(record.Attributes(), true)
	}
	t.out.log(r, r.identityIn(s), record)
}
