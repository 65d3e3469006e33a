// Package retain removes the runs that a directory no longer needs, and what
// is remembered of them.
package retain

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/schema"
)

// Run is a run that is old enough to be removed.
type Run struct {
	ID    string `json:"run_id"`
	Bytes int64  `json:"bytes"`
	// Written is when a file of it was last written.
	Written time.Time `json:"last_write_time"`
	// Reason is why it is kept, if it is.
	Reason string `json:"reason,omitempty"`
}

// Report says what was removed, or would be, and which old runs were kept.
type Report struct {
	DryRun  bool  `json:"dry_run"`
	Removed []Run `json:"removed"`
	Kept    []Run `json:"kept"`
	// Recent counts the runs that are not old enough.
	Recent int `json:"recent"`
}

// Policy says what to remove.
type Policy struct {
	// Before is the time since which a run must not have been written to.
	Before time.Time
	// Keep returns a reason to keep an old run, or "".
	Keep func(id schema.RunID, written time.Time) string
	// Expired reports whether a value other than cursors, of a run that is gone, can go too.
	Expired func(kind string, value []byte) bool
	DryRun  bool
}

// Apply removes what the policy allows. It goes on past a run that cannot be removed.
func Apply(ctx context.Context, root string, p Policy) (Report, error) {
	report := Report{DryRun: p.DryRun, Removed: []Run{}, Kept: []Run{}}
	ids, err := spool.ListRuns(root)
	if err != nil {
		return report, err
	}
	slices.SortFunc(ids, func(a, b schema.RunID) int { return strings.Compare(a.String(), b.String()) })
	var failures error
	for _, id := range ids {
		if ctx.Err() != nil {
			return report, ctx.Err()
		}
		run, err := measure(root, id)
		if err == nil && run.Written.After(p.Before) {
			report.Recent++
			continue
		}
		if err == nil {
			run.Reason = p.Keep(id, run.Written)
		}
		if err == nil && run.Reason == "" && !p.DryRun {
			// Keep may have taken long enough for a writer to come.
			if again, _ := measure(root, id); again != run {
				run.Reason = "being written to"
			} else {
				err = remove(spool.RunDir(root, id))
			}
		}
		if err != nil {
			run.Reason, failures = err.Error(), errors.New("some runs could not be removed")
		}
		if run.Reason == "" {
			report.Removed = append(report.Removed, run)
		} else {
			report.Kept = append(report.Kept, run)
		}
	}
	// An empty mount point says nothing of the runs.
	if _, err := os.Stat(filepath.Join(root, spool.RunsDir)); err == nil && !p.DryRun {
		spool.PruneMarkers(root, time.Now(), 0)
		forget(root, p.Expired)
	}
	return report, failures
}

func measure(root string, id schema.RunID) (Run, error) {
	run, dir := Run{ID: id.String()}, spool.RunDir(root, id)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return run, err
	}
	paths := []string{dir}
	if len(entries) > 0 {
		paths = nil // A folder's own time changes when it is copied.
	}
	for _, entry := range entries {
		paths = append(paths, filepath.Join(dir, entry.Name()))
	}
	for _, path := range paths {
		info, err := os.Lstat(path)
		if err != nil {
			return run, err
		}
		if info.Mode().IsRegular() {
			run.Bytes += info.Size()
		}
		if info.ModTime().After(run.Written) {
			run.Written = info.ModTime()
		}
	}
	return run, nil
}

func remove(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	_ = os.Remove(filepath.Dir(dir)) // unless the job has other attempts
	return nil
}

// forget removes the markers and stored values of runs that are gone, by
// whomever. What cannot be removed is small, and is tried the next time.
func forget(root string, expired func(kind string, value []byte) bool) {
	gone := func(id schema.RunID) bool {
		_, err := os.Lstat(spool.RunDir(root, id))
		return errors.Is(err, fs.ErrNotExist)
	}
	recent := filepath.Join(root, spool.RecentDir)
	markers, _ := os.ReadDir(recent)
	for _, marker := range markers {
		if id, ok := spool.ParseMarker(marker.Name()); ok && gone(id) {
			_ = os.Remove(filepath.Join(recent, marker.Name()))
		}
	}
	_ = filepath.WalkDir(state.In(root).Path(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		if id, ok := state.ParseRunName(entry.Name()); !ok || !gone(id) {
			return nil
		}
		if kind := filepath.Base(filepath.Dir(path)); kind != follow.KindCursors {
			if value, err := os.ReadFile(path); err != nil || !expired(kind, value) {
				return nil
			}
		}
		_ = os.Remove(path)
		return nil
	})
}
