// Package report writes the stories of runs as a web page, text, pictures and tables.
package report

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/schema"
)

// Points is the story.Options.Points that suits the report's plots.
const Points = 600

// DefaultDir is where a report goes unless told otherwise.
const DefaultDir = "jgm-report"

// Run is a run's story, and the folders that hold its files.
type Run = runs.Run

// Options say where a report goes.
type Options struct {
	Dir     string
	CSVFile string // the raw samples; samples.csv in Dir when empty
	Now     time.Time
}

// Write writes the report of runs, in their order, and returns the paths of its
// files, the page first. Files of an earlier report are overwritten.
func Write(runs []Run, o Options) ([]string, error) {
	if len(runs) == 0 {
		return nil, errors.New("there are no runs to report on")
	}
	if o.CSVFile == "" {
		o.CSVFile = filepath.Join(o.Dir, "samples.csv")
	}

	var paths []string
	writers := map[string]func(io.Writer) error{}
	add := func(path string, write func(io.Writer) error) { paths, writers[path] = append(paths, path), write }
	in := func(name string) string { return filepath.Join(o.Dir, name) }

	add(in("report.html"), func(w io.Writer) error { return writePage(w, runs, o.Now) })
	add(in("report.txt"), func(w io.Writer) error { return writeText(w, runs, o.Now) })
	add(in("job_summary.csv"), func(w io.Writer) error { return writeSummary(w, runs) })
	add(filepath.Clean(o.CSVFile), func(w io.Writer) error { return writeSamples(w, runs) })
	add(in("values.csv"), func(w io.Writer) error { return writeValues(w, runs) })
	add(in("gpu_monitoring_plots.png"), func(w io.Writer) error { return writePNG(w, []sheet{overviewSheet(runs)}) })
	for _, attempts := range byJob(runs) {
		add(in(pictureName(attempts[0].JobID)), func(w io.Writer) error { return writePNG(w, jobSheets(attempts)) })
	}
	if len(writers) < len(paths) {
		return nil, fmt.Errorf("%s is another of the report's files; give the samples a name of their own", o.CSVFile)
	}

	var files errgroup.Group
	files.SetLimit(min(runtime.GOMAXPROCS(0), 4)) // login nodes are shared
	for _, path := range paths {
		files.Go(func() error { return writeFile(path, writers[path]) })
	}
	return paths, files.Wait()
}

func pictureName(job string) string { return "job_" + schema.Escape(job) + "_monitoring.png" }

// byJob gathers the runs that share a job id, oldest attempt first.
func byJob(runs []Run) [][]Run {
	var jobs [][]Run
	position := map[string]int{}
	for _, r := range runs {
		i, seen := position[r.JobID]
		if !seen {
			i, position[r.JobID], jobs = len(jobs), len(jobs), append(jobs, nil)
		}
		jobs[i] = append(jobs[i], r)
	}
	for _, attempts := range jobs {
		slices.SortStableFunc(attempts, func(a, b Run) int { return a.Restart - b.Restart })
	}
	return jobs
}

func writeFile(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	f, err := os.Create(path)
	if err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	out := bufio.NewWriterSize(f, 64<<10)
	// NFS and quotas may not complain until the file is closed.
	if err := cmp.Or(write(out), out.Flush(), f.Close()); err != nil {
		return fmt.Errorf("cannot finish %s: %w", path, err)
	}
	return nil
}
