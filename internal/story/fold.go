// Package story folds a run's telemetry and its scheduler's records into a
// verdict, alerts and advice. It does no I/O and reads no clock.
package story

import (
	"cmp"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/jobgpumonitor/jgm/schema"
)

// The most that a fold keeps. Past one of these, Coverage.Truncated is set.
const (
	maxWriters = 4096
	// The rest are for each writer.
	maxGPUs   = 64
	maxDisks  = 8
	maxValues = 512
	maxBars   = 32
	maxStages = 256
	maxStacks = 512
)

// Options configure a Fold.
type Options struct {
	// Thresholds are the defaults when left zero.
	Thresholds Thresholds
	// Points is the most points in a timeline; it has at least half as many once
	// there are enough samples. 0 keeps no timelines, which alerts and verdicts do not need.
	Points int
}

// Fold holds what is known of one run, in bounded memory. Files may come in any
// order, each from its start, and lines may come twice. A Fold keeps no
// reference to what it is given, and is not safe for concurrent use.
type Fold struct {
	id        schema.RunID
	opts      Options
	writers   map[string]*writer
	reports   []*report
	truncated bool
	scratch   []byte
}

// New returns the fold of a run that nothing is known of yet.
func New(id schema.RunID, opts Options) *Fold {
	if opts.Thresholds == (Thresholds{}) {
		opts.Thresholds = DefaultThresholds()
	}
	return &Fold{id: id, opts: opts, writers: map[string]*writer{}}
}

// Summary tells the run's story as of now. Only silence and the elapsed time
// of a live run depend on now, so ask once the files have been read to their
// ends. When the job's id has been used before, it is the newest job's story.
func (f *Fold) Summary(now time.Time) *Summary {
	uses := f.uses()
	return uses[len(uses)-1].summary(now)
}

// Summaries returns a story for each job that has had the run's id, oldest
// first. There is more than one only where the scheduler's ids have wrapped around.
func (f *Fold) Summaries(now time.Time) []*Summary {
	var all []*Summary
	for _, r := range f.uses() {
		all = append(all, r.summary(now))
	}
	return all
}

// Gone says that a writer's process seems to be no more, so that one missed
// heartbeat is enough to believe it.
func (f *Fold) Gone(writer string) {
	if w := f.writers[writer]; w != nil {
		w.gone = true
	}
}

// Existed says that the run had files at a time. That dates one whose files
// hold nothing, as on a full disk, which would otherwise run for ever.
func (f *Fold) Existed(at time.Time) {
	if w := f.writerOf(pcommon.NewMap()); w != nil {
		w.saw(instantAt(at))
	}
}

// Empty reports whether nothing is known of the run.
func (f *Fold) Empty() bool { return len(f.writers)+len(f.reports) == 0 }

// instant is a time in nanoseconds since 1970; 0 is unknown.
type instant int64

func instantOf(ts pcommon.Timestamp) instant {
	// Leaves room to add any threshold without overflow.
	if ts > 1<<62 {
		return 0
	}
	return instant(ts)
}

func instantAt(t time.Time) instant {
	if t.IsZero() {
		return 0
	}
	return instantOf(pcommon.NewTimestampFromTime(t))
}

func (i instant) time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(i)).UTC()
}

func (i instant) add(d time.Duration) instant { return i + instant(d) }

func (i instant) since(o instant) time.Duration { return time.Duration(i - o) }

// earliest is min for instants that may be unknown.
func earliest(a, b instant) instant {
	if a == 0 || b == 0 {
		return cmp.Or(a, b)
	}
	return min(a, b)
}

// moment orders a writer's records, some of which share a time.
type moment struct {
	at  instant
	seq int64
}

func (m moment) compare(o moment) int {
	return cmp.Or(cmp.Compare(m.at, o.at), cmp.Compare(m.seq, o.seq))
}

func (m moment) after(o moment) bool { return m.compare(o) > 0 }

// identity is what a resource says of the run.
type identity struct {
	name, user, scheduler string
}

func identityOf(resource pcommon.Map) identity {
	return identity{
		name:      clip(schema.ServiceName.Text(resource), maxLine),
		user:      clip(schema.User.Text(resource), maxName),
		scheduler: clip(schema.Scheduler.Text(resource), maxName),
	}
}

// writer is all that one process wrote. Nothing in it depends on another
// writer, nor its logs on its metrics, which is why files may come in any order.
type writer struct {
	identity
	id, host    string
	rank        *int64
	first, last instant
	gone        bool

	command command
	output  output
	program program
	usage   usage
	spans   spans
}

func (w *writer) saw(at instant) {
	w.first, w.last = earliest(w.first, at), max(w.last, at)
}

// writerOf returns nil when the fold is full.
func (f *Fold) writerOf(resource pcommon.Map) *writer {
	id := clip(cmp.Or(schema.Writer.Text(resource), schema.Host.Text(resource)), maxName)
	if w, ok := f.writers[id]; ok {
		return w
	}
	if len(f.writers) >= maxWriters && !f.makeRoom() {
		return nil
	}
	w := &writer{
		identity: identityOf(resource),
		id:       id,
		host:     clip(schema.Host.Text(resource), maxName),
		rank:     intOf(schema.Rank, resource),
	}
	f.writers[id] = w
	return w
}

// makeRoom forgets the oldest writer that is done, and of those a failure last.
func (f *Fold) makeRoom() bool {
	f.truncated = true
	var victim *writer
	worth := func(w *writer) int {
		if w.command.exit.failed() {
			return 1
		}
		return 0
	}
	for _, w := range f.writers {
		if w.command.start != 0 && w.command.end == 0 {
			continue
		}
		if victim == nil || cmp.Or(cmp.Compare(worth(w), worth(victim)), cmp.Compare(w.last, victim.last), cmp.Compare(w.id, victim.id)) < 0 {
			victim = w
		}
	}
	if victim != nil {
		delete(f.writers, victim.id)
	}
	return victim != nil
}

// entry returns m[key], adding it when there is room; else nil.
func entry[K comparable, V any](f *Fold, m *map[K]*V, key K, most int) *V {
	if v, ok := (*m)[key]; ok {
		return v
	}
	if len(*m) >= most {
		f.truncated = true
		return nil
	}
	if *m == nil {
		*m = map[K]*V{}
	}
	v := new(V)
	(*m)[key] = v
	return v
}

func intOf(k schema.IntKey, m pcommon.Map) *int64 {
	if v, ok := k.Get(m); ok {
		return &v
	}
	return nil
}

// numberOf also takes an integer, as JSON writers of other languages drop a ".0".
func numberOf(k schema.DoubleKey, m pcommon.Map) *float64 {
	if v, ok := m.Get(k.Name()); ok {
		if n, ok := number(v); ok && sane(n) {
			return &n
		}
	}
	return nil
}

func number(v pcommon.Value) (float64, bool) {
	switch v.Type() {
	case pcommon.ValueTypeDouble:
		return v.Double(), true
	case pcommon.ValueTypeInt:
		return float64(v.Int()), true
	}
	return 0, false
}

// sane keeps out measurements that would overflow a sum, and NaN.
func sane(v float64) bool { return v > -1e18 && v < 1e18 }

func timeOf(k schema.TimeKey, m pcommon.Map) instant {
	t, _ := k.Get(m)
	return instantAt(t)
}

// seconds turns a figure from a record into a duration of at most ten years either way.
func seconds(s float64) time.Duration {
	const tenYears = 10 * 365 * 24 * 3600
	return time.Duration(min(max(s, -tenYears), tenYears) * float64(time.Second))
}

func deref[T any](p *T) T {
	if p == nil {
		var zero T
		return zero
	}
	return *p
}

func sameRank(a, b *int64) bool { return (a == nil) == (b == nil) && deref(a) == deref(b) }

// rankOrder sorts no rank before rank 0.
func rankOrder(rank *int64) int64 {
	if rank == nil {
		return -1
	}
	return *rank
}
