package watch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// mostRecords bounds the uids that are kept for a run. Past it, no more alerts are raised.
const mostRecords = 1000

// run is one run, as its files and its scheduler tell it.
type run struct {
	w    *Watcher
	key  runKey
	born time.Time
	// urgent asks the follower to look at the files now.
	urgent atomic.Bool

	mu sync.Mutex
	said
	// dirty tells that said is to be stored.
	dirty bool
	// loadErr is set while the store has not answered about the run.
	loadErr error

	fold  *story.Fold
	feeds []*feed
	// found holds the uids of derived records that are in the files already.
	found map[string]bool
	// trace and root are the ids that the run's own records give. They depend
	// on the user's name as the job knew it, which in a container may be another.
	trace pcommon.TraceID
	root  pcommon.SpanID
	// newest is the latest time in the files, by the job's clock, and grew is when they last grew, by ours.
	newest, grew time.Time
	// told is when the story was last told, and prompt tells that it should be now.
	told   time.Time
	prompt bool
	// wanted is from when accounting should be asked about the run, or zero.
	wanted time.Time
	// listed is the poll that last had the job.
	listed time.Time
	// resting tells that nothing more is to be derived unless the files grow.
	resting bool

	tail   tail
	author author
}

// feed shows a run what one directory holds of it.
type feed struct {
	*run
	caughtUp, looked time.Time
}

func (w *Watcher) observe(found follow.Run) follow.Observer {
	key := w.keyOf(found.Owner, found.ID)
	r, err := w.load(context.Background(), key)
	if err != nil {
		r = &run{w: w, key: key, born: time.Now(), loadErr: err}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.runs[key] == nil {
		w.runs[key] = r
	}
	f := &feed{run: w.runs[key], looked: time.Now()}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.feeds = append(f.feeds, f)
	f.resting = false
	return f
}

// story returns the run's fold, which begins with the scheduler's last word.
func (r *run) story() *story.Fold {
	if r.fold == nil {
		r.fold = story.New(r.key.id, story.Options{Thresholds: r.w.cfg.Thresholds})
		if r.Job != nil {
			r.foldJob()
		}
	}
	return r.fold
}

func (r *run) foldJob() {
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	r.describe(resource.Resource(), r.jobIdentity())
	record := resource.ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	r.Job.Record(record)
	record.SetTimestamp(pcommon.NewTimestampFromTime(time.Now()))
	r.fold.AddLogs(logs)
}

func (f *feed) AddLogs(logs plog.Logs) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.story().AddLogs(logs)
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				f.note(record)
			}
		}
	}
}

func (r *run) note(record plog.LogRecord) {
	switch record.EventName() {
	case schema.EventSchedulerState, schema.EventAlert, schema.EventVerdict:
		if uid, ok := schema.RecordUID.Get(record.Attributes()); ok && len(uid) <= 64 && len(r.found) < mostRecords {
			if r.found == nil {
				r.found = map[string]bool{}
			}
			r.found[uid] = true
		}
		return
	case schema.EventCommandStart:
		r.Wrapped, r.trace = true, record.TraceID()
		for _, open := range schema.OpenSpans.Get(record.Attributes()) {
			if schema.SpanKind.Text(open) == schema.SpanCommand {
				r.root = spanID(schema.SpanOwner.Text(open))
			}
		}
	case schema.EventCommandEnd:
		r.prompt = true
	case schema.EventConsole:
		if _, tailed := schema.RecordUID.Get(record.Attributes()); tailed {
			return
		}
	}
	r.saw(record.Timestamp().AsTime())
}

func (f *feed) AddMetrics(metrics pmetric.Metrics) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.story().AddMetrics(metrics)
	// A sampler outside the job writes nothing else.
	for _, resource := range metrics.ResourceMetrics().All() {
		for _, scope := range resource.ScopeMetrics().All() {
			if at, ok := sampledAt(scope.Metrics()); ok {
				f.saw(at)
			}
		}
	}
}

// sampledAt returns the time of one sample among metrics that were collected together.
func sampledAt(metrics pmetric.MetricSlice) (time.Time, bool) {
	for _, metric := range metrics.All() {
		if metric.Type() == pmetric.MetricTypeGauge && metric.Gauge().DataPoints().Len() > 0 {
			return metric.Gauge().DataPoints().At(0).Timestamp().AsTime(), true
		}
	}
	return time.Time{}, false
}

func (r *run) saw(at time.Time) {
	r.newest, r.grew, r.resting = later(r.newest, at), time.Now(), false
}

func (f *feed) AddTraces(traces ptrace.Traces) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.story().AddTraces(traces)
}

func (f *feed) Progress(caughtUp time.Time) (keep bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.caughtUp, f.looked = caughtUp, time.Now()
	return !f.resting && !f.history(f.looked)
}

func (f *feed) Urgent() bool { return f.urgent.Swap(false) }

func (f *feed) Close() {
	f.w.mu.Lock()
	defer f.w.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.feeds = slices.DeleteFunc(f.feeds, func(other *feed) bool { return other == f })
	// At once, since a first start can go through thousands of these between two ticks.
	if len(f.feeds) == 0 && f.history(time.Now()) && f.w.runs[f.key] == f.run {
		delete(f.w.runs, f.key)
	}
}

// history reports whether the run is too old to say anything of.
func (r *run) history(now time.Time) bool {
	return r.Job == nil && r.newest.Before(later(r.w.index.Since.Add(-lookBack), now.Add(-memory)))
}

// caughtUp returns the time up to which the files have been read, and when the follower last looked.
func (r *run) caughtUp(now time.Time) (caughtUp, looked time.Time) {
	caughtUp = now
	for _, f := range r.feeds {
		caughtUp, looked = earlier(caughtUp, f.caughtUp), later(looked, f.looked)
	}
	return caughtUp, looked
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
