package jgmfilereceiver

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/receiver/jgmfilereceiver/internal/metadata"
	"github.com/jobgpumonitor/jgm/receiver/jgmfilereceiver/internal/metadatatest"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// pipelines is what follows a receiver.
type pipelines struct {
	logs      consumertest.LogsSink
	metrics   consumertest.MetricsSink
	traces    consumertest.TracesSink
	telemetry *componenttest.Telemetry
	stop      func()
}

func quickConfig(dirs ...string) *Config {
	cfg := defaultConfig().(*Config)
	cfg.Dirs, cfg.Storage, cfg.PollInterval, cfg.Scheduler.Type = dirs, &storageID, 10*time.Millisecond, schema.NoScheduler
	return cfg
}

// start does as the Collector does: it makes a receiver for each signal, and then starts each.
func start(t *testing.T, cfg *Config, h component.Host) *pipelines {
	p := &pipelines{telemetry: componenttest.NewTelemetry()}
	factory, set := NewFactory(), metadatatest.NewSettings(p.telemetry)
	logs, err := factory.CreateLogs(t.Context(), set, cfg, &p.logs)
	require.NoError(t, err)
	metrics, err := factory.CreateMetrics(t.Context(), set, cfg, &p.metrics)
	require.NoError(t, err)
	traces, err := factory.CreateTraces(t.Context(), set, cfg, &p.traces)
	require.NoError(t, err)
	receivers := []component.Component{logs, metrics, traces}
	p.stop = func() {
		for _, r := range receivers {
			require.NoError(t, r.Shutdown(context.Background()))
		}
	}
	t.Cleanup(p.stop)
	for _, r := range receivers {
		require.NoError(t, r.Start(t.Context(), h))
	}
	return p
}

func until(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, time.Minute, 5*time.Millisecond)
}

// own returns one of the Collector's own whole-numbered metrics.
func (p *pipelines) own(name string) int64 {
	metric, _ := p.telemetry.GetMetric("otelcol_" + name)
	switch data := metric.Data.(type) {
	case metricdata.Sum[int64]:
		return data.DataPoints[0].Value
	case metricdata.Gauge[int64]:
		return data.DataPoints[0].Value
	}
	return -1
}

func TestOneFollowerServesAllSignalsAndResumes(t *testing.T) {
	dir, h := t.TempDir(), new(memoryHost)
	source := otlpsink.NewSource(filepath.Join(dir, "alice"), "1", "w")
	source.Write(t, 2, 3)
	source.WriteOthers(t)
	require.NoError(t, source.Append(spool.Logs, []byte("rubbish\n")))

	p := start(t, quickConfig(dir+"/*"), h)
	until(t, func() bool {
		return p.logs.LogRecordCount() == 6 && p.metrics.DataPointCount() == 1 && p.traces.SpanCount() == 1
	})
	assert.Equal(t, host.UserName(os.Getuid()), schema.User.Text(p.logs.AllLogs()[0].ResourceLogs().At(0).Resource().Attributes()))
	for name, want := range map[string]int64{"directories": 1, "lines": 4, "bad_lines": 1, "backlog": 0} {
		assert.Equal(t, want, p.own("jgm_file_"+name), name)
	}
	p.stop()
	assert.EqualValues(t, 6, p.own("receiver_accepted_log_records"))

	source.Write(t, 1, 1)
	p = start(t, quickConfig(dir+"/*"), h)
	until(t, func() bool { return p.logs.LogRecordCount() > 0 })
	p.stop()
	assert.Equal(t, []int{1, 0, 0}, []int{p.logs.LogRecordCount(), p.metrics.DataPointCount(), p.traces.SpanCount()})
}

func TestAStartThatFailsSaysWhy(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for kind, want := range map[string]string{"auto": "listed under service::extensions", "slurm": "squeue is not on PATH"} {
		cfg := quickConfig(t.TempDir())
		cfg.Scheduler.Type = kind
		r, err := NewFactory().CreateLogs(t.Context(), receivertest.NewNopSettings(metadata.Type), cfg, consumertest.NewNop())
		require.NoError(t, err)
		assert.ErrorContains(t, r.Start(t.Context(), componenttest.NewNopHost()), want)
		assert.NoError(t, r.Shutdown(t.Context()))
	}
}

func TestNodeModeSamplesAJobThatNobodyWrapped(t *testing.T) {
	// With a name that no lab's node has, only this job is sampled.
	const name = "receiver-test"
	job := exec.Command("sleep", "600")
	job.Env = []string{"SLURM_JOB_ID=77", "SLURM_JOB_NAME=train", "SLURM_CLUSTER_NAME=c", "SLURMD_NODENAME=" + name}
	require.NoError(t, job.Start())
	t.Cleanup(func() {
		require.NoError(t, job.Process.Kill())
		require.Error(t, job.Wait())
	})
	cfg, me := quickConfig(), host.UserName(os.Getuid())
	cfg.Node = NodeConfig{Enabled: true, Interval: 100 * time.Millisecond, Name: name, Dir: t.TempDir()}
	p := start(t, cfg, componenttest.NewNopHost())

	var sampled pmetric.ResourceMetrics
	until(t, func() bool {
		return slices.ContainsFunc(p.metrics.AllMetrics(), func(metrics pmetric.Metrics) bool {
			for _, sampled = range metrics.ResourceMetrics().All() {
				if schema.Run.Text(sampled.Resource().Attributes()) == "c/77/0" {
					return true
				}
			}
			return false
		})
	})
	p.stop()
	assert.Subset(t, sampled.Resource().Attributes().AsRaw(), map[string]any{"user.name": me, "service.name": "train", "host.name": name})
	assert.Contains(t, recorded.Metrics(t, filepath.Join(cfg.Node.Dir, me)), "process.memory.usage")
}
