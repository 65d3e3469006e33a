package watch

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/schema"
)

var me = host.UserName(os.Getuid())

// cluster is a scheduler that says what a test tells it to, and the sink too.
type cluster struct {
	sched.Scheduler
	mu                               sync.Mutex
	queue, accounting                []sched.Job
	unreadable, polls                int
	queueErr, accountingErr, sinkErr error
	logs                             []plog.Logs
	spans                            []ptrace.Span
	metrics                          []string
}

func (c *cluster) with(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cluster) Name() string                            { return "slurm" }
func (c *cluster) Cluster(context.Context) (string, error) { return "c", nil }
func (c *cluster) Nodes(context.Context) ([]sched.Node, error) {
	return []sched.Node{{Name: "n1", CPUs: 8}}, nil
}

func (c *cluster) Partitions(context.Context) ([]sched.Partition, error) {
	return nil, errors.ErrUnsupported
}

func (c *cluster) Reservations(context.Context) ([]sched.Reservation, error) {
	return nil, errors.ErrUnsupported
}

func (c *cluster) Queue(context.Context, sched.Filter) (l sched.Listing, err error) {
	c.with(func() {
		if c.polls++; c.queueErr == nil {
			l = sched.Listing{Jobs: slices.Clone(c.queue), Unreadable: c.unreadable}
		}
		err = c.queueErr
	})
	return l, err
}

func (c *cluster) Accounting(_ context.Context, _ sched.Filter, since time.Time) (l sched.Listing, err error) {
	c.with(func() {
		if err = c.accountingErr; err == nil {
			l.Jobs = slices.DeleteFunc(slices.Clone(c.accounting), func(j sched.Job) bool { return j.End.Before(since) })
		}
	})
	return l, err
}

func (c *cluster) ConsumeLogs(_ context.Context, logs plog.Logs) (err error) {
	c.with(func() {
		if err = c.sinkErr; err == nil {
			c.logs = append(c.logs, logs)
		}
	})
	return err
}

func (c *cluster) ConsumeMetrics(_ context.Context, metrics pmetric.Metrics) error {
	for _, metric := range metrics.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
		c.with(func() { c.metrics = append(c.metrics, metric.Name()) })
	}
	return nil
}

func (c *cluster) ConsumeTraces(_ context.Context, traces ptrace.Traces) error {
	for _, resource := range traces.ResourceSpans().All() {
		for _, span := range resource.ScopeSpans().At(0).Spans().All() {
			c.with(func() { c.spans = append(c.spans, span) })
		}
	}
	return nil
}

type scene struct {
	*cluster
	t    *testing.T
	dir  string
	cfg  Config
	w    *Watcher
	stop func()
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{cluster: new(cluster), t: t, dir: t.TempDir()}
	s.cfg = Config{
		Follow: follow.Config{
			Dirs: []string{s.dir}, Store: new(follow.Memory), Sink: s.cluster, Poll: 10 * time.Millisecond,
			UserName: func(uid uint32) string { return host.UserName(int(uid)) },
		},
		Scheduler: s.cluster, Interval: 50 * time.Millisecond,
	}
	return s
}

func (s *scene) start() {
	ctx, cancel := context.WithCancel(s.t.Context())
	var wg sync.WaitGroup
	w := New(s.cfg)
	wg.Go(func() { w.Run(ctx) })
	s.w, s.stop = w, func() { cancel(); wg.Wait() }
	s.t.Cleanup(s.stop)
	if s.cfg.Scheduler != nil && s.cfg.Follow.Shard.Index == 0 {
		s.pass(1)
	}
}

func (s *scene) restart() {
	s.stop()
	s.start()
}

func (s *scene) until(holds func() bool) {
	s.t.Helper()
	require.Eventually(s.t, holds, time.Minute, 2*time.Millisecond)
}

// pass waits for so many more polls to begin.
func (s *scene) pass(n int) {
	s.with(func() { n += s.polls })
	s.until(func() (ok bool) { s.with(func() { ok = s.polls >= n }); return ok })
}

func (s *scene) job(id, state string) sched.Job {
	job := sched.Job{Cluster: "c", ID: id, Name: "train", User: me, State: state, Submit: time.Now()}
	if state == schema.StateRunning {
		job.Start, job.NodeList = job.Submit, "n1"
	}
	return job
}

func (s *scene) list(jobs ...sched.Job) { s.with(func() { s.queue = jobs }) }

// end moves a job from the queue into accounting.
func (s *scene) end(job sched.Job, outcome string) {
	job.State, job.Outcome, job.Accounted, job.Stdout, job.Stderr = schema.StateEnded, outcome, true, "", ""
	if job.End.IsZero() {
		job.End = time.Now()
	}
	s.with(func() {
		s.queue = slices.DeleteFunc(slices.Clone(s.queue), func(j sched.Job) bool { return j.ID == job.ID })
		s.accounting = append(s.accounting, job)
	})
}

type event struct {
	plog.LogRecord
	resource pcommon.Map
}

func (s *scene) events(name string) (found []event) {
	s.with(func() {
		for _, logs := range s.logs {
			for _, resource := range logs.ResourceLogs().All() {
				for _, r := range resource.ScopeLogs().At(0).LogRecords().All() {
					if r.EventName() == name {
						found = append(found, event{r, resource.Resource().Attributes()})
					}
				}
			}
		}
	})
	return found
}

// expect waits for as many events as are wanted, and compares one attribute of them, or for "" their bodies.
func (s *scene) expect(name string, key schema.StringKey, want ...string) []event {
	s.t.Helper()
	s.until(func() bool { return len(s.events(name)) >= len(want) })
	events := s.events(name)
	var got []string
	for _, e := range events {
		if key == "" {
			got = append(got, e.Body().Str())
		} else {
			got = append(got, key.Text(e.Attributes()))
		}
	}
	require.Equal(s.t, want, got)
	return events
}

// trace waits for the root span, and returns all spans by kind. No kind may come twice.
func (s *scene) trace() map[string]ptrace.Span {
	s.t.Helper()
	var spans []ptrace.Span
	s.until(func() bool {
		s.with(func() { spans = slices.Clone(s.spans) })
		return slices.ContainsFunc(spans, func(span ptrace.Span) bool { return span.ParentSpanID().IsEmpty() })
	})
	kinds := map[string]ptrace.Span{}
	for _, span := range spans {
		kind := schema.SpanKind.Text(span.Attributes())
		require.NotContains(s.t, kinds, kind)
		kinds[kind] = span
	}
	return kinds
}

// command is a wrapped command that has started.
type command struct {
	*record.Recorder
	t    *testing.T
	span *record.Span
}

func (s *scene) wrap(id schema.RunID, at time.Time) command {
	who := record.Identity{Run: id, Name: "train", User: me, Host: "n1", Scheduler: "slurm"}
	if id.Cluster == schema.LocalCluster {
		who.Scheduler = schema.NoScheduler
	}
	c := command{Recorder: record.Open(record.Options{Identity: who, Root: s.dir}), t: s.t}
	s.t.Cleanup(func() { require.NoError(s.t, c.Close(context.Background())) })
	c.span = c.StartSpan(nil, schema.SpanCommand, "python", at)
	c.emit(schema.EventCommandStart, at, c.OpenSpans(), schema.HeartbeatInterval.Of(0.01))
	return c
}

func (c command) emit(name string, at time.Time, attrs ...attribute.KeyValue) {
	c.Emit(record.Event{Name: name, Time: at, Attrs: attrs, Span: c.span})
	require.NoError(c.t, c.Flush(c.t.Context()))
}

func (c command) exit(code int64, at time.Time) {
	c.span.End(at, "")
	c.emit(schema.EventCommandEnd, at, schema.ExitCode.Of(code))
}
