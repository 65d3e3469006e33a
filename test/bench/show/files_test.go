//go:build bench

package show

import (
	"bufio"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// realRun runs a command on busy cards of the tests' driver, and returns its directory.
func realRun(b *testing.B, gpus int, argv ...string) (root string) {
	root = b.TempDir()
	cards := nvml.Cards(gpus)
	for i := range cards {
		cards[i].Utilization, cards[i].MemoryBusy, cards[i].MemoryUsed, cards[i].Power = 93, 41, 61<<30, 317
	}
	build.NVML(b)
	cmd := exec.Command(build.Jgm(b), append([]string{"run", "--"}, argv...)...)
	cmd.Env = append(nvml.Start(b, cards...).Env(), "PATH=/usr/bin:/bin", "HOME="+root, "JGM_DIR="+root, "JGM_SAMPLE_S=1", "JGM_HEARTBEAT_S=1")
	out, err := cmd.CombinedOutput()
	require.NoError(b, err, "%s", out)
	return root
}

func filesOf(b *testing.B, root, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(root, "runs/*/*/*", pattern))
	require.NoError(b, err)
	require.NotEmpty(b, paths)
	return paths
}

// manyRuns returns a directory of runs that ended days ago, whose files are links to those of a real one.
func manyRuns(b *testing.B, from string, n int) (root string) {
	// A file can have only so many links.
	const mostLinks = 50_000
	root = b.TempDir()
	originals, old := filesOf(b, from, "*"), time.Now().Add(-72*time.Hour)
	for i := range n {
		dir := spool.RunDir(root, schema.RunID{Cluster: schema.LocalCluster, Job: strconv.Itoa(i)})
		require.NoError(b, os.MkdirAll(dir, 0o700))
		for j, original := range originals {
			path := filepath.Join(dir, filepath.Base(original))
			if i%mostLinks != 0 {
				require.NoError(b, os.Link(original, path))
				continue
			}
			text, err := os.ReadFile(original)
			require.NoError(b, err)
			require.NoError(b, os.WriteFile(path, text, 0o600))
			require.NoError(b, os.Chtimes(path, old, old))
			originals[j] = path
		}
	}
	return root
}

// pattern is a real line, cut at its times and numbers.
type pattern struct {
	text  []byte
	holes [][]int
}

var hole = regexp.MustCompile(`(?:"timeUnixNano":"|"observedTimeUnixNano":")(\d+)|(?:"asDouble":|"doubleValue":)([-+.\de]+)|"jgm.sequence","value":\{"intValue":"(\d+)`)

func patternOf(line []byte) pattern { return pattern{line, hole.FindAllSubmatchIndex(line, -1)} }

// write gives the line a new time and sequence number, and scales its figures.
func (p pattern) write(w *bufio.Writer, at time.Time, sequence int, scale float64) {
	line, done := w.AvailableBuffer(), 0
	for _, h := range p.holes {
		switch {
		case h[2] >= 0:
			line = strconv.AppendInt(append(line, p.text[done:h[2]]...), at.UnixNano(), 10)
		case h[4] >= 0:
			v, _ := strconv.ParseFloat(string(p.text[h[4]:h[5]]), 64)
			digits := -1
			if v == math.Trunc(v) {
				digits = 0
			}
			line = strconv.AppendFloat(append(line, p.text[done:h[4]]...), v*scale, 'f', digits, 64)
		default:
			line = strconv.AppendInt(append(line, p.text[done:h[6]]...), int64(sequence), 10)
		}
		done = h[1]
	}
	_, _ = w.Write(append(append(line, p.text[done:]...), '\n')) // Flush tells
}

// eventsLine puts one real event of each of those names on a line.
func eventsLine(b *testing.B, root string, names ...string) pattern {
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	scope := resource.ScopeLogs().AppendEmpty()
	scope.Scope().SetName(schema.ScopeName)
	scope.Scope().SetVersion(schema.FormatVersion)
	for _, name := range names {
		events := recorded.Events(b, root, name)
		require.NotEmpty(b, events, name)
		e := events[len(events)/2]
		e.Resource.CopyTo(resource.Resource().Attributes())
		e.CopyTo(scope.LogRecords().AppendEmpty())
	}
	line, err := new(plog.JSONMarshaler).MarshalLogs(logs)
	require.NoError(b, err)
	return patternOf(line)
}

// longRun returns a directory with one run at the default intervals, and its size. A
// talkative one also prints a line, logs values and moves a bar every 10 seconds.
func longRun(b *testing.B, from string, days int, talkative bool) (root string, size int64) {
	root = b.TempDir()
	dir := spool.RunDir(root, schema.RunID{Cluster: schema.LocalCluster, Job: "long"})
	require.NoError(b, os.MkdirAll(dir, 0o700))
	create := func(name string) (*bufio.Writer, func()) {
		f, err := os.Create(filepath.Join(dir, name))
		require.NoError(b, err)
		w := bufio.NewWriterSize(f, 1<<20)
		return w, func() {
			require.NoError(b, w.Flush())
			info, err := f.Stat()
			require.NoError(b, err)
			size += info.Size()
			require.NoError(b, f.Close())
		}
	}
	logs, closeLogs := create("w.logs.jsonl")
	defer closeLogs()
	metrics, closeMetrics := create("w.metrics.jsonl")
	defer closeMetrics()

	var samples []pattern
	_, err := spool.ReadLines(filesOf(b, from, "*.metrics.jsonl")[0], 0, func(line []byte) {
		samples = append(samples, patternOf(append([]byte(nil), line...)))
	})
	require.NoError(b, err)
	first, usual := samples[0], samples[len(samples)/2]
	heartbeat := eventsLine(b, from, schema.EventHeartbeat)
	talk := eventsLine(b, from, schema.EventValues, schema.EventConsole, schema.EventProgress)

	total := days * 24 * 3600
	start := time.Now().Add(-time.Duration(total) * time.Second)
	eventsLine(b, from, schema.EventCommandStart).write(logs, start, 0, 1)
	first.write(metrics, start, 0, 1)
	for s := 5; s < total; s += 5 {
		at, scale := start.Add(time.Duration(s)*time.Second), 0.5+0.5*float64(s)/float64(total)
		if s%15 == 0 {
			heartbeat.write(logs, at, s, 1)
		}
		if s%10 == 0 && talkative {
			talk.write(logs, at, s+1, scale)
		}
		if s%60 == 0 || s%10 == 0 && s < 3600 {
			usual.write(metrics, at, 0, scale)
		}
	}
	eventsLine(b, from, schema.EventCommandEnd).write(logs, time.Now(), total, 1)
	return root, size
}
