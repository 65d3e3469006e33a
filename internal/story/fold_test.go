package story

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/scripted"
)

// examples are the runs of the other tests.
func examples() (all []script) {
	for _, e := range endings {
		all = append(all, slurmJob())
		e.script(all[len(all)-1])
	}
	for _, trouble := range troubles {
		all = append(all, slurmJob())
		trouble.script(all[len(all)-1], 2*hour)
	}
	for _, name := range slices.Sorted(maps.Keys(workloads)) {
		all = append(all, workloads[name].script())
	}
	return append(all, hangOf(inAllReduce, inAllReduce, inLoader, inAllReduce))
}

// sameInAnyOrder interleaves a run's files at random, goes back in them as a
// reader does after a restart, and asks for the story on the way.
func sameInAnyOrder(t *rapid.T, run script) {
	type file struct {
		lines, next int
		add         func(i int)
	}
	f := New(run.ID, Options{Points: 32})
	var files []*file
	for _, w := range run.Writers {
		files = append(files,
			&file{lines: len(w.Logs), add: func(i int) { f.AddLogs(w.Logs[i]) }},
			&file{lines: len(w.Metrics), add: func(i int) { f.AddMetrics(w.Metrics[i]) }})
	}
	now := scripted.Epoch.Add(2 * hour)
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "order"), 0))
	for restarts := 3; ; {
		if files = slices.DeleteFunc(files, func(f *file) bool { return f.next == f.lines }); len(files) == 0 {
			break
		}
		file := files[random.IntN(len(files))]
		file.add(file.next)
		file.next++
		if restarts > 0 && random.IntN(file.lines+1) == 0 {
			file.next, restarts = random.IntN(file.next), restarts-1
			f.Summary(now)
		}
	}
	want, got := tell(run, 2*hour), f.Summary(now)
	require.Equal(t, asJSON(t, want), asJSON(t, got))
	require.Equal(t, want.Totals.GPUTimeline, got.Totals.GPUTimeline)
	require.Equal(t, want.Memory.Timeline, got.Memory.Timeline)
}

func asJSON(t require.TestingT, s *Summary) string {
	text, err := json.MarshalIndent(s, "", " ")
	require.NoError(t, err)
	return string(text)
}

func TestExamplesInAnyOrder(t *testing.T) {
	all := examples()
	rapid.Check(t, func(t *rapid.T) {
		for range 3 {
			sameInAnyOrder(t, all[rapid.IntRange(0, len(all)-1).Draw(t, "example")])
		}
	})
}

// anyRun draws a run of a few commands that do and suffer anything.
func anyRun(t *rapid.T) script {
	run := slurmJob()
	pauses := rapid.SampledFrom([]time.Duration{time.Millisecond, second, 40 * second, 10 * minute})
	for i := range rapid.IntRange(1, 4).Draw(t, "commands") {
		at := pauses.Draw(t, "start")
		w := run.Command(rapid.SampledFrom([]string{"n1", "n2"}).Draw(t, "host"), at, rapid.SampledFrom([]attrs{nil, rank(i), limited(20 * minute)}).Draw(t, "as"))
		acts := []func(){
			func() { w.Print(at, messages[rapid.IntRange(0, len(messages)-1).Draw(t, "message")].line) },
			func() { w.Print(at, "step 1", "step 2", "step 3") },
			func() {
				w.Print(at, "Traceback (most recent call last):", `  File "a.py", line 1, in f`, "KeyError: 1")
			},
			func() {
				w.Raise(at, "RuntimeError", rapid.SampledFrom([]string{cudaOOM, "NCCL error", "oops"}).Draw(t, "raises"))
			},
			func() { w.Log(at, "loss", rapid.SampledFrom([]float64{1, 2, math.NaN(), math.Inf(1)}).Draw(t, "loss")) },
			func() { w.Progress(at, at.Minutes(), 100) },
			func() {
				stall(w, at, at)
				stuckAt(w, at, rapid.SampledFrom([]string{inLoader, inAllReduce}).Draw(t, "stack"))
			},
			func() { w.Event(at, schema.EventHeartbeat, nil) },
			func() { w.Event(at, schema.EventSignal, attrs{schema.SignalName: "SIGTERM"}) },
			func() {
				utilization, memory := rapid.Float64Range(0, 1).Draw(t, "utilization"), rapid.Float64Range(0, 32).Draw(t, "memory")
				w.Sample(at, at+3*minute, func(at time.Duration) readings {
					return append(scripted.Host(at, 1, memory), scripted.GPU(at, i%2, utilization, 1)...)
				})
				at += 3 * minute
			},
		}
		for _, act := range rapid.SliceOfN(rapid.IntRange(0, len(acts)-1), 0, 12).Draw(t, "acts") {
			at += pauses.Draw(t, "pause")
			acts[act]()
		}
		if code := rapid.SampledFrom([]int{-1, 0, 1, 2, 134, 137, 143}).Draw(t, "code"); code >= 0 {
			w.Exit(at+pauses.Draw(t, "pause"), code)
		}
	}
	outcomes := []string{"", schema.OutcomeCompleted, schema.OutcomeFailed, schema.OutcomeOutOfMemory, schema.OutcomeTimeout, schema.OutcomeCancelled, schema.OutcomeUnknown}
	if outcome := rapid.SampledFrom(outcomes).Draw(t, "outcome"); outcome != "" {
		run.Scheduler(second, schema.StateRunning, nil)
		run.Ended(2*hour, outcome, nil)
	}
	return run
}

func TestAnyRunInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		run := anyRun(t)
		sameInAnyOrder(t, run)
		s := tell(run, 3*hour)
		require.NotNil(t, s.Verdict)
		require.Contains(t, Causes(), s.Verdict.Cause)
		require.Regexp(t, `^(The job|Rank \d) .*\.$`, s.Verdict.Summary)
	})
}

func TestMemoryIsBounded(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	f := New(slurmJob().ID, Options{Points: 128})
	feed := func(from, to time.Duration) {
		each(from, to, minute, func(at time.Duration) {
			w := slurmJob().Writer("n1")
			w.Print(at, fmt.Sprint("CUDA out of memory ", at, strings.Repeat("x", 2000)))
			w.Log(at, fmt.Sprint("value ", at), 1)
			w.Log(at, "loss", during(at%(2*minute), math.NaN(), 1, 0, 0))
			w.Event(at, schema.EventProgress, attrs{schema.ProgressName: fmt.Sprint("bar ", at), schema.ProgressETA: 5.0})
			w.Sample(at, at, func(at time.Duration) readings { return scripted.GPU(at, int(at/minute), 0, 1) })
			for _, line := range w.Logs {
				f.AddLogs(line)
			}
			f.AddMetrics(w.Metrics[0])
		})
	}
	feed(0, 10*hour)
	before := heap()
	feed(10*hour, 100*hour)
	assert.Less(t, heap()-before, 256<<10)
	assert.True(t, f.Summary(scripted.Epoch).Coverage.Truncated)
}

func TestRecordsForBackends(t *testing.T) {
	s := tell(workload{gpus: []float64{0.9, 0}, outcome: schema.OutcomeTimeout, limit: 2 * hour}.script(), 3*hour)
	verdict, alert := plog.NewLogRecord(), plog.NewLogRecord()
	s.PutVerdict(verdict)
	s.PutAlert(alert, s.Alerts[0])

	assert.Equal(t, schema.EventVerdict, verdict.EventName())
	assert.Equal(t, "The job hit its time limit of 2 h.", verdict.Body().Str())
	assert.Equal(t, "timeout", schema.Cause.Text(verdict.Attributes()))
	assert.Len(t, schema.Advice.Get(verdict.Attributes()), 2)
	assert.Equal(t, "gpu_idle", schema.AlertKind.Text(alert.Attributes()))
	assert.Equal(t, "GPU-1", schema.GPUID.Text(alert.Attributes()))
	assert.NotEqual(t, schema.RecordUID.Text(verdict.Attributes()), schema.RecordUID.Text(alert.Attributes()))
}

func FuzzConsole(f *testing.F) {
	for _, m := range messages {
		f.Add("Traceback (most recent call last):\n" + inLoader + "\n" + m.line)
	}
	f.Add("[rank1]:\n  host      : n1\n  rank      : 1\n  exitcode  : -9 (pid: 1)\n-- Process 1 terminated")
	f.Fuzz(func(t *testing.T, text string) {
		run := slurmJob()
		w := run.Command("n1", 0, nil)
		w.Print(minute, strings.Split(text, "\n")...)
		stall(w, minute, minute)
		stuckAt(w, minute, text)
		w.Exit(minute, 1)
		hooked := run.Command("n2", 0, nil)
		hooked.Raise(minute, "Error", text)
		hooked.Exit(minute, 1)
		require.NotEqual(t, Completed, tell(run, hour).Verdict.Cause)
	})
}

func FuzzLines(f *testing.F) {
	for _, run := range examples()[:len(endings)] {
		w := run.Writers[len(run.Writers)-1]
		line, _ := new(plog.JSONMarshaler).MarshalLogs(w.Logs[len(w.Logs)-1])
		f.Add(line)
	}
	line, _ := new(pmetric.JSONMarshaler).MarshalMetrics(workload{gpus: []float64{1}}.script().Writers[0].Metrics[1])
	f.Add(line)
	f.Fuzz(func(t *testing.T, line []byte) {
		fold := folded(hangOf(inLoader), Options{Points: 8})
		if logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(line); err == nil {
			fold.AddLogs(logs)
		}
		if metrics, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(line); err == nil {
			fold.AddMetrics(metrics)
		}
		asJSON(t, fold.Summary(scripted.Epoch.Add(hour)))
	})
}
