//go:build backends

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/backends"
	"github.com/jobgpumonitor/jgm/test/workload"
)

// backdate moves a directory's files into the past.
func backdate(t *testing.T, dir string, by time.Duration) {
	instant := regexp.MustCompile(`"\d{19}"`)
	files, err := filepath.Glob(filepath.Join(dir, "runs/*/*/*/*.jsonl"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		text = instant.ReplaceAllFunc(text, func(quoted []byte) []byte {
			nanos, _ := strconv.ParseInt(string(quoted[1:20]), 10, 64)
			return fmt.Appendf(nil, `"%d"`, nanos-int64(by))
		})
		require.NoError(t, os.WriteFile(file, text, 0o600))
		require.NoError(t, os.Chtimes(file, time.Now().Add(-by), time.Now().Add(-by)))
	}
}

// A directory turns up after newer data has been stored. It holds a run of three
// days ago, and one that is older than any backend keeps.
func TestLateData(t *testing.T) {
	const day = 24 * time.Hour
	collector := backends.FreeAddress(t)
	logs, jaeger := backends.VictoriaLogs(t), backends.Jaeger(t)
	for overlay, metrics := range map[string]backends.Metrics{"victoria.yaml": backends.VictoriaMetrics(t), "prometheus.yaml": backends.Prometheus(t, collector)} {
		t.Run(overlay, func(t *testing.T) {
			site, late := t.TempDir(), t.TempDir()
			runJob(t, late, "ancient")
			backdate(t, late, 90*day)
			runJob(t, late, "late")
			backdate(t, late, 3*day)
			runJob(t, filepath.Join(site, "first"), "first")

			backends.Site{Overlays: []string{"only.yaml", "victoria.yaml", overlay, "jaeger.yaml"}, Address: collector, Env: []string{
				"JGM_DIRS=" + site + "/*", "JGM_VICTORIA_LOGS_URL=" + logs.URL, "JGM_JAEGER_URL=" + jaeger.Intake,
				"JGM_VICTORIA_METRICS_URL=" + metrics.URL, "JGM_PROMETHEUS_URL=" + metrics.URL,
			}}.Start(t)
			arrives := func(name string, ago time.Duration) {
				workload.Eventually(t, func(t *assert.CollectT) {
					then := time.Now().Add(-ago)
					samples, err := metrics.At(`max_over_time(process_memory_usage_bytes{service_name="`+name+`"}[1h])`, then)
					require.NoError(t, err)
					require.Len(t, samples, 1)
					lines, err := logs.Records(fmt.Sprintf(`jgm.run.id:=%q event_name:="jgm.console"`, samples[0].Labels["jgm_run_id"]), backends.Window{From: then.Add(-time.Hour), To: then})
					require.NoError(t, err)
					require.Len(t, lines, 1)
					assert.Equal(t, "hello from "+name, lines[0]["_msg"])
					run, err := schema.ParseRunID(lines[0]["jgm.run.id"])
					require.NoError(t, err)
					spans, err := jaeger.Trace(run.TraceID(lines[0]["user.name"]))
					require.NoError(t, err)
					require.Len(t, spans, 2, "the job and its command")
					assert.WithinDuration(t, then, spans[0].Start, time.Hour)
				})
			}

			arrives("first", 0)
			require.NoError(t, os.Rename(late, filepath.Join(site, "late")))
			arrives("late", 3*day)
			if overlay == "prometheus.yaml" {
				workload.Eventually(t, func(t *assert.CollectT) {
					refused, err := metrics.At("otelcol_jgm_file_refused_lines > 0", time.Now())
					require.NoError(t, err)
					assert.Len(t, refused, 1, "the ancient run is counted")
				})
			}
			runJob(t, filepath.Join(site, "late"), "next")
			arrives("next", 0)
		})
	}
}
