package story

import (
	"cmp"
	"maps"
	"slices"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/schema"
)

const maxOpenSpans = 64

// spans are one writer's.
type spans struct {
	// open are those that its last heartbeat listed.
	open []OpenSpan
	// ended are the latest to end, which is enough to correct that list.
	ended  []endedSpan
	stages map[string]*Stage
	// root tells that it wrote the run's root span, which ended then.
	root instant
}

type endedSpan struct {
	id string
	at instant
}

func (s *spans) setOpen(e event) {
	s.open = s.open[:0]
	for _, m := range schema.OpenSpans.Get(e.attrs) {
		if len(s.open) == maxOpenSpans {
			break
		}
		s.open = append(s.open, OpenSpan{
			ID:     clip(schema.SpanID.Text(m), maxName),
			Parent: clip(schema.SpanOwner.Text(m), maxName),
			Name:   clip(schema.SpanName.Text(m), maxLine),
			Kind:   clip(schema.SpanKind.Text(m), maxName),
			Rank:   cmp.Or(intOf(schema.Rank, m), e.rank),
			Start:  timeOf(schema.SpanStart, m).time(),
		})
	}
}

// AddTraces folds in spans that have ended.
func (f *Fold) AddTraces(traces ptrace.Traces) {
	for _, resource := range traces.ResourceSpans().All() {
		w := f.writerOf(resource.Resource().Attributes())
		if w == nil {
			continue
		}
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				f.addSpan(&w.spans, span)
			}
		}
	}
}

func (f *Fold) addSpan(s *spans, span ptrace.Span) {
	id, end := span.SpanID().String(), instantOf(span.EndTimestamp())
	switch schema.SpanKind.Text(span.Attributes()) {
	case schema.SpanJob:
		s.root = max(s.root, end)
	case schema.SpanStage:
		if stage := entry(f, &s.stages, id, maxStages); stage != nil {
			*stage = Stage{clip(span.Name(), maxLine), instantOf(span.StartTimestamp()).time(), end.time()}
		}
	}
	s.ended = latest(s.ended, endedSpan{id, end}, 4*maxOpenSpans, func(a, b endedSpan) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.id, b.id))
	})
}

// latest adds an item to a sorted list, unless it is there, and keeps the last few.
func latest[T any](list []T, item T, most int, compare func(a, b T) int) []T {
	i := len(list)
	if i > 0 && compare(list[i-1], item) >= 0 {
		var found bool
		if i, found = slices.BinarySearchFunc(list, item, compare); found {
			return list
		}
	}
	if len(list) < most {
		return slices.Insert(list, i, item)
	}
	if i > 0 {
		copy(list, list[1:i])
		list[i-1] = item
	}
	return list
}

func (r *run) addSpans(s *Summary) {
	for _, w := range r.writers {
		s.RootSpan = s.RootSpan || w.spans.root != 0
		for _, id := range slices.Sorted(maps.Keys(w.spans.stages)) {
			s.Stages = append(s.Stages, *w.spans.stages[id])
		}
		// A wrapper that saw its command end closes its own spans.
		if w.command.end != 0 {
			continue
		}
		for _, span := range w.spans.open {
			if slices.ContainsFunc(w.spans.ended, func(e endedSpan) bool { return e.id == span.ID }) {
				continue
			}
			span.Writer, span.Host, span.LastSeen = w.id, w.host, w.last.time()
			s.OpenSpans = append(s.OpenSpans, span)
			if span.Kind == schema.SpanStage {
				s.Stages = append(s.Stages, Stage{Name: span.Name, Start: span.Start, End: s.End})
			}
		}
	}
	slices.SortStableFunc(s.Stages, func(a, b Stage) int { return a.Start.Compare(b.Start) })
}
