package otlpsink

import (
	"iter"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/schema"
)

// Count sums up the jgm.sequence numbers that were accepted.
type Count struct {
	// Unique numbers seen. Compare it with how many were written: a lost tail shows only here.
	Unique int
	// Lost numbers: those missing below a writer's highest.
	Lost int
	// Repeated arrivals of a number, after its first.
	Repeated int
}

// Tally sums up all that was accepted.
type Tally struct {
	Count
	// Writers has the count of each writer, by "<jgm.run.id>/<service.instance.id>".
	Writers map[string]Count
	// Events, Points and Spans count every arrival, numbered or not.
	Events, Points, Spans int
}

type sequences struct {
	seen     map[int64]struct{}
	highest  int64
	repeated int
}

// Tally counts what has been accepted so far.
func (s *Sink) Tally() Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := Tally{Writers: map[string]Count{}, Events: s.events, Points: s.points, Spans: s.spans}
	for name, w := range s.writers {
		c := Count{Unique: len(w.seen), Lost: int(w.highest) - len(w.seen), Repeated: w.repeated}
		t.Writers[name] = c
		t.Unique += c.Unique
		t.Lost += c.Lost
		t.Repeated += c.Repeated
	}
	return t
}

func (s *Sink) countEvents(logs plog.Logs) {
	for e := range events(logs) {
		s.events++
		n, ok := schema.Sequence.Get(e.Attributes())
		if !ok {
			continue
		}
		name := schema.Run.Text(e.Resource) + "/" + schema.Writer.Text(e.Resource)
		w := s.writers[name]
		if w == nil {
			w = &sequences{seen: map[int64]struct{}{}}
			s.writers[name] = w
		}
		if _, again := w.seen[n]; again {
			w.repeated++
		}
		w.seen[n] = struct{}{}
		w.highest = max(w.highest, n)
	}
}

// Event is a log record with its resource's attributes.
type Event struct {
	plog.LogRecord
	Resource pcommon.Map
}

// Events lists the accepted log records with this event name, in order of
// arrival. An empty name lists them all.
func (s *Sink) Events(name string) []Event {
	var found []Event
	for _, logs := range s.Logs() {
		for e := range events(logs) {
			if name == "" || e.EventName() == name {
				found = append(found, e)
			}
		}
	}
	return found
}

func events(logs plog.Logs) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for _, resource := range logs.ResourceLogs().All() {
			for _, scope := range resource.ScopeLogs().All() {
				for _, record := range scope.LogRecords().All() {
					if !yield(Event{record, resource.Resource().Attributes()}) {
						return
					}
				}
			}
		}
	}
}

// Wait waits until so many different sequence numbers have been accepted.
func (s *Sink) Wait(t testing.TB, unique int) Tally {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		tally := s.Tally()
		if tally.Unique >= unique {
			return tally
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited for %d events, and got %+v", unique, tally.Count)
		}
	}
}
