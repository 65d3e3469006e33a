package state

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/schema"
)

func TestStoreKeepsEachKeyApart(t *testing.T) {
	store, long := Store{In(t.TempDir(), "watch")}, strings.Repeat("é", 80)
	values := map[follow.Key][]byte{}
	for i, key := range []follow.Key{
		{Kind: "a"}, {Kind: "b"}, {Kind: "a", User: "all"}, {Kind: "a", Run: schema.RunID{Cluster: "..", Job: "../1"}},
		{Kind: "a", Run: schema.RunID{Cluster: long, Job: long}}, {Kind: "a", Run: schema.RunID{Cluster: long, Job: long, Restart: 1}},
	} {
		values[key] = []byte{byte(i)}
	}
	require.NoError(t, store.Put(t.Context(), values))
	for key, want := range values {
		got, err := store.Get(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		require.NoError(t, store.Put(t.Context(), map[follow.Key][]byte{key: nil}))
		got, err = store.Get(t.Context(), key)
		require.NoError(t, err)
		assert.Nil(t, got)
	}
}

func TestAMissingRootIsNotMade(t *testing.T) {
	root := filepath.Join(t.TempDir(), "unmounted")
	assert.ErrorIs(t, In(root, "forward").Set(t.Context(), "a", nil), fs.ErrNotExist)
	assert.NoDirExists(t, root)
}

func newLease(t *testing.T, life time.Duration) Lease {
	return Lease{Path: In(t.TempDir(), "agent").Path("lease"), Life: life}
}

func leave(t testing.TB, l Lease, h Holder, age time.Duration) {
	text, err := json.Marshal(h)
	require.NoError(t, err)
	require.NoError(t, create(l.Path, text))
	require.NoError(t, os.Chtimes(l.Path, time.Time{}, time.Now().Add(-age)))
}

func TestWhoKeepsALease(t *testing.T) {
	remote, alive := Holder{Token: "t", Host: "n1", PID: 1 << 30, Space: "elsewhere"}, self()
	alive.Token = "t"
	released := alive
	parent, err := statOf(os.Getppid())
	require.NoError(t, err)
	alive.PID, alive.Started = parent.PID, parent.Starttime
	gone, reused := alive, alive
	gone.PID = 1 << 30
	reused.Started++
	for name, row := range map[string]struct {
		holder Holder
		age    time.Duration
		held   bool
	}{
		"another node's, fresh":      {remote, time.Minute, true},
		"another node's, lapsed":     {remote, 2 * time.Hour, false},
		"stamped in the far future":  {remote, -2 * time.Hour, false},
		"a living process's":         {alive, 0, true},
		"a dead process's":           {gone, 0, false},
		"a pid that was given again": {reused, 0, false},
		"our own, released":          {released, 0, false},
		"never written":              {Holder{}, time.Minute, false},
	} {
		l := newLease(t, time.Hour)
		leave(t, l, row.holder, row.age)
		_, held := l.Holder()
		assert.Equal(t, row.held, held, name)
		_, release, err := l.Take(t.Context(), "test")
		if row.held {
			assert.ErrorAs(t, err, new(*HeldError), name)
			continue
		}
		require.NoError(t, err, name)
		release()
		assert.NoFileExists(t, l.Path)
	}
}

func TestATakerThatWasKilledHalfWayIsOutwaited(t *testing.T) {
	l := newLease(t, time.Hour)
	require.NoError(t, create(l.Path, nil))
	leave(t, Lease{Path: l.Path + "~00000000"}, Holder{Token: "bidder"}, 2*time.Hour)
	_, release, err := l.Take(t.Context(), "test")
	require.NoError(t, err)
	release()
}

func TestOneOfManyTakesALapsedLease(t *testing.T) {
	for range 20 {
		l := newLease(t, time.Hour)
		leave(t, l, Holder{Token: "t"}, 2*time.Hour)
		var winners atomic.Int64
		var wg sync.WaitGroup
		for range 32 {
			wg.Go(func() {
				if _, release, err := l.Take(t.Context(), "test"); err == nil {
					winners.Add(1)
					t.Cleanup(release)
				}
			})
		}
		wg.Wait()
		require.EqualValues(t, 1, winners.Load())
	}
}

func TestHolderRenewsAndLearnsOfALoss(t *testing.T) {
	l := newLease(t, 4*time.Second)
	held, release, err := l.Take(t.Context(), "test")
	require.NoError(t, err)
	first, _ := l.Holder()
	require.Eventually(t, func() bool { h, _ := l.Holder(); return h.Renewed.After(first.Renewed) }, time.Minute, 10*time.Millisecond)
	require.NoError(t, os.Remove(l.Path))
	leave(t, l, Holder{Token: "rival"}, 0)
	<-held.Done()
	assert.ErrorIs(t, context.Cause(held), ErrLost)
	release()
	assert.FileExists(t, l.Path)
}

func FuzzLease(f *testing.F) {
	f.Add([]byte(`{"token":"a","pid":-1,"space":"b"}`))
	l := Lease{Path: filepath.Join(f.TempDir(), "lease"), Life: time.Minute}
	f.Fuzz(func(t *testing.T, text []byte) {
		require.NoError(t, errors.Join(os.WriteFile(l.Path, text, 0o600), os.Chtimes(l.Path, time.Time{}, time.Unix(1, 0))))
		_, release, err := l.Take(t.Context(), "test")
		require.NoError(t, err)
		release()
	})
}
