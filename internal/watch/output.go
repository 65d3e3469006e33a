package watch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// batchRecords is about how many derived records are delivered at once.
	batchRecords = 1000
	// lineText is the text past which records go on a new line. JSON can make it six times as long.
	lineText = 24 << 10
	// refusals is how often a run's records are offered to a sink that refuses them.
	refusals = 4
)

// noMasker masks what looks secret. The job's environment is not known here.
var noMasker *mask.Masker

// identity is what a resource says beyond the run's id.
type identity struct{ name, user, scheduler, host, writer string }

func (r *run) jobIdentity() identity {
	who := identity{name: noMasker.Text(r.Job.Name), user: r.Job.User, host: sched.FirstHost(r.Job.NodeList)}
	if s := r.w.cfg.Scheduler; s != nil {
		who.scheduler = s.Name()
	}
	return who
}

func (r *run) identityIn(s *story.Summary) identity {
	who := identity{name: s.Name, user: s.User, scheduler: s.Scheduler, host: sched.FirstHost(s.Job.NodeList)}
	if len(s.Commands) > 0 {
		who.host = s.Commands[0].Host
	}
	return who
}

func (r *run) describe(resource pcommon.Resource, who identity) {
	attrs := resource.Attributes()
	schema.ServiceName.Put(attrs, cmp.Or(who.name, r.key.id.Job))
	schema.Cluster.Put(attrs, r.key.id.Cluster)
	schema.Writer.Put(attrs, cmp.Or(who.writer, r.author.name()))
	putText(attrs, schema.Host, who.host)
	putText(attrs, schema.User, who.user)
	schema.Run.Put(attrs, r.key.id.String())
	schema.JobID.Put(attrs, r.key.id.Job)
	putText(attrs, schema.Scheduler, who.scheduler)
}

func (r *run) uid(user, id string) string {
	return (&story.Summary{RunID: r.key.id.String(), User: user}).UID(id)
}

func ourScope(scope pcommon.InstrumentationScope) {
	scope.SetName(schema.ScopeName)
	scope.SetVersion(schema.FormatVersion)
}

// author is the watcher as one of a run's writers.
type author struct {
	id       string
	sequence int64

	writer *spool.Writer
	wrote  time.Time
	marker string
}

func (a *author) name() string {
	if a.id == "" {
		a.id = spool.NewWriterID("watch")
	}
	return a.id
}

// output is what a tick has derived and not yet delivered.
type output struct {
	items   []*item
	records int
}

// item is one run's part of an output. Each resource in it is a line in a file.
type item struct {
	run    *run
	logs   plog.Logs
	traces ptrace.Traces
	// who and text are the identity and about the size of the last resource of logs.
	who  identity
	text int

	state []byte
	rest  bool
	grew  time.Time
}

func (o *output) full() bool { return o.records+len(o.items) >= batchRecords }

func (o *output) of(r *run) *item {
	if n := len(o.items); n == 0 || o.items[n-1].run != r {
		o.items = append(o.items, &item{run: r, logs: plog.NewLogs(), traces: ptrace.NewTraces()})
	}
	return o.items[len(o.items)-1]
}

// log takes a record, and gives it its times, its trace and its sequence number.
func (o *output) log(r *run, who identity, record plog.LogRecord) {
	now := pcommon.NewTimestampFromTime(time.Now())
	record.SetObservedTimestamp(now)
	record.SetTimestamp(cmp.Or(record.Timestamp(), now))
	trace, root := r.ids(who.user)
	record.SetTraceID(trace)
	record.SetSpanID(root)
	r.author.sequence++
	schema.Sequence.Put(record.Attributes(), r.author.sequence)

	it, size := o.of(r), lineText
	if record.EventName() == schema.EventConsole {
		size = len(record.Body().Str()) + 100
	}
	resources := it.logs.ResourceLogs()
	if it.text += size; resources.Len() == 0 || it.who != who || it.text > lineText {
		resource := resources.AppendEmpty()
		r.describe(resource.Resource(), who)
		ourScope(resource.ScopeLogs().AppendEmpty().Scope())
		it.who, it.text = who, size
	}
	record.MoveTo(resources.At(resources.Len() - 1).ScopeLogs().At(0).LogRecords().AppendEmpty())
	o.records++
}

func (o *output) span(r *run, who identity) ptrace.Span {
	resource := o.of(r).traces.ResourceSpans().AppendEmpty()
	r.describe(resource.Resource(), who)
	scope := resource.ScopeSpans().AppendEmpty()
	ourScope(scope.Scope())
	o.records++
	return scope.Spans().AppendEmpty()
}

// keep has the run's state stored, and the run put to rest, once its records are delivered.
func (o *output) keep(r *run, rest bool) {
	it := o.of(r)
	it.rest, it.grew = rest, r.grew
	if r.dirty {
		r.Time, r.dirty = time.Now(), false
		it.state, _ = json.Marshal(r.said) // Job has been through JSON already.
	}
}

// flush delivers an output and then stores what it was derived from. It fails only when ctx ends.
func (w *Watcher) flush(ctx context.Context, o *output) error {
	items := o.items
	*o = output{}
	if err := w.deliver(ctx, items); err != nil {
		return err
	}
	states := map[follow.Key][]byte{}
	for _, it := range items {
		if it.state != nil {
			states[it.run.key.stored()] = it.state
		}
	}
	if len(states) > 0 {
		// What was delivered is noted even while stopping, or it would come twice.
		err := w.retry(ctx, func() error { return w.cfg.Follow.Store.Put(context.WithoutCancel(ctx), states) })
		if err != nil {
			return err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, it := range items {
		r := it.run
		r.mu.Lock()
		if it.rest && r.grew.Equal(it.grew) {
			r.resting = true
			r.urgent.Store(true)
			if len(r.feeds) == 0 && w.runs[r.key] == r {
				delete(w.runs, r.key)
			}
		}
		r.mu.Unlock()
	}
	return nil
}

func (w *Watcher) deliver(ctx context.Context, items []*item) error {
	if w.cfg.WriteTo != "" {
		for _, it := range items {
			if err := w.retry(ctx, func() error { return it.write(w.cfg.WriteTo) }); err != nil {
				return err
			}
		}
		return nil
	}
	if w.cfg.Follow.Sink == nil || len(items) == 0 {
		return nil
	}
	refused := 0
	var refusal error
	err := w.retry(ctx, func() error {
		err := send(ctx, w.cfg.Follow.Sink, items)
		if errors.Is(err, follow.ErrRefused) {
			if refused++; len(items) > 1 || refused == refusals {
				refusal = err
				return nil
			}
		}
		return err
	})
	switch half := len(items) / 2; {
	case err != nil || refusal == nil:
		return err
	case half == 0:
		w.warn(fmt.Errorf("dropped what was derived for %s: %w", items[0].run.key.id, refusal))
		return nil
	default:
		return cmp.Or(w.deliver(ctx, items[:half]), w.deliver(ctx, items[half:]))
	}
}

// send offers copies, since a sink may change what it fails to take, and empties the items of what it takes.
func send(ctx context.Context, sink follow.Sink, items []*item) error {
	logs, traces := plog.NewLogs(), ptrace.NewTraces()
	for _, it := range items {
		for _, resource := range it.logs.ResourceLogs().All() {
			resource.CopyTo(logs.ResourceLogs().AppendEmpty())
		}
		for _, resource := range it.traces.ResourceSpans().All() {
			resource.CopyTo(traces.ResourceSpans().AppendEmpty())
		}
	}
	if logs.ResourceLogs().Len() > 0 {
		if err := sink.ConsumeLogs(ctx, logs); err != nil {
			return fmt.Errorf("cannot deliver derived records: %w", err)
		}
		for _, it := range items {
			it.logs = plog.NewLogs()
		}
	}
	if traces.ResourceSpans().Len() > 0 {
		if err := sink.ConsumeTraces(ctx, traces); err != nil {
			return fmt.Errorf("cannot deliver derived spans: %w", err)
		}
	}
	return nil
}

// write appends the item to its run's files, and empties it of what is written.
func (it *item) write(root string) error {
	var logLines, spanLines []byte
	for _, resource := range it.logs.ResourceLogs().All() {
		one := plog.NewLogs()
		resource.CopyTo(one.ResourceLogs().AppendEmpty())
		line, err := new(plog.JSONMarshaler).MarshalLogs(one)
		if err != nil {
			return err
		}
		logLines = append(append(logLines, line...), '\n')
	}
	for _, resource := range it.traces.ResourceSpans().All() {
		one := ptrace.NewTraces()
		resource.CopyTo(one.ResourceSpans().AppendEmpty())
		line, err := new(ptrace.JSONMarshaler).MarshalTraces(one)
		if err != nil {
			return err
		}
		spanLines = append(append(spanLines, line...), '\n')
	}
	a := &it.run.author
	if err := a.append(root, it.run.key.id, spool.Logs, logLines); err != nil {
		return err
	}
	it.logs = plog.NewLogs()
	return a.append(root, it.run.key.id, spool.Traces, spanLines)
}

func (a *author) append(root string, id schema.RunID, signal spool.Signal, lines []byte) error {
	if len(lines) == 0 {
		return nil
	}
	if a.writer == nil {
		a.writer, a.marker, a.wrote = &spool.Writer{Root: root, Run: id, ID: a.name()}, a.name(), time.Now()
	}
	if err := a.writer.Append(signal, lines); err != nil {
		return err
	}
	// Followers may have let go of a quiet run. Only a new marker brings them back.
	if time.Since(a.wrote) > time.Minute {
		path := func() string { return filepath.Join(root, spool.RecentDir, spool.MarkerName(id, a.marker)) }
		_ = os.Remove(path())
		a.marker = a.name() + "-" + strconv.FormatInt(time.Now().Unix(), 36)
		_ = os.WriteFile(path(), nil, 0o640) // Without it, a sweep finds the lines.
	}
	a.wrote = time.Now()
	return nil
}
