package workload

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/backends"
)

// Eventually waits until a check of a backend holds.
func Eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, backends.Patience, 500*time.Millisecond)
}

// RequireMetrics reads Trained's usage back, which may make at most so many series.
func (w *Workload) RequireMetrics(t *testing.T, store backends.Metrics, most int) {
	job := fmt.Sprintf(`{jgm_run_id=%q, jgm_job_id=%q, user_name="alice", host_name="n1", service_name="train"}[1h]`, w.Trained, w.Trained.Job)
	Eventually(t, func(t *assert.CollectT) {
		for expr, want := range map[string]float64{
			"count(last_over_time(hw_gpu_utilization_ratio" + job + "))":                       2,
			"max(max_over_time(hw_gpu_utilization_ratio" + job + "))":                          Utilization,
			"min(max_over_time(hw_gpu_utilization_ratio" + job + "))":                          0,
			"sum(max_over_time(hw_gpu_memory_usage_bytes" + job + "))":                         GPUMemory,
			"max(max_over_time(jgm_memory_limit_bytes" + job + "))":                            300 << 20,
			"min(count_over_time(hw_power_watts" + job + ")) >= bool 4":                        1,
			"max(max_over_time(process_cpu_time_seconds_total" + job + ")) > bool 0":           1,
			"max(max_over_time(process_memory_usage_bytes" + job + ")) > bool 5e6":             1,
			"count(count by (jgm_value_name) (last_over_time(jgm_value" + job + "))) > bool 1": 1,
		} {
			got, err := store.At(expr, time.Now())
			if assert.NoError(t, err) && assert.Len(t, got, 1, expr) {
				assert.InDelta(t, want, got[0].Values[0], 1e-9, expr)
			}
		}
	})
	series, err := store.At(job, time.Now())
	require.NoError(t, err)
	t.Logf("a job with two GPUs and three values makes %d series", len(series))
	assert.LessOrEqual(t, len(series), most, "docs/backends.md says how many series a job makes")
}

// RequireDashboards runs every panel's query, and checks the figures that follow from the jobs.
func (w *Workload) RequireDashboards(t *testing.T, metrics backends.Metrics, logs backends.Logs) {
	grafana := backends.Grafana{Metrics: metrics, Logs: logs, Since: w.Since, Variables: map[string]string{
		"run": w.Trained.String(), "user": "alice", "cluster": w.Trained.Cluster,
	}}
	grafana.RequireData(t)
	for _, panel := range []struct {
		dashboard, title string
		want             map[string]float64
	}{
		{"jgm-job", "Progress", map[string]float64{"done": 100}},
		{"jgm-job", "GPU utilisation", map[string]float64{"n1 GPU 0": Utilization, "n1 GPU 1": 0}},
		{"jgm-my-jobs", "Running", map[string]float64{"running": 1}},
		{"jgm-my-jobs", "Waiting", map[string]float64{"pending": 1}},
		{"jgm-cluster", "GPUs allocated", map[string]float64{"allocated": 2}},
		{"jgm-cluster", "Failures by cause", map[string]float64{"exception": 1}},
	} {
		Eventually(t, func(c *assert.CollectT) {
			got, err := grafana.Figures(t, panel.dashboard, panel.title)
			require.NoError(c, err)
			assert.Equal(c, panel.want, got, panel.title)
		})
	}
}
