package record

import (
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/exporter/otlpfile"
)

// Collected returns a copy of what the last Collect recorded.
func (r *Recorder) Collected() pmetric.Metrics {
	r.mu.Lock()
	defer r.mu.Unlock()
	return otlpfile.ToMetrics(&r.collected)
}
