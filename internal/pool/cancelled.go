package pool

import (
	"cmp"
	"context"
	"os"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

// recordCancelled does for a job what a scheduler would: from inside, a
// cancellation is only a signal, and its verdict would be a failure.
func recordCancelled(o offer, end time.Time) {
	ctx, cancel := context.WithTimeout(context.Background(), recordTime)
	defer cancel()
	root, _ := o.sharedDir()
	root = cmp.Or(root, spool.Root())
	run := schema.RunID{Cluster: config.Config{}.ClusterName(schema.LocalCluster), Job: o.ID}
	if _, err := os.Stat(spool.RunDir(root, run)); err != nil {
		return // the job's start-up files have sent its records elsewhere
	}
	hostname, _ := os.Hostname()
	who := record.Identity{Run: run, Name: o.Job.name(), User: host.UserName(os.Getuid()), Host: hostname, Scheduler: schema.NoScheduler}
	recorder := record.Open(record.Options{Identity: who, Root: root})
	recorder.Emit(record.Event{
		Name: schema.EventSchedulerState, Severity: log.SeverityWarn, Body: "Job " + o.ID + " was cancelled by " + who.User,
		Attrs: []attribute.KeyValue{
			schema.JobState.Of(schema.StateEnded), schema.JobOutcome.Of(schema.OutcomeCancelled), schema.JobCancelledBy.Of(who.User),
			schema.JobEnd.Of(end),
		},
	})
	_ = recorder.Close(ctx) // the ticket says so too
}
