package jgmfilereceiver

import (
	"context"
	"errors"

	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/receiver/jgmfilereceiver/internal/metadata"
)

// observe reports the follower's figures as the Collector's own metrics.
func observe(set receiver.Settings, stats func() follow.Stats) (*metadata.TelemetryBuilder, error) {
	b, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	whose := metric.WithAttributes(attribute.String("receiver", set.ID.String()))
	count := func(pick func(follow.Stats) int64) metric.Int64Callback {
		return func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(pick(stats()), whose)
			return nil
		}
	}
	return b, errors.Join(
		b.RegisterJgmFileBacklogCallback(count(func(s follow.Stats) int64 { return s.Backlog })),
		b.RegisterJgmFileBadLinesCallback(count(func(s follow.Stats) int64 { return s.BadLines })),
		b.RegisterJgmFileDirectoriesCallback(count(func(s follow.Stats) int64 { return s.Directories })),
		b.RegisterJgmFileFilesCallback(count(func(s follow.Stats) int64 { return s.Files })),
		b.RegisterJgmFileFsCallsCallback(count(func(s follow.Stats) int64 { return s.Calls })),
		b.RegisterJgmFileHolesCallback(count(func(s follow.Stats) int64 { return s.Holes })),
		b.RegisterJgmFileLinesCallback(count(func(s follow.Stats) int64 { return s.Lines })),
		b.RegisterJgmFileReadCallback(count(func(s follow.Stats) int64 { return s.Bytes })),
		b.RegisterJgmFileRefusedLinesCallback(count(func(s follow.Stats) int64 { return s.RefusedLines })),
		b.RegisterJgmFileRewindsCallback(count(func(s follow.Stats) int64 { return s.Rewinds })),
		b.RegisterJgmFileRunsCallback(count(func(s follow.Stats) int64 { return s.Runs })),
		b.RegisterJgmFileLagCallback(func(_ context.Context, o metric.Float64Observer) error {
			o.Observe(stats().Lag.Seconds(), whose)
			return nil
		}),
	)
}
