package schema

// Attributes of the scheduler's view of a job.
var (
	JobState         = key[StringKey]("jgm.job.state", "`pending`, `running` or `ended`.")
	JobOutcome       = key[StringKey]("jgm.job.outcome", "How it ended: `completed`, `failed`, `out_of_memory`, `timeout`, `cancelled`, `preempted`, `requeued`, `node_failure` or `unknown`.")
	JobNativeState   = key[StringKey]("jgm.job.native_state", "The state in the scheduler's own words.")
	JobReason        = key[StringKey]("jgm.job.reason", "Why the job waits, or why it ended, in plain words.")
	JobSubmit        = key[TimeKey]("jgm.job.submit_time", "When the job was submitted, in nanoseconds since 1970.")
	JobExpectedStart = key[TimeKey]("jgm.job.expected_start_time", "When the scheduler expects to start it, in nanoseconds since 1970.")
	JobEnd           = key[TimeKey]("jgm.job.end_time", "When the job ended, in nanoseconds since 1970.")
	JobCancelledBy   = key[StringKey]("jgm.job.cancelled_by", "Who cancelled the job.")
	JobFailedNode    = key[StringKey]("jgm.job.failed_node", "The node that failed under the job.")
	JobSuspended     = key[BoolKey]("jgm.job.suspended", "The job counts as running, but the scheduler has stopped its processes.")
	JobUsagePartial  = key[BoolKey]("jgm.job.usage_partial", "Accounting missed some of the job's CPU time and memory: a step was killed, or a node ran no step.")
	JobSteps         = key[ListKey]("jgm.job.steps", "The job's steps, each a map of `jgm.job.step`, `jgm.job.step.name`, `jgm.job.outcome`, `jgm.job.node_list`, `jgm.job.end_time` and the exit status.")
	StepName         = key[StringKey]("jgm.job.step.name", "The step's name.")
)

// Values of JobState.
const (
	StatePending = "pending"
	StateRunning = "running"
	StateEnded   = "ended"
)

// Values of JobOutcome.
const (
	OutcomeCompleted   = "completed"
	OutcomeFailed      = "failed"
	OutcomeOutOfMemory = "out_of_memory"
	OutcomeTimeout     = "timeout"
	OutcomeCancelled   = "cancelled"
	OutcomePreempted   = "preempted"
	OutcomeRequeued    = "requeued"
	OutcomeNodeFailure = "node_failure"
	OutcomeUnknown     = "unknown"
)

// EventSchedulerState is the scheduler's word on a job. A later one replaces an earlier one.
var EventSchedulerState = event("jgm.scheduler.state", "The scheduler's view of the job changed. CPU time and peak memory come from its accounting.", jobKeys(
	JobState, JobOutcome, JobNativeState, JobReason, JobSubmit, JobExpectedStart, JobEnd, JobCancelledBy,
	JobFailedNode, JobSuspended, JobUsagePartial, JobSteps, ExitCode, SignalName, SignalNum, CPUSeconds, MemoryPeak)...)
