package hook

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"

	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
)

// session turns the messages of one command into telemetry. It does no I/O and
// reads no clock.
type session struct {
	rec      *record.Recorder
	parent   *record.Span
	opts     Options
	rates    rates
	rhythm   rhythm
	values   values
	finished chan int

	shared   *program // holds the bars and stages that have no id, and so outlive their sender
	pythons  int
	programs int
	runtimes map[string]bool
	refusals map[string]bool
}

// program is one sender.
type program struct {
	serial  int
	pid     int
	rank    *int
	worker  bool
	greeted bool // it said hello, unlike a command that sends one message and goes
	stepped bool
	bars    []*bar
	stages  []*stage
}

func newSession(rec *record.Recorder, parent *record.Span, opts Options) *session {
	return &session{
		rec: rec, parent: parent, opts: opts, rates: newRates(), finished: make(chan int, 1),
		shared: &program{rank: opts.Rank}, runtimes: map[string]bool{}, refusals: map[string]bool{},
	}
}

func (s *session) newProgram(pid int) *program {
	s.programs++
	return &program{serial: s.programs, pid: pid, rank: s.opts.Rank}
}

func (p *program) String() string {
	if p.rank != nil {
		return fmt.Sprintf("rank %d (process %d)", *p.rank, p.pid)
	}
	return fmt.Sprintf("process %d", p.pid)
}

func (p *program) withRank(attrs []attribute.KeyValue) []attribute.KeyValue {
	if p.rank != nil {
		return append(attrs, schema.Rank.Of(int64(*p.rank)))
	}
	return attrs
}

// owner returns who holds the bar or stage that a message is about.
func (s *session) owner(from *program, m message) (_ *program, id int64) {
	if id, ok := m.integer("id"); ok {
		return from, id
	}
	return s.shared, 0
}

var errUnknownType = errors.New("a message is of an unknown type")

func (s *session) handle(from *program, m message, now time.Time) error {
	switch string(m.GetStringBytes("type")) {
	case "values":
		return s.takeValues(from, m, now)
	case "progress":
		return s.takeProgress(from, m, now)
	case "stage":
		return s.takeStage(from, m, now)
	case "event":
		return s.takeEvent(from, m, now)
	case "log":
		return s.takeLog(from, m, now)
	case "exception":
		return s.takeException(from, m, now)
	case "hello":
		return s.takeHello(from, m, now)
	case "step":
		if m.GetBool("done") {
			s.rhythm.rest()
		} else {
			s.rhythm.step(from, now)
		}
	case "dropped":
		count, _ := m.integer("count")
		s.rec.Drop(int(max(0, min(count, 1<<30))))
	case "finish":
		code, _ := m.integer("code")
		select {
		case s.finished <- int(code & 0xff):
		default:
		}
	default:
		return errUnknownType
	}
	return nil
}

func (s *session) emit(from *program, e record.Event) {
	if from.pid > 0 {
		e.Attrs = append(e.Attrs, schema.PID.Of(int64(from.pid)))
	}
	e.Attrs, e.Span = from.withRank(e.Attrs), s.innermost(from)
	s.rec.Emit(e)
}

// refuse counts a message that is not recorded, and says why once for each reason.
func (s *session) refuse(why error, now time.Time) {
	s.rec.Drop(1)
	if reason := why.Error(); !s.refusals[reason] {
		s.refusals[reason] = true
		s.rec.Emit(record.Event{
			Name: schema.EventLog, Time: now, Severity: log.SeverityWarn, Span: s.parent,
			Body:  "jgm leaves out some of what the job reports: " + reason,
			Attrs: []attribute.KeyValue{schema.Logger.Of("jgm")},
		})
	}
}

// flush records what was held back long enough, and returns when to call it again.
func (s *session) flush(now time.Time) time.Time {
	return sooner(s.flushValues(now), s.flushBars(s.shared, now))
}

// leave closes what a program left open.
func (s *session) leave(p *program, now time.Time) {
	for _, b := range slices.Backward(p.bars) {
		s.endBar(p, b, now)
	}
	for _, st := range slices.Backward(p.stages) {
		if p == s.shared { // such a stage is meant to last until the next, or the end
			st.span.End(now, "")
		} else {
			st.span.End(now, "", schema.Unfinished.Of(true))
		}
	}
	p.bars, p.stages = nil, nil
	if p.greeted && p.stepped {
		s.rhythm.rest()
	}
}

func (s *session) end(now time.Time) {
	s.flushValues(now.Add(holdValues))
	s.leave(s.shared, now)
}
