// Command views times jgm's views of a large cluster. Under the names of
// Slurm's commands, it also stands in for them.
package main

import (
	"bytes"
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
)

var views = []string{"jobs", "jobs --json", "jobs --since 1d", "cluster", "nodes", "nodes --json", "reservations"}

func main() {
	log.SetFlags(0)
	var err error
	switch dir := os.Getenv(dirVariable); {
	case dir != "":
		err = standIn(dir, filepath.Base(os.Args[0]), os.Args[1:])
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
	fmt.Printf("%d nodes, %d jobs; median of %d; target: 1 s, here with the stand-in scheduler's replies counted in\n", nodes, jobs, rounds)
	fmt.Printf("%-22s %8s %8s %8s %8s\n", "", "wall s", "CPU s", "MiB", "lines")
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
		slices.SortFunc(runs, func(a, b run) int { return int(a.wall - b.wall) })
		r := runs[rounds/2]
		fmt.Printf("%-22s %8.2f %8.2f %8d %8d\n", "jgm "+view, r.wall.Seconds(), r.cpu.Seconds(), r.kib>>10, r.lines)
	}
	return nil
}

type run struct {
	wall, cpu time.Duration
	kib       int64
	lines     lineCount
}

type lineCount int

func (n *lineCount) Write(p []byte) (int, error) {
	*n += lineCount(bytes.Count(p, []byte{'\n'}))
	return len(p), nil
}

func measure(jgm, dir, view string) (r run, err error) {
	cmd := exec.Command(jgm, strings.Fields(view)...)
	cmd.Env = []string{"PATH=" + dir, "HOME=" + dir, dirVariable + "=" + dir}
	cmd.Stdout, cmd.Stderr = &r.lines, os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return r, fmt.Errorf("jgm %s: %w", view, err)
	}
	r.wall, r.cpu = time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	r.kib = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	return r, nil
}
