// Package recorded reads back, for tests, what was written to a directory.
package recorded

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/internal/spool"
)

// Event is a log record with its resource's attributes.
type Event struct {
	plog.LogRecord
	Resource pcommon.Map
}

// Attr returns an attribute as a plain Go value, or nil.
func (e Event) Attr(key interface{ Name() string }) any { return e.Attributes().AsRaw()[key.Name()] }

// Events returns the events of those names, or all, in the order of each writer's files.
func Events(t testing.TB, root string, names ...string) (events []Event) {
	t.Helper()
	eachLine(t, root, spool.Logs, func(line []byte) error {
		logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(line)
		if err != nil {
			return err
		}
		for _, res := range logs.ResourceLogs().All() {
			for _, scope := range res.ScopeLogs().All() {
				for _, r := range scope.LogRecords().All() {
					if len(names) == 0 || slices.Contains(names, r.EventName()) {
						events = append(events, Event{r, res.Resource().Attributes()})
					}
				}
			}
		}
		return nil
	})
	return events
}

// Bodies returns the bodies of the events of that name.
func Bodies(t testing.TB, root, name string) (bodies []string) {
	t.Helper()
	for _, e := range Events(t, root, name) {
		bodies = append(bodies, e.Body().Str())
	}
	return bodies
}

// Spans returns all spans.
func Spans(t testing.TB, root string) (spans []ptrace.Span) {
	t.Helper()
	eachLine(t, root, spool.Traces, func(line []byte) error {
		traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
		if err != nil {
			return err
		}
		for _, res := range traces.ResourceSpans().All() {
			for _, scope := range res.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					spans = append(spans, span)
				}
			}
		}
		return nil
	})
	return spans
}

// Metrics returns each sample of each metric, by name.
func Metrics(t testing.TB, root string) map[string][]pmetric.Metric {
	t.Helper()
	byName := map[string][]pmetric.Metric{}
	eachLine(t, root, spool.Metrics, func(line []byte) error {
		metrics, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(line)
		if err != nil {
			return err
		}
		for _, res := range metrics.ResourceMetrics().All() {
			for _, scope := range res.ScopeMetrics().All() {
				for _, m := range scope.Metrics().All() {
					byName[m.Name()] = append(byName[m.Name()], m)
				}
			}
		}
		return nil
	})
	return byName
}

// eachLine leaves out a last line that is still being written.
func eachLine(t testing.TB, root string, signal spool.Signal, parse func([]byte) error) {
	runs, err := spool.ListRuns(root)
	require.NoError(t, err)
	for _, run := range runs {
		dir := spool.RunDir(root, run)
		files, err := spool.ListFiles(dir)
		require.NoError(t, err)
		for _, file := range files {
			if file.Signal == signal {
				var last error
				_, err := spool.ReadLines(filepath.Join(dir, file.Name()), 0, func(line []byte) {
					require.NoError(t, last)
					last = parse(line)
				})
				require.NoError(t, err)
			}
		}
	}
}
