package story

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// use is a writer or a report, and the time that it shows the job's id in use.
type use struct {
	interval
	writer *writer
	report *report
}

// uses splits the fold by time into the jobs that have had its id; there is at least one.
func (f *Fold) uses() []*run {
	var uses []use
	var bystanders []*writer
	for _, id := range slices.Sorted(maps.Keys(f.writers)) {
		w := f.writers[id]
		if w.command.start == 0 && !w.usage.sampled() {
			// A watcher that copies a job's output may do so long after.
			bystanders = append(bystanders, w)
			continue
		}
		from := earliest(earliest(w.first, w.command.start), w.command.request.start)
		uses = append(uses, use{interval: interval{from, w.last}, writer: w})
	}
	for _, r := range f.reports {
		from := cmp.Or(r.submit, r.start, r.end, r.at)
		uses = append(uses, use{interval: interval{from, max(from, cmp.Or(r.end, r.at))}, report: r})
	}
	slices.SortStableFunc(uses, func(a, b use) int { return cmp.Compare(a.from, b.from) })

	runs := []*run{{fold: f}}
	for i, u := range uses {
		if i > 0 && runs[len(runs)-1].precedes(u) {
			runs = append(runs, &run{fold: f, use: len(runs)})
		}
		runs[len(runs)-1].take(u)
	}
	for _, w := range bystanders {
		i := len(runs) - 1
		for i > 0 && runs[i].span.from > max(w.last, w.spans.root) {
			i--
		}
		runs[i].writers = append(runs[i].writers, w)
	}
	return runs
}

func (r *run) take(u use) {
	r.span = interval{earliest(r.span.from, u.from), max(r.span.to, u.to)}
	if u.writer != nil {
		r.writers = append(r.writers, u.writer)
	} else {
		r.reports = append(r.reports, u.report)
	}
}

// precedes reports whether u is of a later job than r.
func (r *run) precedes(u use) bool {
	const (
		skew = time.Minute
		// Steps outlive the scheduler's end time, but not by this much.
		afterlife = time.Hour
		// No cluster goes through all its ids in less.
		wrapAround = 24 * time.Hour
	)
	gap := u.from.since(r.span.to)
	if gap <= skew || r.fold.id.Cluster == schema.LocalCluster {
		return false
	}
	word := lastWord(r.reports)
	switch {
	case u.report != nil && u.report.submit != 0:
		// Slurm moves the submit time of a job that it holds and releases.
		return word == nil || word.State != schema.StatePending || gap > wrapAround
	case word != nil && word.State == schema.StateEnded:
		return gap > afterlife && (u.writer != nil || u.report.start != 0)
	case len(r.writers) == 0:
		return false
	}
	last := r.writers[len(r.writers)-1].command.request
	if u.writer != nil && u.writer.command.request.start != 0 && last.start != 0 {
		return u.writer.command.request.start.since(last.start) > skew
	}
	return gap > wrapAround && u.from > instantAt(last.Deadline)
}
