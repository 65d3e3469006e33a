//go:build cluster

package cluster

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/backends"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/workload"
)

// Spans go to the tests' own endpoint here; `make test-backends` sends them to Jaeger.
func TestSlurmJobsReachTheVictoriaStack(t *testing.T) {
	t.Parallel()
	metrics, logs, traces := backends.VictoriaMetrics(t), backends.VictoriaLogs(t), otlpsink.Start(t)
	jobs := workload.New(t)
	backends.Site{Overlays: []string{"victoria.yaml"}, Env: append(jobs.CollectorEnv(),
		"JGM_VICTORIA_METRICS_URL="+metrics.URL, "JGM_VICTORIA_LOGS_URL="+logs.URL, "JGM_OTLP_ENDPOINT="+traces.URL)}.Start(t)
	jobs.Run(t)

	t.Run("logs", func(t *testing.T) {
		workload.Eventually(t, func(t *assert.CollectT) {
			records, err := logs.Records(fmt.Sprintf("jgm.run.id:=%q", jobs.Trained), backends.Window{From: jobs.Since, To: time.Now()})
			require.NoError(t, err)
			last, sequence := map[string]map[string]string{}, map[string]bool{}
			var console []string
			for _, r := range records {
				assert.Equal(t, "alice", r["user.name"])
				if event := r["event_name"]; last[event] == nil || last[event]["_time"] < r["_time"] {
					last[event] = r
				}
				if r["event_name"] == schema.EventConsole {
					console = append(console, r["_msg"])
				}
				sequence[r["jgm.sequence"]] = true
			}
			assert.Contains(t, console, "5000 samples to train on, 1000 to test on")
			assert.Equal(t, "0", last[schema.EventCommandEnd]["process.exit.code"])
			assert.Equal(t, "completed", last[schema.EventVerdict]["jgm.verdict.cause"])
			assert.Equal(t, fmt.Sprintf("%x", jobs.Trained.TraceID("alice")), last[schema.EventVerdict]["trace_id"])
			end, err := strconv.Atoi(last[schema.EventCommandEnd]["jgm.sequence"])
			require.NoError(t, err)
			for n := 1; n < end; n++ {
				assert.True(t, sequence[strconv.Itoa(n)], "event %d is missing", n)
			}
		})
	})
	t.Run("metrics", func(t *testing.T) { jobs.RequireMetrics(t, metrics, 45) })
	t.Run("spans", func(t *testing.T) {
		workload.Eventually(t, func(t *assert.CollectT) {
			assert.Subset(t, spanKinds(traces.Traces(), jobs.Trained), []string{schema.SpanJob, schema.SpanQueue, schema.SpanCommand, schema.SpanStage})
		})
	})
	t.Run("dashboards", func(t *testing.T) { jobs.RequireDashboards(t, metrics, logs) })
}

func spanKinds(batches []ptrace.Traces, run schema.RunID) (kinds []string) {
	for _, batch := range batches {
		for _, resource := range batch.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					if span.TraceID() == run.TraceID("alice") {
						kinds = append(kinds, schema.SpanKind.Text(span.Attributes()))
					}
				}
			}
		}
	}
	return kinds
}
