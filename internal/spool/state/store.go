// Package state keeps what one user's shippers and watchers remember, as files
// beside the runs, so that every node sees it. Leases say who may change it.
//
//	state/forward/<destination>/cursors/<escaped run id>
//	state/forward/<destination>/leases/<escaped run id>
//	state/watch/<whose jobs>/<kind>/<escaped run id>
//	state/notify/, state/agent/
package state

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/schema"
)

// Dir is a folder of small files, each replaced in one step. Only the holder of
// a lease may write to it.
type Dir string

// In returns a folder below root's state.
func In(root string, parts ...string) Dir { return Dir(filepath.Join(root, "state")).Sub(parts...) }

// Sub returns a folder below d.
func (d Dir) Sub(parts ...string) Dir { return Dir(d.Path(parts...)) }

// Path returns a path below d.
func (d Dir) Path(parts ...string) string {
	return filepath.Join(append([]string{string(d)}, parts...)...)
}

// Get returns a file's content, or nil if there is no such file.
func (d Dir) Get(_ context.Context, name string) ([]byte, error) {
	data, err := os.ReadFile(d.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Set replaces a file. It does not sync: NFS does that on close, and elsewhere
// a power cut costs repeats, never a loss. The draft's name is fixed, so that
// kills leave no litter.
func (d Dir) Set(_ context.Context, name string, value []byte) error {
	draft := d.Path(name + "~")
	err := inFolder(draft, func() error { return os.WriteFile(draft, value, 0o600) })
	if err != nil {
		return err
	}
	return os.Rename(draft, d.Path(name))
}

// Delete removes a file, if it is there.
func (d Dir) Delete(_ context.Context, name string) error {
	if err := os.Remove(d.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// inFolder runs create, and makes the folders of path if that lacks them. It
// never makes the root: an empty one in place of a mount that has gone would
// hide every cursor.
func inFolder(path string, create func() error) error {
	err := create()
	if dir := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && filepath.Base(path) != "state" && dir != path {
		if err = inFolder(dir, func() error { return os.Mkdir(dir, 0o700) }); err == nil || errors.Is(err, fs.ErrExist) {
			err = create()
		}
	}
	return err
}

// RunName returns the name of the files that are about a run.
func RunName(run schema.RunID) string { return fileName(run.String()) }

// ParseRunName returns the run that a file, or a draft of one, is about. It
// cannot for an id so long that its name is a hash.
func ParseRunName(name string) (schema.RunID, bool) {
	name, _, _ = strings.Cut(name, "~")
	text, _ := url.PathUnescape(name)
	run, err := schema.ParseRunID(text)
	return run, err == nil && RunName(run) == name
}

func fileName(text string) string {
	const longest = 180 // leaves room for the endings of drafts and leases
	name := schema.Escape(text)
	if len(name) <= longest {
		return name
	}
	sum := sha256.Sum256([]byte(text))
	return name[:longest-33] + "+" + hex.EncodeToString(sum[:16])
}

// Store is a follow.Store for one directory of runs, with a file for each value.
type Store struct{ Dir Dir }

func (s Store) place(key follow.Key) (Dir, string) {
	switch dir := s.Dir.Sub(key.Kind); {
	case key.Run != schema.RunID{}:
		return dir, RunName(key.Run)
	case key.User != "":
		return dir, "user+" + fileName(key.User)
	default:
		return dir, "all"
	}
}

// Get implements follow.Store.
func (s Store) Get(ctx context.Context, key follow.Key) ([]byte, error) {
	dir, name := s.place(key)
	return dir.Get(ctx, name)
}

// Put implements follow.Store.
func (s Store) Put(ctx context.Context, values map[follow.Key][]byte) (err error) {
	for key, value := range values {
		if dir, name := s.place(key); value == nil {
			err = dir.Delete(ctx, name)
		} else {
			err = dir.Set(ctx, name, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
