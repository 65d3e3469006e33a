package report

import (
	"cmp"
	"encoding/csv"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

type sampleColumn struct {
	title  string
	metric schema.Metric
	scale  float64
}

// The first four have gpujob-viewer's names and units: percent and MiB.
func sampleColumns() []sampleColumn {
	const mib = 1.0 / (1 << 20)
	return []sampleColumn{
		{"gpu_utilization", schema.MetricGPUUtilization, 100},
		{"memory_utilization", schema.MetricGPUMemoryBusy, 100},
		{"memory_used", schema.MetricGPUMemory, mib},
		{"memory_total", schema.MetricGPUMemoryLimit, mib},
		{"power_watts", schema.MetricPower, 1},
		{"energy_joules", schema.MetricEnergy, 1},
		{"temperature_celsius", schema.MetricTemperature, 1},
		{"cpu_seconds", schema.MetricCPUTime, 1},
		{"host_memory_used", schema.MetricMemory, mib},
		{"host_memory_limit", schema.MetricMemoryLimit, mib},
	}
}

var placeTitles = []string{"timestamp", "monitoring_time", "job_id", "run_id", "node"}

// place returns the cells under placeTitles.
func place(r Run, at pcommon.Timestamp, resource pcommon.Resource) []string {
	since := ""
	if !r.Start.IsZero() {
		since = numberCell(at.AsTime().Sub(r.Start).Seconds())
	}
	return []string{
		at.AsTime().Format("2006-01-02T15:04:05.000Z"), since,
		textCell(r.JobID), textCell(r.RunID), textCell(schema.Host.Text(resource.Attributes())),
	}
}

// ofEarlierJob tells what another job left in the folder before the scheduler's
// ids wrapped around. The margin is for clocks that disagree.
func ofEarlierJob(r Run, at pcommon.Timestamp) bool {
	return !r.Start.IsZero() && r.Start.Sub(at.AsTime()) > 12*time.Hour
}

// eachLine streams the lines of one signal in the run's folders.
func eachLine(r Run, signal spool.Signal, line func([]byte)) error {
	for _, dir := range r.Folders {
		files, err := spool.ListFiles(dir)
		if err != nil {
			return err
		}
		for _, file := range files {
			if file.Signal != signal {
				continue
			}
			if _, err := spool.ReadLines(filepath.Join(dir, file.Name()), 0, line); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeTable writes the rows that lines give. A line that cannot be parsed
// gives none, as it gives nothing to the story.
func writeTable(w io.Writer, titles []string, runs []Run, signal spool.Signal, rows func(Run, []byte) [][]string) error {
	out := csv.NewWriter(w)
	_ = out.Write(slices.Concat(placeTitles, titles)) // out keeps the first error
	for _, r := range runs {
		err := eachLine(r, signal, func(line []byte) {
			for _, row := range rows(r, line) {
				_ = out.Write(row)
			}
		})
		if err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// writeSamples writes a row for each sample of a GPU, and one for each sample
// of a node's processes.
func writeSamples(w io.Writer, runs []Run) error {
	titles, columns := []string{"gpu_index", "gpu_uuid"}, sampleColumns()
	for _, c := range columns {
		titles = append(titles, c.title)
	}
	known := limits{}
	return writeTable(w, titles, runs, spool.Metrics, func(r Run, line []byte) (rows [][]string) {
		metrics, err := (&pmetric.JSONUnmarshaler{}).UnmarshalMetrics(line)
		if err != nil {
			return nil
		}
		for _, resource := range metrics.ResourceMetrics().All() {
			rows = append(rows, sampleRows(r, resource, columns)...)
		}
		known.repeat(rows, columns)
		return rows
	})
}

// limits holds the last limit of each card and node. The sampler repeats them
// only now and then, but a reader of the table divides by them in every row.
type limits map[[3]string]string

func (l limits) repeat(rows [][]string, columns []sampleColumn) {
	const run, node, uuid, first = 3, 4, 6, 7
	for _, row := range rows {
		key, limit := [3]string{row[run], row[node], row[uuid]}, schema.MetricGPUMemoryLimit
		if row[uuid] == "" {
			limit = schema.MetricMemoryLimit
		}
		cell := &row[first+slices.IndexFunc(columns, func(c sampleColumn) bool { return c.metric.Name == limit.Name })]
		*cell = cmp.Or(*cell, l[key])
		l[key] = *cell
	}
}

func sampleRows(r Run, resource pmetric.ResourceMetrics, columns []sampleColumn) (rows [][]string) {
	// The points of one sample differ a little in time, so the nth point of each
	// metric of a device goes into that device's nth row.
	byDevice := map[string][][]string{}
	first := len(placeTitles) + 2
	for _, scope := range resource.ScopeMetrics().All() {
		for _, metric := range scope.Metrics().All() {
			column := slices.IndexFunc(columns, func(c sampleColumn) bool { return c.metric.Name == metric.Name() })
			if column < 0 {
				continue
			}
			for _, point := range numberPoints(metric).All() {
				if ofEarlierJob(r, point.Timestamp()) {
					continue
				}
				uuid := schema.GPUID.Text(point.Attributes())
				n := slices.IndexFunc(byDevice[uuid], func(row []string) bool { return row[first+column] == "" })
				if n < 0 {
					row := slices.Concat(place(r, point.Timestamp(), resource.Resource()), []string{gpuIndex(r, uuid), textCell(uuid)}, make([]string, len(columns)))
					n, byDevice[uuid], rows = len(byDevice[uuid]), append(byDevice[uuid], row), append(rows, row)
				}
				byDevice[uuid][n][first+column] = numberCell((point.DoubleValue() + float64(point.IntValue())) * columns[column].scale)
			}
		}
	}
	// Rows of one sample stay together, GPUs in the order of their indices.
	slices.SortStableFunc(rows, func(a, b []string) int {
		return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[first-2], b[first-2]))
	})
	return rows
}

func numberPoints(metric pmetric.Metric) pmetric.NumberDataPointSlice {
	switch metric.Type() {
	case pmetric.MetricTypeGauge:
		return metric.Gauge().DataPoints()
	case pmetric.MetricTypeSum:
		return metric.Sum().DataPoints()
	}
	return pmetric.NewNumberDataPointSlice()
}

func gpuIndex(r Run, uuid string) string {
	for _, g := range r.GPUs {
		if g.UUID == uuid {
			return indexCell(g.Index)
		}
	}
	return ""
}

// writeValues writes a row for each value that a program logged.
func writeValues(w io.Writer, runs []Run) error {
	return writeTable(w, []string{"rank", "step", "name", "value"}, runs, spool.Logs, func(r Run, line []byte) (rows [][]string) {
		logs, err := (&plog.JSONUnmarshaler{}).UnmarshalLogs(line)
		if err != nil {
			return nil
		}
		for _, resource := range logs.ResourceLogs().All() {
			for _, scope := range resource.ScopeLogs().All() {
				for _, record := range scope.LogRecords().All() {
					rows = append(rows, valueRows(r, resource.Resource(), record)...)
				}
			}
		}
		return rows
	})
}

func valueRows(r Run, resource pcommon.Resource, record plog.LogRecord) (rows [][]string) {
	values, ok := schema.Values.Get(record.Attributes())
	at := cmp.Or(record.Timestamp(), record.ObservedTimestamp())
	if !ok || record.EventName() != schema.EventValues || ofEarlierJob(r, at) {
		return nil
	}
	count := func(key schema.IntKey, m pcommon.Map) string {
		if n, ok := key.Get(m); ok {
			return view.Int(n)
		}
		return ""
	}
	head := append(place(r, at, resource),
		cmp.Or(count(schema.Rank, record.Attributes()), count(schema.Rank, resource.Attributes())),
		count(schema.ValueStep, record.Attributes()))
	for name, value := range values.All() {
		if value.Type() == pcommon.ValueTypeDouble || value.Type() == pcommon.ValueTypeInt {
			rows = append(rows, slices.Concat(head, []string{textCell(name), strconv.FormatFloat(value.Double()+float64(value.Int()), 'g', -1, 64)}))
		}
	}
	return rows
}
