package follow

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/spool"
)

const (
	// A quiet file is looked at every so many polls, at least.
	quietFilePolls = 30
	// foreignPolls is the polls between looks at another shard's run.
	foreignPolls = 15

	// How long a run must be quiet to be retired: when its commands have ended,
	// as NFS may show a client's last lines a minute late; when they have not,
	// as a job can be suspended; and when it has no marker to vouch for it.
	lingerEnded    = 2 * time.Minute
	lingerUnended  = 24 * time.Hour
	lingerUnmarked = 10 * time.Minute
	// With this many runs followed, finished ones that have no marker do not linger.
	crowd = 1000
)

// run is a run that is being followed. One reader has it at a time.
type run struct {
	Run
	path    string
	foreign bool
	marked  bool

	state    state
	loaded   bool
	uid      uint32
	listing  stamp
	files    []*file
	writers  map[string]*writer
	observer Observer

	// changed is when the run was last seen to grow, by our clock.
	changed time.Time
	due     time.Time
	// woken asks for a look at every file, more tells of a backlog, dirty that
	// the state is to be stored, and gone that the run is no longer followed.
	woken, more, dirty, gone bool
	backlog                  int64
}

// writer is what the files of one process share: while one grows, all are polled.
type writer struct {
	changed time.Time
	phase   phase
}

type file struct {
	name string
	spool.File
	writer *writer
	cursor *cursor
	// superseded tells that a later segment exists.
	superseded bool
	// size and modified are from the last look, which was at checked.
	size, modified int64
	checked        time.Time
	// changed is when they last differed from the look before.
	changed time.Time
	// shown is how far the observer has been shown the file.
	shown int64
	// behind tells of a backlog, for the sink or for the observer.
	behind bool
}

func (r *run) key() Key {
	if r.foreign {
		return Key{Kind: KindObserved, Dir: r.Dir, Run: r.ID}
	}
	return Key{Kind: KindCursors, Dir: r.Dir, Run: r.ID}
}

func (r *run) isDue(now time.Time) bool {
	r.woken = r.woken || r.observer != nil && r.observer.Urgent()
	return r.woken || r.more || !now.Before(r.due)
}

// adopt takes a state from the store.
func (r *run) adopt(s state) {
	r.state, r.loaded = s, true
	for _, f := range r.files {
		r.attach(f)
	}
}

func (r *run) attach(f *file) {
	if r.state.Files[f.name] == nil {
		r.state.Files[f.name] = new(cursor)
	}
	f.cursor = r.state.Files[f.name]
	f.shown = min(f.shown, f.cursor.Offset)
	f.writer.phase = max(f.writer.phase, f.cursor.Phase)
}

// add takes up a file that a listing has shown.
func (r *run) add(name string, parts spool.File, st *unix.Stat_t, now time.Time) {
	if r.writers == nil {
		r.writers = map[string]*writer{}
	}
	if r.writers[parts.Writer] == nil {
		r.writers[parts.Writer] = new(writer)
	}
	f := &file{name: name, File: parts, writer: r.writers[parts.Writer], size: st.Size, modified: st.Mtim.Nano()}
	r.attach(f)
	r.files = append(r.files, f)
	// Only the file's own time says how long it was quiet before we came.
	r.grew(f, earlier(time.Unix(0, f.modified), now))
}

func (r *run) grew(f *file, at time.Time) {
	f.changed = at
	f.writer.changed = later(f.writer.changed, at)
	r.changed = later(r.changed, at)
}

// order sorts the files so that a writer's segments are read in turn.
func (r *run) order() {
	slices.SortFunc(r.files, func(a, b *file) int {
		return cmp.Or(cmp.Compare(a.Writer, b.Writer), cmp.Compare(a.Signal, b.Signal), cmp.Compare(a.Segment, b.Segment))
	})
	for i, f := range r.files {
		f.superseded = i+1 < len(r.files) && r.files[i+1].writer == f.writer && r.files[i+1].Signal == f.Signal
	}
}

// unread reports whether the file differs from when it was last read to its end.
func (f *file) unread() bool { return f.size != f.cursor.Size || f.modified != f.cursor.Modified }

// due is when the file is next worth a look: after a thirtieth of the time
// that its writer has been quiet, or sooner still for one that has ended.
func (f *file) due(poll time.Duration) time.Time {
	wait := f.checked.Sub(f.writer.changed) / 30
	if f.superseded {
		wait = f.checked.Sub(f.changed) / 4
	} else if f.writer.phase == phaseEnded {
		wait = f.checked.Sub(f.writer.changed) / 4
	}
	// Half a poll early, or a late timer would cost a whole one.
	return f.checked.Add(backOff(wait, poll, quietFilePolls) - poll/2)
}

func (r *run) ended() (ended bool) {
	for _, w := range r.writers {
		if w.phase == phaseStarted {
			return false
		}
		ended = ended || w.phase == phaseEnded
	}
	return ended
}

// over reports whether the run has been quiet for long enough to be retired.
func (r *run) over(now time.Time, followed int64) bool {
	linger := lingerUnended
	switch ended := r.ended(); {
	case ended && !r.marked && followed > crowd:
		return true
	case ended:
		linger = lingerEnded
	case !r.marked:
		linger = lingerUnmarked
	}
	return now.Sub(r.changed) >= linger
}

func (r *run) setBacklog(f *Follower, bytes int64) {
	f.count.backlog.Add(bytes - r.backlog)
	r.backlog = bytes
}

func (r *run) forget(f *Follower) {
	r.setBacklog(f, 0)
	f.count.runs.Add(-1)
	f.count.files.Add(-int64(len(r.files)))
	r.dismissObserver()
}

func (r *run) dismissObserver() {
	if r.observer != nil {
		r.observer.Close()
		r.observer = nil
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
