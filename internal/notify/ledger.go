package notify

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// A verdict that the scheduler has yet to confirm waits this long for it.
	verdictHold = 2 * time.Minute
	// Starts, and alerts and verdicts, are no news after this long.
	maxStartAge = time.Hour
	maxAge      = 7 * 24 * time.Hour
	// A first start still tells of what died just before it.
	firstStartGrace = 10 * time.Minute
)

// ledger decides what is news, and when to tell it. It does no I/O and has no clock.
type ledger struct {
	Version int `json:"version"`
	// Since is the first start.
	Since   time.Time          `json:"since"`
	Told    told               `json:"told"`
	Held    map[string]held    `json:"held"`
	Digests map[string]*digest `json:"digests"`
	// Outbox holds the messages that wait, by channel id.
	Outbox map[string][]Message `json:"outbox"`

	window time.Duration
	// changed is set by all that must be saved.
	changed bool
}

type held struct {
	Notice notice    `json:"notice"`
	Due    time.Time `json:"due"`
}

func newLedger(now time.Time, window time.Duration) *ledger {
	return &ledger{
		Version: 1, Since: now, window: window, changed: true,
		Held: map[string]held{}, Digests: map[string]*digest{}, Outbox: map[string][]Message{},
	}
}

func (l *ledger) stale(n notice, now time.Time) bool {
	if n.Kind == Start {
		// Schedulers give whole seconds.
		return n.Time.Before(l.Since.Truncate(time.Second)) || now.Sub(n.Time) > maxStartAge
	}
	return n.Time.Before(l.Since.Add(-firstStartGrace)) || now.Sub(n.Time) > maxAge
}

// note takes a notice in, and returns the messages that go out at once.
func (l *ledger) note(n notice, now time.Time) []Message {
	subject := n.subject()
	if waiting, ok := l.Held[subject]; ok && n.Kind == Start && n.recorded.After(waiting.Notice.Time) {
		// Another command has begun, so the run had not ended.
		delete(l.Held, subject)
		l.changed = true
	}
	if l.stale(n, now) {
		return nil
	}
	switch {
	case n.Kind == Start:
		ended := n.Array == "" && l.Told.has(subject, "verdict")
		if !ended && l.first(now, n.User, n.Cluster, cmp.Or(n.Array, n.run()), "start") {
			return []Message{n.startMessage()}
		}
	case n.Kind == Alert:
		if l.first(now, subject, "alert", n.uid) {
			l.digest(n).add(n, now, l.window)
		}
	case n.Final:
		if _, ok := l.Held[subject]; ok {
			delete(l.Held, subject)
			l.changed = true
		}
		l.first(now, subject, "final", n.run())
		return l.verdict(n, now)
	case !l.Told.has(subject, "final", n.run()) && !l.Told.has(subject, "verdict", n.Topic):
		l.Held[subject] = held{n, now.Add(verdictHold)}
		l.changed = true
	}
	return nil
}

func (l *ledger) verdict(n notice, now time.Time) []Message {
	subject := n.subject()
	if !l.first(now, subject, "verdict", n.Topic) {
		return nil
	}
	correction := !l.first(now, subject, "verdict")
	if n.Array == "" {
		return []Message{n.verdictMessage(correction)}
	}
	d := l.digest(n)
	for cause := range d.Topics {
		if correction && cause != n.Topic && l.Told.has(subject, "verdict", cause) && l.first(now, subject, "retracted", cause) {
			d.retract(n.Job, cause)
		}
	}
	d.add(n, now, l.window)
	return nil
}

// first reports whether this fact is new, and remembers it.
func (l *ledger) first(now time.Time, fact ...string) bool {
	if l.Told.has(fact...) {
		return false
	}
	l.Told.add(now, fact...)
	l.changed = true
	return true
}

func (l *ledger) digest(n notice) *digest {
	key := digestKey(n)
	if l.Digests[key] == nil {
		l.Digests[key] = &digest{Topics: map[string]*topic{}}
	}
	return l.Digests[key]
}

// due returns the messages whose time has come.
func (l *ledger) due(now time.Time) []Message {
	var messages []Message
	for subject, h := range l.Held {
		if !h.Due.After(now) {
			delete(l.Held, subject)
			messages, l.changed = append(messages, l.verdict(h.Notice, now)...), true
		}
	}
	for _, d := range l.Digests {
		if !d.Due.IsZero() && !d.Due.After(now) {
			messages, l.changed = append(messages, d.take()), true
		}
	}
	maps.DeleteFunc(l.Digests, func(_ string, d *digest) bool {
		keep := maxAge
		if d.Whole || d.Last.Kind == Alert {
			keep = 3 * maxDigestWait
		}
		return d.Due.IsZero() && (d.Last.Array == "" || now.Sub(d.Touched) > keep)
	})
	slices.SortStableFunc(messages, func(a, b Message) int { return a.Time.Compare(b.Time) })
	return messages
}

// sound reports whether a ledger that was read back is safe to use.
func (l *ledger) sound() bool {
	for _, h := range l.Held {
		if len(h.Notice.Lines) == 0 {
			return false
		}
	}
	for _, d := range l.Digests {
		if d == nil || d.Topics == nil || d.Sent < 0 || !d.Due.IsZero() && d.Last.Kind != Verdict && d.Topics[d.Last.Topic] == nil {
			return false
		}
		for _, t := range d.Topics {
			if t == nil || len(t.Summaries) == 0 {
				return false
			}
		}
	}
	return l.Held != nil && l.Digests != nil && l.Outbox != nil
}
