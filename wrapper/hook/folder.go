package hook

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/wrapper/python"
)

// folderPatience is how long a command waits for a place that may be on shared storage.
const folderPatience = time.Second

// folder is the user's private directory on this node, jgm-<uid>. It holds a
// socket for each running command, and one copy of the Python package for all
// of them. That copy stays: it keeps its bytecode, and a Python that outlives
// its wrapper can go on importing from it.
type folder struct {
	python   string
	socket   string
	listener int
	close    func()
}

// openFolder prefers places that are local by convention. TMPDIR often is not.
func openFolder(getenv func(string) string) (*folder, error) {
	places := []string{getenv("JGM_TMPDIR"), "/tmp", "/dev/shm", getenv("TMPDIR"), getenv("JGM_DIR")}
	var reasons []string
	for _, place := range places {
		if place == "" {
			continue
		}
		f, err := openFolderWithin(place, folderPatience)
		if err == nil {
			return f, nil
		}
		reasons = append(reasons, err.Error())
	}
	return nil, fmt.Errorf("no place for the socket that Python reports on (%s); set JGM_TMPDIR", strings.Join(reasons, "; "))
}

func openFolderWithin(place string, patience time.Duration) (*folder, error) {
	var (
		f    *folder
		err  error
		done = make(chan struct{})
	)
	go func() {
		defer close(done)
		f, err = openFolderIn(place)
	}()
	select {
	case <-done:
		return f, err
	case <-time.After(patience):
		go func() {
			if <-done; err == nil {
				f.close()
			}
		}()
		return nil, fmt.Errorf("%s does not answer", place)
	}
}

func openFolderIn(place string) (*folder, error) {
	path, err := filepath.Abs(filepath.Join(place, fmt.Sprintf("jgm-%d", os.Geteuid())))
	if err != nil {
		return nil, err
	}
	if strings.Contains(path, ":") {
		return nil, fmt.Errorf("%s cannot go on PYTHONPATH", path)
	}
	dir, err := openPrivate(path)
	if err != nil {
		return nil, err
	}
	// systemd-tmpfiles leaves a locked directory alone, however old its files are.
	_ = unix.Flock(dir, unix.LOCK_SH|unix.LOCK_NB)

	// Nodes that share the folder cannot tell whether each other's sockets are alive.
	host, _ := os.Hostname()
	ours := filepath.Join(path, fmt.Sprintf("%08x-", crc32.ChecksumIEEE([]byte(host))))
	f := &folder{socket: fmt.Sprintf("%s%08x", ours, rand.Uint32())}
	if f.python, err = unpack(path); err == nil {
		f.listener, err = listen(f.socket)
	}
	if err != nil {
		unix.Close(dir)
		return nil, err
	}
	f.close = sync.OnceFunc(func() {
		unix.Close(f.listener)
		os.Remove(f.socket)
		unix.Close(dir)
	})
	go sweep(ours)
	return f, nil
}

// openPrivate opens a directory that only we can write to. Code is run from it.
func openPrivate(path string) (int, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return 0, err
	}
	dir, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&0o077 != 0 {
		unix.Close(dir)
		return 0, fmt.Errorf("%s is not private", path)
	}
	return dir, nil
}

// unpack sees to it that a directory named after the package's contents has
// them. Cleaners of /tmp remove single files, so each is checked.
func unpack(folder string) (string, error) {
	files := map[string][]byte{}
	sum := crc32.NewIEEE()
	err := fs.WalkDir(python.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = python.Files.ReadFile(name)
			sum.Write(files[name])
		}
		return err
	})
	if err != nil {
		return "", err
	}
	dir := filepath.Join(folder, fmt.Sprintf("python-%08x", sum.Sum32()))
	for name, want := range files {
		path := filepath.Join(dir, name)
		if got, err := os.ReadFile(path); err == nil && bytes.Equal(got, want) {
			continue
		}
		if err := replaceFile(path, want); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// replaceFile is atomic for the ranks that start together. It does not sync,
// which would make the command wait for the disk.
func replaceFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft := fmt.Sprintf("%s.%x", path, rand.Uint64())
	defer os.Remove(draft)
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func listen(path string) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	if err = unix.Bind(fd, &unix.SockaddrUnix{Name: path}); err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return 0, &fs.PathError{Op: "listen on", Path: path, Err: err}
	}
	return fd, nil
}

// sweep removes the sockets of killed wrappers, among those whose paths begin with prefix.
func sweep(prefix string) {
	dir, start := filepath.Split(prefix)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), start) {
			continue
		}
		// A young one may be about to listen.
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Hour {
			continue
		}
		conn, err := dial(dir + entry.Name())
		if err == nil {
			conn.Close()
		} else if errors.Is(err, unix.ECONNREFUSED) {
			os.Remove(dir + entry.Name())
		}
	}
}
