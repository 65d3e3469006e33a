// Package notify tells people of their jobs' starts, alerts and verdicts, by
// ntfy, Slack, Telegram, mail or a webhook. Each is told once, across restarts,
// and an array as a digest.
package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
)

// DefaultDigestWindow is how long an array's first digest gathers.
const DefaultDigestWindow = time.Minute

const (
	ledgerKey = "ledger"
	// maxWaiting bounds a channel's outbox; beyond it the oldest messages go.
	maxWaiting = 2000
)

// Route sends the news of some users' jobs to some channels.
type Route struct {
	// Users lists the jobs' owners. Empty means everyone.
	Users []string
	// Except lists owners to leave out.
	Except   []string
	Channels []Channel
}

func (r Route) covers(user string) bool {
	return (len(r.Users) == 0 || slices.Contains(r.Users, user)) && !slices.Contains(r.Except, user)
}

// Options configure a Notifier.
type Options struct {
	Routes []Route
	Store  Store
	// Warn is told of trouble that the notifier works around.
	Warn func(error)
	// DigestWindow is DefaultDigestWindow if 0.
	DigestWindow time.Duration
}

// Notifier turns records into messages. Consume files them and Run delivers
// them, so that no channel can hold up telemetry.
type Notifier struct {
	routes   []Route
	store    Store
	warn     func(error)
	couriers map[string]*courier

	mu     sync.Mutex
	ledger *ledger
}

// New returns a notifier that goes on from what is in the store.
func New(ctx context.Context, o Options) (*Notifier, error) {
	n := &Notifier{routes: o.Routes, store: o.Store, warn: o.Warn, couriers: map[string]*courier{}}
	for _, route := range o.Routes {
		for _, c := range route.Channels {
			n.couriers[c.id()] = newCourier(n, c)
		}
	}
	if err := n.load(ctx, cmp.Or(o.DigestWindow, DefaultDigestWindow)); err != nil {
		return nil, fmt.Errorf("cannot read which messages were sent: %w", err)
	}
	maps.DeleteFunc(n.ledger.Outbox, func(id string, _ []Message) bool { return n.couriers[id] == nil })
	return n, n.save(ctx)
}

func (n *Notifier) load(ctx context.Context, window time.Duration) error {
	data, err := n.store.Get(ctx, ledgerKey)
	if n.ledger = newLedger(time.Now(), window); err != nil || data == nil {
		return err
	}
	err = json.Unmarshal(data, n.ledger)
	if n.ledger.Version > 1 {
		return fmt.Errorf("a newer jgm wrote that (version %d)", n.ledger.Version)
	}
	if err != nil || !n.ledger.sound() {
		n.warn(errors.New("the record of sent messages is damaged, and is begun afresh"))
		n.ledger = newLedger(time.Now().Add(firstStartGrace), window)
	}
	return n.ledger.Told.load(ctx, n.store)
}

// Consume files the news in logs, and returns once that is stored. After an
// error the same logs may be given again.
func (n *Notifier) Consume(ctx context.Context, logs plog.Logs) error {
	found := slices.DeleteFunc(notices(logs), func(one notice) bool {
		return !slices.ContainsFunc(n.routes, func(r Route) bool { return r.covers(one.User) })
	})
	if len(found) == 0 {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	for _, one := range found {
		n.post(n.ledger.note(one, now))
	}
	return n.save(ctx)
}

// Run delivers messages until ctx ends. What is left then stays in the store.
func (n *Notifier) Run(ctx context.Context) {
	var couriers sync.WaitGroup
	defer couriers.Wait()
	for _, c := range n.couriers {
		couriers.Go(func() { c.run(ctx) })
	}
	tick := time.NewTicker(min(time.Second, n.ledger.window))
	defer tick.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		n.mu.Lock()
		n.post(n.ledger.due(time.Now()))
		err := n.save(ctx)
		n.mu.Unlock()
		if err != nil && !failing {
			n.warn(err)
		}
		failing = err != nil
	}
}

// Waiting counts the messages that are not yet delivered.
func (n *Notifier) Waiting() (messages int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, waiting := range n.ledger.Outbox {
		messages += len(waiting)
	}
	return messages
}

// Trouble says why a channel's last try failed, or returns "".
func (n *Notifier) Trouble() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var all []string
	for _, c := range n.couriers {
		if c.trouble != nil {
			all = append(all, c.channel.String()+": "+c.trouble.Error())
		}
	}
	slices.Sort(all)
	return strings.Join(all, "; ")
}

// post puts messages in the outbox of each channel that they are routed to.
func (n *Notifier) post(messages []Message) {
	for _, m := range messages {
		routed := map[string]bool{}
		for _, route := range n.routes {
			for _, c := range route.Channels {
				if id := c.id(); route.covers(m.User) && c.takes(m.Kind) && !routed[id] {
					routed[id] = true
					n.enqueue(id, m)
				}
			}
		}
	}
}

func (n *Notifier) enqueue(id string, m Message) {
	waiting := append(n.ledger.Outbox[id], m)
	if len(waiting) > maxWaiting {
		// The user with the longest backlog pays, so that one flood silences nobody else.
		backlog, worst := map[string]int{}, m.User
		for _, one := range waiting {
			if backlog[one.User]++; backlog[one.User] > backlog[worst] {
				worst = one.User
			}
		}
		oldest := slices.IndexFunc(waiting, func(one Message) bool { return one.User == worst })
		waiting = slices.Delete(waiting, oldest, oldest+1)
		n.couriers[id].dropped++
	}
	n.ledger.Outbox[id] = waiting
	n.couriers[id].nudge()
}

func (n *Notifier) save(ctx context.Context) error {
	if !n.ledger.changed {
		return nil
	}
	err := n.ledger.Told.turn(ctx, n.store, time.Now())
	if err == nil {
		var data []byte
		if data, err = json.Marshal(n.ledger); err == nil {
			err = n.store.Set(ctx, ledgerKey, data)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot store which messages were sent: %w", err)
	}
	n.ledger.changed = false
	return nil
}
