package hook

import (
	"slices"
	"time"
)

// rhythm follows the steps that a command makes.
type rhythm struct {
	last  time.Time
	beat  time.Time // the last step that began a gap
	gaps  [31]time.Duration
	count int
}

// One step of a program often makes several messages.
const shortestGap = 200 * time.Millisecond

func (r *rhythm) step(by *program, now time.Time) {
	r.last, by.stepped = now, true
	if gap := now.Sub(r.beat); r.beat.IsZero() {
		r.beat = now
	} else if gap >= shortestGap {
		r.gaps[r.count%len(r.gaps)], r.beat = gap, now
		r.count++
	}
}

// rest ends the rhythm where the program moves on to other work, which may well be silent.
func (r *rhythm) rest() { *r = rhythm{last: r.last} }

func (r *rhythm) usualGap() time.Duration {
	if r.count < 5 {
		return 0
	}
	gaps := slices.Sorted(slices.Values(r.gaps[:min(r.count, len(r.gaps))]))
	return gaps[len(gaps)/2]
}
