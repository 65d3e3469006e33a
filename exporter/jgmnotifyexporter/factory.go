package jgmnotifyexporter

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/jobgpumonitor/jgm/exporter/jgmnotifyexporter/internal/metadata"
)

// NewFactory returns the factory of the jgm_notify exporter.
func NewFactory() exporter.Factory {
	return exporter.NewFactory(metadata.Type, defaultConfig, exporter.WithLogs(createLogs, metadata.LogsStability))
}

// The helper's queue and retries stay off: the notifier has an outbox of its own for each channel.
func createLogs(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Logs, error) {
	e := &notifyExporter{cfg: cfg.(*Config), set: set}
	return exporterhelper.NewLogs(ctx, set, cfg, e.consume,
		exporterhelper.WithCapabilities(consumer.Capabilities{MutatesData: false}),
		exporterhelper.WithStart(e.start), exporterhelper.WithShutdown(e.shutdown))
}
