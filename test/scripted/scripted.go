// Package scripted makes up a run's telemetry, for tests of what takes hours or a GPU to happen.
//
//	run := scripted.New("lab", "42", 0)
//	w := run.Command("n1", 0, nil)
//	w.Print(time.Minute, "epoch 1")
//	w.Exit(time.Hour, 0)
//	run.Write(t, dir)
package scripted

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

// Epoch is the time that all durations count from.
var Epoch = time.Date(2026, 3, 2, 8, 0, 0, 0, time.UTC)

// Attrs are attributes as plain values. A time is a duration since Epoch.
type Attrs map[schema.Key]any

func (a Attrs) put(m pcommon.Map) {
	for _, key := range slices.SortedFunc(maps.Keys(a), func(x, y schema.Key) int { return strings.Compare(x.Name(), y.Name()) }) {
		switch to := m.PutEmpty(key.Name()); v := a[key].(type) {
		case time.Duration:
			to.SetInt(Epoch.Add(v).UnixNano())
		case []Attrs:
			list := to.SetEmptySlice()
			for _, item := range v {
				item.put(list.AppendEmpty().SetEmptyMap())
			}
		default:
			if err := to.FromRaw(v); err != nil {
				panic(err)
			}
		}
	}
}

// With returns a copy that also has the others.
func (a Attrs) With(others Attrs) Attrs {
	all := Attrs{}
	maps.Copy(all, a)
	maps.Copy(all, others)
	return all
}

// Run is one attempt of a job of alice's.
type Run struct {
	ID schema.RunID
	// Resource is on the lines of the writers that are added from now on.
	Resource Attrs
	Writers  []*Writer
}

// New returns a run under Slurm or, on cluster local, under no scheduler.
func New(cluster, job string, restart int) *Run {
	r := &Run{ID: schema.RunID{Cluster: cluster, Job: job, Restart: restart}}
	r.Resource = Attrs{schema.ServiceName: "train", schema.User: "alice", schema.Run: r.ID.String(), schema.Scheduler: "slurm"}
	if cluster == schema.LocalCluster {
		r.Resource[schema.Scheduler] = schema.NoScheduler
	}
	return r
}

// Writer holds the lines of one process's files.
type Writer struct {
	Logs    []plog.Logs
	Metrics []pmetric.Metrics

	id       string
	resource Attrs
}

// Writer adds one that has written nothing yet.
func (r *Run) Writer(host string) *Writer {
	w := &Writer{id: fmt.Sprint(host, "-", len(r.Writers))}
	w.resource = r.Resource.With(Attrs{schema.Writer: w.id, schema.Host: host})
	r.Writers = append(r.Writers, w)
	return w
}

// Command adds a wrapper that starts `python train.py`. A rank among the attributes becomes the writer's.
func (r *Run) Command(host string, at time.Duration, attrs Attrs) *Writer {
	w := r.Writer(host)
	if rank, ok := attrs[schema.Rank]; ok {
		w.resource[schema.Rank] = rank
	}
	w.Event(at, schema.EventCommandStart, Attrs{schema.Args: []any{"python", "train.py"}, schema.HeartbeatInterval: 15.0}.With(attrs))
	return w
}

// Scheduler adds a watcher's record of the job's state.
func (r *Run) Scheduler(at time.Duration, state string, attrs Attrs) {
	r.Writer("login").Event(at, schema.EventSchedulerState, attrs.With(Attrs{schema.JobState: state}))
}

// Ended adds the scheduler's last word on a job that started at Epoch.
func (r *Run) Ended(at time.Duration, outcome string, attrs Attrs) {
	r.Scheduler(at, schema.StateEnded, Attrs{schema.JobOutcome: outcome, schema.JobStart: time.Duration(0), schema.JobEnd: at}.With(attrs))
}

func stamp(at time.Duration) pcommon.Timestamp { return pcommon.NewTimestampFromTime(Epoch.Add(at)) }

// Event adds a line with one event.
func (w *Writer) Event(at time.Duration, name string, attrs Attrs) plog.LogRecord {
	logs := plog.NewLogs()
	w.Logs = append(w.Logs, logs)
	resource := logs.ResourceLogs().AppendEmpty()
	w.resource.put(resource.Resource().Attributes())
	record := resource.ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	record.SetEventName(name)
	record.SetTimestamp(stamp(at))
	attrs.With(Attrs{schema.Sequence: len(w.Logs)}).put(record.Attributes())
	return record
}

// Print adds lines of standard error.
func (w *Writer) Print(at time.Duration, lines ...string) {
	for _, line := range lines {
		w.Event(at, schema.EventConsole, Attrs{schema.Stream: schema.StreamStderr}).Body().SetStr(line)
	}
}

// Raise adds an exception that nothing caught.
func (w *Writer) Raise(at time.Duration, kind, message string) {
	w.Event(at, schema.EventException, Attrs{schema.ExceptionType: kind, schema.ExceptionMessage: message})
}

// Log adds a value.
func (w *Writer) Log(at time.Duration, name string, value float64) {
	w.Event(at, schema.EventValues, Attrs{schema.Values: map[string]any{name: value}})
}

// Progress adds the state of a bar that has moved steadily since Epoch.
func (w *Writer) Progress(at time.Duration, n, total float64) {
	w.Event(at, schema.EventProgress, Attrs{
		schema.ProgressName: "epochs", schema.ProgressN: n, schema.ProgressTotal: total, schema.ProgressETA: at.Seconds() * (total - n) / n,
	})
}

// Exit ends the command with a code.
func (w *Writer) Exit(at time.Duration, code int) {
	w.Event(at, schema.EventCommandEnd, Attrs{schema.ExitCode: code})
}

// Killed ends the command by a signal.
func (w *Writer) Killed(at time.Duration, signal string) {
	w.Event(at, schema.EventCommandEnd, Attrs{schema.SignalName: signal})
}

// Reading is a data point.
type Reading struct {
	Metric string
	Value  float64
	Labels Attrs
}

// Sample adds a line of readings for each minute from one time to another.
func (w *Writer) Sample(from, to time.Duration, read func(at time.Duration) []Reading) {
	for at := from; at <= to; at += time.Minute {
		metrics := pmetric.NewMetrics()
		w.Metrics = append(w.Metrics, metrics)
		resource := metrics.ResourceMetrics().AppendEmpty()
		w.resource.put(resource.Resource().Attributes())
		list := resource.ScopeMetrics().AppendEmpty().Metrics()
		for _, reading := range read(at) {
			metric := list.AppendEmpty()
			metric.SetName(reading.Metric)
			point := metric.SetEmptyGauge().DataPoints().AppendEmpty()
			point.SetTimestamp(stamp(at))
			point.SetDoubleValue(reading.Value)
			reading.Labels.put(point.Attributes())
		}
	}
}

// GiB is the unit of the memory in Host and GPU.
const GiB = 1 << 30

// Host returns the readings of a job on a node where it has 8 CPUs and 32 GiB.
func Host(at time.Duration, busyCPUs, memory float64) []Reading {
	return []Reading{
		{schema.MetricCPUTime.Name, busyCPUs * at.Seconds(), nil}, {schema.MetricCPULimit.Name, 8, nil},
		{schema.MetricMemory.Name, memory * GiB, nil}, {schema.MetricMemoryLimit.Name, 32 * GiB, nil},
	}
}

// GPU returns the readings of a card of 80 GiB that draws 250 W.
func GPU(at time.Duration, index int, utilization, memory float64) []Reading {
	card := Attrs{schema.GPUID: fmt.Sprint("GPU-", index)}
	return []Reading{
		{schema.MetricGPUMemoryLimit.Name, 80 * GiB, card.With(Attrs{schema.GPUIndex: index, schema.GPUModel: "NVIDIA A100"})},
		{schema.MetricGPUUtilization.Name, utilization, card}, {schema.MetricGPUMemory.Name, memory * GiB, card},
		{schema.MetricEnergy.Name, 250 * at.Seconds(), card},
	}
}

// Write puts the run's files into a directory, and returns their folder.
func (r *Run) Write(t require.TestingT, root string) string {
	dir := spool.RunDir(root, r.ID)
	require.NoError(t, os.MkdirAll(dir, 0o700))
	for _, w := range r.Writers {
		writeLines(t, filepath.Join(dir, w.id+".logs.jsonl"), w.Logs, new(plog.JSONMarshaler).MarshalLogs)
		writeLines(t, filepath.Join(dir, w.id+".metrics.jsonl"), w.Metrics, new(pmetric.JSONMarshaler).MarshalMetrics)
	}
	return dir
}

func writeLines[T any](t require.TestingT, path string, lines []T, marshal func(T) ([]byte, error)) {
	var text []byte
	for _, line := range lines {
		data, err := marshal(line)
		require.NoError(t, err)
		text = append(append(text, data...), '\n')
	}
	if len(text) > 0 {
		require.NoError(t, os.WriteFile(path, text, 0o600))
	}
}
