package report

import (
	"encoding/csv"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// course samples f once a minute, for two hours.
func course(f func(minute float64) float64) (t story.Timeline) {
	for minute := range 120 {
		v := f(float64(minute))
		t.Points = append(t.Points, story.Point{Time: noon.Add(time.Duration(minute) * time.Minute), Mean: v, Max: v})
	}
	return t
}

func card(index int64, utilization float64) story.GPU {
	return story.GPU{
		UUID: "GPU-" + string(rune('a'+index)), Host: "n1", Index: &index, Model: "A100", MeasuredSeconds: 7200,
		UtilizationMean: &utilization, UtilizationMax: new(1.0), MemoryBusyMean: new(0.25), MemoryBusyMax: new(0.4),
		MemoryMeanBytes: new(int64(10 << 30)), MemoryPeakBytes: new(int64(61 << 29)), MemoryLimitBytes: new(int64(80 << 30)),
		UtilizationTimeline: course(func(m float64) float64 { return utilization + math.Sin(m)/20 }),
		MemoryTimeline:      course(func(m float64) float64 { return m * (1 << 28) }),
	}
}

func training(job string) Run {
	memory := story.Memory{PeakBytes: new(int64(15 << 30)), LimitBytes: new(int64(16 << 30)), Timeline: course(func(m float64) float64 { return m * (1 << 27) })}
	gpus := []story.GPU{card(0, 0.9), card(1, 0.1)}
	return Run{Summary: &story.Summary{
		RunID: "lab/" + job + "/0", Cluster: "lab", JobID: job, Name: "train", State: schema.StateEnded,
		Start: noon, End: noon.Add(2 * time.Hour), ElapsedSeconds: new(7200.0),
		Verdict:     &story.Verdict{Cause: story.HostOOM, Summary: "It ran out of memory.", Evidence: []string{"`python` was killed"}, Final: true},
		Alerts:      []story.Alert{{Kind: story.AlertMemory, Summary: "Memory is at 91%.", Time: noon.Add(110 * time.Minute)}},
		Stages:      []story.Stage{{Name: "warm-up", Start: noon, End: noon.Add(20 * time.Minute)}, {Name: "fit", Start: noon.Add(20 * time.Minute)}},
		ValueSeries: []story.ValueSeries{{Name: "loss", Last: 0.001, Timeline: course(func(m float64) float64 { return 9 * math.Exp(-m/12) })}},
		GPUs:        gpus, Memory: memory, Nodes: []story.Node{{Host: "n1", Memory: memory}},
		Totals: story.Totals{GPUUtilizationMean: new(0.5), GPUTimeline: gpus[0].UtilizationTimeline},
	}}
}

func written(t *testing.T, runs ...Run) (read func(name string) string) {
	dir := filepath.Join(t.TempDir(), "new")
	_, err := Write(runs, Options{Dir: dir, Now: noon})
	require.NoError(t, err)
	return func(name string) string {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return string(data)
	}
}

func TestPageAndPictures(t *testing.T) {
	read := written(t, training("7"), training("8_1"))

	page := read("report.html")
	assert.Equal(t, 4+2*4, strings.Count(page, "<svg"), "four panels of comparison, and four for each run")
	for _, want := range []string{"It ran out of memory.", ">warm-up</text>", ">memory alert</text>", "<code>python</code> was killed", ">loss: 0.001</text>", ">Memory, of 16 GiB</text>"} {
		assert.Contains(t, page, want)
	}
	assert.NotRegexp(t, `src=|<link|<script|url\(|href="[^#]`, page, "the page needs no other file")
	assert.Contains(t, read("report.txt"), "It ran out of memory.")

	for _, name := range []string{"gpu_monitoring_plots.png", "job_7_monitoring.png", "job_8_1_monitoring.png"} {
		picture, err := png.Decode(strings.NewReader(read(name)))
		require.NoError(t, err, name)
		inked := 0
		for x := range picture.Bounds().Dx() {
			for y := headingHeight * zoom; y < (headingHeight+panelHeight)*zoom; y++ {
				if r, _, b, _ := picture.At(x, y).RGBA(); r>>8 == palette[0]>>16 && b>>8 == palette[0]&0xff {
					inked++
				}
			}
		}
		assert.Greater(t, inked, 20, "%s has a line in the first colour", name)
	}
}

func TestSummaryHasARowForEachJobAndGPU(t *testing.T) {
	again := training("7")
	again.Restart, again.GPUs = 1, []story.GPU{card(0, 0.5)}
	again.GPUs[0].MeasuredSeconds = 2400
	slice := training("9")
	slice.GPUs = []story.GPU{{UUID: "MIG-1", Host: "n2", MeasuredSeconds: 90, MemoryPeakBytes: new(int64(1 << 30))}}

	var out strings.Builder
	require.NoError(t, writeSummary(&out, []Run{training("7"), again, slice}))
	assert.Equal(t, `job_id,node,gpu_index,duration_minutes,avg_gpu_utilization,max_gpu_utilization,avg_memory_utilization,max_memory_utilization,avg_memory_used_gb,max_memory_used_gb
7,n1,0,160,80,100,25,40,10,30.5
7,n1,1,120,10,100,25,40,10,30.5
9,n2,,1.5,,,,,,1
`, out.String())
}

func TestRawSamplesAndValues(t *testing.T) {
	const resource = `"resource":{"attributes":[{"key":"host.name","value":{"stringValue":"n1"}}]}`
	const onB = `"attributes":[{"key":"hw.id","value":{"stringValue":"GPU-b"}}],"timeUnixNano":"1772366410000000000"`
	run := training("7")
	run.Folders = []string{t.TempDir()}
	for name, lines := range map[string]string{
		"w.metrics.jsonl": "not JSON\n" + `{"resourceMetrics":[{` + resource + `,"scopeMetrics":[{"metrics":[` +
			`{"name":"hw.gpu.utilization","gauge":{"dataPoints":[{` + onB + `,"asDouble":0.07}]}},` +
			`{"name":"hw.gpu.memory.usage","sum":{"dataPoints":[{` + onB + `,"asInt":"3145728"}]}},` +
			`{"name":"jgm.memory.limit","gauge":{"dataPoints":[{"timeUnixNano":"1700000000000000000","asInt":"1"}]}},` + // an earlier job 7
			`{"name":"hw.gpu.memory.limit","sum":{"dataPoints":[{` + onB + `,"asInt":"8388608"}]}},` +
			`{"name":"process.cpu.time","sum":{"dataPoints":[{"timeUnixNano":"1772366410500000000","asDouble":4.5}]}}]}]}]}` + "\n" +
			`{"resourceMetrics":[{` + resource + `,"scopeMetrics":[{"metrics":[{"name":"hw.gpu.utilization","gauge":{"dataPoints":[{` +
			strings.Replace(onB, "66410", "66420", 1) + `,"asDouble":1}]}}]}]}]}` + "\n",
		"w.logs.jsonl": `{"resourceLogs":[{` + resource + `,"scopeLogs":[{"logRecords":[{"timeUnixNano":"1772366401000000000","eventName":"jgm.values","attributes":[` +
			`{"key":"jgm.step","value":{"intValue":"3"}},{"key":"jgm.values","value":{"kvlistValue":{"values":[` +
			`{"key":"lr","value":{"doubleValue":3e-7}},{"key":"=cmd()","value":{"doubleValue":"NaN"}}]}}}]}]}]}]}` + "\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(run.Folders[0], name), []byte(lines), 0o600))
	}

	read := written(t, run)
	assert.Equal(t, `timestamp,monitoring_time,job_id,run_id,node,gpu_index,gpu_uuid,gpu_utilization,memory_utilization,memory_used,memory_total,power_watts,energy_joules,temperature_celsius,cpu_seconds,host_memory_used,host_memory_limit
2026-03-01T12:00:10.000Z,10,7,lab/7/0,n1,1,GPU-b,7,,3,8,,,,,,
2026-03-01T12:00:10.500Z,10.5,7,lab/7/0,n1,,,,,,,,,,4.5,,
2026-03-01T12:00:20.000Z,20,7,lab/7/0,n1,1,GPU-b,100,,,8,,,,,,
`, read("samples.csv"))
	assert.Equal(t, `timestamp,monitoring_time,job_id,run_id,node,rank,step,name,value
2026-03-01T12:00:01.000Z,1,7,lab/7/0,n1,,3,lr,3e-07
2026-03-01T12:00:01.000Z,1,7,lab/7/0,n1,,3,'=cmd(),NaN
`, read("values.csv"))
}

func TestUsersTextStaysText(t *testing.T) {
	const nasty = "=</text></svg><script>alert(\"x\")</script>\x1b[2J\xff,\n"
	run := training("../x")
	run.Name, run.GPUs[0].Host, run.Stages[0].Name, run.ValueSeries[0].Name = nasty, nasty, nasty, nasty
	run.Verdict.Summary, run.Verdict.Traceback, run.Commands = nasty, nasty, []story.Command{{Command: nasty}}

	read := written(t, run, training("8"))
	assert.NotContains(t, read("report.html"), "<script")
	assert.Contains(t, read("report.html"), "&lt;script&gt;")
	assert.NotContains(t, read("report.txt"), "\x1b")
	assert.NotEmpty(t, read("job_%2E.%2Fx_monitoring.png"))
	rows, err := csv.NewReader(strings.NewReader(read("job_summary.csv"))).ReadAll()
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(rows[1][1], "'="), rows[1][1])
}

func TestRunsWithoutSamples(t *testing.T) {
	read := written(t,
		Run{Summary: &story.Summary{JobID: "1", State: schema.StatePending, Job: story.Job{Reason: "others are ahead"}}},
		Run{Summary: &story.Summary{JobID: "2", State: schema.StateRunning}})
	page := read("report.html")
	assert.Contains(t, page, "others are ahead")
	assert.Contains(t, page, nothingMeasured)
	assert.NotContains(t, page, "<dd>", "what was not measured is no figure")
}

func TestALargeArrayPlotsItsFailuresFirst(t *testing.T) {
	runs := make([]Run, maxPlottedRuns+2)
	for i := range runs {
		runs[i].Summary = &story.Summary{Verdict: &story.Verdict{Cause: story.Completed}}
	}
	runs[maxPlottedRuns+1].Verdict.Cause = story.Crash
	assert.Equal(t, []bool{true, false, false, true}, plotted(runs)[maxPlottedRuns-2:])
}

func TestAFullDiskIsAnError(t *testing.T) {
	_, err := Write([]Run{{Summary: &story.Summary{JobID: "1"}}}, Options{Dir: t.TempDir(), CSVFile: "/dev/full"})
	assert.ErrorContains(t, err, "no space left on device")
}

func TestSamplesDoNotOverwriteAnotherFile(t *testing.T) {
	dir := t.TempDir()
	_, err := Write([]Run{training("7")}, Options{Dir: dir, CSVFile: dir + "/./job_summary.csv"})
	assert.ErrorContains(t, err, "another of the report's files")
	assert.NoFileExists(t, filepath.Join(dir, "job_summary.csv"))
}
