package follow

import (
	"errors"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// disk makes and counts every call to the file system. It works on bare
// descriptors, since os.File spends several more calls on each open.
type disk struct {
	calls atomic.Int64
	// stepwise is set where openat2 is missing: before Linux 5.6, and under some seccomp filters.
	stepwise atomic.Bool
}

const (
	asDirectory = unix.O_RDONLY | unix.O_DIRECTORY
	asPath      = unix.O_PATH | unix.O_DIRECTORY
	// O_NONBLOCK, or a file swapped for a FIFO would never open.
	asFile = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_NOFOLLOW
)

// call repeats op when a signal cuts it short, which FUSE and CIFS let happen.
func (d *disk) call(op func() error) error {
	for {
		d.calls.Add(1)
		if err := op(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (d *disk) open(dir int, path string, flags int) (fd int, err error) {
	err = d.call(func() error {
		fd, err = unix.Openat(dir, path, flags|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
}

// beneath opens a directory below dir, refusing a link anywhere on the way.
func (d *disk) beneath(dir int, path string, flags int) (fd int, err error) {
	if !d.stepwise.Load() {
		how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
		err = d.call(func() error {
			fd, err = unix.Openat2(dir, path, &how)
			return err
		})
		if !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) {
			return fd, err
		}
		d.stepwise.Store(true)
	}
	first, rest, more := strings.Cut(path, "/")
	if !more {
		return d.open(dir, first, flags|unix.O_NOFOLLOW)
	}
	next, err := d.open(dir, first, asPath|unix.O_NOFOLLOW)
	if err != nil {
		return -1, err
	}
	defer d.close(next)
	return d.beneath(next, rest, flags)
}

func (d *disk) close(fd int) {
	d.calls.Add(1)
	_ = unix.Close(fd) // Nothing was written, so nothing can be lost.
}

func (d *disk) stat(fd int) (st unix.Stat_t, err error) {
	err = d.call(func() error { return unix.Fstat(fd, &st) })
	return st, err
}

func (d *disk) statAt(dir int, name string) (st unix.Stat_t, err error) {
	err = d.call(func() error { return unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return st, err
}

// readAt fills buf, or as much of it as the file has.
func (d *disk) readAt(fd int, buf []byte, offset int64) ([]byte, error) {
	filled := 0
	for filled < len(buf) {
		var n int
		err := d.call(func() (err error) {
			n, err = unix.Pread(fd, buf[filled:], offset+int64(filled))
			return err
		})
		if err != nil {
			return nil, err
		}
		if n == 0 {
			break
		}
		filled += n
	}
	return buf[:filled], nil
}

var direntBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (d *disk) names(dir int) ([]string, error) {
	buf := direntBuffers.Get().(*[32 << 10]byte)
	defer direntBuffers.Put(buf)
	var names []string
	for {
		var n int
		err := d.call(func() (err error) {
			n, err = unix.ReadDirent(dir, buf[:])
			return err
		})
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// list returns the names in a directory below dir. With a stamp, it returns
// them only if they may have changed since the last time.
func (d *disk) list(dir int, path string, last *stamp) (names []string, listed bool, err error) {
	fd, err := d.beneath(dir, path, asDirectory)
	if err != nil {
		return nil, false, err
	}
	defer d.close(fd)
	if last == nil {
		last = new(stamp)
	} else if st, err := d.stat(fd); err != nil || !last.renew(&st) {
		return nil, false, err
	}
	if names, err = d.names(fd); err != nil {
		*last = stamp{}
	}
	return names, err == nil, err
}

// stamp tells whether a directory has changed. Lustre and others keep times in
// whole seconds, so a listing is trusted only if it was made more than a second
// after the directory's time was first seen.
type stamp struct {
	mtime, ctime unix.Timespec
	inode        uint64
	since        time.Time
	trusted      bool
}

func (s *stamp) renew(st *unix.Stat_t) (changed bool) {
	if s.since.IsZero() || s.mtime != st.Mtim || s.ctime != st.Ctim || s.inode != st.Ino {
		*s = stamp{mtime: st.Mtim, ctime: st.Ctim, inode: st.Ino, since: time.Now()}
		return true
	}
	changed = !s.trusted
	s.trusted = s.trusted || time.Since(s.since) > 1100*time.Millisecond
	return changed
}

func regular(st *unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFREG }

// absent reports whether err means that nothing of the right kind is there.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
