package monitor

import (
	"context"
	"encoding/json"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/node"
	"github.com/jobgpumonitor/jgm/internal/remote"
	"github.com/jobgpumonitor/jgm/internal/sample"
)

// Service is the monitor's side on a node, as `jgm serve` knows it. A change
// that an older jgm would misread takes a new number.
const Service = "monitor/1"

// headroom is the least memory that a sampler leaves to a job whose limit it shares.
const headroom = 32 << 20

// watchList tells a node what to sample. Each replaces the one before.
type watchList struct {
	Node     string        `json:"node"`
	Interval time.Duration `json:"interval"`
	// Jobs are the scheduler's native ids.
	Jobs []string `json:"jobs"`
}

// report is a round of samples, or else a warning or a farewell.
type report struct {
	Samples []jobSample `json:"samples,omitempty"`
	Warning string      `json:"warning,omitempty"`
	Crowded bool        `json:"crowded,omitempty"`
}

type jobSample struct {
	// Job is the id as the node made it out: the run's, or the native one.
	Job      string          `json:"job"`
	Snapshot sample.Snapshot `json:"snapshot"`
	// Metrics is OTLP-JSON. It is absent when a wrapper records everything.
	Metrics json.RawMessage `json:"metrics,omitempty"`
}

// Serve samples this node's jobs for a monitor, until that hangs up.
//
// It may be a step of the job. Slurm keeps the worst exit status of a job's
// steps, and holds the node until all have gone. So whatever ends it, it
// returns at once, and has no error to give.
func Serve(ctx context.Context, peer *remote.Peer) {
	ctx, leave := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	// Signals that a job asks for, as with sbatch --signal, reach all its steps.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT)
	// If memory runs out faster than crowded can see, the kernel takes us first.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)

	var list atomic.Pointer[watchList]
	go func() {
		defer leave()
		for first := true; ; first = false {
			next := new(watchList)
			if peer.Receive(next) != nil {
				return
			}
			if list.Store(next); first {
				go watch(ctx, peer, &list)
			}
		}
	}()
	for isCrowded := crowdedness(); !isCrowded(); {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
	_ = peer.Send(report{Crowded: true})
}

// crowdedness returns a test of whether the memory limit that this process
// counts against is nearly reached. By ssh too it may be the job's, where
// pam_slurm_adopt puts logins into jobs.
func crowdedness() func() bool {
	own, _ := host.System.Mounts().Of(os.Getpid())
	limit, holder, limited := own.MemoryLimit()
	return func() bool {
		if !limited {
			return false
		}
		used, ok := holder.MemoryUsed()
		return ok && limit-used < headroom
	}
}

// watch reports each round. A failed send needs no answer: the caller is gone,
// and Serve hears of that.
func watch(ctx context.Context, peer *remote.Peer, list *atomic.Pointer[watchList]) {
	node.New(node.Options{
		Monitor: true, Node: list.Load().Node, Interval: list.Load().Interval,
		Jobs: func() []string { return list.Load().Jobs },
		Warn: func(err error) { _ = peer.Send(report{Warning: err.Error()}) },
	}).Run(ctx, func(readings []node.Reading) {
		var r report
		for _, reading := range readings {
			s := jobSample{Job: reading.Run.Job, Snapshot: reading.Snapshot}
			if reading.Metrics.DataPointCount() > 0 {
				s.Metrics, _ = new(pmetric.JSONMarshaler).MarshalMetrics(reading.Metrics)
			}
			r.Samples = append(r.Samples, s)
		}
		_ = peer.Send(r)
	})
}
