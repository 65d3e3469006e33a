// Command views times jgm's views of a large cluster. Under the names of
// Slurm's commands, it also stands in for them.
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	dirVariable = "JGM_BENCH_VIEWS"
	rounds      = 5
	noteName    = "reply-%d-%d"
)

var views = []string{"jobs", "jobs --json", "jobs --since 1d", "cluster", "nodes", "nodes --json", "reservations"}

func main() {
	log.SetFlags(0)
	var err error
	switch dir := os.Getenv(dirVariable); {
	case dir != "":
		start := time.Now()
		if err = standIn(dir, filepath.Base(os.Args[0]), os.Args[1:]); err == nil {
			err = os.WriteFile(filepath.Join(dir, fmt.Sprintf(noteName, start.UnixNano(), time.Now().UnixNano())), nil, 0o600)
		}
	case len(os.Args) == 2:
		err = bench(os.Args[1])
	default:
		log.Fatal("usage: views JGM")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func bench(jgm string) error {
	dir, err := os.MkdirTemp("", "jgm-views-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, name := range []string{"squeue", "sacct", "scontrol"} {
		if err := os.Symlink(self, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	fmt.Printf("%d nodes, %d jobs; median of %d; own: with no command of the scheduler's running; target: 1 s\n", nodes, jobs, rounds)
	fmt.Printf("%-22s %8s %8s %8s %8s\n", "", "own s", "wall s", "peak MiB", "out KiB")
	for _, view := range views {
		var runs []run
		for range rounds + 1 {
			r, err := measure(jgm, dir, view)
			if err != nil {
				return err
			}
			runs = append(runs, r)
		}
		runs = runs[1:] // the first has the stand-in generate its output
		slices.SortFunc(runs, func(a, b run) int { return int(a.own - b.own) })
		r := runs[rounds/2]
		fmt.Printf("%-22s %8.2f %8.2f %8d %8d\n", "jgm "+view, r.own.Seconds(), r.wall.Seconds(), r.kib>>10, r.printed>>10)
	}
	return nil
}

type run struct {
	own, wall time.Duration
	kib       int64
	printed   byteCount
}

type byteCount int

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

func measure(jgm, dir, view string) (r run, err error) {
	cmd := exec.Command(jgm, strings.Fields(view)...)
	cmd.Env = []string{"PATH=" + dir, "HOME=" + dir, dirVariable + "=" + dir}
	cmd.Stdout, cmd.Stderr = &r.printed, os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return r, fmt.Errorf("jgm %s: %w", view, err)
	}
	r.wall = time.Since(start)
	r.kib = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	replying, err := replyTime(dir)
	r.own = r.wall - replying
	return r, err
}

// replyTime takes the stand-ins' notes, and returns for how long at least one ran.
func replyTime(dir string) (total time.Duration, err error) {
	notes, _ := filepath.Glob(filepath.Join(dir, "reply-*"))
	spans := make([][2]int64, len(notes))
	for i, note := range notes {
		if _, err := fmt.Sscanf(filepath.Base(note), noteName, &spans[i][0], &spans[i][1]); err != nil {
			return 0, err
		}
		if err := os.Remove(note); err != nil {
			return 0, err
		}
	}
	slices.SortFunc(spans, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	var reached int64
	for _, span := range spans {
		total += time.Duration(max(span[1]-max(span[0], reached), 0))
		reached = max(reached, span[1])
	}
	return total, nil
}
