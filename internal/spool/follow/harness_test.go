package follow

import (
	"context"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
)

const testPoll = 10 * time.Millisecond

// tally is both a Sink and an Observer.
type tally struct {
	mu sync.Mutex
	// judge, if set, may fail a batch of logs, given their sequence numbers.
	judge         func([]int64) error
	numbers       []int64
	logs          []plog.Logs
	points, spans int
	caughtUp      time.Time
	keep, closed  bool
}

func numbersOf(logs plog.Logs) (numbers []int64) {
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				if n, ok := schema.Sequence.Get(record.Attributes()); ok {
					numbers = append(numbers, n)
				}
			}
		}
	}
	return numbers
}

func (s *tally) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *tally) ConsumeLogs(_ context.Context, logs plog.Logs) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	numbers := numbersOf(logs)
	if s.judge != nil {
		if err := s.judge(numbers); err != nil {
			logs.ResourceLogs().RemoveIf(func(plog.ResourceLogs) bool { return true })
			return err
		}
	}
	s.numbers, s.logs = append(s.numbers, numbers...), append(s.logs, logs)
	return nil
}

func (s *tally) ConsumeMetrics(_ context.Context, m pmetric.Metrics) error {
	s.AddMetrics(m)
	return nil
}
func (s *tally) ConsumeTraces(_ context.Context, t ptrace.Traces) error { s.AddTraces(t); return nil }

func (s *tally) AddLogs(l plog.Logs) {
	s.with(func() { s.numbers = append(s.numbers, numbersOf(l)...) })
}
func (s *tally) AddMetrics(m pmetric.Metrics) { s.with(func() { s.points += m.DataPointCount() }) }
func (s *tally) AddTraces(t ptrace.Traces)    { s.with(func() { s.spans += t.SpanCount() }) }
func (s *tally) Urgent() bool                 { return false }
func (s *tally) Close()                       { s.with(func() { s.closed = true }) }

func (s *tally) Progress(caughtUp time.Time) (keep bool) {
	s.with(func() { s.caughtUp, keep = caughtUp, s.keep })
	return keep
}

func (s *tally) got() (numbers []int64) {
	s.with(func() { numbers = slices.Clone(s.numbers) })
	return numbers
}

// expect waits until as many numbers as wanted have come, and then compares them.
func (s *tally) expect(t *testing.T, want ...int64) {
	t.Helper()
	until(t, func() bool { return len(s.got()) >= len(want) })
	require.Equal(t, want, s.got())
}

func until(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, time.Minute, 2*time.Millisecond)
}

func upTo(n int) (numbers []int64) {
	for i := range int64(n) {
		numbers = append(numbers, i+1)
	}
	return numbers
}

// scene is a directory with one run in it.
type scene struct {
	*otlpsink.Source
	t    *testing.T
	cfg  Config
	sink *tally
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{t: t, Source: otlpsink.NewSource(t.TempDir(), "1", "w"), sink: new(tally)}
	s.cfg = Config{Dirs: []string{s.Root}, Store: new(Memory), Sink: s.sink, Poll: testPoll}
	return s
}

func (s *scene) start() (f *Follower, stop func()) {
	f = New(s.cfg)
	return f, keepRunning(s.t, f)
}

func keepRunning(t *testing.T, f *Follower) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { f.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

func (s *scene) once() Stats {
	s.t.Helper()
	f := New(s.cfg)
	left, err := f.Once(s.t.Context())
	require.NoError(s.t, err)
	require.False(s.t, left)
	return f.Stats()
}

func (s *scene) put(parts ...[]byte) {
	require.NoError(s.t, s.Append(spool.Logs, slices.Concat(parts...)))
}

func (s *scene) overwrite(offset int, text []byte) {
	f, err := os.OpenFile(s.Path(spool.Logs), os.O_WRONLY, 0)
	require.NoError(s.t, err)
	defer f.Close()
	_, err = f.WriteAt(text, int64(offset))
	require.NoError(s.t, err)
}

func event(name string) []byte {
	return []byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"eventName":"` + name + `"}]}]}]}` + "\n")
}

func (s *scene) age(by time.Duration) {
	then := time.Now().Add(-by)
	require.NoError(s.t, os.Chtimes(s.Path(spool.Logs), then, then))
}
