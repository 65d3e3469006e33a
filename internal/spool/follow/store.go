package follow

import (
	"context"
	"sync"

	"github.com/jobgpumonitor/jgm/schema"
)

// Key names one stored value. A store that serves one directory may ignore Dir and User.
type Key struct {
	// Kind is a plain word, such as KindCursors.
	Kind string
	// Dir is the directory that the value is about, or empty.
	Dir string
	// User is whom the value is about, or empty.
	User string
	// Run is zero for a value that is about no one run.
	Run schema.RunID
}

// The kinds of value that a follower stores, one per run.
const (
	// KindCursors says how far the sink has the run's files.
	KindCursors = "cursors"
	// KindObserved says the same of a run that is read for its observer alone.
	KindObserved = "observed"
)

// Store keeps small values across restarts. It must be safe for concurrent use.
type Store interface {
	// Get returns nil for a key that has no value.
	Get(ctx context.Context, key Key) ([]byte, error)
	// Put stores values, each whole or not at all. A nil value deletes its key.
	Put(ctx context.Context, values map[Key][]byte) error
}

// Memory is a Store that lasts as long as the process. Its zero value is ready.
type Memory struct{ values sync.Map }

// Get implements Store.
func (m *Memory) Get(_ context.Context, key Key) ([]byte, error) {
	v, _ := m.values.Load(key)
	value, _ := v.([]byte)
	return value, nil
}

// Put implements Store.
func (m *Memory) Put(_ context.Context, values map[Key][]byte) error {
	for key, value := range values {
		if value == nil {
			m.values.Delete(key)
		} else {
			m.values.Store(key, value)
		}
	}
	return nil
}
