package story

import (
	"cmp"
	"slices"
	"time"
)

// longestStep is the most time that a sample stands for, unless samples have
// been as far apart before. A longer gap was not measured.
const longestStep = 5 * time.Minute

const maxStretches = 64

type interval struct{ from, to instant }

func (i interval) length() time.Duration { return i.to.since(i.from) }

// intervals are sorted and apart.
type intervals []interval

func (s intervals) with(n interval) intervals {
	first, _ := slices.BinarySearchFunc(s, n.from, func(i interval, at instant) int { return cmp.Compare(i.to, at) })
	last := first
	for ; last < len(s) && s[last].from <= n.to; last++ {
		n = interval{min(n.from, s[last].from), max(n.to, s[last].to)}
	}
	return slices.Replace(s, first, last, n)
}

func (s intervals) length() time.Duration {
	var total time.Duration
	for _, i := range s {
		total += i.length()
	}
	return total
}

// outside returns the share of n that s does not cover.
func (s intervals) outside(n interval) float64 {
	var shared time.Duration
	for _, i := range s {
		if n.length() == 0 && i.from <= n.from && n.to <= i.to {
			return 0
		}
		shared += max(min(i.to, n.to).since(max(i.from, n.from)), 0)
	}
	if shared == 0 {
		return 1
	}
	return 1 - shared.Seconds()/n.length().Seconds()
}

// series sums up the samples of one figure from one writer.
type series struct {
	// stretches are the times that samples cover. A sample inside one is a repeat.
	stretches   intervals
	gap         time.Duration
	last, peak  float64
	sum, weight float64
	track       track
}

func (s *series) known() bool { return len(s.stretches) > 0 }

func (s *series) lastAt() instant {
	if !s.known() {
		return 0
	}
	return s.stretches[len(s.stretches)-1].to
}

// sample is a reading that was no repeat.
type sample struct {
	at    instant
	value float64
	// step is the time that it stands for: since the one before, or 0 after a gap.
	step time.Duration
	// newest is false for a reading from an earlier segment of the file, read late.
	newest bool
}

func (s *series) admit(at instant, v float64) (sample, bool) {
	if !s.known() || v > s.peak {
		s.peak = v
	}
	i := len(s.stretches)
	for i > 0 && s.stretches[i-1].from > at {
		i--
	}
	got := sample{at: at, value: v, newest: i == len(s.stretches)}
	if i > 0 {
		before := &s.stretches[i-1]
		if at <= before.to {
			return got, false
		}
		gap := at.since(before.to)
		if gap <= longestStep || gap/2 <= s.gap || len(s.stretches) >= maxStretches {
			before.to = at
			if gap <= longestStep || gap/2 <= s.gap {
				got.step = gap
			}
		}
		s.gap = gap
	}
	if (i == 0 || s.stretches[i-1].to != at) && len(s.stretches) < maxStretches {
		s.stretches = slices.Insert(s.stretches, i, interval{at, at})
	}
	if got.newest {
		s.last = v
	}
	return got, true
}

// gauge takes a reading that holds for the time since the one before.
func (s *series) gauge(points int, at instant, v float64) (sample, bool) {
	got, fresh := s.admit(at, v)
	if fresh {
		s.sum, s.weight = s.sum+v*got.step.Seconds(), s.weight+got.step.Seconds()
		s.track.add(points, at.add(-got.step), at, v)
	}
	return got, fresh
}

// counter is a cumulative sum, and its track is the rate.
type counter struct {
	series
	begun instant
	// rose is when it was last seen to grow.
	rose instant
}

func (c *counter) count(points int, begun, at instant, v float64) {
	before, known := c.last, c.known()
	if v > c.peak {
		c.rose = at
	}
	if begun == 0 || begun > at || at.since(begun) > longestStep {
		begun = at
	}
	c.begun = earliest(c.begun, begun)
	got, fresh := c.admit(at, v)
	switch {
	case !fresh || !got.newest:
	case known && got.step > 0 && v >= before:
		c.track.add(points, at.add(-got.step), at, (v-before)/got.step.Seconds())
	case !known && at.since(begun) >= time.Second:
		c.track.add(points, begun, at, v/at.since(begun).Seconds())
	}
}

func (c *counter) during() interval { return interval{c.begun, c.lastAt()} }

// once adds up counters of one thing, counting once the time in which several writers measured it.
func once(counters []*counter) (total float64, covered intervals) {
	slices.SortStableFunc(counters, func(a, b *counter) int { return cmp.Compare(b.during().length(), a.during().length()) })
	for _, c := range counters {
		total += c.peak * covered.outside(c.during())
		covered = covered.with(c.during())
	}
	return total, covered
}

// pool sums up the series of one figure from several writers.
type pool struct {
	newest      *series
	max         float64
	sum, weight float64
	covered     intervals
	tracks      []*track
}

func (p *pool) add(s *series) {
	if !s.known() {
		return
	}
	if p.newest == nil || s.peak > p.max {
		p.max = s.peak
	}
	if p.newest == nil || s.lastAt() > p.newest.lastAt() {
		p.newest = s
	}
	p.sum, p.weight = p.sum+s.sum, p.weight+s.weight
	for _, i := range s.stretches {
		p.covered = p.covered.with(i)
	}
	p.tracks = append(p.tracks, &s.track)
}

func (p *pool) mean() *float64 {
	if p.weight == 0 {
		return p.last()
	}
	return new(p.sum / p.weight)
}

func (p *pool) peak() *float64 {
	if p.newest == nil {
		return nil
	}
	return new(p.max)
}

func (p *pool) last() *float64 {
	if p.newest == nil {
		return nil
	}
	return new(p.newest.last)
}

func whole(v *float64) *int64 {
	if v == nil {
		return nil
	}
	return new(int64(*v))
}
