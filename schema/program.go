package schema

// Attributes of what a program says about itself, through the hook or jgm emit.
var (
	ExceptionType    = key[StringKey]("exception.type", "The exception's class.")
	ExceptionMessage = key[StringKey]("exception.message", "The exception's message.")
	ExceptionStack   = key[StringKey]("exception.stacktrace", "The traceback, with the chain of causes.")
	ExceptionOrigin  = key[StringKey]("jgm.exception.origin", "Where it went uncaught: `main`, `thread` or `worker`. Only `main` ends its program.")
	ExceptionLocals  = key[MapKey]("jgm.exception.locals", "The variables of the innermost frames, masked. Only under `JGM_CAPTURE_LOCALS`.")
	Thread           = key[StringKey]("thread.name", "The thread.")
	Logger           = key[StringKey]("jgm.logger.name", "The name of the `logging` logger.")
	CodeFile         = key[StringKey]("code.file.path", "The source file.")
	CodeLine         = key[IntKey]("code.line.number", "The line in the source file.")

	ProgressID    = key[StringKey]("jgm.progress.id", "Tells a writer's bars apart.")
	ProgressName  = key[StringKey]("jgm.progress.name", "The bar's description.")
	ProgressN     = key[DoubleKey]("jgm.progress.n", "Units done.")
	ProgressTotal = key[DoubleKey]("jgm.progress.total", "Units in all, when known.")
	ProgressUnit  = key[StringKey]("jgm.progress.unit", "What the bar counts.")
	ProgressRate  = key[DoubleKey]("jgm.progress.rate", "Units a second.")
	ProgressETA   = key[DoubleKey]("jgm.progress.eta", "Seconds left at that rate.")
	ProgressSlack = key[DoubleKey]("jgm.progress.slack", "Seconds between the outer bar's expected end and the job's deadline; negative when it will not fit.")
	ProgressDepth = key[IntKey]("jgm.progress.depth", "How many open bars enclose this one; 0 for the outer bar.")
	ProgressDone  = key[BoolKey]("jgm.progress.done", "The bar has closed.")

	Values    = key[MapKey]("jgm.values", "Numbers by name, as doubles; NaN and infinities are kept.")
	ValueStep = key[IntKey]("jgm.step", "The training step that the values belong to.")
	ValueName = key[StringKey]("jgm.value.name", "The name of a user's value.")
	Fields    = key[MapKey]("jgm.fields", "The fields of a custom event.")

	StackReason = key[StringKey]("jgm.stack.reason", "`crash`, `hang` or `request`.")
	Stack       = key[StringKey]("code.stacktrace", "Every thread's stack, as Python's faulthandler prints it.")

	RuntimeVersion  = key[StringKey]("process.runtime.version", "The version of Python.")
	Executable      = key[StringKey]("process.executable.path", "The Python interpreter.")
	Packages        = key[MapKey]("jgm.python.packages", "The versions of the main ML packages that are installed, by name.")
	PythonProcesses = key[IntKey]("jgm.python.processes", "Pythons that loaded the hook. 0 means that none ran, or that `-I`, `-E` or `-S` kept it out.")
)

// Values of ExceptionOrigin.
const (
	OriginMain   = "main"
	OriginThread = "thread"
	OriginWorker = "worker"
)

// Values of StackReason.
const (
	StackCrash   = "crash"
	StackHang    = "hang"
	StackRequest = "request"
)

// Events of a program.
var (
	EventPython = event("jgm.python", "A Python started. Each installation is described once per command.", RuntimeVersion, Executable, Packages)
	EventLog    = event("jgm.log", "A record of Python's `logging`. The logger `jgm` says why a program's messages were refused.",
		Logger, CodeFile, CodeLine, Thread, ExceptionType, ExceptionMessage, ExceptionStack)
	EventException = event("jgm.exception", "An exception that nothing caught.",
		ExceptionType, ExceptionMessage, ExceptionStack, ExceptionOrigin, ExceptionLocals, Thread)
	EventProgress = event("jgm.progress", "The state of a progress bar.",
		ProgressID, ProgressName, ProgressN, ProgressTotal, ProgressUnit, ProgressRate, ProgressETA,
		ProgressSlack, ProgressDepth, ProgressDone, Elapsed, Values)
	EventValues = event("jgm.values", "Values that the program logged.", Values, ValueStep)
	EventStack  = event("jgm.stack", "The stacks of one process. After a crash, the signal is named.", StackReason, Stack, SignalName)
	// EventCustom is a prefix; the user's name for the event follows.
	EventCustom = event("jgm.custom.", "An event of the user's own, from `emit`.", Fields)
)

// MetricValue repeats the user's values for dashboards.
var MetricValue = metric("jgm.value", Gauge, "", "The last of each value that the program logged.", ValueName)
