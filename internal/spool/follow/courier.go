package follow

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// grace is how long a delivery under way may go on after the follower is told to stop.
	grace = 2 * time.Second
	// patience is how long a sink that refuses everything is held to be broken, and not choosy.
	patience = time.Minute
	// The wait after a failure doubles from a twentieth of a poll up to this many polls.
	retryPolls = 15
)

// line is one line that has decoded once, and is kept so that it can be offered again.
type line struct {
	text  []byte
	owner string
}

// part is a batch's lines of one signal.
type part struct {
	lines []line
	// data is the lines, decoded. It is nil once a sink has had it, as a sink may change it.
	data payload
}

func (p *part) add(l line, data payload) {
	p.lines = append(p.lines, l)
	p.data = merge(p.data, data)
}

func (p *part) decode(s signal) {
	if p.data == nil {
		for _, l := range p.lines {
			data, _ := l.decode(s)
			p.data = merge(p.data, data)
		}
	}
}

func merge(into, data payload) payload {
	if into == nil {
		return data
	}
	if data != nil {
		into.absorb(data)
	}
	return into
}

type batch struct {
	parts [signals]part
	// bytes is what was read for the batch, whether or not it is to be delivered.
	bytes int
}

// parcel is a batch on its way, with the cursors that follow it.
type parcel struct {
	*batch
	states map[Key][]byte
	// alone keeps the parcel apart from others, so that a refusal is its own.
	alone bool
	done  chan error
}

// courier is the one goroutine that calls the sink and writes cursors. Parcels
// that arrive while it is busy go out together, so that many directories make
// few requests, and a crash repeats no more than the one batch under way.
type courier struct {
	f       *Follower
	parcels chan *parcel
	// accepted counts, by signal, the requests that the sink took.
	accepted [signals]atomic.Int64
	// refusing is, by signal, since when the sink has taken nothing and refused something, or 0.
	refusing [signals]atomic.Int64
	failure  error
}

func (c *courier) run(ctx context.Context) {
	lenient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		pause(lenient, grace)
		cancel()
	})()
	var next *parcel
	for ctx.Err() == nil {
		if next == nil {
			select {
			case <-ctx.Done():
				return
			case next = <-c.parcels:
			}
		}
		var load []*parcel
		load, next = c.gather(next)
		err := c.carry(lenient, load)
		if err != nil && (c.failure == nil || ctx.Err() == nil) {
			c.failure = err
		}
		for _, p := range load {
			p.done <- err
		}
	}
}

// gather adds to a parcel those that are waiting, and returns the first that does not fit.
func (c *courier) gather(first *parcel) (load []*parcel, next *parcel) {
	load = []*parcel{first}
	for size := first.bytes; !first.alone; {
		select {
		case p := <-c.parcels:
			if size += p.bytes; p.alone || size > c.f.cfg.BatchBytes {
				return load, p
			}
			load = append(load, p)
		default:
			return load, nil
		}
	}
	return load, nil
}

// carry delivers signal after signal, emptying the parts that are accepted, and then stores the cursors.
func (c *courier) carry(ctx context.Context, load []*parcel) error {
	for s := range signals {
		var data payload
		for _, p := range load {
			data, p.parts[s].data = merge(data, p.parts[s].data), nil
		}
		if data == nil {
			continue
		}
		if err := data.send(ctx, c.f.cfg.Sink); err != nil {
			if errors.Is(err, ErrRefused) {
				c.refusing[s].CompareAndSwap(0, time.Now().UnixNano())
			}
			return err
		}
		c.accepted[s].Add(1)
		c.refusing[s].Store(0)
		for _, p := range load {
			p.parts[s].lines = nil
		}
	}
	states := map[Key][]byte{}
	for _, p := range load {
		for key, value := range p.states {
			states[key] = value
		}
	}
	if len(states) == 0 {
		return nil
	}
	if err := c.f.cfg.Store.Put(ctx, states); err != nil {
		return fmt.Errorf("cannot store cursors: %w", err)
	}
	return nil
}

// submit has the courier take a parcel, and waits for the outcome.
func (c *courier) submit(ctx context.Context, p parcel) error {
	for s := range signals {
		p.parts[s].decode(s)
	}
	p.done = make(chan error, 1)
	select {
	case c.parcels <- &p:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-p.done:
		return err
	case <-ctx.Done():
	}
	// The courier may still be at it, and a claim must outlast its cursors.
	select {
	case <-p.done:
	case <-time.After(2 * grace):
	}
	return ctx.Err()
}

// deliver offers the batch until it is accepted or ctx ends.
func (rd *reader) deliver(ctx context.Context, states map[Key][]byte) {
	f, b := rd.d.f, rd.batch
	// A line is at fault only if it is refused after the sink has taken something else since its first refusal.
	var suspected [signals]*int64
	for wait := f.cfg.Poll / 20; ; wait = min(2*wait, retryPolls*f.cfg.Poll) {
		err := f.courier.submit(ctx, parcel{batch: &b, states: states})
		if err == nil || ctx.Err() != nil {
			return
		}
		if errors.Is(err, ErrRefused) {
			for s := range signals {
				accepted, since := f.courier.accepted[s].Load(), f.courier.refusing[s].Load()
				guilty := suspected[s] != nil && accepted > *suspected[s] || since != 0 && time.Since(time.Unix(0, since)) > patience
				if suspected[s] == nil {
					suspected[s] = &accepted
				}
				b.parts[s] = part{lines: rd.sift(ctx, s, b.parts[s].lines, guilty)}
			}
		} else {
			rd.d.note(fmt.Errorf("cannot deliver from %s, and will try again: %w", rd.d.path, err))
		}
		if !pause(ctx, wait) {
			return
		}
	}
}

// sift delivers those of the lines that the sink will have, by halving, and
// returns the rest. With drop, a line that is refused alone is given up.
func (rd *reader) sift(ctx context.Context, s signal, lines []line, drop bool) []line {
	if len(lines) == 0 {
		return nil
	}
	var b batch
	b.parts[s].lines = lines
	err := rd.d.f.courier.submit(ctx, parcel{batch: &b, alone: true})
	switch half := len(lines) / 2; {
	case err == nil:
		return nil
	case !errors.Is(err, ErrRefused), half == 0 && !drop:
		return lines
	case half == 0:
		rd.d.f.count.refused.Add(1)
		rd.d.note(fmt.Errorf("dropped a line from %s: %w", rd.d.path, err))
		return nil
	default:
		return append(rd.sift(ctx, s, lines[:half:half], drop), rd.sift(ctx, s, lines[half:], drop)...)
	}
}
