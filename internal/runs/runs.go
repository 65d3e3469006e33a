// Package runs finds runs in jgm's directories and loads their stories, asking
// the scheduler for what the files lack.
package runs

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// SiteVariable names the folder where a site's node collectors write the runs of every job.
const SiteVariable = "JGM_SITE_DIR"

// Run is a run's story, and the folders that hold its files. A job that only
// the scheduler knows has none.
type Run struct {
	*story.Summary
	Folders []string `json:"folders,omitempty"`
	// BadLines counts the lines that are no OTLP.
	BadLines int `json:"bad_lines,omitempty"`
}

// ID returns the run's id.
func (r Run) ID() schema.RunID {
	return schema.RunID{Cluster: r.Cluster, Job: r.JobID, Restart: r.Restart}
}

// Store reads runs. It remembers how far it has read the live ones, so that
// asking again costs only what is new. Its methods may not be called at once.
type Store struct {
	// Dirs are directories with a runs/ folder. A run may have files in several.
	Dirs  []string
	Story story.Options
	// Scheduler, if set, is asked about runs whose files lack its last word.
	Scheduler sched.Scheduler
	// User is whose jobs the scheduler lists.
	User string
	// CacheDir, if set, is where List keeps the rows of ended runs.
	CacheDir string
	// Warn, if set, hears of each trouble that leaves an answer incomplete, once.
	Warn func(error)
	// Now is time.Now when nil.
	Now func() time.Time

	mu      sync.Mutex
	readers map[schema.RunID]*reader
	warned  map[string]bool
	answers map[string]answer
	trouble error
}

// Open returns the store that the user's settings describe, with timelines of
// that many points. With dirs it reads those in place of JGM_DIR and JGM_SITE_DIR.
func Open(points int, warn func(error), dirs ...string) *Store {
	s := &Store{Dirs: dirs, Warn: warn, User: host.UserName(os.Getuid())}
	if len(dirs) == 0 {
		s.Dirs = []string{spool.Root()}
		if site := os.Getenv(SiteVariable); site != "" {
			s.Dirs = append(s.Dirs, filepath.Join(site, schema.Escape(s.User)), site)
		}
	}
	for i, dir := range s.Dirs {
		if abs, err := filepath.Abs(dir); err == nil {
			s.Dirs[i] = abs
		}
	}
	s.Dirs = slices.Compact(s.Dirs)

	settings, err := config.Load()
	s.warn(err)
	s.Story.Points = points
	s.Story.Thresholds, err = settings.Thresholds()
	s.warn(err)
	// With none on PATH the files are all there is.
	s.Scheduler, _ = detect.Open(detect.Auto, detect.Options{Cluster: settings.ClusterName(""), Timeout: 10 * time.Second})
	if cache, err := os.UserCacheDir(); err == nil {
		s.CacheDir = filepath.Join(cache, "jgm")
	}
	return s
}

func (s *Store) now() time.Time {
	if s.Now != nil {
		return s.Now()
	}
	return time.Now()
}

func (s *Store) warn(err error) {
	if err == nil || s.Warn == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.warned == nil {
		s.warned = map[string]bool{}
	}
	if !s.warned[err.Error()] {
		s.warned[err.Error()] = true
		s.Warn(err)
	}
}

// LoadFolder returns the story that the files in one folder tell, wherever it lies.
func LoadFolder(dir string, opts story.Options, now time.Time) (Run, error) {
	r, err := folderReader(dir, opts)
	if err != nil {
		return Run{}, err
	}
	return r.run(now), nil
}

// Recent returns the newest runs that pass a filter, newest first, with their whole stories.
func (s *Store) Recent(ctx context.Context, f Filter) ([]Run, error) {
	listing, err := s.List(ctx, f)
	if err != nil {
		return nil, err
	}
	var ids []schema.RunID
	for _, row := range listing.Rows {
		if id, err := schema.ParseRunID(row.RunID); err == nil && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	readers := s.readAll(ids)
	s.askAll(ctx, readers, false)
	return s.finish(readers), nil
}

func (s *Store) finish(readers []*reader) []Run {
	runs := make([]Run, len(readers))
	for i, r := range readers {
		runs[i] = r.run(s.now())
		s.release(r, runs[i].State)
	}
	return runs
}
