package jgmfilereceiver

import (
	"context"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"

	"github.com/jobgpumonitor/jgm/receiver/jgmfilereceiver/internal/metadata"
)

// NewFactory returns the factory of the jgm_file receiver.
func NewFactory() receiver.Factory {
	return receiver.NewFactory(metadata.Type, defaultConfig,
		receiver.WithLogs(createLogs, metadata.LogsStability),
		receiver.WithMetrics(createMetrics, metadata.MetricsStability),
		receiver.WithTraces(createTraces, metadata.TracesStability),
	)
}

func createLogs(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Logs) (receiver.Logs, error) {
	r := shared(set, cfg)
	r.sink.logs = next
	return r, nil
}

func createMetrics(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Metrics) (receiver.Metrics, error) {
	r := shared(set, cfg)
	r.sink.metrics = next
	return r, nil
}

func createTraces(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Traces) (receiver.Traces, error) {
	r := shared(set, cfg)
	r.sink.traces = next
	return r, nil
}

// receivers holds one receiver for each *Config. The Collector asks for one per
// signal, and all must be the same follower.
var receivers sync.Map

func shared(set receiver.Settings, cfg component.Config) *fileReceiver {
	r, _ := receivers.LoadOrStore(cfg, &fileReceiver{cfg: cfg.(*Config), set: set})
	return r.(*fileReceiver)
}
