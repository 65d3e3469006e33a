package runs

import (
	"bytes"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/scripted"
)

const sampleLine = `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[` +
	`{"name":"a","sum":{"dataPoints":[{"startTimeUnixNano":"11","timeUnixNano":"12","asInt":"13"}]}},` +
	`{"name":"b","gauge":{"dataPoints":[{"attributes":[{"key":"k","value":{"stringValue":"\"asDouble\":7"}}],"timeUnixNano":"14","asDouble":1.5}]}}]}]}]}`

// sameAsParser checks that lines, one after another, give what pdata's parser makes of each.
func sameAsParser(t require.TestingT, lines ...[]byte) {
	skimmer := new(samples)
	for _, line := range lines {
		want, wantErr := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(line)
		got, err := skimmer.parse(line)
		require.Equal(t, wantErr == nil, err == nil, "%s", line)
		if err == nil {
			wantText, _ := new(pmetric.JSONMarshaler).MarshalMetrics(want)
			gotText, _ := new(pmetric.JSONMarshaler).MarshalMetrics(got)
			require.Equal(t, string(wantText), string(gotText))
		}
	}
}

func TestSkimmedSamplesAreTheParsers(t *testing.T) {
	number := rapid.OneOf(rapid.StringMatching(`[1-9]\d{0,19}`), rapid.StringMatching(`[-0-9.e+]{1,6}`), rapid.Just(`"NaN"`))
	figures := regexp.MustCompile(`[\d.]+`)
	rapid.Check(t, func(t *rapid.T) {
		lines := [][]byte{[]byte(sampleLine)}
		for range 5 {
			lines = append(lines, figures.ReplaceAllFunc([]byte(sampleLine), func(old []byte) []byte {
				if rapid.IntRange(0, 3).Draw(t, "change") > 0 {
					return old
				}
				return []byte(number.Draw(t, "number"))
			}))
		}
		sameAsParser(t, lines...)
	})
}

func FuzzSamples(f *testing.F) {
	f.Add([]byte(sampleLine), bytes.ReplaceAll([]byte(sampleLine), []byte("1"), []byte("2")))
	f.Fuzz(func(t *testing.T, first, second []byte) { sameAsParser(t, first, second, first) })
}

func TestSkimmedEventsTellTheSameStory(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		run := scripted.New("lab", "1", 0)
		w, at := run.Command("n1", 0, nil), time.Duration(0)
		acts := []func(){
			func() { w.Event(at, schema.EventHeartbeat, scripted.Attrs{schema.Dropped: len(w.Logs)}) },
			func() { w.Event(at, schema.EventHeartbeat, scripted.Attrs{schema.StallReason: schema.StallIdle}) },
			func() { w.Print(at, `"eventName":"jgm.heartbeat" stall.`) },
			func() { w.Log(at, "loss", rapid.Float64().Draw(t, "loss")) },
			func() { w.Progress(at, at.Minutes(), 99) },
			func() {
				w.Print(at, rapid.SampledFrom([]string{"step 1", "é\t", "CUDA out of memory"}).Draw(t, "line"))
			},
		}
		for _, act := range rapid.SliceOfN(rapid.IntRange(-4, len(acts)-1), 0, 40).Draw(t, "acts") {
			at += time.Minute
			acts[max(act, 0)]()
		}
		w.Exit(at, 1)

		whole, now := story.New(run.ID, story.Options{}), scripted.Epoch.Add(at)
		for _, line := range w.Logs {
			whole.AddLogs(line)
		}
		skimmed, err := LoadFolder(run.Write(t, dir), story.Options{}, now)
		require.NoError(t, err)
		require.Equal(t, whole.Summary(now), skimmed.Summary)
	})
}
