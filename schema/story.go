package schema

// Attributes of what jgm concludes about a run.
var (
	Cause     = key[StringKey]("jgm.verdict.cause", "Why the run ended.")
	Evidence  = key[StringsKey]("jgm.verdict.evidence", "What the verdict rests on.")
	Try       = key[StringKey]("jgm.verdict.try", "What to try next.")
	Final     = key[BoolKey]("jgm.verdict.final", "The scheduler has spoken, or there is none.")
	Advice    = key[StringsKey]("jgm.verdict.advice", "What to ask for next time.")
	AlertKind = key[StringKey]("jgm.alert.kind", "`gpu_idle`, `memory`, `will_time_out`, `hang`, `silent`, `nan`, `gpu_fault` or `disk`.")
	Culprit   = key[StringKey]("jgm.node.name", "The node that the record is about.")

	GPUHours     = key[DoubleKey]("jgm.verdict.gpu_hours", "GPU-hours that the run held.")
	GPUIdleHours = key[DoubleKey]("jgm.verdict.gpu_idle_hours", "The part of those in which a GPU was seen idle.")
	EnergyKWh    = key[DoubleKey]("jgm.verdict.energy", "Kilowatt-hours that the run's GPUs used.")
)

// Events that the watcher derives. The body is the summary.
var (
	EventAlert   = event("jgm.alert", "Something needs a look while the job still runs.", AlertKind, Culprit, GPUID, JobArray, JobArraySize)
	EventVerdict = event("jgm.verdict", "Why the run ended. A later verdict corrects an earlier one.",
		Cause, Evidence, Try, Final, Advice, Culprit, Elapsed, GPUHours, GPUIdleHours, EnergyKWh, JobArray, JobArraySize)
)
