package story

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/jobgpumonitor/jgm/schema"
)

// program is what the programs under one writer said of their own progress.
type program struct {
	bars   map[string]*bar
	values map[valueKey]*value
	// moved is the last time that a counter rose or a value was logged.
	moved instant
}

type bar struct {
	Bar
	seen  moment
	began instant
	rank  *int64
	// deadline is the one that the wrapper held the bar against.
	deadline instant
	forecast forecast
}

type valueKey struct {
	name string
	rank int64
}

type value struct {
	seen     moment
	last     float64
	step     *int64
	min, max *float64
	track    track
	broken   episodes
}

func (f *Fold) addProgress(w *writer, e event) {
	p := &w.program
	id := clip(cmp.Or(schema.ProgressID.Text(e.attrs), schema.ProgressName.Text(e.attrs)), maxName)
	if _, known := p.bars[id]; !known && len(p.bars) >= maxBars {
		p.dropBar()
	}
	b := entry(f, &p.bars, id, maxBars)
	if !e.after(b.seen) {
		return
	}
	n := deref(numberOf(schema.ProgressN, e.attrs))
	if n > b.N {
		p.moved = max(p.moved, e.at)
	}
	b.seen, b.rank, b.began = e.moment, e.rank, cmp.Or(b.began, e.at)
	b.Bar = Bar{
		Name:       clip(schema.ProgressName.Text(e.attrs), maxName),
		N:          n,
		Total:      numberOf(schema.ProgressTotal, e.attrs),
		Unit:       clip(schema.ProgressUnit.Text(e.attrs), maxName),
		Rate:       numberOf(schema.ProgressRate, e.attrs),
		ETASeconds: numberOf(schema.ProgressETA, e.attrs),
		Depth:      deref(intOf(schema.ProgressDepth, e.attrs)),
		Done:       schema.ProgressDone.Is(e.attrs),
		Time:       e.at.time(),
	}
	if b.Depth == 0 && b.ETASeconds != nil && !b.Done {
		end := e.at.add(seconds(*b.ETASeconds))
		if slack := numberOf(schema.ProgressSlack, e.attrs); slack != nil {
			b.deadline = cmp.Or(b.deadline, end.add(seconds(*slack)))
		}
		b.forecast.add(e.at, end, cmp.Or(instantAt(w.command.request.Deadline), b.deadline))
	}
}

// dropBar forgets the bar that matters least: a closed one, an inner one, an old one.
func (p *program) dropBar() {
	worth := func(b *bar) int64 {
		if b.Done {
			return -1 - min(b.Depth, 1)
		}
		return 1 - min(b.Depth, 1)
	}
	delete(p.bars, slices.MinFunc(slices.Collect(maps.Keys(p.bars)), func(x, y string) int {
		a, b := p.bars[x], p.bars[y]
		return cmp.Or(cmp.Compare(worth(a), worth(b)), a.seen.compare(b.seen), cmp.Compare(x, y))
	}))
}

func (f *Fold) addValues(w *writer, e event) {
	// Mixed precision makes a gradient's norm infinite now and then, which is worth a few alerts at most.
	const maxBreaks = 4
	values, ok := schema.Values.Get(e.attrs)
	if !ok {
		return
	}
	step := intOf(schema.ValueStep, e.attrs)
	for name, raw := range values.All() {
		n, ok := number(raw)
		if !ok {
			continue
		}
		v := entry(f, &w.program.values, valueKey{clip(name, maxName), rankOrder(e.rank)}, maxValues)
		if v == nil || !e.after(v.seen) {
			continue
		}
		v.seen, v.last, v.step = e.moment, n, cmp.Or(step, v.step)
		switch {
		// A best loss so far starts out infinite.
		case math.IsNaN(n) || math.IsInf(n, 0) && v.min != nil:
			broke := episode{value: n, bound: math.NaN()}
			if step != nil {
				broke.bound = float64(*step)
			}
			v.broken.trouble(e.at, broke, maxBreaks)
		case !math.IsInf(n, 0):
			v.broken.recovery(e.at)
			if v.min == nil {
				v.min, v.max = new(n), new(n)
			}
			*v.min, *v.max = min(*v.min, n), max(*v.max, n)
			v.track.add(f.opts.Points, e.at, e.at, min(max(n, -1e290), 1e290))
		}
	}
}

func (r *run) addProgram(s *Summary) {
	r.addBars(s)
	type source struct {
		rank   int64
		values []*value
	}
	sources := map[string]*source{}
	for _, w := range r.writers {
		for key, v := range w.program.values {
			// Ranks log the same names; the lowest speaks for them.
			switch from, rank := sources[key.name], max(key.rank, 0); {
			case from == nil || rank < from.rank:
				sources[key.name] = &source{rank, []*value{v}}
			case rank == from.rank:
				from.values = append(from.values, v)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		values := sources[name].values
		slices.SortStableFunc(values, func(a, b *value) int { return a.seen.compare(b.seen) })
		series := ValueSeries{Name: name}
		var tracks []*track
		for _, v := range values {
			series.Last, series.Step = Number(v.last), v.step
			if v.min != nil {
				series.Min = new(min(*v.min, *cmp.Or(series.Min, v.min)))
				series.Max = new(max(*v.max, *cmp.Or(series.Max, v.max)))
			}
			tracks = append(tracks, &v.track)
		}
		series.Timeline = timelineOf(r.fold.opts.Points, blendMean, tracks...)
		s.Values[name] = series.Last
		s.ValueSeries = append(s.ValueSeries, series)
	}
}

func (r *run) addBars(s *Summary) {
	var lead *bar
	leadOpen := false
	for _, w := range r.writers {
		for _, id := range slices.Sorted(maps.Keys(w.program.bars)) {
			b := w.program.bars[id]
			open := !b.Done && w.command.end == 0 && s.State != schema.StateEnded
			if open && deref(b.rank) == 0 {
				s.Bars = append(s.Bars, b.Bar)
			}
			if lead == nil || cmp.Or(
				cmp.Compare(deref(lead.rank), deref(b.rank)),
				cmp.Compare(min(lead.Depth, 1), min(b.Depth, 1)),
				compareBools(open, leadOpen),
				b.seen.compare(lead.seen)) > 0 {
				lead, leadOpen = b, open
			}
		}
	}
	if lead != nil {
		s.Progress = new(lead.Bar)
	}
	slices.SortStableFunc(s.Bars, func(a, b Bar) int { return cmp.Or(cmp.Compare(a.Depth, b.Depth), b.Time.Compare(a.Time)) })
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// forecast remembers enough of a bar's expected ends to tell, for any deadline,
// since when the bar has not fitted: the deadline may come later, from the
// scheduler, and may move. Its steps rise in both time and expected end.
type forecast []expectation

type expectation struct {
	at, end instant
	// next is the time of the sample after it.
	next instant
}

func (f *forecast) add(at, end, deadline instant) {
	const maxSteps = 96
	steps := *f
	if n := len(steps); n > 0 {
		steps[n-1].next = at
	}
	for len(steps) > 0 && steps[len(steps)-1].end >= end {
		steps = steps[:len(steps)-1]
	}
	if len(steps) >= maxSteps {
		closest, least := 1, instant(math.MaxInt64)
		for i := 1; i < len(steps)-1; i++ {
			// The steps around a known deadline name the alert, and must stay.
			near := steps[i].end <= deadline && steps[min(i+maxSteps/4, len(steps)-1)].end > deadline
			if gap := steps[i+1].end - steps[i].end; gap < least && !near {
				closest, least = i, gap
			}
		}
		steps = slices.Delete(steps, closest, closest+1)
	}
	*f = append(steps, expectation{at: at, end: end})
}

// lateSince returns the first of the unbroken samples, up to the last, that expect an end after the deadline.
func (f forecast) lateSince(deadline, began instant) instant {
	for _, step := range slices.Backward(f) {
		if step.end <= deadline {
			return step.next
		}
	}
	return began
}
