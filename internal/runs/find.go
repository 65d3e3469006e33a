package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// ErrNotFound is matched by the error for a name that no run has.
var ErrNotFound = errors.New("no run")

// Find returns the runs that a name stands for, in order of task and then of attempt:
//
//	""                  the attempts of the newest job
//	4242, lab/4242      a job's attempts, or all the tasks of an array
//	lab/4242/1          one run
//	train               the newest job or array of that name
//	./folder            the run whose files are there
//
// The start of a generated id will do. A job that left no files comes from the scheduler alone.
func (s *Store) Find(ctx context.Context, name string) ([]Run, error) {
	name = strings.TrimSpace(name)
	if name == "" {
		jobs, err := s.jobs(nil)
		if err != nil {
			return nil, err
		}
		return s.findNewest(ctx, jobs, "")
	}
	if isPath := strings.ContainsAny(name[:1], "./") || strings.Count(name, "/") > 2; isPath {
		return s.findFolder(ctx, name)
	}
	if id, err := schema.ParseRunID(name); err == nil {
		runs, err := s.findJob(ctx, id.Cluster, id.Job)
		if runs = slices.DeleteFunc(runs, func(r Run) bool { return r.Restart != id.Restart }); len(runs) > 0 || err != nil {
			return runs, err
		}
	} else {
		cluster, id := "", name
		if before, after, ok := strings.Cut(name, "/"); ok {
			cluster, id = before, after
		}
		if runs, err := s.findJob(ctx, cluster, id); len(runs) > 0 || err != nil {
			return runs, err
		}
	}
	if files, _ := spool.ListFiles(name); len(files) > 0 {
		return s.findFolder(ctx, name)
	}
	return s.findLike(ctx, name)
}

func (s *Store) findFolder(ctx context.Context, dir string) ([]Run, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	r, err := folderReader(dir, s.Story)
	if err != nil {
		return nil, err
	}
	if s.wanting(r.run(s.now()).Summary) {
		s.hear(s.askJob(ctx, r.id.Job), []*reader{r}, false)
	}
	return []Run{r.run(s.now())}, nil
}

// plainID turns a job's id as its scheduler prints it, such as PBS's 42[7].server, into ours.
func plainID(id string) string {
	if id == "" || id[0] < '0' || id[0] > '9' {
		return id
	}
	id, _, _ = strings.Cut(id, ".")
	id, _, _ = strings.Cut(id, "+")
	id, _, _ = strings.Cut(id, "_[") // the waiting tasks of a Slurm array
	return strings.NewReplacer("[]", "", "[", "_", "]", "").Replace(id)
}

func (s *Store) findJob(ctx context.Context, cluster, typed string) ([]Run, error) {
	plain := plainID(typed)
	jobs, err := s.jobs(func(c, id string) bool {
		task, inArray := strings.CutPrefix(id, plain+"_")
		return (cluster == "" || c == cluster) && (id == typed || id == plain || inArray && sched.IsNumber(task))
	})
	if err != nil {
		return nil, err
	}
	var ids []schema.RunID
	if slices.ContainsFunc(jobs, func(j *job) bool { return j.cluster != jobs[0].cluster }) {
		sortNewestFirst(jobs)
		s.warn(fmt.Errorf("several clusters have a job %s; this is the newest, %s/%[1]s", typed, jobs[0].cluster))
	}
	for _, j := range jobs {
		if j.cluster == jobs[0].cluster {
			ids = append(ids, j.attempts()...)
		}
	}
	readers := slices.DeleteFunc(s.readAll(ids), func(r *reader) bool { return len(r.folders) == 0 })
	return s.complete(ctx, plain, cluster, readers), nil
}

// complete adds what the scheduler knows of a job or an array, including the attempts and tasks that left no files.
func (s *Store) complete(ctx context.Context, id, cluster string, readers []*reader) []Run {
	array, _, _ := strings.Cut(id, "_")
	ask := s.Scheduler != nil && len(readers) == 0 && cluster != schema.LocalCluster && sched.IsNumber(array)
	for i, r := range readers {
		summary := r.run(s.now()).Summary
		// More may have come of it than the files show.
		more := i == len(readers)-1 && s.Scheduler != nil && summary.Scheduler == s.Scheduler.Name() &&
			(r.id.Job != id && int64(len(readers)) < max(deref(summary.Job.ArraySize), 1) || summary.Job.Outcome == schema.OutcomeRequeued)
		ask = ask || s.wanting(summary) || more
	}
	if ask {
		a := s.askJob(ctx, id)
		if len(readers) == 0 {
			a = s.measure(ctx, a)
		}
		others := s.hear(a, readers, true)
		// If it knows none of the runs that have files, its job is a later one of the same id.
		if stranger := len(others) > 0 && slices.ContainsFunc(readers, func(r *reader) bool { return r.id == others[0].id }); stranger {
			s.warn(fmt.Errorf("the scheduler has another job with the id %s, which left no files", id))
			others = nil
		}
		if len(readers) == 0 && cluster != "" {
			others = slices.DeleteFunc(others, func(r *reader) bool { return r.id.Cluster != cluster })
		}
		readers = append(readers, others...)
	}
	inParallel(len(readers), func(i int) { readers[i].addLastWords(s.now()) })
	runs := s.finish(readers)
	slices.SortFunc(runs, func(a, b Run) int {
		return cmp.Or(sched.CompareNames(a.JobID, b.JobID), cmp.Compare(a.Restart, b.Restart))
	})
	return latestUse(runs)
}

// latestUse drops the attempts that an earlier job of the same id left behind: they began before the first.
func latestUse(runs []Run) []Run {
	var kept []Run
	for _, r := range runs {
		if n := len(kept); n > 0 && kept[n-1].JobID == r.JobID && !r.End.IsZero() && r.End.Add(time.Hour).Before(kept[n-1].Start) {
			continue
		}
		kept = append(kept, r)
	}
	return kept
}

func deref[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// findLike takes the name for the start of a generated id, or else for a job's name.
func (s *Store) findLike(ctx context.Context, name string) ([]Run, error) {
	jobs, err := s.jobs(nil)
	if err != nil {
		return nil, err
	}
	var like []*job
	for _, j := range jobs {
		if j.cluster == schema.LocalCluster && len(name) >= 4 && !sched.IsNumber(j.id) && (strings.HasPrefix(j.id, name) || strings.HasSuffix(j.id, "-"+name)) {
			like = append(like, j)
		}
	}
	switch {
	case len(like) == 1:
		return s.findJob(ctx, like[0].cluster, like[0].id)
	case len(like) > 1:
		return nil, fmt.Errorf("%d runs begin with %s; type more of the id, which `jgm ls` shows", len(like), strconv.Quote(name))
	}
	return s.findNewest(ctx, jobs, name)
}

// findNewest picks the job that began last, of those with a name unless that is "".
func (s *Store) findNewest(ctx context.Context, jobs []*job, name string) ([]Run, error) {
	// A folder's time is only near its job's: files are copied, and watchers come late.
	const batch, most = 32, 2048
	sortNewestFirst(jobs)
	for jobs := range slices.Chunk(jobs[:min(len(jobs), most)], batch) {
		peeks := make([]*story.Summary, len(jobs))
		inParallel(len(jobs), func(i int) { peeks[i] = s.peek(jobs[i]) })
		var newest *story.Summary
		for _, p := range peeks {
			if p != nil && (name == "" || p.Name == name) && (newest == nil || firstSeen(p).After(firstSeen(newest))) {
				newest = p
			}
		}
		if newest == nil {
			continue
		}
		if array, task, _ := strings.Cut(newest.JobID, "_"); name != "" && sched.IsNumber(task) {
			return s.findJob(ctx, newest.Cluster, array) // its tasks share the name
		}
		runs, err := s.findJob(ctx, newest.Cluster, newest.JobID)
		if runs = slices.DeleteFunc(runs, func(r Run) bool { return r.JobID != newest.JobID }); len(runs) > 0 || err != nil {
			return runs, err
		}
	}
	where := s.Dirs[0]
	if name == "" {
		return nil, fmt.Errorf("%w in %s yet; start one with `jgm run -- COMMAND`, or set JGM_DIR to where yours are", ErrNotFound, where)
	}
	if s.Scheduler != nil && sched.IsNumber(name) {
		where += ", and the scheduler knows none"
	} else if s.Scheduler != nil {
		for _, r := range slices.Backward(s.askAll(ctx, nil, true)) {
			if r.run(s.now()).Name == name {
				return s.findJob(ctx, "", r.id.Job)
			}
		}
		where += " or in your queue"
	}
	return nil, fmt.Errorf("%w or job %s in %s; `jgm ls` lists them", ErrNotFound, strconv.Quote(name), where)
}

// peek folds only the first line of some files of a job's last attempt, which tell its name and start.
func (s *Store) peek(j *job) *story.Summary {
	const enough = 8
	for _, id := range slices.Backward(j.attempts()) {
		all, _, _ := streams(s.folders(id))
		if slices.ContainsFunc(all, func(s stream) bool { return s.signal == spool.Logs }) {
			all = slices.DeleteFunc(all, func(s stream) bool { return s.signal != spool.Logs })
		}
		r := newReader(id, story.Options{})
		for _, st := range all[:min(len(all), enough)] {
			r.folding(st.signal)(firstLine(st.paths[0]))
		}
		if len(all) > 0 {
			return r.fold.Summary(s.now())
		}
	}
	return nil
}
