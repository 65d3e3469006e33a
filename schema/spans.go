package schema

// SpanKind is on every span.
var SpanKind = key[StringKey]("jgm.span.kind", "`job`, `queue`, `command`, `stage` or `progress`.")

// Unfinished marks a span that its writer did not live to end.
var Unfinished = key[BoolKey]("jgm.span.unfinished", "The span was still open when its process ended, and was closed for it.")

// The kinds of span in a run's trace.
var (
	SpanJob      = span("job", "The root: the whole run.", Cause, JobOutcome, ExitCode, SignalName, ErrorType, Unfinished)
	SpanQueue    = span("queue", "The wait in the queue, under the root.", JobPartition, JobReason)
	SpanCommand  = span("command", "One wrapped command, under the root.", Args, PID, ExitCode, SignalName, ErrorType, Unfinished)
	SpanStage    = span("stage", "A stage that the program named, under its command.", Fields, Rank, ErrorType, Unfinished)
	SpanProgress = span("progress", "A long progress bar, under its command or stage.", ProgressN, ProgressTotal, Rank, Unfinished)
)

// Backfill marks what the watcher derives about the time before it first ran.
var Backfill = key[BoolKey]("jgm.backfill", "The record is about something that happened before the watcher's first start, and is no news.")
