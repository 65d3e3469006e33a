package watch

import (
	"cmp"
	"encoding/hex"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// ids returns the ids of the run's trace and root span.
func (r *run) ids(user string) (pcommon.TraceID, pcommon.SpanID) {
	return cmp.Or(r.trace, r.key.id.TraceID(user)), cmp.Or(r.root, r.key.id.SpanID(user, schema.SpanJob))
}

// closeTrace derives the spans that the run's trace lacks: those that a
// killed process left open, the wait in the queue, and the root.
func (t *tick) closeTrace(r *run, s *story.Summary) {
	if r.Closed {
		return
	}
	r.Closed, r.dirty = true, true
	who := r.identityIn(s)
	trace, root := r.ids(who.user)
	add := func(who identity, kind, name string, id, parent pcommon.SpanID, from, to time.Time) ptrace.Span {
		span := t.out.span(r, who)
		span.SetTraceID(trace)
		span.SetSpanID(id)
		span.SetParentSpanID(parent)
		span.SetName(name)
		span.SetKind(ptrace.SpanKindInternal)
		span.SetStartTimestamp(pcommon.NewTimestampFromTime(from))
		span.SetEndTimestamp(pcommon.NewTimestampFromTime(later(from, to)))
		if kind != "" {
			schema.SpanKind.Put(span.Attributes(), kind)
		}
		return span
	}

	// Schedulers keep whole seconds and steps outlive their job, so the root is stretched over what is under it.
	from, to := cmp.Or(s.Job.Submit, s.Start, s.End, s.LastSeen), later(s.End, s.LastSeen)
	for _, c := range s.Commands {
		from = earlier(from, cmp.Or(c.Start, from))
	}
	for _, open := range s.OpenSpans {
		if id := spanID(open.ID); !id.IsEmpty() && !open.Start.IsZero() {
			writer := who
			writer.writer, writer.host = open.Writer, open.Host
			span := add(writer, open.Kind, open.Name, id, spanID(open.Parent), open.Start, diedAt(open, s))
			schema.Unfinished.Put(span.Attributes(), true)
			if open.Rank != nil {
				schema.Rank.Put(span.Attributes(), *open.Rank)
			}
			span.Status().SetCode(ptrace.StatusCodeError)
			span.Status().SetMessage("The process was gone before the span ended.")
		}
	}
	if s.RootSpan || from.IsZero() {
		return
	}
	if !s.Job.Submit.IsZero() {
		span := add(who, schema.SpanQueue, "queue wait", r.key.id.SpanID(who.user, schema.SpanQueue), root, s.Job.Submit, cmp.Or(s.Start, s.End))
		putText(span.Attributes(), schema.JobPartition, s.Job.Partition)
		putText(span.Attributes(), schema.JobReason, r.Waited)
	}
	conclude(add(who, schema.SpanJob, cmp.Or(s.Name, s.JobID), root, pcommon.SpanID{}, from, to), r, s)
}

// diedAt returns when a span's process is taken to have died: with the job, if
// its heartbeats went on until about then, and else at its last sign of life.
func diedAt(open story.OpenSpan, s *story.Summary) time.Time {
	if gap := s.End.Sub(open.LastSeen); gap > 0 && gap < time.Minute {
		return s.End
	}
	return open.LastSeen
}

// conclude says on the root span how the run ended.
func conclude(span ptrace.Span, r *run, s *story.Summary) {
	attrs := span.Attributes()
	putText(attrs, schema.JobOutcome, s.Job.Outcome)
	if r.Job != nil && r.Job.Exit.Code != nil && r.Job.Exit.Signal == 0 {
		schema.ExitCode.Put(attrs, int64(*r.Job.Exit.Code))
	}
	if s.Verdict == nil {
		schema.Unfinished.Put(attrs, true)
		return
	}
	schema.Cause.Put(attrs, string(s.Verdict.Cause))
	if s.Verdict.Cause != story.Completed {
		schema.ErrorType.Put(attrs, string(s.Verdict.Cause))
		span.Status().SetCode(ptrace.StatusCodeError)
		span.Status().SetMessage(s.Verdict.Summary)
	}
}

// spanID reads an id in hex. Anything else is the empty id.
func spanID(text string) pcommon.SpanID {
	if id, err := hex.DecodeString(text); err == nil && len(id) == len(pcommon.SpanID{}) {
		return pcommon.SpanID(id)
	}
	return pcommon.SpanID{}
}

func putText(m pcommon.Map, key schema.StringKey, text string) {
	if text != "" {
		key.Put(m, text)
	}
}
