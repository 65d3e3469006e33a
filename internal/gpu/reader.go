package gpu

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNoDriver means that the machine has no GPU driver to ask.
var ErrNoDriver = errors.New("no NVIDIA or AMD GPU driver is loaded")

// errStuck means that a program has been killed but has not gone, as happens
// inside a hung driver. Another one would only join it.
var errStuck = errors.New("still stuck in the driver after being killed")

// A source is one way to read cards. After an error that is not its
// context's, the next read starts afresh.
type source interface {
	name() string
	read(ctx context.Context, q Query) ([]Card, error)
	close()
}

// Reader reads a machine's cards again and again, through the first source
// that works, and restarts one that dies or hangs. It is not safe for
// concurrent use.
type Reader struct {
	sources []source
	busIDs  []string

	current  int
	proven   bool    // the current source has given a reading
	failures []error // of the sources before the current one
	pause    time.Duration
	retryAt  time.Time
	retryErr error
	working  time.Time // since when there has been no failure
}

// NewReader returns a reader that will be asked about once per interval. It
// starts no program before the first Read, and none without a driver.
func (m Machine) NewReader(interval time.Duration) *Reader {
	r := &Reader{busIDs: m.busIDs()}
	if m.hasNVIDIA() {
		r.sources = append(r.sources,
			&nvmlSource{program: program{path: m.nvmlPath(), env: m.Env}, startLimit: time.Minute, readLimit: 20 * time.Second},
			&smiSource{program: program{path: m.search("PATH", smiProgram, unix.X_OK), env: m.Env}, interval: interval})
	}
	if cards := m.amdCards(); len(cards) > 0 {
		r.sources = append(r.sources, &amdSource{root: m.Root, cards: cards})
	}
	return r
}

// Read returns the cards in the vendor's order, each MIG card followed by its
// slices. It returns when ctx ends, whatever the driver does.
func (r *Reader) Read(ctx context.Context, q Query) ([]Card, error) {
	if len(r.sources) == 0 {
		return nil, ErrNoDriver
	}
	if time.Now().Before(r.retryAt) {
		return nil, r.retryErr
	}
	for {
		src := r.sources[r.current]
		cards, err := src.read(ctx, q)
		if err == nil {
			if r.working.IsZero() {
				r.working = time.Now()
			}
			r.proven = true
			renumber(cards, r.busIDs)
			return cards, nil
		}
		err = fmt.Errorf("%s: %w", src.name(), err)
		switch {
		case ctx.Err() != nil && errors.Is(err, ctx.Err()), errors.Is(err, errStuck):
			return nil, err
		case r.proven:
			// It worked before, so start it again: at once, unless it keeps dying.
			r.proven = false
			if r.backOff(err) {
				return nil, err
			}
		case r.current+1 < len(r.sources):
			r.failures = append(r.failures, err)
			r.current++
		default:
			err = errors.Join(append(r.failures, err)...)
			r.current, r.failures = 0, nil
			r.pause = max(r.pause, 10*time.Second)
			r.backOff(err)
			return nil, err
		}
	}
}

// backOff reports whether reading pauses after this failure.
func (r *Reader) backOff(err error) bool {
	if !r.working.IsZero() && time.Since(r.working) > time.Minute {
		r.pause = 0
	}
	pause := r.pause
	r.retryAt, r.retryErr, r.working = time.Now().Add(pause), err, time.Time{}
	r.pause = min(max(2*pause, 250*time.Millisecond), 10*time.Minute)
	return pause > 0
}

// Close kills the reader's programs without waiting for them.
func (r *Reader) Close() {
	for _, src := range r.sources {
		src.close()
	}
}
