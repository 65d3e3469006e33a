package follow

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// jobsPerPass is how far a sweep goes before live runs have their turn.
	jobsPerPass = 128
	// A sweep waits while this many runs are behind, which bounds memory in a backlog.
	mostBehind = 256
	// glancePolls is the polls between looks for jobs that have no marker.
	glancePolls = 15
)

// finder remembers what a directory has shown of its runs. They are found in
// three ways: by markers, at every poll; by a glance at each cluster's folder
// for jobs that are new; and by a sweep, which has every run checked against
// its cursors. The zero value finds everything afresh.
type finder struct {
	recent  stamp
	markers map[string]bool

	clusters map[string]*stamp
	// jobs holds a hash of each job that is known, and queue the paths of those to look into.
	jobs  map[uint64]struct{}
	queue []string

	nextGlance, nextSweep time.Time
	// swept tells that the first sweep is over.
	swept bool
}

// find admits new runs. It reports whether it has more to do, and whether it
// has been through the whole directory once.
func (d *directory) find(root int, now time.Time) (more, found bool) {
	cfg, fd := &d.f.cfg, &d.finder
	first := fd.nextSweep.IsZero()
	if cfg.Only != nil {
		if first || !d.once && d.runs[*cfg.Only] == nil {
			d.admit(*cfg.Only, true)
		}
		fd.nextSweep = now
		return false, true
	}
	if first {
		if st, err := d.f.fs.stat(root); err == nil {
			d.owned(st.Uid)
		}
	}
	if !d.once {
		d.findMarked(root)
	}
	if len(fd.queue) == 0 && (first || !d.once) {
		if !now.Before(fd.nextSweep) {
			fd.clusters, fd.jobs, fd.nextGlance = map[string]*stamp{}, map[uint64]struct{}{}, now
			// Spread out, or all directories would be swept at once.
			fd.nextSweep = now.Add(cfg.Sweep - rand.N(cfg.Sweep/4+1))
		}
		if !now.Before(fd.nextGlance) {
			d.glance(root)
			// A long listing takes at most a hundredth of the time.
			fd.nextGlance = now.Add(max(glancePolls*cfg.Poll, min(100*time.Since(now), time.Minute)))
		}
	}
	if len(fd.queue) > 0 && d.behind() < mostBehind {
		d.sweepOn(root)
	}
	fd.swept = fd.swept || len(fd.queue) == 0
	return len(fd.queue) > 0, fd.swept
}

func (d *directory) behind() (n int) {
	for _, r := range d.runs {
		if r.more {
			n++
		}
	}
	return n
}

// list is disk.list, for which a directory that is not there is empty.
func (d *directory) list(root int, path string, last *stamp) ([]string, bool) {
	names, listed, err := d.f.fs.list(root, path, last)
	if err != nil && !absent(err) {
		d.warn(fmt.Errorf("%s: %w", path, err))
	}
	return names, listed
}

func (d *directory) findMarked(root int) {
	names, listed := d.list(root, spool.RecentDir, &d.finder.recent)
	if !listed {
		return
	}
	markers := make(map[string]bool, len(names))
	for _, name := range names {
		markers[name] = true
		if d.finder.markers[name] {
			continue
		}
		if id, ok := spool.ParseMarker(name); ok {
			d.admit(id, true)
		}
	}
	d.finder.markers = markers
}

// glance queues the jobs that are not known.
func (d *directory) glance(root int) {
	fd := &d.finder
	clusters, _ := d.list(root, spool.RunsDir, nil)
	for _, cluster := range clusters {
		if fd.clusters[cluster] == nil {
			fd.clusters[cluster] = new(stamp)
		}
		jobs, _ := d.list(root, spool.RunsDir+"/"+cluster, fd.clusters[cluster])
		for _, job := range jobs {
			path := cluster + "/" + job
			if _, known := fd.jobs[hash(path)]; !known {
				fd.queue = append(fd.queue, path)
			}
		}
	}
}

// sweepOn admits the runs of the next few jobs in the queue.
func (d *directory) sweepOn(root int) {
	fd := &d.finder
	n := min(len(fd.queue), jobsPerPass)
	for _, job := range fd.queue[:n] {
		restarts, _ := d.list(root, spool.RunsDir+"/"+job, nil)
		for _, restart := range restarts {
			if id, err := schema.ParseRunID(job + "/" + restart); err == nil && id.String() == job+"/"+restart {
				fd.jobs[hash(job)] = struct{}{}
				d.admit(id, false)
			}
		}
	}
	if fd.queue = fd.queue[n:]; len(fd.queue) == 0 {
		fd.queue = nil
	}
}
