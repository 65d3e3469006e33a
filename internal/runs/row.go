package runs

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// Row is a run in brief, and an item of `jgm ls --json`.
type Row struct {
	RunID   string `json:"run_id"`
	Cluster string `json:"cluster"`
	JobID   string `json:"job_id"`
	Restart int    `json:"restart"`
	Name    string `json:"name"`
	User    string `json:"user,omitempty"`
	State   string `json:"state"`

	Cause story.Cause `json:"cause,omitempty"`
	Final bool        `json:"final"`
	// Summary is the verdict's, or an active alert's, or why the job waits.
	Summary string `json:"summary,omitempty"`
	// Alerts are the kinds that are active.
	Alerts []story.AlertKind `json:"alerts,omitempty"`

	Submit           time.Time `json:"submit_time,omitzero"`
	Start            time.Time `json:"start_time,omitzero"`
	End              time.Time `json:"end_time,omitzero"`
	ElapsedSeconds   *float64  `json:"elapsed_seconds,omitempty"`
	TimeLimitSeconds *float64  `json:"time_limit_seconds,omitempty"`
	// Progress is the share of the outer bar that is done.
	Progress   *float64 `json:"progress,omitempty"`
	ETASeconds *float64 `json:"eta_seconds,omitempty"`

	Nodes              string   `json:"nodes,omitempty"`
	GPUs               int      `json:"gpu_count,omitempty"`
	GPUUtilizationMean *float64 `json:"gpu_utilization_mean,omitempty"`
	// GPUUtilizationLast and MemoryLastBytes are there while it runs.
	GPUUtilizationLast *float64 `json:"gpu_utilization_last,omitempty"`
	MemoryLastBytes    *int64   `json:"memory_last_bytes,omitempty"`
	MemoryPeakBytes    *int64   `json:"memory_peak_bytes,omitempty"`
	MemoryLimitBytes   *int64   `json:"memory_limit_bytes,omitempty"`
}

// RowOf sums a story up.
func RowOf(s *story.Summary) Row {
	row := Row{
		RunID: s.RunID, Cluster: s.Cluster, JobID: s.JobID, Restart: s.Restart, Name: s.Name, User: s.User, State: s.State,
		Submit: s.Job.Submit, Start: s.Start, End: s.End, ElapsedSeconds: s.ElapsedSeconds, TimeLimitSeconds: s.Job.TimeLimitSeconds,
		Nodes: s.Job.NodeList, GPUs: max(len(s.GPUs), int(deref(s.Job.GPUs))), GPUUtilizationMean: s.Totals.GPUUtilizationMean,
		MemoryPeakBytes: s.Memory.PeakBytes, MemoryLimitBytes: s.Memory.LimitBytes,
	}
	if row.Nodes == "" && len(s.Nodes) > 0 {
		row.Nodes = s.Nodes[0].Host
		if len(s.Nodes) > 1 {
			row.Nodes += fmt.Sprintf(" +%d", len(s.Nodes)-1)
		}
	}
	if done, ok := deref(s.Progress).Fraction(); ok {
		row.Progress = &done
	}
	switch s.State {
	case schema.StatePending:
		row.Summary = s.Job.Reason
	case schema.StateRunning:
		row.addLive(s)
	}
	if v := s.Verdict; v != nil {
		row.Cause, row.Final, row.Summary = v.Cause, v.Final, v.Summary
	}
	return row
}

func (row *Row) addLive(s *story.Summary) {
	for _, a := range s.Alerts {
		if a.Active {
			row.Summary = a.Summary
			if !slices.Contains(row.Alerts, a.Kind) {
				row.Alerts = append(row.Alerts, a.Kind)
			}
		}
	}
	if bar := deref(s.Progress); !bar.Done {
		row.ETASeconds = bar.ETASeconds
	}
	row.MemoryLastBytes = s.Memory.LastBytes
	var sum, n float64
	for _, g := range s.GPUs {
		if g.UtilizationLast != nil {
			sum, n = sum+*g.UtilizationLast, n+1
		}
	}
	if n > 0 {
		row.GPUUtilizationLast = new(sum / n)
	}
}

// Began is when the run started or, if it has not, was submitted.
func (row *Row) Began() time.Time { return cmp.Or(row.Start, row.Submit) }

// Filter picks runs. Its zero value takes all.
type Filter struct {
	// Limit is the most rows; the live runs come first, and then the newest.
	Limit int
	// Since drops the runs that ended before it.
	Since  time.Time
	States []string
	Causes []story.Cause
	// Failed takes the runs with any cause but completed.
	Failed bool
	// Name is a part of the name, in any letter case, or a pattern with * and ?.
	Name    string
	Cluster string
	// Queued adds the user's jobs that wait or run and have left no files.
	Queued bool
}

func (f Filter) takes(row *Row) bool {
	name, pattern := strings.ToLower(row.Name), strings.ToLower(f.Name)
	matched, _ := path.Match(pattern, name)
	return (matched || strings.Contains(name, pattern)) &&
		(f.Cluster == "" || row.Cluster == f.Cluster) &&
		(row.End.IsZero() || !row.End.Before(f.Since)) &&
		(len(f.States) == 0 || slices.Contains(f.States, row.State)) &&
		(len(f.Causes) == 0 || slices.Contains(f.Causes, row.Cause)) &&
		(!f.Failed || row.Cause != "" && row.Cause != story.Completed)
}
