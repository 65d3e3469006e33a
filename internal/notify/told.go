package notify

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"
)

const (
	pageFacts = 2000
	maxPages  = 250
	// Facts outlive the longest jobs, and are gone before job ids come round again.
	factLife = 30 * 24 * time.Hour
)

// fingerprint stands for a list of texts.
type fingerprint uint64

func hash(parts ...string) fingerprint {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fingerprint(binary.BigEndian.Uint64(sum[:]))
}

func (f fingerprint) String() string { return fmt.Sprintf("%016x", uint64(f)) }

// told remembers what has been told. The newest facts are saved with the
// outbox, in one step; older ones lie in pages that are written once, so that a
// save does not grow with history.
type told struct {
	Open   []byte    `json:"open"`
	Opened time.Time `json:"opened,omitzero"`
	Pages  []page    `json:"pages"`
	Next   int       `json:"next"`

	index map[fingerprint]struct{}
}

type page struct {
	Number int       `json:"number"`
	Closed time.Time `json:"closed"`

	facts []byte
}

func (p page) key() string { return fmt.Sprintf("told-%d", p.Number) }

func (t *told) has(fact ...string) bool {
	_, ok := t.index[hash(fact...)]
	return ok
}

func (t *told) add(now time.Time, fact ...string) {
	if len(t.Open) == 0 {
		t.Opened = now
	}
	t.Open = binary.BigEndian.AppendUint64(t.Open, uint64(hash(fact...)))
	t.remember(t.Open[len(t.Open)-8:])
}

func (t *told) remember(facts []byte) {
	if t.index == nil {
		t.index = map[fingerprint]struct{}{}
	}
	for ; len(facts) >= 8; facts = facts[8:] {
		t.index[fingerprint(binary.BigEndian.Uint64(facts))] = struct{}{}
	}
}

func (t *told) load(ctx context.Context, store Store) (err error) {
	t.remember(t.Open)
	for i := range t.Pages {
		if t.Pages[i].facts, err = store.Get(ctx, t.Pages[i].key()); err != nil {
			return err
		}
		t.remember(t.Pages[i].facts)
	}
	return nil
}

// turn closes the open page when it is full or a day old, and forgets old pages.
func (t *told) turn(ctx context.Context, store Store, now time.Time) error {
	if len(t.Open) >= 8*pageFacts || len(t.Open) > 0 && now.Sub(t.Opened) > 24*time.Hour {
		p := page{t.Next, now, t.Open}
		if err := store.Set(ctx, p.key(), p.facts); err != nil {
			return err
		}
		t.Pages, t.Open, t.Next = append(t.Pages, p), nil, t.Next+1
	}
	for len(t.Pages) > maxPages || len(t.Pages) > 0 && now.Sub(t.Pages[0].Closed) > factLife {
		if err := store.Delete(ctx, t.Pages[0].key()); err != nil {
			return err
		}
		for facts := t.Pages[0].facts; len(facts) >= 8; facts = facts[8:] {
			delete(t.index, fingerprint(binary.BigEndian.Uint64(facts)))
		}
		t.Pages = t.Pages[1:]
	}
	return nil
}
