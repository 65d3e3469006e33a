package monitor

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

const round = `{"samples": [{"job": "1", "snapshot": {"cpu_seconds": 3}, "metrics": {"resourceMetrics": [{
	"resource": {"attributes": [{"key": "service.instance.id", "value": {"stringValue": "n1-5-abc"}}]},
	"scopeMetrics": [{"metrics": [{"name": "hw.power", "gauge": {"dataPoints": [{"asDouble": 60}]}}]}]}]}}]}`

// hear gives a new session on job 1 a message from its node.
func hear(root, message string) Status {
	targets := []target{onNode("1", "n1")}
	m := &Monitor{opts: Options{Root: root}, board: newBoard(time.Second, func(string) {})}
	m.board.setJobs(targets, 0)
	var r report
	if json.Unmarshal([]byte(message), &r) == nil {
		(&session{Monitor: m, targets: targets, writers: map[schema.RunID]*spool.Writer{}}).take(r.Samples)
	}
	return m.Status()
}

func TestASampleThatCannotBeStoredIsStillShown(t *testing.T) {
	for want, row := range map[string]struct{ root, message string }{
		"cannot write /dev/null": {"/dev/null/jgm", round},
		"no sample":              {t.TempDir(), strings.Replace(round, "resourceMetrics", "x", 1)},
		"names no writer":        {t.TempDir(), strings.Replace(round, "n1-5-abc", "", 1)},
		"over 256 KiB":           {t.TempDir(), strings.Replace(round, "hw.power", strings.Repeat("x", schema.MaxLineBytes), 1)},
	} {
		status := hear(row.root, row.message)
		require.InDelta(t, 3, status.Rows[0].Sample.CPUSeconds, 0)
		require.Regexp(t, "samples are being lost: .*"+want, describe(status))
	}
	require.Equal(t, "1 n1 no process", describe(hear(t.TempDir(), `{}`)))
}

// Whatever a node says, only lines of the run's own metrics are stored.
func FuzzReport(f *testing.F) {
	f.Add(round)
	f.Add(strings.Replace(round, "n1-5-abc", "../../x", 1))
	f.Add(strings.Replace(round, "hw.power", "\xff\\n", 1))
	f.Fuzz(func(t *testing.T, message string) {
		root := t.TempDir()
		hear(root, message)
		require.NoError(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			if err != nil || d.IsDir() || filepath.Dir(path) == filepath.Join(root, spool.RecentDir) {
				return err
			}
			require.Equal(t, filepath.Join(root, "runs/c/1/0"), filepath.Dir(path))
			line, err := os.ReadFile(path)
			require.NoError(t, err)
			require.True(t, utf8.Valid(line) && bytes.IndexByte(line, '\n') == len(line)-1, "%q", line)
			metrics, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(line)
			require.NoError(t, err)
			require.Equal(t, "c/1/0", schema.Run.Text(metrics.ResourceMetrics().At(0).Resource().Attributes()))
			return nil
		}))
	})
}
