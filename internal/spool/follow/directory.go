package follow

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// A quiet directory is looked at every so many polls, at least.
	quietDirectoryPolls = 4
	// runsPerReader is how many runs it takes to start one more reader.
	runsPerReader = 16
)

// directory is one folder that holds runs/ and recent/: as a rule, one user's.
type directory struct {
	f    *Follower
	path string
	// The path is base, in which links are followed, and then rest, in which they are not.
	base, rest string
	// once is set when there will be no later poll.
	once bool

	runs   map[schema.RunID]*run
	finder finder
	active time.Time

	declined atomic.Bool

	// These are guarded by f.mu.
	listed    time.Time
	busySince time.Time
	users     map[string]bool
	failure   error
	warned    time.Time
	warning   string
}

// expand returns the directories of a pattern that are new. It lists only the
// levels that have wildcards, and so never touches a user's own mount.
func (f *Follower) expand(pattern string, first bool) []*directory {
	const wildcards = `*?[`
	matches, tail := []string{filepath.Clean(pattern)}, ""
	last := strings.LastIndexAny(matches[0], wildcards)
	if !f.cfg.Globs {
		last = -1
	}
	if last >= 0 {
		head := matches[0]
		if slash := strings.IndexByte(head[last:], '/'); slash >= 0 {
			head, tail = head[:last+slash], head[last+slash:]
		}
		matches, _ = filepath.Glob(head) // Its one error is a bad pattern.
		if first && len(matches) == 0 {
			f.cfg.Warn(fmt.Errorf("nothing matches %s yet, or its parent cannot be listed", head))
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if first {
		f.globbed++
	}
	var found []*directory
	for _, match := range matches {
		if f.dirs[match+tail] != nil {
			continue
		}
		d := &directory{
			f: f, path: match + tail, base: match, runs: map[schema.RunID]*run{}, active: time.Now(),
			users: map[string]bool{filepath.Base(match): true},
		}
		if last >= 0 {
			d.base, d.rest = filepath.Dir(match), filepath.Base(match)+tail
		}
		f.dirs[d.path] = d
		found = append(found, d)
	}
	return found
}

func (d *directory) follow(ctx context.Context) {
	poll := d.f.cfg.Poll
	for ctx.Err() == nil {
		if !d.pass(ctx) {
			d.f.sleep(ctx, backOff(time.Since(d.active)/30, poll, quietDirectoryPolls))
		}
	}
}

func (d *directory) drain(ctx context.Context) {
	d.once = true
	for more := true; more && ctx.Err() == nil; {
		more = d.pass(ctx)
	}
}

func backOff(want, poll time.Duration, mostPolls int) time.Duration {
	return min(max(want, poll), time.Duration(mostPolls)*poll)
}

// open is done on every pass, so that a directory can vanish and return.
func (d *directory) open() (int, error) {
	base, err := d.f.fs.open(unix.AT_FDCWD, d.base, asPath)
	if err != nil || d.rest == "" {
		return base, err
	}
	defer d.f.fs.close(base)
	return d.f.fs.beneath(base, d.rest, asPath)
}

// pass finds new runs and reads those that are due. It reports whether there
// is more to do at once.
func (d *directory) pass(ctx context.Context) (more bool) {
	began, found := time.Now(), true
	d.f.mu.Lock()
	if d.busySince.IsZero() {
		d.busySince = began
	}
	d.f.mu.Unlock()

	if root, err := d.open(); err != nil {
		d.finder = finder{}
		if errors.Is(err, unix.ELOOP) {
			d.warn(errors.New("it is a link, which a glob does not follow; name it outright"))
		} else if !absent(err) {
			d.warn(err)
		}
	} else {
		more, found = d.find(root, began)
		more = d.read(ctx, root, began) || more
		d.f.fs.close(root)
	}

	d.f.mu.Lock()
	defer d.f.mu.Unlock()
	if found {
		d.listed = began
	}
	if !more {
		d.busySince = time.Time{}
	}
	return more
}

// read gives every run that is due one turn, several runs at a time: on a
// network file system the time goes to waiting.
func (d *directory) read(ctx context.Context, root int, now time.Time) (more bool) {
	var due []*run
	for _, r := range d.runs {
		if r.isDue(now) {
			due = append(due, r)
		}
	}
	if len(due) == 0 {
		return false
	}
	var next atomic.Int64
	work := func() {
		rd := reader{d: d, root: root, now: now}
		for i := next.Add(1); i <= int64(len(due)) && ctx.Err() == nil; i = next.Add(1) {
			rd.visit(ctx, due[i-1])
		}
		rd.flush(ctx)
	}
	var wg sync.WaitGroup
	for range min(d.f.cfg.Readers-1, len(due)/runsPerReader) {
		select {
		case d.f.extra <- struct{}{}:
			wg.Go(func() {
				work()
				<-d.f.extra
			})
		default:
		}
	}
	work()
	wg.Wait()
	for _, r := range due {
		more = more || r.more
		if r.changed.After(d.active) {
			d.active = r.changed
		}
		if r.gone || d.once && !r.more {
			r.forget(d.f)
			delete(d.runs, r.ID)
		}
	}
	return more
}

// admit starts to follow a run, or has a followed one looked at now.
func (d *directory) admit(id schema.RunID, marked bool) {
	own := d.f.cfg.Shard.Has(id)
	if !own && d.f.cfg.Observe == nil {
		return
	}
	r := d.runs[id]
	if r == nil {
		r = &run{Run: Run{Dir: d.path, ID: id}, path: spool.RunsDir + "/" + id.String(), foreign: !own}
		d.runs[id] = r
		d.f.count.runs.Add(1)
	}
	r.marked, r.woken = r.marked || marked, true
}

// owned notes that the user may have runs here, and returns the user's name.
func (d *directory) owned(uid uint32) string {
	if d.f.cfg.UserName == nil {
		return ""
	}
	name := d.f.cfg.UserName(uid)
	d.f.mu.Lock()
	defer d.f.mu.Unlock()
	d.users[name] = true
	return name
}

// warn reports trouble that leaves something unread.
func (d *directory) warn(err error) {
	err = fmt.Errorf("cannot read %s: %w", d.path, err)
	d.f.mu.Lock()
	d.failure = err
	d.f.mu.Unlock()
	d.note(err)
}

// note passes on at most one warning a minute, and the same one once an hour,
// so that no user can flood the log.
func (d *directory) note(err error) {
	d.f.mu.Lock()
	since := time.Since(d.warned)
	quiet := since < time.Minute || since < time.Hour && err.Error() == d.warning
	if !quiet {
		d.warned, d.warning = time.Now(), err.Error()
	}
	d.f.mu.Unlock()
	if !quiet {
		d.f.cfg.Warn(err)
	}
}
