package follow

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/internal/spool"
)

// reader visits runs of one directory during one pass, and gathers what they
// have gained into batches.
type reader struct {
	d    *directory
	root int
	now  time.Time

	batch batch
	// visited are the runs that the batch holds lines or a new state of.
	visited  []*run
	releases []func()
	// bulk tells that the reader holds one of Follower.bulk.
	bulk bool
	// replayed tells that the reader has done its least share of replaying.
	replayed bool
}

// visit gives a run one turn: at most what fills the batch.
func (rd *reader) visit(ctx context.Context, r *run) {
	f := rd.d.f
	woken := r.woken
	r.woken, r.more = false, false
	if err := rd.look(ctx, r, woken); err != nil {
		if !absent(err) {
			rd.d.warn(fmt.Errorf("%s: %w", r.path, err))
		}
		// A marker can show before its run does, and a run can vanish and return.
		if r.changed.IsZero() {
			r.changed = rd.now
		}
		r.due = rd.now.Add(backOff(rd.now.Sub(r.changed)/30, f.cfg.Poll, quietFilePolls) - f.cfg.Poll/2)
		keep := r.observer != nil && r.observer.Progress(rd.now)
		r.gone = !keep && rd.now.Sub(r.changed) > lingerUnended || !r.marked && !r.loaded && absent(err)
		r.listing, r.more = stamp{}, false
	}
	if r.dirty {
		rd.visited = append(rd.visited, r)
	}
	if r.more || rd.room(0) <= 0 {
		rd.flush(ctx)
	}
}

func (rd *reader) look(ctx context.Context, r *run, woken bool) error {
	f := rd.d.f
	dir, err := f.fs.beneath(rd.root, r.path, asDirectory)
	if err != nil {
		return err
	}
	defer f.fs.close(dir)
	first := !r.loaded
	if first {
		if err := rd.load(ctx, r); err != nil {
			return err
		}
	}
	if err := rd.list(r, dir); err != nil {
		return err
	}
	if r.state.Retired {
		if r.gone = !slices.ContainsFunc(r.files, (*file).unread); r.gone {
			return nil
		}
		r.state.Retired, r.dirty = false, true
	}
	if len(r.files) == 0 && r.changed.IsZero() || first && r.marked && !r.ended() && rd.now.Sub(r.changed) > lingerUnended/2 {
		// The file server's clock may be far from ours, so a marker counts for more.
		r.changed = rd.now
	}
	if r.observer == nil && f.cfg.Observe != nil {
		r.Owner = rd.d.owned(r.uid)
		r.observer = f.cfg.Observe(r.Run)
	}

	turn := turn{reader: rd, run: r, dir: dir}
	for _, file := range r.files {
		if woken || file.behind || !rd.now.Before(file.due(f.cfg.Poll)) {
			turn.follow(ctx, file)
		}
	}
	rd.settle(r, turn.declined)
	return nil
}

func (rd *reader) load(ctx context.Context, r *run) error {
	value, err := rd.d.f.cfg.Store.Get(ctx, r.key())
	if err != nil {
		// Not %w: whatever the store lacks, it is not the run that is absent.
		return fmt.Errorf("cannot load its cursors: %s", err.Error())
	}
	s, err := decodeState(value)
	if err != nil {
		rd.d.note(fmt.Errorf("the cursors of %s in %s are damaged, so it is read from its start: %w", r.ID, r.Dir, err))
	}
	r.adopt(s)
	return nil
}

// list takes up the regular files that are new in the run's directory.
func (rd *reader) list(r *run, dir int) error {
	f := rd.d.f
	st, err := f.fs.stat(dir)
	if err != nil || !r.listing.renew(&st) {
		return err
	}
	r.uid = st.Uid
	names, err := f.fs.names(dir)
	if err != nil {
		return err
	}
	known := make(map[string]bool, len(r.files))
	for _, file := range r.files {
		known[file.name] = true
	}
	for _, name := range names {
		parts, ok := spool.ParseFile(name)
		if !ok || known[name] || f.cfg.LogsOnly && parts.Signal != spool.Logs {
			continue
		}
		if st, err := f.fs.statAt(dir, name); err == nil && regular(&st) {
			r.add(name, parts, &st, rd.now)
			f.count.files.Add(1)
		} else if err != nil && !absent(err) {
			r.listing = stamp{}
			rd.d.warn(fmt.Errorf("%s/%s: %w", r.path, name, err))
		}
	}
	r.order()
	return nil
}

// settle tells the observer how things stand, and retires the run or sets its next visit.
func (rd *reader) settle(r *run, declined bool) {
	f := rd.d.f
	caughtUp, backlog, unread := rd.now, int64(0), false
	r.due = rd.now.Add(backOff(rd.now.Sub(r.changed)/30, f.cfg.Poll, quietFilePolls) - f.cfg.Poll/2)
	for _, file := range r.files {
		r.more = r.more || file.behind
		caughtUp = earlier(caughtUp, file.checked)
		r.due = earlier(r.due, file.due(f.cfg.Poll))
		if file.unread() {
			unread = true
			backlog += max(file.size-file.cursor.Offset, 0)
		}
	}
	r.setBacklog(f, backlog)
	if r.more {
		caughtUp = time.Time{}
	}
	if r.foreign {
		r.due = later(r.due, rd.now.Add(foreignPolls*f.cfg.Poll))
	}
	keep := r.observer != nil && r.observer.Progress(caughtUp)
	if keep || r.more || declined || !r.over(rd.now, f.count.runs.Load()) {
		return
	}
	if caughtUp.Before(rd.now) {
		r.woken = true // A last look at every file comes first.
		return
	}
	if unread && rd.now.Sub(r.changed) < lingerUnended {
		return
	}
	r.gone = true
	// Now, since a sweep's pass would else hold the stories of all its runs.
	r.dismissObserver()
	// Under claims the cursors are not ours to write, unless we have just read.
	if f.cfg.Claim == nil || r.dirty {
		r.state.Retired, r.dirty = true, true
	}
}

// room returns how many more bytes the batch takes. A reader that wants more
// than a small batch gets a large one, if few others have.
func (rd *reader) room(want int64) int {
	limit := rd.d.f.cfg.BatchBytes
	if small := limit / 16; !rd.bulk {
		if int64(rd.batch.bytes)+want <= int64(small) {
			return small - rd.batch.bytes
		}
		select {
		case rd.d.f.bulk <- struct{}{}:
			rd.bulk = true
		default:
			limit = small
		}
	}
	return limit - rd.batch.bytes
}

// flush returns once the batch is delivered and its cursors are stored, or ctx has ended.
func (rd *reader) flush(ctx context.Context) {
	f := rd.d.f
	if len(rd.visited) > 0 {
		states := make(map[Key][]byte, len(rd.visited))
		for _, r := range rd.visited {
			states[r.key()] = r.state.encode()
			r.dirty = false
		}
		rd.deliver(ctx, states)
	}
	for _, release := range rd.releases {
		release()
	}
	if rd.bulk {
		<-f.bulk
	}
	rd.batch, rd.visited, rd.releases, rd.bulk = batch{}, nil, nil, false
}
