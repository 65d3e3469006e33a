package jgmfilereceiver

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/watch"
	"github.com/jobgpumonitor/jgm/schema"
)

var storageID = component.MustNewID("file_storage")

// memoryHost is a host, its storage extension and that extension's client in one.
type memoryHost struct {
	component.StartFunc
	component.ShutdownFunc
	storage.Client
	values sync.Map
}

func (h *memoryHost) GetExtensions() map[component.ID]component.Component {
	return map[component.ID]component.Component{storageID: h}
}

func (h *memoryHost) GetClient(context.Context, component.Kind, component.ID, string) (storage.Client, error) {
	return h, nil
}

func (h *memoryHost) Close(context.Context) error { return nil }

func (h *memoryHost) Get(_ context.Context, key string) ([]byte, error) {
	found, _ := h.values.Load(key)
	value, _ := found.([]byte)
	return value, nil
}

func (h *memoryHost) Batch(_ context.Context, ops ...*storage.Operation) error {
	for _, op := range ops {
		if op.Type == storage.Delete {
			h.values.Delete(op.Key)
		} else {
			h.values.Store(op.Key, op.Value)
		}
	}
	return nil
}

func (h *memoryHost) Walk(_ context.Context, fn storage.WalkFunc) (err error) {
	h.values.Range(func(key, value any) bool {
		_, err = fn(key.(string), value.([]byte))
		return err == nil
	})
	return err
}

func TestTheStoreKeepsOnlyWhatIsOfUse(t *testing.T) {
	dir, unmounted, now := t.TempDir(), t.TempDir(), time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	key := func(kind, dir, job string) follow.Key {
		return follow.Key{Kind: kind, Dir: dir, Run: schema.RunID{Cluster: "c", Job: job}}
	}
	present, removed := key(follow.KindCursors, dir, "1"), key(follow.KindCursors, dir, "2")
	away, index := key(follow.KindCursors, unmounted, "3"), follow.Key{Kind: watch.KindIndex}
	recent, old := key(watch.KindDerived, "", "4"), key(watch.KindDerived, "", "5")
	require.NoError(t, os.MkdirAll(spool.RunDir(dir, present.Run), 0o700))
	values := map[follow.Key][]byte{
		present: []byte("{}"), removed: []byte("{}"), away: []byte("{}"), index: []byte("{}"),
		recent: []byte(`{"time":"2026-05-30T00:00:00Z","done":true}`), old: []byte(`{"time":"2026-01-01T00:00:00Z","done":true}`),
	}
	s, err := openStore(t.Context(), new(memoryHost), storageID, storageID)
	require.NoError(t, err)
	require.NoError(t, s.Put(t.Context(), values))

	var missing map[follow.Key]bool
	for _, gone := range []follow.Key{old, removed} {
		missing, err = s.prune(t.Context(), missing, now)
		require.NoError(t, err)
		values[gone] = nil
		for key, want := range values {
			got, err := s.Get(t.Context(), key)
			require.NoError(t, err)
			assert.Equal(t, want, got, key)
		}
	}

	require.NoError(t, s.close(t.Context()))
	assert.ErrorIs(t, s.Put(t.Context(), values), errClosed)
}
