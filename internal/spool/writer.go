package spool

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/schema"
)

// SegmentBytes is the size past which a file continues in a new segment.
const SegmentBytes = 64 << 20

// pruneLimit bounds the file system calls that a job spends on others' markers.
const pruneLimit = 16

// NewWriterID returns a name that no other writer has.
func NewWriterID(host string) string {
	short, _, _ := strings.Cut(host, ".")
	return fmt.Sprintf("%s-%d-%s", schema.Escape(short), os.Getpid(), strings.ToLower(rand.Text()[:6]))
}

// Writer appends to the files of one writer of a run. Its calls wait for
// storage, and it is for one goroutine at a time.
type Writer struct {
	Root  string
	Run   schema.RunID
	ID    string
	Fsync bool // make each append durable

	files map[Signal]*segment
	mode  fs.FileMode // of files; 0 until the run's folder is made
}

type segment struct {
	number int
	size   int64 // 0 until the file holds a line
}

// Append adds whole lines to the signal's file, creating what is missing. It
// stores all of them or none, so after an error they can be offered again.
//
// The file is closed each time: only then does NFS show the data to other
// nodes, and report a full quota.
func (w *Writer) Append(signal Signal, lines []byte) error {
	if w.files == nil {
		w.files = map[Signal]*segment{Logs: {}, Metrics: {}, Traces: {}}
	}
	seg := w.files[signal]
	if seg.size >= SegmentBytes {
		*seg = segment{number: seg.number + 1}
	}
	f, err := w.open(signal, seg)
	if err == nil {
		err = w.write(f, seg, lines)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", w.Root, err)
	}
	return nil
}

func (w *Writer) write(f *os.File, seg *segment, lines []byte) error {
	_, err := f.Write(lines)
	if err == nil && w.Fsync {
		err = f.Sync()
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		seg.size += int64(len(lines))
		return nil
	}
	// Half a line must not run into the next one. Under ulimit -f, a new
	// segment is also the only way on.
	if os.Truncate(f.Name(), seg.size) != nil || errors.Is(err, unix.EFBIG) && seg.size > 0 {
		*seg = segment{number: seg.number + 1}
	}
	return err
}

func (w *Writer) open(signal Signal, seg *segment) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_APPEND | unix.O_NOFOLLOW
	path := func() string {
		return filepath.Join(RunDir(w.Root, w.Run), File{w.ID, seg.number, signal}.Name())
	}
	if seg.size > 0 {
		f, err := os.OpenFile(path(), flags, 0)
		if !errors.Is(err, fs.ErrNotExist) {
			return f, err
		}
		// The file was removed. Its name is not used again, as followers hold cursors into it.
		*seg, w.mode = segment{number: seg.number + 1}, 0
	}
	if w.mode == 0 {
		if err := w.prepare(); err != nil {
			return nil, err
		}
	}
	f, err := os.OpenFile(path(), flags|os.O_CREATE, w.mode)
	if errors.Is(err, fs.ErrNotExist) {
		w.mode = 0
	}
	if err == nil && w.mode&0o040 != 0 {
		_ = f.Chmod(w.mode) // past the umask; some file systems have no modes
	}
	return f, err
}

// prepare makes the run's folder and drops the marker.
func (w *Writer) prepare() error {
	if err := os.MkdirAll(w.Root, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(w.Root)
	if err != nil {
		return err
	}
	// A site's directory is setgid and readable by the collector's group.
	mode, mkdir := fs.FileMode(0o600), func(dir string) error { return os.MkdirAll(dir, 0o700) }
	if info.Mode()&fs.ModeSetgid != 0 && info.Mode()&0o050 == 0o050 {
		mode, mkdir = 0o640, mkdirForGroup
	}
	dir, recent := RunDir(w.Root, w.Run), filepath.Join(w.Root, RecentDir)
	_, err = os.Lstat(dir)
	first := err != nil
	if err := mkdir(dir); err != nil {
		return err
	}
	w.mode = mode
	// Without its marker a run is found later, by a sweep.
	if mkdir(recent) == nil {
		_ = os.WriteFile(filepath.Join(recent, MarkerName(w.Run, w.ID)), nil, mode)
	}
	if first {
		PruneMarkers(w.Root, time.Now(), pruneLimit)
	}
	return nil
}

// mkdirForGroup makes group-readable folders whatever the umask. chmod will not
// do, as it clears the setgid bit for a user outside the group; and the umask
// of the process is the job's. So a thread that ends here gets one of its own.
func mkdirForGroup(dir string) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Unshare(unix.CLONE_FS) == nil {
			unix.Umask(0o027)
		}
		done <- os.MkdirAll(dir, 0o750)
	}()
	return <-done
}
