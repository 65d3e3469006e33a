package otlpsink

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

// Source is one writer of a run, whose numbered events a Sink can count.
type Source struct {
	spool.Writer
	// Events is how many have been numbered.
	Events int
}

// NewSource returns a writer of the first attempt of a job without a scheduler.
func NewSource(root, job, writer string) *Source {
	return &Source{Writer: spool.Writer{Root: root, Run: schema.RunID{Cluster: schema.LocalCluster, Job: job}, ID: writer}}
}

// Path returns the source's first file of a signal.
func (s *Source) Path(signal spool.Signal) string {
	return spool.RunDir(s.Root, s.Run) + "/" + spool.File{Writer: s.ID, Signal: signal}.Name()
}

func (s *Source) describe(resource pcommon.Resource) {
	schema.Run.Put(resource.Attributes(), s.Run.String())
	schema.Writer.Put(resource.Attributes(), s.ID)
	schema.Scheduler.Put(resource.Attributes(), schema.NoScheduler)
}

// Line returns a line of so many console events, without writing it.
func (s *Source) Line(events int) []byte {
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	s.describe(resource.Resource())
	records := resource.ScopeLogs().AppendEmpty().LogRecords()
	for range events {
		s.Events++
		record := records.AppendEmpty()
		record.SetEventName(schema.EventConsole)
		record.SetTimestamp(pcommon.NewTimestampFromTime(time.Now()))
		record.Body().SetStr(fmt.Sprintf("event %d of %s;", s.Events, s.ID))
		schema.Sequence.Put(record.Attributes(), int64(s.Events))
	}
	line, _ := new(plog.JSONMarshaler).MarshalLogs(logs)
	return append(line, '\n')
}

// Write appends so many lines of so many events each.
func (s *Source) Write(t testing.TB, lines, events int) {
	var text []byte
	for range lines {
		text = append(text, s.Line(events)...)
	}
	require.NoError(t, s.Append(spool.Logs, text))
}

// WriteOthers appends one point of a metric and one span.
func (s *Source) WriteOthers(t testing.TB) {
	metrics := pmetric.NewMetrics()
	measured := metrics.ResourceMetrics().AppendEmpty()
	s.describe(measured.Resource())
	metric := measured.ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
	metric.SetName(schema.MetricPower.Name)
	metric.SetEmptyGauge().DataPoints().AppendEmpty().SetDoubleValue(250)
	line, _ := new(pmetric.JSONMarshaler).MarshalMetrics(metrics)
	require.NoError(t, s.Append(spool.Metrics, append(line, '\n')))

	traces := ptrace.NewTraces()
	traced := traces.ResourceSpans().AppendEmpty()
	s.describe(traced.Resource())
	traced.ScopeSpans().AppendEmpty().Spans().AppendEmpty().SetName("stage")
	line, _ = new(ptrace.JSONMarshaler).MarshalTraces(traces)
	require.NoError(t, s.Append(spool.Traces, append(line, '\n')))
}
