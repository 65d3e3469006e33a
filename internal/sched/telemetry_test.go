package sched

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/schema"
)

func TestRecord(t *testing.T) {
	j := Job{
		ID: "7", State: schema.StateEnded, Outcome: schema.OutcomeFailed, Exit: Exit{Signal: 11},
		Start: noon, End: noon.Add(90 * time.Second), Stdout: "/caf\xe9", Allocation: Allocation{GPUs: 2},
	}
	rec := plog.NewLogRecord()
	j.Record(rec)
	assert.Equal(t, "Job 7 failed on SIGSEGV after 1m30s", rec.Body().Str())
	assert.Equal(t, plog.SeverityNumberWarn, rec.SeverityNumber())
	assert.Equal(t, map[string]any{
		"jgm.job.state": "ended", "jgm.job.outcome": "failed", schema.JobGPUs.Name(): int64(2), schema.Stdout.Name(): "/caf\uFFFD",
		schema.JobStart.Name(): j.Start.UnixNano(), schema.JobEnd.Name(): j.End.UnixNano(),
		schema.SignalName.Name(): "SIGSEGV", schema.SignalNum.Name(): int64(11),
	}, rec.Attributes().AsRaw(), "what is not known is absent")
}

func TestRecordKeepsTheStepsThatWentWrong(t *testing.T) {
	steps := []Step{{ID: "batch", Outcome: schema.OutcomeCompleted}, {ID: "0", Outcome: schema.OutcomeOutOfMemory}}
	for i := 1; i < 5000; i++ {
		steps = append(steps, Step{ID: strconv.Itoa(i), Outcome: []string{schema.OutcomeCompleted, schema.OutcomeFailed}[i%2]})
	}
	kept := notableSteps(steps)
	require.Len(t, kept, MaxRecordSteps)
	assert.Equal(t, steps[:2], kept[:2])
	assert.Equal(t, steps[len(steps)-1], kept[len(kept)-1])
}

// series lists a snapshot's points by name and label values, in the order of their keys.
func series(s *Snapshot) map[string]int64 {
	all := map[string]int64{}
	for _, m := range s.Metrics().ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
		for _, point := range m.Gauge().DataPoints().All() {
			name, labels := []string{m.Name()}, point.Attributes().AsRaw()
			for _, key := range slices.Sorted(maps.Keys(labels)) {
				name = append(name, fmt.Sprint(labels[key]))
			}
			all[strings.Join(name, " ")] = point.IntValue()
		}
	}
	return all
}

func TestMetrics(t *testing.T) {
	node := func(name, partition string, cpusUsed int, flags ...string) Node {
		return Node{
			Name: name, Partitions: []string{partition}, State: schema.NodeMixed, Flags: flags, CPUs: 8, CPUsUsed: cpusUsed,
			Resources: []Resource{{Kind: GPU, Model: "a100", Total: 4, Used: 1}},
		}
	}
	s := &Snapshot{
		Time:       noon,
		Partitions: []Partition{{Name: "gpu", Up: true}, {Name: "off"}},
		Nodes:      []Node{node("n1", "gpu", 2), node("full", "gpu", 8), node("sick", "gpu", 2, schema.NodeDrain), node("n4", "off", 2)},
		Jobs: []Job{
			{State: schema.StatePending, NativeReason: "Priority", Submit: noon.Add(-time.Hour), Array: Array{Folded: "1-10"}, Allocation: Allocation{Partition: "gpu,off", GPUs: 2}},
			{State: schema.StateRunning, Submit: noon.Add(-time.Minute), Start: noon, Allocation: Allocation{Partition: "gpu"}},
			{State: schema.StateEnded, Allocation: Allocation{Partition: "gpu"}},
		},
		Reservations: []Reservation{{Name: "works", Start: noon.Add(time.Hour), Nodes: 3}},
	}
	assert.Subset(t, series(s), map[string]int64{
		"jgm.queue.jobs gpu pending": 10, "jgm.queue.jobs gpu running": 1, "jgm.queue.jobs off pending": 0,
		"jgm.queue.gpus gpu pending": 20, "jgm.queue.wait.max gpu": 3600, "jgm.queue.wait.median gpu": 60,
		"jgm.cluster.gpus a100 allocated": 4, "jgm.cluster.gpus a100 free": 3, "jgm.cluster.gpus a100 unavailable": 9,
		"jgm.cluster.nodes drain": 1, "jgm.partition.up off": 0, "jgm.node.cpus n1 free": 6, "jgm.reservation.nodes false works": 3,
	})

	s.NoQueue, s.NoNodeSeries = true, true
	for name := range series(s) {
		assert.NotRegexp(t, `^jgm\.(queue|user|node)\.|memory`, name, "missing is not zero")
	}
}
