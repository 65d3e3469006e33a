package spool

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/schema"
)

// MaxReadLineBytes is the longest line that readers take. It is more than jgm
// writes, since other programs' files are welcome in a run.
const MaxReadLineBytes = 4 << 20

// ListRuns returns the runs in a directory, in no set order. A directory that
// does not exist has none, and folders that cannot be read are passed over.
func ListRuns(root string) ([]schema.RunID, error) {
	top := filepath.Join(root, RunsDir)
	clusters, err := folders(top)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var runs []schema.RunID
	for _, cluster := range clusters {
		jobs, _ := folders(filepath.Join(top, cluster))
		for _, job := range jobs {
			restarts, _ := folders(filepath.Join(top, cluster, job))
			for _, restart := range restarts {
				if run, err := schema.ParseRunID(cluster + "/" + job + "/" + restart); err == nil {
					runs = append(runs, run)
				}
			}
		}
	}
	return runs, nil
}

func folders(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// ListFiles returns the regular files of a run's folder, by writer, signal and segment.
func ListFiles(dir string) ([]File, error) {
	entries, err := os.ReadDir(dir)
	var files []File
	for _, entry := range entries {
		if file, ok := ParseFile(entry.Name()); ok && entry.Type().IsRegular() {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b File) int {
		return cmp.Or(cmp.Compare(a.Writer, b.Writer), cmp.Compare(a.Signal, b.Signal), cmp.Compare(a.Segment, b.Segment))
	})
	return files, err
}

// A listing opens tens of thousands of small files.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 64<<10) }}

// ReadLines calls line with each whole line of a file from offset on, and
// returns the offset after the last one. A line is valid only during the call.
// Blank lines and those over MaxReadLineBytes are passed over, and a BOM, a CR
// and the NULs of a hole before a line are taken off.
//
// A last line without a newline is given too when it ends in a brace, as in a
// file made by hand, but the offset stays before it: it may be torn.
func ReadLines(path string, offset int64, line func([]byte)) (int64, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return offset, err
	}
	defer f.Close()
	if _, err := f.Seek(offset, io.SeekStart); err != nil {
		return offset, err
	}
	r := readers.Get().(*bufio.Reader)
	defer readers.Put(r)
	r.Reset(f)
	var long []byte
	for length := 0; ; {
		part, err := r.ReadSlice('\n')
		if length += len(part); length > MaxReadLineBytes {
			part, long = nil, long[:0]
		}
		if len(long) > 0 || errors.Is(err, bufio.ErrBufferFull) {
			long = append(long, part...)
			part = long
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if bytes.IndexByte(part, 0) >= 0 { // many times faster than a search from the end
			part = part[bytes.LastIndexByte(part, 0)+1:]
		}
		part = bytes.TrimSpace(bytes.TrimPrefix(part, []byte("\ufeff")))
		if len(part) > 0 && (err == nil || part[len(part)-1] == '}') {
			line(part)
		}
		if errors.Is(err, io.EOF) {
			return offset, nil
		}
		if err != nil {
			return offset, err
		}
		offset, length, long = offset+int64(length), 0, long[:0]
	}
}
