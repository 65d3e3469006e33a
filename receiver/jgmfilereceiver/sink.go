package jgmfilereceiver

import (
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/jobgpumonitor/jgm/internal/spool/follow"
)

const format = "otlp_json"

// sink passes telemetry to the pipelines. A signal that has none is dropped.
type sink struct {
	logs    consumer.Logs
	metrics consumer.Metrics
	traces  consumer.Traces
	report  *receiverhelper.ObsReport
}

func (s *sink) ConsumeLogs(ctx context.Context, logs plog.Logs) error {
	if s.logs == nil {
		return nil
	}
	ctx, n := s.report.StartLogsOp(ctx), logs.LogRecordCount()
	err := s.logs.ConsumeLogs(ctx, logs)
	s.report.EndLogsOp(ctx, format, n, err)
	return judge(err)
}

func (s *sink) ConsumeMetrics(ctx context.Context, metrics pmetric.Metrics) error {
	if s.metrics == nil {
		return nil
	}
	ctx, n := s.report.StartMetricsOp(ctx), metrics.DataPointCount()
	err := s.metrics.ConsumeMetrics(ctx, metrics)
	s.report.EndMetricsOp(ctx, format, n, err)
	return judge(err)
}

func (s *sink) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	if s.traces == nil {
		return nil
	}
	ctx, n := s.report.StartTracesOp(ctx), traces.SpanCount()
	err := s.traces.ConsumeTraces(ctx, traces)
	s.report.EndTracesOp(ctx, format, n, err)
	return judge(err)
}

// judge marks the errors that are about the data. The OTLP exporters also call
// an expired token, a wrong path and a 500 permanent, and those must not cost a line.
func judge(err error) error {
	if !consumererror.IsPermanent(err) {
		return err
	}
	if s, ok := status.FromError(err); ok {
		// otlp_http has no code for 413 and 422.
		aboutData := s.Code() == codes.InvalidArgument || s.Code() == codes.ResourceExhausted ||
			strings.Contains(s.Message(), "HTTP Status Code 413") || strings.Contains(s.Message(), "HTTP Status Code 422")
		if !aboutData {
			return err
		}
	}
	return fmt.Errorf("%w: %w", follow.ErrRefused, err)
}
