//go:build backends

package e2e

import (
	"encoding/json"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/backends"
	"github.com/jobgpumonitor/jgm/test/workload"
)

func TestSlurmJobsReachPrometheusAndJaeger(t *testing.T) {
	collector := backends.FreeAddress(t)
	metrics, logs, jaeger := backends.Prometheus(t, collector), backends.VictoriaLogs(t), backends.Jaeger(t)
	jobs := workload.New(t)
	backends.Site{
		// Prometheus takes the metrics over from VictoriaMetrics, and the dashboards must do with the fewer series.
		Overlays: []string{"only.yaml", "victoria.yaml", "prometheus.yaml", "jaeger.yaml", "fewer-series.yaml"},
		Env:      append(jobs.CollectorEnv(), "JGM_VICTORIA_LOGS_URL="+logs.URL, "JGM_PROMETHEUS_URL="+metrics.URL, "JGM_JAEGER_URL="+jaeger.Intake),
		Address:  collector,
	}.Start(t)
	jobs.Run(t)

	t.Run("metrics", func(t *testing.T) { jobs.RequireMetrics(t, metrics, 22) })
	t.Run("dashboards", func(t *testing.T) { jobs.RequireDashboards(t, metrics, logs) })

	t.Run("the trace of a job that completed", func(t *testing.T) {
		workload.Eventually(t, func(t *assert.CollectT) {
			kinds := wholeTrace(t, jaeger, jobs.Trained)
			assert.Equal(t, "completed", kinds[schema.SpanJob][0].Tags["jgm.verdict.cause"])
			assert.Equal(t, "train", kinds[schema.SpanJob][0].Service)
			require.Len(t, kinds[schema.SpanCommand], 1)
			var stages []string
			for _, stage := range kinds[schema.SpanStage] {
				assert.Equal(t, kinds[schema.SpanCommand][0].ID, stage.Parent)
				stages = append(stages, stage.Name)
			}
			assert.Equal(t, []string{"prepare", "train", "evaluate"}, stages)
		})
	})

	t.Run("the trace of a job that got SIGKILL", func(t *testing.T) {
		workload.Eventually(t, func(t *assert.CollectT) {
			kinds := wholeTrace(t, jaeger, jobs.Killed)
			assert.Equal(t, true, kinds[schema.SpanJob][0].Tags["error"])
			require.Len(t, kinds[schema.SpanCommand], 2)
			first, second := kinds[schema.SpanCommand][0], kinds[schema.SpanCommand][1]
			assert.EqualValues(t, 0, first.Tags["process.exit.code"])
			assert.Equal(t, true, second.Tags["jgm.span.unfinished"])
			assert.Greater(t, second.End.Sub(second.Start), time.Second)
			require.Len(t, kinds[schema.SpanStage], 1)
			assert.Equal(t, "fit", kinds[schema.SpanStage][0].Name)
			assert.Equal(t, second.ID, kinds[schema.SpanStage][0].Parent)
		})
	})

	t.Run("an idle GPU sets off its alert rule", func(t *testing.T) {
		workload.Eventually(t, func(t *assert.CollectT) {
			alerts, err := metrics.At(`ALERTS{alertname="JgmGPUIdle", user_name="alice", host_name="n2", jgm_job_id="`+jobs.Running.Job+`"}`, time.Now())
			require.NoError(t, err)
			assert.Len(t, alerts, 1)
		})
	})

	t.Run("so does an Xid", func(t *testing.T) {
		jobs.BreakGPU()
		workload.Eventually(t, func(t *assert.CollectT) {
			alerts, err := metrics.At(`ALERTS{alertname="JgmGPUFault", alertstate="firing", host_name="n2", error_type="xid_79"}`, time.Now())
			require.NoError(t, err)
			assert.Len(t, alerts, 1)
		})
	})

	t.Run("alert rules read metrics that exist", func(t *testing.T) {
		workload.Eventually(t, func(t *assert.CollectT) {
			body, err := metrics.Get("/api/v1/label/__name__/values", nil)
			require.NoError(t, err)
			var names struct{ Data []string }
			require.NoError(t, json.Unmarshal(body, &names))
			assert.Subset(t, names.Data, metricsInRules(t, metrics))
		})
	})
}

// wholeTrace returns a run's spans by kind and in order of time, once they form
// one tree with the queue wait and the commands under its root.
func wholeTrace(t *assert.CollectT, jaeger backends.Traces, run schema.RunID) map[string][]backends.Span {
	spans, err := jaeger.Trace(run.TraceID("alice"))
	require.NoError(t, err)
	slices.SortFunc(spans, func(a, b backends.Span) int { return a.Start.Compare(b.Start) })
	kinds := map[string][]backends.Span{}
	for _, span := range spans {
		assert.Empty(t, span.Warnings, span.Name)
		kind, _ := span.Tags[schema.SpanKind.Name()].(string)
		kinds[kind] = append(kinds[kind], span)
	}
	require.Len(t, kinds[schema.SpanJob], 1)
	require.Len(t, kinds[schema.SpanQueue], 1)
	root := kinds[schema.SpanJob][0]
	assert.Empty(t, root.Parent)
	assert.GreaterOrEqual(t, kinds[schema.SpanQueue][0].End.Sub(root.Start), time.Second, "the job was told to wait")
	for _, child := range slices.Concat(kinds[schema.SpanQueue], kinds[schema.SpanCommand]) {
		assert.Equal(t, root.ID, child.Parent, child.Name)
		assert.WithinRange(t, child.Start, root.Start, root.End, child.Name)
		assert.WithinRange(t, child.End, root.Start, root.End.Add(time.Millisecond), child.Name)
	}
	return kinds
}

func metricsInRules(t *assert.CollectT, prometheus backends.Metrics) (names []string) {
	body, err := prometheus.Get("/api/v1/rules", nil)
	require.NoError(t, err)
	var answer struct {
		Data struct {
			Groups []struct {
				Rules []struct{ Query, LastError string }
			}
		}
	}
	require.NoError(t, json.Unmarshal(body, &answer))
	selector := regexp.MustCompile(`(\w+)[{\[]`)
	for _, group := range answer.Data.Groups {
		for _, rule := range group.Rules {
			assert.Empty(t, rule.LastError)
			for _, match := range selector.FindAllStringSubmatch(rule.Query, -1) {
				names = append(names, match[1])
			}
		}
	}
	require.NotEmpty(t, names)
	return names
}
