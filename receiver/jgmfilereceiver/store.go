package jgmfilereceiver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/xextension/storage"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/watch"
	"github.com/jobgpumonitor/jgm/schema"
)

// tidyEvery is the time between searches for values that are of no more use.
const tidyEvery = 24 * time.Hour

// store is a follow.Store in a storage extension.
type store struct {
	// mu keeps a reader that wakes from a hung mount off a client that is closed.
	mu     sync.RWMutex
	client storage.Client
}

var errClosed = errors.New("the storage is closed")

func openStore(ctx context.Context, h component.Host, id, owner component.ID) (*store, error) {
	extension, ok := h.GetExtensions()[id].(storage.Extension)
	if !ok {
		return nil, errors.New("no storage extension of that name is listed under service::extensions")
	}
	client, err := extension.GetClient(ctx, component.KindReceiver, owner, "")
	if err != nil {
		return nil, fmt.Errorf("%w; if no other collector has it open it is damaged: empty its directory, and all files are sent again", err)
	}
	return &store{client: client}, nil
}

// keyText joins a key's parts with a byte that none can hold.
func keyText(k follow.Key) string {
	run := ""
	if k.Run != (schema.RunID{}) {
		run = k.Run.String()
	}
	return k.Kind + "\x00" + k.Dir + "\x00" + k.User + "\x00" + run
}

func parseKey(text string) (follow.Key, bool) {
	parts := strings.Split(text, "\x00")
	if len(parts) != 4 {
		return follow.Key{}, false
	}
	run, err := schema.ParseRunID(parts[3])
	return follow.Key{Kind: parts[0], Dir: parts[1], User: parts[2], Run: run}, err == nil
}

func (s *store) use(op func(storage.Client) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.client == nil {
		return errClosed
	}
	return op(s.client)
}

func (s *store) Get(ctx context.Context, key follow.Key) (value []byte, err error) {
	err = s.use(func(c storage.Client) error {
		value, err = c.Get(ctx, keyText(key))
		return err
	})
	return value, err
}

func (s *store) Put(ctx context.Context, values map[follow.Key][]byte) error {
	ops := make([]*storage.Operation, 0, len(values))
	for key, value := range values {
		if value == nil {
			ops = append(ops, storage.DeleteOperation(keyText(key)))
		} else {
			ops = append(ops, storage.SetOperation(keyText(key), value))
		}
	}
	return s.use(func(c storage.Client) error { return c.Batch(ctx, ops...) })
}

func (s *store) close(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	client := s.client
	s.client = nil
	return client.Close(ctx)
}

// tidy keeps the store in proportion to the runs that exist.
func (s *store) tidy(ctx context.Context, warn func(error)) {
	var missing map[follow.Key]bool
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(tidyEvery):
		}
		var err error
		if missing, err = s.prune(ctx, missing, time.Now()); err != nil && ctx.Err() == nil {
			warn(fmt.Errorf("cannot prune the storage: %w", err))
		}
	}
}

// prune deletes what the watcher has done with, and the cursors of runs that
// are missing now and were the last time too: a directory can vanish and return.
func (s *store) prune(ctx context.Context, missed map[follow.Key]bool, now time.Time) (missing map[follow.Key]bool, err error) {
	unwanted, runs := map[follow.Key][]byte{}, map[string][]follow.Key{}
	err = s.use(func(c storage.Client) error {
		walker, ok := c.(storage.Walker)
		if !ok {
			return nil
		}
		return walker.Walk(ctx, func(text string, value []byte) ([]*storage.Operation, error) {
			switch key, ok := parseKey(text); {
			case !ok:
			case key.Kind == watch.KindDerived && watch.Expired(value, now):
				unwanted[key] = nil
			case key.Kind == follow.KindCursors, key.Kind == follow.KindObserved:
				runs[key.Dir] = append(runs[key.Dir], key)
			}
			return nil, nil
		})
	})
	if err != nil {
		return missed, err
	}
	missing = map[follow.Key]bool{}
	for dir, keys := range runs {
		// An empty mount point says nothing of the runs.
		if _, err := os.Lstat(filepath.Join(dir, spool.RunsDir)); err != nil {
			continue
		}
		for _, key := range keys {
			if _, err := os.Lstat(spool.RunDir(dir, key.Run)); !errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if missing[key] = true; missed[key] {
				unwanted[key] = nil
			}
		}
	}
	return missing, s.Put(ctx, unwanted)
}
