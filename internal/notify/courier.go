package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	firstRetry = 2 * time.Second
	maxRetry   = 10 * time.Minute
	// A backlog of more than bundleAbove messages goes out maxBundle at a time,
	// as a list of titles. Chat services allow about one message a second.
	bundleAbove = 10
	maxBundle   = 25
)

// courier empties one channel's outbox, in order.
type courier struct {
	notifier *Notifier
	channel  Channel
	wake     chan struct{}
	// retries holds the places that are failing: one for the channel, or one
	// for each user if the address depends on that.
	retries map[string]retry
	// These are guarded by the notifier's lock.
	dropped int
	trouble error
}

type retry struct {
	at   time.Time
	wait time.Duration
}

func newCourier(n *Notifier, c Channel) *courier {
	return &courier{notifier: n, channel: c, wake: make(chan struct{}, 1), retries: map[string]retry{}}
}

func (c *courier) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *courier) place(m Message) string {
	if c.channel.personal() {
		return m.User
	}
	return ""
}

func (c *courier) run(ctx context.Context) {
	for ctx.Err() == nil {
		batch, pause := c.next(time.Now())
		if len(batch) > 0 {
			c.deliver(ctx, batch)
			continue
		}
		select {
		case <-ctx.Done():
		case <-c.wake:
		case <-time.After(pause):
		}
	}
}

// next returns the messages to send as one, or else how long there is none.
func (c *courier) next(now time.Time) (batch []Message, pause time.Duration) {
	n := c.notifier
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.dropped > 0 {
		n.warn(fmt.Errorf("too many messages wait for %s; dropped the oldest %d", c.channel, c.dropped))
		c.dropped = 0
	}
	pause = time.Hour
	for _, m := range n.ledger.Outbox[c.channel.id()] {
		place := c.place(m)
		if wait := c.retries[place].at.Sub(now); wait > 0 {
			pause = min(pause, wait)
		} else if len(batch) == 0 || len(batch) < maxBundle && place == c.place(batch[0]) {
			batch = append(batch, m)
		}
	}
	// A program at a webhook wants every field of every message.
	if len(batch) <= bundleAbove || c.channel.sample.service == "webhook" {
		batch = batch[:min(len(batch), 1)]
	}
	return batch, pause
}

func (c *courier) deliver(ctx context.Context, batch []Message) {
	m, place := batch[0], c.place(batch[0])
	if len(batch) > 1 {
		m = bundled(batch)
	}
	// A message cut off at shutdown may have arrived all the same, and would
	// come again after the restart. So it gets a moment to finish.
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(2 * time.Second):
			cancel()
		case <-sending.Done():
		}
	})()
	err := c.channel.Send(sending, m)
	c.notifier.mu.Lock()
	c.trouble = err
	c.notifier.mu.Unlock()
	no, _ := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		delete(c.retries, place)
	case no != nil && no.final, time.Since(m.Time) > maxAge:
		c.notifier.warn(fmt.Errorf("gave up sending %q to %s: %w", m.Title, c.channel, err))
	default:
		r := retry{wait: min(max(firstRetry, 2*c.retries[place].wait), maxRetry)}
		pause := r.wait
		if no != nil {
			pause = max(pause, min(no.wait, time.Hour))
		}
		r.at = time.Now().Add(pause)
		c.retries[place] = r
		c.notifier.warn(fmt.Errorf("cannot send to %s, and will try again in %s: %w", c.channel, pause, err))
		return
	}
	c.remove(context.WithoutCancel(ctx), batch)
}

func (c *courier) remove(ctx context.Context, batch []Message) {
	n, id := c.notifier, c.channel.id()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ledger.Outbox[id] = slices.DeleteFunc(n.ledger.Outbox[id], func(m Message) bool {
		return slices.ContainsFunc(batch, func(sent Message) bool { return sent.ID == m.ID })
	})
	n.ledger.changed = true
	_ = n.save(ctx) // Run tries again each second, and says so
}
