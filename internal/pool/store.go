package pool

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// storeVersion is the version of every file that the pool stores.
const storeVersion = 1

type stored[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

// storeOnce creates a file with its whole content, or fails with fs.ErrExist.
// Of several processes that try, on one machine or across NFS, one succeeds.
func storeOnce[T any](path string, value T) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".new")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(json.NewEncoder(f).Encode(stored[T]{storeVersion, value}), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); err != nil {
		return err
	}
	// A name that a power cut takes back would let a job run twice. Some file
	// systems cannot sync a directory, and need not.
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync()
		d.Close()
	}
	return nil
}

func load[T any](path string) (T, error) {
	var s stored[T]
	text, err := os.ReadFile(path)
	if err != nil {
		return s.Value, err
	}
	if err := json.Unmarshal(text, &s); err != nil {
		return s.Value, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if s.Version != storeVersion {
		return s.Value, fmt.Errorf("%s has version %d, which this jgm cannot read", path, s.Version)
	}
	return s.Value, nil
}
