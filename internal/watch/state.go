package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/schema"
)

// The kinds of value that a watcher stores.
const (
	// KindIndex has one value, about no run.
	KindIndex = "watch"
	// KindDerived has a value for each run, with what has been said of it. See Expired.
	KindDerived = "derived"
)

const stateVersion = 1

const (
	// lookBack is how long before a first start a run may have ended and still get its verdict and trace.
	lookBack = 24 * time.Hour
	// memory is how long it is remembered what was said of a run. Nothing is said of an older one.
	memory = 30 * 24 * time.Hour
)

// index is what a watcher stores apart from runs.
type index struct {
	Version int `json:"version"`
	// Since is the first start. What happened before it is no news.
	Since time.Time `json:"since"`
	// Watermark is when accounting last answered.
	Watermark time.Time `json:"watermark"`
	// Open lists by user the runs whose jobs there is more to say of.
	Open map[string][]string `json:"open,omitempty"`

	dirty bool
}

// said is what a watcher stores of a run.
type said struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// Job is the scheduler's last word, and State the digest of it that was last reported.
	Job   *sched.Job `json:"job,omitempty"`
	State string     `json:"state,omitempty"`
	// Repeats counts how often each digest was reported, as a job can return to a state.
	Repeats map[string]int `json:"repeats,omitempty"`
	// Alive tells that the job was seen before it ended.
	Alive bool `json:"alive,omitempty"`
	// Waited is the last reason that the job was given for waiting.
	Waited string `json:"waited,omitempty"`
	// Gone is when the job was first found to have ended or left the queue.
	Gone time.Time `json:"gone,omitzero"`
	// Sent holds the uids of alerts and verdicts.
	Sent []string `json:"sent,omitempty"`
	// Closed tells that the trace is complete, and Done that the scheduler will say no more.
	Closed bool `json:"closed,omitempty"`
	Done   bool `json:"done,omitempty"`
	// Wrapped tells that the run has a wrapped command.
	Wrapped bool `json:"wrapped,omitempty"`
	// Tailed is how far each output file was read.
	Tailed map[string]int64 `json:"tailed,omitempty"`
}

// Expired reports whether a value of KindDerived is of no more use.
func Expired(value []byte, now time.Time) bool {
	var s said
	return json.Unmarshal(value, &s) != nil || (s.Closed || s.Done) && now.Sub(s.Time) > memory
}

func (k runKey) stored() follow.Key {
	return follow.Key{Kind: KindDerived, User: k.user, Run: k.id}
}

// decode leaves v zero for a value that is missing or damaged.
func decode[T any](w *Watcher, value []byte, what string) (v T) {
	if value == nil {
		return v
	}
	var head struct{ Version int }
	err := json.Unmarshal(value, &head)
	if err == nil && head.Version != stateVersion {
		err = fmt.Errorf("its version is %d, not %d", head.Version, stateVersion)
	} else if err == nil {
		err = json.Unmarshal(value, &v)
	}
	if err != nil {
		w.cfg.Follow.Warn(fmt.Errorf("the stored state of %s is damaged, and is begun afresh: %w", what, err))
		return *new(T)
	}
	return v
}

// restore takes up the jobs that were open when the last watcher stopped.
func (w *Watcher) restore(ctx context.Context) error {
	value, err := w.cfg.Follow.Store.Get(ctx, follow.Key{Kind: KindIndex})
	if err != nil {
		return fmt.Errorf("cannot load the watcher's state: %w", err)
	}
	if w.index = decode[index](w, value, "the watcher"); w.index.Since.IsZero() {
		now := time.Now()
		w.index = index{Version: stateVersion, Since: now, Watermark: now, dirty: true}
	}
	for user, ids := range w.index.Open {
		for _, text := range ids {
			if id, err := schema.ParseRunID(text); err == nil {
				r, err := w.load(ctx, runKey{user, id})
				if err != nil {
					return err
				}
				w.runs[r.key] = r
			}
		}
	}
	w.index.Open = nil
	w.saveIndex(ctx)
	return nil
}

// load returns a run as the store knows it.
func (w *Watcher) load(ctx context.Context, key runKey) (*run, error) {
	value, err := w.cfg.Follow.Store.Get(ctx, key.stored())
	if err != nil {
		return nil, fmt.Errorf("cannot load the state of %s: %w", key.id, err)
	}
	r := &run{w: w, key: key, born: time.Now(), said: decode[said](w, value, key.id.String())}
	r.Version = stateVersion
	return r, nil
}

func (w *Watcher) saveIndex(ctx context.Context) {
	if !w.index.dirty {
		return
	}
	saved := w.index
	saved.Open = map[string][]string{}
	for _, r := range w.snapshot() {
		r.mu.Lock()
		if r.Job != nil && !r.Done {
			saved.Open[r.key.user] = append(saved.Open[r.key.user], r.key.id.String())
		}
		r.mu.Unlock()
	}
	for _, ids := range saved.Open {
		slices.Sort(ids)
	}
	value, err := json.Marshal(saved)
	if err == nil {
		err = w.cfg.Follow.Store.Put(ctx, map[follow.Key][]byte{{Kind: KindIndex}: value})
	}
	if w.index.dirty = err != nil; err != nil {
		w.warn(fmt.Errorf("cannot store the watcher's state: %w", err))
	}
}
