// Package story folds a run's telemetry and its scheduler's records into a
// verdict, alerts and advice. It does no I/O and reads no clock.
package story

import (
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/schema"
)

// Options configure a Fold.
type Options struct {
	// Thresholds are the defaults when left zero.
	Thresholds Thresholds
	// Points is the most points in a timeline; it has at least half as many once
	// there are enough samples. 0 keeps no timelines, which alerts and verdicts do not need.
	Points int
}

// Timeline is the course of a figure: points in order of time, each standing
// for Step. Where nothing was measured there is no point.
type Timeline struct {
	Step   time.Duration
	Points []Point
}

// Point sums up the samples of one step of a timeline.
type Point struct {
	Time      time.Time
	Mean, Max float64
}

// Fold holds what is known of one run, in bounded memory. Files may come in any
// order, each from its start, and lines may come twice. A Fold keeps no
// reference to what it is given, and is not safe for concurrent use.
type Fold struct {
	id schema.RunID
}

// New returns the fold of a run that nothing is known of yet.
func New(id schema.RunID, _ Options) *Fold { return &Fold{id: id} }

// AddLogs folds in events, the scheduler's among them. All are taken to be of the fold's run.
func (f *Fold) AddLogs(plog.Logs) {}

// AddMetrics folds in samples.
func (f *Fold) AddMetrics(pmetric.Metrics) {}

// AddTraces folds in spans that have ended.
func (f *Fold) AddTraces(ptrace.Traces) {}

// Summary tells the run's story as of now. Only silence and the elapsed time
// of a live run depend on now, so ask once the files have been read to their ends.
func (f *Fold) Summary(_ time.Time) *Summary {
	return &Summary{RunID: f.id.String(), Cluster: f.id.Cluster, JobID: f.id.Job, Restart: f.id.Restart, State: schema.StateRunning}
}
