package schema

// Attributes of a wrapped command.
var (
	Args              = key[StringsKey]("process.command_args", "The command and its arguments, masked.")
	Version           = key[StringKey]("jgm.version", "The version of jgm.")
	Step              = key[StringKey]("jgm.job.step", "The scheduler's step that the command runs in.")
	WorldSize         = key[IntKey]("jgm.world_size", "How many ranks there are.")
	NodeCPUs          = key[IntKey]("jgm.node.cpus", "CPUs that the job has on this node.")
	NodeGPUs          = key[IntKey]("jgm.node.gpus", "GPUs that the job has on this node.")
	NodeMemory        = key[IntKey]("jgm.node.memory", "Bytes of memory that the job has on this node.")
	ContainerRuntime  = key[StringKey]("container.runtime.name", "`apptainer`, `singularity`, `enroot`, `docker`, `podman` or another runtime.")
	ContainerImage    = key[StringKey]("container.image.name", "The container's image.")
	GitCommit         = key[StringKey]("vcs.ref.head.revision", "The git commit of the working directory.")
	GitBranch         = key[StringKey]("vcs.ref.head.name", "The git branch of the working directory.")
	Environment       = key[MapKey]("jgm.environment", "The allow-listed environment variables, masked.")
	HeartbeatInterval = key[DoubleKey]("jgm.heartbeat.interval", "Seconds until the next heartbeat.")

	ExitCode   = key[IntKey]("process.exit.code", "The exit code. Absent after a death by signal.")
	SignalName = key[StringKey]("jgm.signal.name", "A signal, such as `SIGTERM`.")
	SignalNum  = key[IntKey]("jgm.signal.number", "The signal's number.")
	Forwarded  = key[BoolKey]("jgm.signal.forwarded", "Whether the wrapper passed the signal on, as the command had not got it too.")
	CoreDumped = key[BoolKey]("jgm.core_dumped", "Whether the command dumped core.")
	ErrorType  = key[StringKey]("error.type", "The class of an error: an exit code, a signal's name, or a GPU error.")
	Elapsed    = key[DoubleKey]("jgm.elapsed", "Seconds since the command or bar started.")
	CPUSeconds = key[DoubleKey]("jgm.cpu.seconds", "CPU time of the command and the children that it waited for.")
	MemoryPeak = key[IntKey]("jgm.memory.peak", "The most memory that was seen in use, in bytes.")
	OOMKills   = key[IntKey]("jgm.memory.oom_kills", "Processes in the command's cgroups that the kernel killed for memory while it ran.")
	Dropped    = key[IntKey]("jgm.dropped", "Records that the writer could not store so far.")

	Stream       = key[StringKey]("log.iostream", "`stdout` or `stderr`. When both go to one place, all is `stdout`.")
	SkippedLines = key[IntKey]("jgm.console.skipped_lines", "Lines of a flood that were left out: here on a gap's marker, in all at the end.")
	SkippedBytes = key[IntKey]("jgm.console.skipped_bytes", "Bytes in those lines.")
	ConsoleBytes = key[IntKey]("jgm.console.bytes", "Bytes that the command has written to both streams.")
	Partial      = key[BoolKey]("jgm.console.partial", "The line has no end yet, like a progress bar. The stream's next record replaces it.")

	OpenSpans = key[ListKey]("jgm.spans.open", "The spans that have not ended, each a map of the `jgm.span.*` keys.")
	SpanID    = key[StringKey]("jgm.span.id", "A span's id, in hex.")
	SpanOwner = key[StringKey]("jgm.span.parent", "The id of the span's parent, in hex.")
	SpanName  = key[StringKey]("jgm.span.name", "The span's name.")
	SpanStart = key[TimeKey]("jgm.span.start_time", "When the span began, in nanoseconds since 1970.")

	StallReason  = key[StringKey]("jgm.stall.reason", "Why the wrapper holds the job to be stuck: `idle`, `gpu_low_power` or `rhythm`. Absent while it is not.")
	StallSeconds = key[DoubleKey]("jgm.stall.seconds", "Seconds since the last progress, while the job is stuck.")
)

// Values of Stream.
const (
	StreamStdout = "stdout"
	StreamStderr = "stderr"
)

// Values of StallReason.
const (
	StallIdle     = "idle"
	StallLowPower = "gpu_low_power"
	StallRhythm   = "rhythm"
)

// Events of a wrapped command.
var (
	EventCommandStart = event("jgm.command.start", "A wrapped command started.", jobKeys(
		Args, Version, Step, WorldSize, NodeCPUs, NodeGPUs, NodeMemory, ContainerRuntime, ContainerImage,
		GitCommit, GitBranch, Environment, HeartbeatInterval, OpenSpans)...)
	EventCommandEnd = event("jgm.command.end", "A wrapped command ended, with an exit code or by a signal.",
		ExitCode, SignalName, SignalNum, CoreDumped, ErrorType, Elapsed, CPUSeconds, MemoryPeak, OOMKills,
		ConsoleBytes, SkippedLines, SkippedBytes, Dropped, PythonProcesses)
	EventHeartbeat = event("jgm.heartbeat", "The wrapper is alive. Also sent early when a span opens or the job gets stuck.",
		Elapsed, HeartbeatInterval, OpenSpans, Dropped, StallReason, StallSeconds)
	EventConsole = event("jgm.console", "One line of output, which is the body, or the marker of a gap.",
		Stream, Partial, SkippedLines, SkippedBytes)
	EventSignal = event("jgm.signal", "The wrapper received a signal.", SignalName, SignalNum, Forwarded)
)
