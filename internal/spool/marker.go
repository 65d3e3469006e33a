package spool

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// MarkerLife is how long a run keeps its markers after its last write.
const MarkerLife = 24 * time.Hour

// MarkerName returns the name of the empty file in recent/ by which a writer
// tells followers to look at a run. NFS has no inotify.
func MarkerName(run schema.RunID, writer string) string {
	return schema.Escape(run.String()) + "+" + writer
}

// ParseMarker returns the run that a marker's name points to.
func ParseMarker(name string) (schema.RunID, bool) {
	escaped, _, ok := strings.Cut(name, "+")
	id, err := url.PathUnescape(escaped)
	if !ok || err != nil {
		return schema.RunID{}, false
	}
	run, err := schema.ParseRunID(id)
	return run, err == nil
}

// PruneMarkers removes the markers of runs that nothing has written to for
// MarkerLife, and returns how many. It looks at no more than limit runs, picked
// at random; 0 means all.
func PruneMarkers(root string, now time.Time, limit int) (removed int) {
	recent := filepath.Join(root, RecentDir)
	entries, _ := os.ReadDir(recent)
	markers := map[schema.RunID][]string{}
	for _, entry := range entries {
		if run, ok := ParseMarker(entry.Name()); ok {
			markers[run] = append(markers[run], filepath.Join(recent, entry.Name()))
		}
	}
	for run, paths := range markers {
		if !anyYoung(paths, now) && !anyYoung(runPaths(root, run), now) {
			for _, path := range paths {
				if os.Remove(path) == nil {
					removed++
				}
			}
		}
		if limit--; limit == 0 {
			break
		}
	}
	return removed
}

func runPaths(root string, run schema.RunID) (paths []string) {
	dir := RunDir(root, run)
	files, _ := ListFiles(dir)
	for _, file := range files {
		paths = append(paths, filepath.Join(dir, file.Name()))
	}
	return paths
}

func anyYoung(paths []string, now time.Time) bool {
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && now.Sub(info.ModTime()) < MarkerLife {
			return true
		}
	}
	return false
}
