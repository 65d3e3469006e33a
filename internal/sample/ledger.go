package sample

import "maps"

// A ledger turns the kernel's and the driver's counters into what this sampler
// has counted while it held a seat. Its marks, where the counters stood, go to
// the next holder, so that the writers' totals add up to the whole.
type ledger struct {
	*seat
	held   bool
	marks  map[string]float64
	totals map[string]float64
}

func newLedger(s *seat) *ledger {
	return &ledger{seat: s, marks: map[string]float64{}, totals: map[string]float64{}}
}

// open claims the seat for one reading.
func (l *ledger) open() bool {
	held := l.claim()
	if l.held && !held {
		clear(l.marks) // another counts from here on
	}
	var marks map[string]float64
	if l.heard(&marks) {
		maps.Copy(l.marks, marks)
	}
	l.held = held
	return held
}

// count adds a counter's rise since its mark, and returns the total. A counter
// that has fallen was reset, and only gets a new mark.
func (l *ledger) count(name string, reading float64) float64 {
	if mark, ok := l.marks[name]; ok && reading > mark {
		l.totals[name] += reading - mark
	}
	l.marks[name] = reading
	return l.totals[name]
}

// share tells the followers the marks.
func (l *ledger) share() { l.tell(l.marks) }
