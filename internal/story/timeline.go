package story

import (
	"maps"
	"slices"
	"time"
)

// Timeline is the course of a figure: points in order of time, each standing
// for the Step that begins at its time. Where nothing was measured there is no point.
type Timeline struct {
	Step   time.Duration
	Points []Point
}

// Point sums up the samples of one step of a timeline.
type Point struct {
	Time      time.Time
	Mean, Max float64
}

// finestShift makes the shortest step 67 ms.
const finestShift = 26

// track gathers a timeline. Its steps are powers of two of a nanosecond,
// aligned to 1970, so the result does not depend on the order of the samples
// and any two tracks line up.
type track struct {
	shift   uint
	base    int64
	buckets []bucket
}

type bucket struct {
	sum, weight, max float64
}

func (b *bucket) add(o bucket) {
	switch {
	case o.weight == 0:
	case b.weight == 0:
		*b = o
	default:
		b.sum, b.weight, b.max = b.sum+o.sum, b.weight+o.weight, max(b.max, o.max)
	}
}

// add records that the figure was v from one instant to another.
func (t *track) add(points int, from, to instant, v float64) {
	if points <= 0 {
		return
	}
	t.cover(max(points, 2), from, to)
	for i := int64(from) >> t.shift; i <= int64(to)>>t.shift; i++ {
		weight := float64(min(int64(to)+1, (i+1)<<t.shift) - max(int64(from), i<<t.shift))
		t.buckets[i-t.base].add(bucket{v * weight, weight, v})
	}
}

func (t *track) cover(points int, from, to instant) {
	if t.buckets != nil {
		low, high := t.span()
		if from >= low && to <= high {
			return
		}
		from, to = min(from, low), max(to, high)
	}
	shift := fittingShift(points, t.shift, from, to)
	base := int64(from) >> shift
	n := int(int64(to)>>shift - base + 1)
	if shift == t.shift && base == t.base {
		t.buckets = append(t.buckets, make([]bucket, n-len(t.buckets))...)
		return
	}
	buckets := make([]bucket, n)
	for i, b := range t.buckets {
		buckets[(t.base+int64(i))>>(shift-t.shift)-base].add(b)
	}
	*t = track{shift, base, buckets}
}

func (t *track) span() (from, to instant) {
	return instant(t.base << t.shift), instant((t.base+int64(len(t.buckets)))<<t.shift - 1)
}

func fittingShift(points int, least uint, from, to instant) uint {
	shift := max(least, finestShift)
	for int64(to)>>shift-int64(from)>>shift >= int64(points) {
		shift++
	}
	return shift
}

// A blend says how tracks that overlap make one timeline.
type blend int

const (
	blendMean blend = iota // measurements of one thing, or of like things
	blendSum               // parts of a whole
)

func timelineOf(points int, how blend, tracks ...*track) Timeline {
	var from, to instant
	var shift uint
	for _, t := range tracks {
		if t.buckets != nil {
			low, high := t.span()
			from, to, shift = earliest(from, max(low, 1)), max(to, high), max(shift, t.shift)
		}
	}
	if to == 0 {
		return Timeline{}
	}
	shift = fittingShift(max(points, 2), shift, from, to)
	merged := map[int64]bucket{}
	for _, t := range tracks {
		for i, b := range t.buckets {
			if b.weight > 0 {
				at := (t.base + int64(i)) >> (shift - t.shift)
				sum := merged[at]
				sum.add(b)
				merged[at] = sum
			}
		}
	}
	line := Timeline{Step: 1 << shift}
	for _, at := range slices.Sorted(maps.Keys(merged)) {
		b := merged[at]
		if how == blendSum {
			// Weight beyond the step's own length comes from parts side by side.
			b.weight = min(b.weight, float64(line.Step))
		}
		mean := b.sum / b.weight
		line.Points = append(line.Points, Point{time.Unix(0, at<<shift).UTC(), mean, max(b.max, mean)})
	}
	return line
}
