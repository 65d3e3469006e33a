package runs

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

// job is a job's folder, in one or several of the store's directories. Finding
// it costs no call of its own, which counts where each is a round trip.
type job struct {
	cluster, id string
	paths       []string
	// changed is the folder's mtime: when its latest attempt began. It is 0 until it is asked for.
	changed int64
}

func (j *job) key() string { return schema.Escape(j.cluster) + "/" + schema.Escape(j.id) }

func names(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}

// jobs lists the jobs whose ids pass a test, in no set order.
func (s *Store) jobs(keep func(cluster, id string) bool) ([]*job, error) {
	var all []*job
	known := map[[2]string]*job{}
	for i, dir := range s.Dirs {
		top := filepath.Join(dir, spool.RunsDir)
		clusters, err := names(top)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && i == 0 {
			return nil, err
		}
		for _, escaped := range clusters {
			folder := filepath.Join(top, escaped)
			ids, _ := names(folder)
			cluster, err := url.PathUnescape(escaped)
			if err != nil {
				continue
			}
			for _, name := range ids {
				id, err := url.PathUnescape(name)
				if err != nil || keep != nil && !keep(cluster, id) {
					continue
				}
				j := known[[2]string{cluster, id}]
				if j == nil {
					j = &job{cluster: cluster, id: id}
					all = append(all, j)
					if len(s.Dirs) > 1 {
						known[[2]string{cluster, id}] = j
					}
				}
				j.paths = append(j.paths, folder+"/"+name)
			}
		}
	}
	return all, nil
}

// stamp returns a path's mtime and size, or zeros.
func stamp(path string) (mtime, size int64) {
	var info unix.Stat_t
	if unix.Stat(path, &info) != nil {
		return 0, 0
	}
	return info.Mtim.Nano(), info.Size
}

// sortNewestFirst goes by the folders' times, which tell without reading them.
func sortNewestFirst(jobs []*job) {
	inParallel(len(jobs), func(i int) {
		for _, path := range jobs[i].paths {
			mtime, _ := stamp(path)
			jobs[i].changed = max(jobs[i].changed, mtime)
		}
	})
	slices.SortFunc(jobs, func(a, b *job) int {
		if a.changed != b.changed {
			return cmp.Compare(b.changed, a.changed)
		}
		return cmp.Or(sched.CompareNames(b.id, a.id), cmp.Compare(a.cluster, b.cluster))
	})
}

// attempts lists the job's runs, oldest first.
func (j *job) attempts() []schema.RunID {
	var ids []schema.RunID
	for _, path := range j.paths {
		restarts, _ := names(path)
		for _, name := range restarts {
			if restart, err := strconv.Atoi(name); err == nil && restart >= 0 {
				ids = append(ids, schema.RunID{Cluster: j.cluster, Job: j.id, Restart: restart})
			}
		}
	}
	slices.SortFunc(ids, func(a, b schema.RunID) int { return cmp.Compare(a.Restart, b.Restart) })
	return slices.Compact(ids)
}

// marked returns the jobs that have been written to in about the last day.
func (s *Store) marked() map[[2]string]bool {
	marked := map[[2]string]bool{}
	for _, dir := range s.Dirs {
		markers, _ := names(filepath.Join(dir, spool.RecentDir))
		for _, name := range markers {
			if id, ok := spool.ParseMarker(name); ok {
				marked[[2]string{id.Cluster, id.Job}] = true
			}
		}
	}
	return marked
}
