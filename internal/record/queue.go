package record

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/jobgpumonitor/jgm/schema"
)

// queue holds items up to a weight in bytes, and then pushes out its oldest.
type queue[T any] struct {
	limit   int
	weight  int
	entries []entry[T]
}

type entry[T any] struct {
	item   T
	weight int
}

// push returns how many items it pushed out.
func (q *queue[T]) push(item T, weight int) (dropped int) {
	for len(q.entries) > 0 && q.weight+weight > q.limit {
		q.pop()
		dropped++
	}
	q.entries = append(q.entries, entry[T]{item, weight})
	q.weight += weight
	return dropped
}

func (q *queue[T]) pop() entry[T] {
	first := q.entries[0]
	q.entries[0] = entry[T]{}
	q.entries = q.entries[1:]
	q.weight -= first.weight
	return first
}

// numbered is an event with its sequence number.
type numbered struct {
	Event
	sequence int64
}

// Events wait in three lanes, so that no flood pushes out what explains a death.
type lane int

const (
	vital lane = iota
	routine
	console
	lanes
)

// laneBytes is the most memory that a lane takes while storage does not answer.
var laneBytes = [lanes]int{vital: 2 << 20, routine: 4 << 20, console: 8 << 20}

func laneOf(name string) lane {
	switch name {
	case schema.EventConsole:
		return console
	case schema.EventCommandStart, schema.EventCommandEnd, schema.EventSignal, schema.EventException,
		schema.EventStack, schema.EventSchedulerState, schema.EventAlert, schema.EventVerdict:
		return vital
	}
	return routine
}

// weigh estimates the memory that a waiting event holds.
func weigh(e Event) int { return 128 + len(e.Body) + weighPairs(e.Attrs) }

func weighPairs(pairs []attribute.KeyValue) (weight int) {
	for _, kv := range pairs {
		weight += len(kv.Key) + weighValue(kv.Value)
	}
	return weight
}

func weighValue(v attribute.Value) int {
	weight := 64
	switch v.Type() {
	case attribute.STRING:
		weight += len(v.AsString())
	case attribute.STRINGSLICE:
		for _, s := range v.AsStringSlice() {
			weight += 16 + len(s)
		}
	case attribute.SLICE:
		for _, item := range v.AsSlice() {
			weight += weighValue(item)
		}
	case attribute.MAP:
		weight += weighPairs(v.AsMap())
	}
	return weight
}
