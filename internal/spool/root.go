// Package spool is the directory that runs are written to: its paths, and
// appending to and reading its files.
//
//	runs/<cluster>/<job>/<restart>/<writer>[.<segment>].<signal>.jsonl
//	recent/<escaped run id>+<writer>
package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/schema"
)

// The two folders of the directory.
const (
	RunsDir   = "runs"
	RecentDir = "recent"
)

// Root returns the directory: $JGM_DIR, else ~/.jobgpumonitor, else, where
// there is no home that can be written to, ./.jgm. It may wait for storage.
func Root() string {
	home, _ := os.UserHomeDir()
	dir := os.Getenv("JGM_DIR")
	if rest, ok := strings.CutPrefix(dir, "~/"); ok && home != "" {
		dir = filepath.Join(home, rest) // a quoted ~ gets past the shell
	}
	if dir == "" {
		dir = ".jgm"
		if personal := filepath.Join(home, ".jobgpumonitor"); home != "" && canWrite(personal) {
			dir = personal
		}
	}
	if abs, err := filepath.Abs(dir); err == nil {
		return abs
	}
	return dir
}

func canWrite(dir string) bool {
	err := unix.Access(dir, unix.W_OK)
	if errors.Is(err, fs.ErrNotExist) {
		err = unix.Access(filepath.Dir(dir), unix.W_OK)
	}
	return err == nil
}

// RunDir returns the folder of a run.
func RunDir(root string, run schema.RunID) string {
	return filepath.Join(root, RunsDir, run.String())
}

// Signal is one of OTLP's three kinds of data.
type Signal string

// The signals, as they stand in file names.
const (
	Logs    Signal = "logs"
	Metrics Signal = "metrics"
	Traces  Signal = "traces"
)

// File is a file of a run, as its name describes it.
type File struct {
	Writer  string
	Segment int // 0 for a writer's first file of the signal
	Signal  Signal
}

// Name returns the file's name.
func (f File) Name() string {
	if f.Segment == 0 {
		return f.Writer + "." + string(f.Signal) + ".jsonl"
	}
	return f.Writer + "." + strconv.Itoa(f.Segment) + "." + string(f.Signal) + ".jsonl"
}

// ParseFile reads a file's name, and reports whether it is one of a run's.
// File.Name gives the same name back.
func ParseFile(name string) (File, bool) {
	for _, signal := range []Signal{Logs, Metrics, Traces} {
		writer, ok := strings.CutSuffix(name, "."+string(signal)+".jsonl")
		if !ok || writer == "" || writer[0] == '.' {
			continue
		}
		if dot := strings.LastIndexByte(writer, '.'); dot > 0 {
			if n, err := strconv.Atoi(writer[dot+1:]); err == nil && n > 0 && strconv.Itoa(n) == writer[dot+1:] {
				return File{writer[:dot], n, signal}, true
			}
		}
		return File{Writer: writer, Signal: signal}, true
	}
	return File{}, false
}
