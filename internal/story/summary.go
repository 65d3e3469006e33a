package story

import (
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// Summary is what is known of a run at one time, and the output of
// `jgm show --json`. What was not measured is nil or the zero time, and is left
// out of the JSON.
type Summary struct {
	RunID   string `json:"run_id"`
	Cluster string `json:"cluster"`
	JobID   string `json:"job_id"`
	Restart int    `json:"restart"`
	Name    string `json:"name"`
	User    string `json:"user,omitempty"`
	// Scheduler is schema.NoScheduler on a bare machine.
	Scheduler string `json:"scheduler,omitempty"`
	// State is schema.StatePending, StateRunning or StateEnded.
	State string `json:"state"`

	Start time.Time `json:"start_time,omitzero"`
	End   time.Time `json:"end_time,omitzero"`
	// LastSeen is the time of the newest record from inside the job or from its nodes.
	LastSeen time.Time `json:"last_seen_time,omitzero"`
	// ElapsedSeconds runs from Start to End, or to now.
	ElapsedSeconds *float64 `json:"elapsed_seconds,omitempty"`

	// Verdict is there once the run has ended. It is also there, and not final,
	// when the last command has failed and the scheduler still says running.
	Verdict *Verdict `json:"verdict"`
	// Alerts are past and present episodes, oldest first.
	Alerts []Alert  `json:"alerts"`
	Advice []Advice `json:"advice"`

	Job      Job       `json:"job"`
	Commands []Command `json:"commands"`
	// Progress is the outer bar that moved last.
	Progress *Bar `json:"progress,omitempty"`
	// Bars are the bars that are still open, outermost first.
	Bars   []Bar   `json:"bars,omitempty"`
	Stages []Stage `json:"stages,omitempty"`
	// Values holds the last of each value that the program logged.
	Values map[string]Number `json:"values"`
	// ValueSeries has the same names as Values, sorted.
	ValueSeries []ValueSeries `json:"value_series,omitempty"`

	GPUs     []GPU    `json:"gpus"`
	Nodes    []Node   `json:"nodes"`
	CPU      CPU      `json:"cpu"`
	Memory   Memory   `json:"memory"`
	Totals   Totals   `json:"totals"`
	Coverage Coverage `json:"coverage"`

	// OpenSpans have begun and have no end in the files.
	OpenSpans []OpenSpan `json:"-"`
	// RootSpan tells that the files hold the run's root span already.
	RootSpan bool `json:"-"`
}

// Job is what was asked of the scheduler, and what it last said.
type Job struct {
	// State is the scheduler's own view; empty when it has said nothing.
	State         string    `json:"state,omitempty"`
	Outcome       string    `json:"outcome,omitempty"`
	NativeState   string    `json:"native_state,omitempty"`
	Reason        string    `json:"reason,omitempty"`
	Suspended     bool      `json:"suspended,omitempty"`
	Submit        time.Time `json:"submit_time,omitzero"`
	ExpectedStart time.Time `json:"expected_start_time,omitzero"`
	Deadline      time.Time `json:"deadline,omitzero"`

	Partition        string   `json:"partition,omitempty"`
	Account          string   `json:"account,omitempty"`
	QoS              string   `json:"qos,omitempty"`
	NodeList         string   `json:"node_list,omitempty"`
	Nodes            *int64   `json:"nodes,omitempty"`
	Tasks            *int64   `json:"tasks,omitempty"`
	CPUs             *int64   `json:"cpus,omitempty"`
	GPUs             *int64   `json:"gpus,omitempty"`
	MemoryBytes      *int64   `json:"memory_bytes,omitempty"`
	TimeLimitSeconds *float64 `json:"time_limit_seconds,omitempty"`

	ArrayID   string `json:"array_id,omitempty"`
	ArrayTask string `json:"array_task,omitempty"`
	ArraySize *int64 `json:"array_size,omitempty"`

	Stdout  string `json:"stdout_path,omitempty"`
	Stderr  string `json:"stderr_path,omitempty"`
	WorkDir string `json:"working_directory,omitempty"`
}

// Command is one wrapped command.
type Command struct {
	// Command is Args as one would type them in a shell.
	Command string   `json:"command"`
	Args    []string `json:"args,omitempty"`
	Writer  string   `json:"writer"`
	Host    string   `json:"host"`
	Rank    *int64   `json:"rank"`
	PID     *int64   `json:"pid,omitempty"`
	// ExitCode is nil while the command runs, and after a death by Signal.
	ExitCode  *int64    `json:"exit_code"`
	Signal    string    `json:"signal,omitempty"`
	Start     time.Time `json:"start_time,omitzero"`
	End       time.Time `json:"end_time,omitzero"`
	LastSeen  time.Time `json:"last_seen_time,omitzero"`
	GitCommit string    `json:"git_commit,omitempty"`
	Container string    `json:"container,omitempty"`
}

// Cause is why a run ended.
type Cause string

// The causes.
const (
	Completed   Cause = "completed"
	ExitCode    Cause = "exit_code"
	Exception   Cause = "exception"
	GPUOOM      Cause = "gpu_oom"
	HostOOM     Cause = "host_oom"
	Crash       Cause = "crash"
	Signal      Cause = "signal"
	Timeout     Cause = "timeout"
	Cancelled   Cause = "cancelled"
	Preempted   Cause = "preempted"
	NodeFailure Cause = "node_failure"
	GPUFault    Cause = "gpu_fault"
	DiskFull    Cause = "disk_full"
	Unknown     Cause = "unknown"
)

// Causes lists them all.
func Causes() []Cause {
	return []Cause{Completed, ExitCode, Exception, GPUOOM, HostOOM, Crash, Signal, Timeout, Cancelled, Preempted, NodeFailure, GPUFault, DiskFull, Unknown}
}

// Verdict says why a run ended.
type Verdict struct {
	Cause   Cause  `json:"cause"`
	Summary string `json:"summary"`
	// Rank and Host are the first to fail, when known.
	Rank     *int64   `json:"rank"`
	Host     string   `json:"host,omitempty"`
	Evidence []string `json:"evidence"`
	Try      string   `json:"try,omitempty"`
	// Traceback is the traceback or stack of the failure, when there is one.
	Traceback string `json:"traceback,omitempty"`
	// Final tells that the scheduler has spoken, or that there is none.
	Final bool `json:"final"`

	// use tells apart the jobs that have had one id.
	use int
}

// ID differs between two verdicts of a run exactly when one corrects the other.
func (v Verdict) ID() string {
	id := "verdict/" + string(v.Cause) + "/" + strconv.FormatBool(v.Final)
	if v.Rank != nil {
		id += "/" + strconv.FormatInt(*v.Rank, 10)
	}
	if v.use > 0 {
		id += "#" + strconv.Itoa(v.use)
	}
	return id
}

// AlertKind is what an alert is about.
type AlertKind string

// The kinds of alert.
const (
	AlertGPUIdle     AlertKind = "gpu_idle"
	AlertMemory      AlertKind = "memory"
	AlertWillTimeOut AlertKind = "will_time_out"
	AlertHang        AlertKind = "hang"
	AlertSilent      AlertKind = "silent"
	AlertNaN         AlertKind = "nan"
	AlertGPUFault    AlertKind = "gpu_fault"
	AlertDisk        AlertKind = "disk"
)

// Alert is one episode of trouble. After a recovery, the same trouble is a new alert.
type Alert struct {
	// ID names the episode within its run. It is made of event times, so any
	// fold that has read the same files gives the same one.
	ID      string    `json:"id"`
	Kind    AlertKind `json:"kind"`
	Summary string    `json:"summary"`
	// Time is when the threshold was crossed.
	Time time.Time `json:"time"`
	// Active tells that there has been no recovery since and that the run goes on.
	Active bool   `json:"active"`
	Host   string `json:"host,omitempty"`
	Rank   *int64 `json:"rank,omitempty"`
	GPU    string `json:"gpu_uuid,omitempty"`
	// Stack is, in a hang, the stack of the rank that differs, or the one that all share.
	Stack string `json:"stack,omitempty"`

	// standing tells that there was no recovery, whether or not the run goes on.
	standing bool
}

// AdviceKind is what a piece of advice is about.
type AdviceKind string

// The kinds of advice.
const (
	AdviceMemory      AdviceKind = "memory"
	AdviceTime        AdviceKind = "time"
	AdviceCPUs        AdviceKind = "cpus"
	AdviceUnusedGPUs  AdviceKind = "unused_gpus"
	AdviceUnusedNodes AdviceKind = "unused_nodes"
	AdviceStarvedGPU  AdviceKind = "starved_gpu"
	AdviceSmallerGPU  AdviceKind = "smaller_gpu"
)

// Advice is something to ask for differently next time.
type Advice struct {
	Kind AdviceKind `json:"kind"`
	// Summary reads well alone, and ends with Directive when there is one.
	Summary string `json:"summary"`
	// Directive is a line for the job script, such as "#SBATCH --mem=12G".
	Directive string `json:"directive,omitempty"`
}

// Bar is the state of a progress bar at Time.
type Bar struct {
	Name  string   `json:"name"`
	N     float64  `json:"n"`
	Total *float64 `json:"total,omitempty"`
	Unit  string   `json:"unit,omitempty"`
	// Rate is in units a second.
	Rate       *float64  `json:"rate,omitempty"`
	ETASeconds *float64  `json:"eta_seconds,omitempty"`
	Depth      int64     `json:"depth"`
	Done       bool      `json:"done"`
	Time       time.Time `json:"time"`
}

// Fraction returns the share that is done, 0 to 1, when the total is known.
func (b Bar) Fraction() (float64, bool) {
	if b.Total == nil || *b.Total <= 0 {
		return 0, false
	}
	return min(max(b.N / *b.Total, 0), 1), true
}

// Stage is a part of the run that the program named. End is zero while it is open.
type Stage struct {
	Name  string    `json:"name"`
	Start time.Time `json:"start_time"`
	End   time.Time `json:"end_time,omitzero"`
}

// OpenSpan is a span that a heartbeat listed and that has not ended.
type OpenSpan struct {
	// ID and Parent are in hex. Kind is schema.SpanCommand, SpanStage or SpanProgress, when known.
	ID, Parent, Name, Kind string
	Writer, Host           string
	Rank                   *int64
	Start                  time.Time
	// LastSeen is the last sign of life from the span's writer.
	LastSeen time.Time
}

// Number is a value that may be NaN or infinite. In JSON those are the strings
// "NaN", "Infinity" and "-Infinity".
type Number float64

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) {
	switch f := float64(n); {
	case math.IsNaN(f):
		return []byte(`"NaN"`), nil
	case math.IsInf(f, 1):
		return []byte(`"Infinity"`), nil
	case math.IsInf(f, -1):
		return []byte(`"-Infinity"`), nil
	default:
		return json.Marshal(f)
	}
}

// ValueSeries is the course of one of the program's values. Min and Max are of its finite values.
type ValueSeries struct {
	Name     string   `json:"name"`
	Last     Number   `json:"last"`
	Step     *int64   `json:"step,omitempty"`
	Min      *float64 `json:"min,omitempty"`
	Max      *float64 `json:"max,omitempty"`
	Timeline Timeline `json:"-"`
}

// GPU is the use of one card or MIG slice. Shares run from 0 to 1, and means are weighted by time.
type GPU struct {
	UUID  string `json:"uuid"`
	Host  string `json:"host"`
	Index *int64 `json:"index,omitempty"`
	Model string `json:"model,omitempty"`

	UtilizationMean *float64 `json:"utilization_mean,omitempty"`
	UtilizationMax  *float64 `json:"utilization_max,omitempty"`
	UtilizationLast *float64 `json:"utilization_last,omitempty"`
	// MemoryBusy is the share of time in which the memory was read or written.
	MemoryBusyMean   *float64 `json:"memory_busy_mean,omitempty"`
	MemoryBusyMax    *float64 `json:"memory_busy_max,omitempty"`
	MemoryMeanBytes  *int64   `json:"memory_mean_bytes,omitempty"`
	MemoryPeakBytes  *int64   `json:"memory_peak_bytes,omitempty"`
	MemoryLastBytes  *int64   `json:"memory_last_bytes,omitempty"`
	MemoryLimitBytes *int64   `json:"memory_limit_bytes,omitempty"`
	PowerMeanWatts   *float64 `json:"power_mean_watts,omitempty"`
	PowerLimitWatts  *float64 `json:"power_limit_watts,omitempty"`
	EnergyJoules     *float64 `json:"energy_joules,omitempty"`
	TemperatureMax   *float64 `json:"temperature_max_celsius,omitempty"`

	// MeasuredSeconds is the time that samples cover.
	MeasuredSeconds    float64  `json:"measured_seconds"`
	IdleSeconds        *float64 `json:"idle_seconds,omitempty"`
	LongestIdleSeconds *float64 `json:"longest_idle_seconds,omitempty"`
	// Errors counts by type, such as xid_79.
	Errors map[string]int64 `json:"errors,omitempty"`

	UtilizationTimeline Timeline `json:"-"`
	MemoryTimeline      Timeline `json:"-"`
	PowerTimeline       Timeline `json:"-"`
}

// Node is the job's use of one machine.
type Node struct {
	Host            string  `json:"host"`
	CPU             CPU     `json:"cpu"`
	Memory          Memory  `json:"memory"`
	MeasuredSeconds float64 `json:"measured_seconds"`
	ReadBytes       *int64  `json:"read_bytes,omitempty"`
	WrittenBytes    *int64  `json:"written_bytes,omitempty"`
	Disks           []Disk  `json:"disks,omitempty"`
}

// Disk is the last reading of a file system that the job writes to.
type Disk struct {
	Path      string `json:"path"`
	FreeBytes int64  `json:"free_bytes"`
	SizeBytes *int64 `json:"size_bytes,omitempty"`
}

// CPU is the use of processors, on a node or in the whole run.
type CPU struct {
	Seconds *float64 `json:"seconds,omitempty"`
	// Mean is how many CPUs were busy on average, and Limit how many were allocated.
	Mean  *float64 `json:"busy_mean,omitempty"`
	Limit *float64 `json:"limit,omitempty"`
	// Timeline is in busy CPUs.
	Timeline Timeline `json:"-"`
}

// Memory is the use of host memory, without cache that can be reclaimed. Limits
// hold per node, so a run's figures are those of its fullest node.
type Memory struct {
	PeakBytes  *int64 `json:"peak_bytes,omitempty"`
	LastBytes  *int64 `json:"last_bytes,omitempty"`
	LimitBytes *int64 `json:"limit_bytes,omitempty"`
	OOMKills   *int64 `json:"oom_kills,omitempty"`
	// FromAccounting tells that the peak is the scheduler's, which may include cache.
	FromAccounting bool     `json:"from_accounting,omitempty"`
	Timeline       Timeline `json:"-"`
}

// Totals sums up the run's GPUs.
type Totals struct {
	GPUUtilizationMean *float64 `json:"gpu_utilization_mean,omitempty"`
	// GPUHours is what the run held; GPUIdleHours is the part that was seen idle.
	GPUHours     *float64 `json:"gpu_hours,omitempty"`
	GPUIdleHours *float64 `json:"gpu_idle_hours,omitempty"`
	EnergyKWh    *float64 `json:"energy_kwh,omitempty"`
	// GPUTimeline is the mean utilisation of all GPUs.
	GPUTimeline Timeline `json:"-"`
}

// Coverage says how much of the run was measured.
type Coverage struct {
	// Time is the share of the elapsed time that samples cover, on the nodes that have any.
	Time *float64 `json:"time,omitempty"`
	// Nodes counts the nodes that have samples.
	Nodes int `json:"nodes"`
	// DroppedRecords could not be stored, and SkippedLines were left out of a flood of output.
	DroppedRecords int64 `json:"dropped_records,omitempty"`
	SkippedLines   int64 `json:"skipped_lines,omitempty"`
	// Truncated tells that the run has more writers, series or bars than a fold keeps.
	Truncated bool `json:"truncated,omitempty"`
}
