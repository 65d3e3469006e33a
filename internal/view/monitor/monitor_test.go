package monitor

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/monitor"
	"github.com/jobgpumonitor/jgm/internal/sample"
	"github.com/jobgpumonitor/jgm/internal/view"
)

func TestFrame(t *testing.T) {
	status := monitor.Status{Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Waiting: 4, Ended: 1, Rows: []monitor.Row{
		{JobID: "7", Name: "a\x1b[2Jb", Node: "n1", BusyCPUs: new(1.5), Sample: &sample.Snapshot{
			CPULimit: new(4.0), Memory: new(int64(1 << 30)), GPUs: []gpu.Card{
				{Index: 2, Utilization: new(0.9), MemoryUsed: new(int64(10 << 30)), MemoryTotal: new(int64(80 << 30)), Power: new(300.0)},
				{Index: 3, Problem: "lost"},
			},
		}},
		{JobID: "7", Node: "n2", Problem: "no route\x07"},
		{JobID: "8", Node: "n1"},
		{JobID: "9", Node: "n1", Problem: "suspended"},
	}}
	lines := func(width int) []string {
		frame := Frame(view.Screen{Width: width}, status)
		return slices.Concat(frame.Header, frame.Lines)
	}
	want := []string{
		`03:04:05  3 running, 4 waiting, 1 ended`, `JOB +NAME +NODE +CPUS +MEMORY +GPU +USE +GPU MEMORY +POWER +NOTE`,
		`7 +a.*b +n1 +1.5 / 4 +1.0 GiB +2 +90% +█{9}░ +10 GiB / 80 GiB +300 W`, ` +3 +- +- +- +lost`,
		`7 +n2 +- +- +not sampled`, `8 +n1 +- +- +connecting`, `9 +n1 +- +- +suspended`, `7 on n2: no route.*`,
	}
	text := strings.Join(lines(0), "\n")
	require.Regexp(t, "^"+strings.Join(want, "\n")+"$", text)
	require.False(t, strings.ContainsAny(text, "\x1b\x07"))
	for _, line := range lines(40) {
		require.LessOrEqual(t, utf8.RuneCountInString(line), 40, line)
	}
	status.Rows = nil
	require.Equal(t, "Waiting for a job to start.", lines(0)[1])
}
