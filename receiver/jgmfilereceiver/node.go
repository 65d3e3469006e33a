package jgmfilereceiver

import (
	"context"
	"errors"
	"fmt"
	"os"

	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.uber.org/zap"

	"github.com/jobgpumonitor/jgm/internal/node"
)

// sampleNode samples every job on this machine until ctx ends.
func (r *fileReceiver) sampleNode(ctx context.Context) {
	c := r.cfg.Node
	r.set.Logger.Info("Sampling the jobs on this node", zap.Duration("interval", c.Interval), zap.String("dir", c.Dir))
	if os.Geteuid() != 0 {
		r.warn(errors.New("node mode does not run as root, and may see little of other users' jobs"))
	}
	failing := false
	node.New(node.Options{
		Node: c.Name, Cluster: r.cfg.Scheduler.Cluster, Interval: c.Interval, SiteDir: c.Dir, Warn: r.warn,
	}).Run(ctx, func(readings []node.Reading) {
		metrics := pmetric.NewMetrics()
		for _, reading := range readings {
			if reading.Metrics.DataPointCount() > 0 {
				reading.Metrics.ResourceMetrics().MoveAndAppendTo(metrics.ResourceMetrics())
			}
		}
		if metrics.ResourceMetrics().Len() == 0 {
			return
		}
		// A sample cannot be taken later, so a pipeline that waits must not hold up the next.
		round, cancel := context.WithTimeout(ctx, c.Interval)
		defer cancel()
		err := r.sink.ConsumeMetrics(round, metrics)
		if err != nil && !failing && ctx.Err() == nil {
			r.warn(fmt.Errorf("samples are dropped until the pipeline takes them again: %w", err))
		}
		failing = err != nil
	})
}
