package runs

import (
	"bytes"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/scripted"
)

const sampleLine = `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[` +
	`{"name":"a","sum":{"dataPoints":[{"startTimeUnixNano":"11","timeUnixNano":"12","asInt":"13"}]}},` +
	`{"name":"b","gauge":{"dataPoints":[{"attributes":[{"key":"k","value":{"stringValue":"\"asDouble\":7"}}],"timeUnixNano":"14","asDouble":1.5}]}}]}]}]}`

const eventRecord = `{"timeUnixNano":"11","observedTimeUnixNano":"12","body":{"stringValue":"13"},"attributes":[` +
	`{"key":"a","value":{"intValue":"14"}},{"key":"b","value":{"kvlistValue":{"values":[{"key":"c","value":{"doubleValue":1.5}}]}}}],"eventName":"e"}`

const eventLine = `{"resourceLogs":[{"resource":{"attributes":[{"key":"k","value":{"stringValue":"1"}}]},"scopeLogs":[{"logRecords":[` +
	eventRecord + "," + eventRecord + lineEnd

// samplesAsParsed checks that lines, one after another, give what pdata's parser makes of each.
func samplesAsParsed(t require.TestingT, lines ...[]byte) {
	skimmer := &samples{lines: unlikeLines}
	for _, line := range lines {
		var got []byte
		err := skimmer.parse(line, func(m pmetric.Metrics) { got, _ = new(pmetric.JSONMarshaler).MarshalMetrics(m) })
		parsed, wantErr := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(line)
		require.Equal(t, wantErr == nil, err == nil, "%s", line)
		if err == nil {
			want, _ := new(pmetric.JSONMarshaler).MarshalMetrics(parsed)
			require.Equal(t, string(want), string(got))
		}
	}
}

func eventsAsParsed(t require.TestingT, lines ...[]byte) {
	into := func(records map[string]bool) func(plog.Logs) {
		return func(logs plog.Logs) {
			for _, resource := range logs.ResourceLogs().All() {
				for _, scope := range resource.ScopeLogs().All() {
					for _, r := range scope.LogRecords().All() {
						records[fmt.Sprintf("%#v", []any{resource.Resource().Attributes().AsRaw(), r.Timestamp(), r.ObservedTimestamp(), r.Body().AsRaw(), r.Attributes().AsRaw(), r.EventName()})] = true
					}
				}
			}
		}
	}
	skimmer := &events{lines: unlikeLines}
	for _, line := range lines {
		want, got := map[string]bool{}, map[string]bool{}
		err := skimmer.parse(line, into(got))
		parsed, wantErr := parseLogs(line)
		require.Equal(t, wantErr == nil, err == nil, "%s", line)
		if err == nil {
			into(want)(parsed)
			require.Equal(t, want, got)
		}
	}
}

// variations draws a line, and then some with other text in place of its figures.
func variations(t *rapid.T, line string) [][]byte {
	figure := rapid.OneOf(rapid.StringMatching(`[1-9]\d{0,19}`), rapid.StringMatching(`[-0-9.e+]{1,6}`),
		rapid.SampledFrom([]string{`"NaN"`, ``, `é\n\"`, `\\`, `\`, `\ud800`, "\t", "\xff", "-0", "0"}))
	lines := [][]byte{[]byte(line)}
	for range 5 {
		lines = append(lines, figures.ReplaceAllFunc([]byte(line), func(old []byte) []byte {
			if rapid.IntRange(0, 5).Draw(t, "change") < 5 {
				return old
			}
			return []byte(figure.Draw(t, "figure"))
		}))
	}
	return lines
}

var figures = regexp.MustCompile(`[\d.]+`)

func TestSkimmedLinesAreTheParsers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		samplesAsParsed(t, variations(t, sampleLine)...)
		eventsAsParsed(t, variations(t, eventLine)...)
	})
}

func TestTheUsualLinesAreSkimmed(t *testing.T) {
	run := scripted.New("lab", "1", 0)
	w := run.Writer("n1")
	for at := time.Minute; at < time.Hour; at += time.Minute {
		w.Print(at, fmt.Sprintf("%q", at))
		w.Log(at, "loss", -1/at.Seconds())
	}
	skimmer, parsed := &events{lines: unlikeLines}, map[plog.Logs]bool{}
	for _, logs := range w.Logs {
		line, _ := new(plog.JSONMarshaler).MarshalLogs(logs)
		require.NoError(t, skimmer.parse(line, func(logs plog.Logs) { parsed[logs] = true }))
	}
	require.Len(t, parsed, 2)
}

func FuzzSkim(f *testing.F) {
	for _, line := range [][]byte{[]byte(sampleLine), []byte(eventLine)} {
		f.Add(line, bytes.ReplaceAll(line, []byte("3"), []byte("4")))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		samplesAsParsed(t, first, second, first)
		eventsAsParsed(t, first, second, first)
	})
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
