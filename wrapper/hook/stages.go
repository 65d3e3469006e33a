package hook

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
)

type stage struct {
	id   int64
	span *record.Span
}

// innermost returns the span that a program is in.
func (s *session) innermost(p *program) *record.Span {
	for _, stages := range [][]*stage{p.stages, s.shared.stages} {
		if len(stages) > 0 {
			return stages[len(stages)-1].span
		}
	}
	return s.parent
}

func (s *session) takeStage(from *program, m message, now time.Time) error {
	owner, id := s.owner(from, m)
	at, ending := m.time(now), m.GetBool("done")
	name, err := m.name("name")
	if name == "" && !ending {
		return cmp.Or(err, errMissing("stage", "name"))
	}
	fields, err := m.fields("fields")
	if err != nil {
		return err
	}

	s.rhythm.step(from, now)
	s.rhythm.rest()
	// Stages without an id share one, so each ends the one before it.
	if i := slices.IndexFunc(owner.stages, func(st *stage) bool { return st.id == id }); i >= 0 {
		failure := m.text("error")
		owner.stages[i].span.End(at, failure, m.texts(nil, "error", schema.ErrorType)...)
		owner.stages = slices.Delete(owner.stages, i, i+1)
	}
	switch {
	case ending:
		return nil
	case len(owner.stages) >= maxOpenStages:
		return errManyOpen
	case !s.rates.stages.AllowN(now, 1):
		return errTooFast
	}
	var attrs []attribute.KeyValue
	if len(fields) > 0 {
		attrs = append(attrs, schema.Fields.Of(fields...))
	}
	span := s.rec.StartSpan(s.innermost(owner), schema.SpanStage, name, at, from.withRank(attrs)...)
	owner.stages = append(owner.stages, &stage{id, span})
	if owner == s.shared {
		s.recordCustom(from, "stage", append([]attribute.KeyValue{attribute.String("name", name)}, fields...), at)
	}
	return nil
}
