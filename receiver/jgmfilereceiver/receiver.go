package jgmfilereceiver

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.uber.org/zap"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/watch"
	"github.com/jobgpumonitor/jgm/receiver/jgmfilereceiver/internal/metadata"
)

type fileReceiver struct {
	cfg  *Config
	set  receiver.Settings
	sink sink

	start, stop sync.Once
	cancel      context.CancelFunc
	running     sync.WaitGroup
	store       *store
	telemetry   *metadata.TelemetryBuilder
}

// Start is called once for each signal.
func (r *fileReceiver) Start(ctx context.Context, h component.Host) (err error) {
	r.start.Do(func() { err = r.begin(ctx, h) })
	return err
}

func (r *fileReceiver) begin(startCtx context.Context, h component.Host) (err error) {
	r.sink.report, err = receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{
		ReceiverID: r.set.ID, LongLivedCtx: true, ReceiverCreateSettings: r.set,
	})
	if err != nil {
		return err
	}
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.WithoutCancel(startCtx))
	if r.cfg.Node.Enabled {
		r.running.Go(func() { r.sampleNode(ctx) })
	}
	if r.cfg.watches() {
		return r.watch(ctx, h)
	}
	return nil
}

func (r *fileReceiver) warn(err error) {
	r.set.Logger.WithOptions(zap.AddStacktrace(zap.ErrorLevel)).Warn(err.Error())
}

func (r *fileReceiver) watch(ctx context.Context, h component.Host) error {
	c := r.cfg
	scheduler, err := detect.Open(c.schedulerType(), detect.Options{Cluster: c.Scheduler.Cluster, Timeout: c.Scheduler.Timeout})
	switch {
	case err == nil:
		r.set.Logger.Info("Polling the scheduler", zap.String("scheduler", scheduler.Name()))
	case !errors.Is(err, sched.ErrNoScheduler):
		return err
	case c.schedulerType() == detect.Auto:
		r.set.Logger.Info("Following files only", zap.String("reason", err.Error()))
	}

	var cursors follow.Store = new(follow.Memory)
	if c.Storage == nil {
		r.warn(errors.New("no storage is set, so every start sends all files again"))
	} else if r.store, err = openStore(ctx, h, *c.Storage, r.set.ID); err != nil {
		return fmt.Errorf("cannot open the storage %s: %w", c.Storage, err)
	} else {
		cursors = r.store
		go r.store.tidy(ctx, r.warn)
	}
	watcher := watch.New(watch.Config{
		Follow: follow.Config{
			Dirs: c.Dirs, Globs: true, Shard: c.Shard, Store: cursors, Sink: &r.sink, Warn: r.warn,
			Poll: c.PollInterval, Sweep: c.SweepInterval,
			UserName: func(uid uint32) string { return host.UserName(int(uid)) },
		},
		Scheduler: scheduler, Filter: sched.Filter{User: c.Scheduler.User}, Interval: c.Scheduler.Interval,
		Tail: c.Scheduler.TailOutput, Thresholds: c.Alerts,
		Metrics: c.Scheduler.Metrics && r.sink.metrics != nil, NodeSeries: c.Scheduler.NodeSeries,
	})
	if r.telemetry, err = observe(r.set, watcher.Stats); err != nil {
		return err
	}
	r.running.Go(func() { watcher.Run(ctx) })
	return nil
}

// Shutdown is called once for each signal. It does not wait for a mount that hangs.
func (r *fileReceiver) Shutdown(ctx context.Context) (err error) {
	r.stop.Do(func() {
		receivers.Delete(r.cfg)
		if r.cancel != nil {
			r.cancel()
		}
		r.running.Wait()
		if r.telemetry != nil {
			r.telemetry.Shutdown()
		}
		if r.store != nil {
			err = r.store.close(ctx)
		}
	})
	return err
}
