package runs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

// Listing is the answer of List.
type Listing struct {
	// Rows has the live runs first, and then the newest first.
	Rows []Row
	// More tells that the limit left some out, or left some jobs unread.
	More bool
	// Filtered counts the runs that did not pass.
	Filtered int
}

// MarshalJSON writes a listing as the array of its rows.
func (l Listing) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	err := enc.Encode(l.Rows)
	return text.Bytes(), err
}

// List returns the runs that pass a filter. With a limit it reads only as many jobs as it needs.
func (s *Store) List(ctx context.Context, f Filter) (Listing, error) {
	jobs, err := s.jobs(func(cluster, _ string) bool { return f.Cluster == "" || cluster == f.Cluster })
	if err != nil {
		return Listing{}, err
	}
	sortNewestFirst(jobs)
	cache := s.openCache()
	defer cache.save(jobs, f.Cluster == "")

	size := len(jobs)
	if f.Limit > 0 && f.Limit < len(jobs) {
		size = s.bringLiveForward(jobs, f.Limit)
	}
	var l Listing
	rest := jobs
	for first := true; first || len(rest) > 0 && len(l.Rows) < f.Limit; first = false {
		batch := rest[:min(size, len(rest))]
		rest, size = rest[len(batch):], 4*size
		for _, row := range s.rows(ctx, cache, batch, f.Queued && first) {
			if f.takes(&row) {
				l.Rows = append(l.Rows, row)
			} else {
				l.Filtered++
			}
		}
		if err := ctx.Err(); err != nil {
			return Listing{}, err
		}
	}
	l.Rows = sortRows(l.Rows)
	if l.More = len(rest) > 0; f.Limit > 0 && len(l.Rows) > f.Limit {
		l.Rows, l.More = l.Rows[:f.Limit], true
	}
	return l, nil
}

func sortRows(rows []Row) []Row {
	order := map[string]int{schema.StateRunning: 0, schema.StatePending: 1, schema.StateEnded: 2}
	type keyed struct {
		*Row
		state int
		began int64
	}
	keys := make([]keyed, len(rows))
	for i := range rows {
		keys[i] = keyed{&rows[i], order[rows[i].State], rows[i].Began().UnixMilli()}
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		if c := cmp.Or(cmp.Compare(a.state, b.state), cmp.Compare(b.began, a.began)); c != 0 {
			return c
		}
		return cmp.Or(sched.CompareNames(b.JobID, a.JobID), cmp.Compare(b.Restart, a.Restart), cmp.Compare(a.Cluster, b.Cluster))
	})
	sorted := make([]Row, len(rows))
	for i, k := range keys {
		sorted[i] = *k.Row
	}
	return sorted
}

// bringLiveForward moves the older jobs that may still run to just behind the
// newest n, and returns how many that makes.
func (s *Store) bringLiveForward(jobs []*job, n int) int {
	// A job that has run for long has an old folder and yet a marker.
	const most = 128
	marked := s.marked()
	var live, rest []*job
	for _, j := range slices.Backward(jobs[n:]) {
		if len(live) < most && marked[[2]string{j.cluster, j.id}] {
			live = append(live, j)
		} else {
			rest = append(rest, j)
		}
	}
	slices.Reverse(rest)
	copy(jobs[n:], append(live, rest...))
	return n + len(live)
}

// rows reads the jobs that the cache does not hold, and asks the scheduler once about all that need it.
func (s *Store) rows(ctx context.Context, cache *cache, jobs []*job, queued bool) []Row {
	entries := make([]*entry, len(jobs))
	waiting := make([][]*reader, len(jobs))
	inParallel(len(jobs), func(i int) {
		if entries[i] = cache.get(jobs[i], s.now()); entries[i] != nil || ctx.Err() != nil {
			return
		}
		entries[i] = &entry{Changed: jobs[i].changed}
		for _, id := range jobs[i].attempts() {
			// Before reading, so that what is written meanwhile counts as a change.
			entries[i].stampRun(s.folders(id))
			// A row has nothing from spans.
			if r := s.read(id, spool.Traces); len(r.folders) > 0 {
				waiting[i] = append(waiting[i], r)
			}
		}
		// Most are done with here, so that their folds are not all held at once.
		if s.settle(entries[i], waiting[i], false) {
			cache.put(jobs[i], entries[i])
			waiting[i] = nil
		}
	})
	unwrapped := s.askAll(ctx, slices.Concat(waiting...), queued)

	rows := make([]Row, 0, len(jobs))
	for i, e := range entries {
		if len(waiting[i]) > 0 && s.settle(e, waiting[i], true) {
			cache.put(jobs[i], e)
		}
		if e != nil {
			rows = append(rows, e.Rows...)
		}
	}
	for _, r := range unwrapped {
		if !slices.ContainsFunc(rows, func(row Row) bool { return row.State != schema.StateEnded && row.RunID == r.id.String() }) {
			rows = append(rows, RowOf(r.run(s.now()).Summary))
		}
	}
	return rows
}

// settle fills in an entry's rows, and reports whether they will hold until the files change.
func (s *Store) settle(e *entry, readers []*reader, asked bool) bool {
	e.Rows, e.Unasked = nil, false
	settled := true
	for _, r := range readers {
		all := r.summaries(s.now())
		for _, summary := range all {
			e.Rows = append(e.Rows, RowOf(summary))
		}
		last := all[len(all)-1]
		s.release(r, last.State)
		settled = settled && last.State == schema.StateEnded && (!s.wanting(last) || asked && r.asked)
		// The scheduler's word may still grow, by a step that ran out of memory say.
		settled = settled && (!asked || r.asked || !last.Verdict.Final)
		e.Unasked = e.Unasked || settled && !last.Verdict.Final && s.Scheduler == nil
		e.bytes += r.size()
	}
	e.asked = asked
	return settled
}
