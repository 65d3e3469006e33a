package follow

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"time"
)

// newlineWait is how long a file must be quiet before a whole request at its
// end is read without a newline, which files made by hand may lack.
const newlineWait = 30 * time.Second

// turn is one visit's reading of one run's files.
type turn struct {
	*reader
	run *run
	dir int
	// claimed and declined give the answer of Config.Claim, once it has been asked.
	claimed, declined bool
}

// opened is a file during its turn.
type opened struct {
	*file
	fd  int
	uid uint32
}

// follow reads what a file has gained. It opens the file anew, since only that
// makes an NFS client ask the server.
func (t *turn) follow(ctx context.Context, f *file) {
	if t.room(1) <= 0 {
		f.behind = true
		return
	}
	f.behind, f.checked = false, t.now
	if err := t.open(ctx, f); absent(err) {
		f.size, f.modified = f.cursor.Size, f.cursor.Modified
	} else if err != nil {
		t.d.warn(fmt.Errorf("%s/%s: %w", t.run.path, f.name, err))
	}
}

func (t *turn) open(ctx context.Context, f *file) error {
	fs := &t.d.f.fs
	fd, err := fs.open(t.dir, f.name, asFile)
	if err != nil {
		return err
	}
	defer fs.close(fd)
	st, err := fs.stat(fd)
	if err != nil || !regular(&st) {
		return err
	}
	if st.Size != f.size || st.Mtim.Nano() != f.modified {
		f.size, f.modified = st.Size, st.Mtim.Nano()
		t.run.grew(f, t.now)
	}
	o := opened{f, fd, st.Uid}
	if (f.unread() || len(f.cursor.Holes) > 0) && t.claim(ctx) {
		if err := t.advance(o); err != nil {
			return err
		}
	}
	return t.replay(o)
}

func (t *turn) claim(ctx context.Context) bool {
	claim := t.d.f.cfg.Claim
	if claim == nil || t.claimed || t.declined {
		return !t.declined
	}
	release, ok := claim(t.run.Run)
	if ok {
		t.releases = append(t.releases, release)
		if err := t.load(ctx, t.run); err != nil {
			t.d.warn(fmt.Errorf("%s: %w", t.run.path, err))
			ok = false
		}
		t.run.state.Retired = false
	}
	if t.claimed, t.declined = ok, !ok; !ok {
		t.run.dirty = false
		t.d.declined.Store(true)
	}
	return ok
}

// advance moves the file's cursor over its filled holes and its new lines.
func (t *turn) advance(o opened) error {
	f, c := t.d.f, o.cursor
	same, err := t.verify(o)
	if err != nil {
		return err
	}
	if !same {
		f.count.rewinds.Add(1)
		t.d.note(fmt.Errorf("%s/%s/%s was cut short or replaced, and is read from its start", t.run.Dir, t.run.path, o.name))
		*c, o.shown, t.run.dirty = cursor{}, 0, true
	}
	if err := t.refill(o); err != nil || !o.unread() {
		return err
	}
	buf, err := t.chunk(o, c.Offset, o.size)
	if err != nil {
		return err
	}
	end := c.Offset + int64(len(buf))
	cutting := cut(buf, c.Offset, c.Skipping)
	waiting := end >= o.size && cutting.unterminated(buf[cutting.next-c.Offset:], t.now.Sub(o.changed) > newlineWait)
	inStep := o.shown == c.Offset
	t.take(o, cutting, inStep)
	f.count.holes.Add(int64(len(cutting.holes)))
	t.owe(c, cutting.holes)
	moved := cutting.next > c.Offset
	c.Offset, c.Skipping = cutting.next, cutting.skipping
	if cutting.check.Length > 0 {
		c.Check = cutting.check
	}
	if inStep {
		o.shown = c.Offset
	}
	if o.behind = o.behind || end < o.size && moved; end >= o.size && !waiting {
		c.Size, c.Modified = o.size, o.modified
	}
	t.run.dirty = t.run.dirty || moved || !waiting
	return nil
}

// verify reports whether the file is still the one that its cursor is about.
func (t *turn) verify(o opened) (bool, error) {
	c := o.cursor
	if o.size < c.Offset {
		return false, nil
	}
	buf, err := t.d.f.fs.readAt(o.fd, make([]byte, c.Check.Length), c.Check.At)
	return crc32.ChecksumIEEE(buf) == c.Check.Sum, err
}

// chunk reads as much from one offset to another as the batch has room for,
// and more if that holds no whole line.
func (t *turn) chunk(o opened, from, to int64) ([]byte, error) {
	want := max(to-from, 0)
	for size := int64(max(t.room(want), 4096)); ; size *= 4 {
		buf, err := t.d.f.fs.readAt(o.fd, make([]byte, min(want, size, max(int64(t.d.f.cfg.BatchBytes), maxLine+1))), from)
		if err != nil || want <= size || len(buf) > maxLine || int64(len(buf)) < size || bytes.IndexByte(buf, '\n') >= 0 {
			t.batch.bytes += len(buf)
			return buf, err
		}
	}
}

// refill reads the holes that no longer begin with a NUL.
func (t *turn) refill(o opened) error {
	c := o.cursor
	for i := 0; i < len(c.Holes); i++ {
		h := c.Holes[i]
		var space [1]byte
		if first, err := t.d.f.fs.readAt(o.fd, space[:], h.NUL); err != nil {
			return err
		} else if len(first) == 0 || first[0] == 0 {
			continue
		}
		if t.room(1) <= 0 {
			o.behind = true
			return nil
		}
		buf, err := t.chunk(o, h.From, h.To)
		if err != nil {
			return err
		}
		cutting := cut(buf, h.From, false)
		t.take(o, cutting, true)
		rest := hole{From: cutting.next, To: h.To, NUL: cutting.next}
		if nul := bytes.IndexByte(buf[cutting.next-h.From:], 0); nul >= 0 {
			rest.NUL += int64(nul)
			cutting.holes = addHole(cutting.holes, rest)
		} else if h.From+int64(len(buf)) < h.To && cutting.next > h.From {
			cutting.holes, o.behind = addHole(cutting.holes, rest), true
		} else if cutting.next < h.To {
			t.d.f.count.bad.Add(1)
		}
		c.Holes = slices.Replace(c.Holes, i, i+1, cutting.holes...)
		i += len(cutting.holes) - 1
		t.run.dirty = true
	}
	return nil
}

// owe notes new holes. Past a limit, the oldest are given up as bad lines.
func (t *turn) owe(c *cursor, holes []hole) {
	for _, h := range holes {
		c.Holes = addHole(c.Holes, h)
	}
	if extra := len(c.Holes) - maxHoles; extra > 0 {
		c.Holes = slices.Clone(c.Holes[extra:])
		t.d.f.count.bad.Add(int64(extra))
	}
}

// take decodes lines into the batch, and shows them to the observer if asked.
func (t *turn) take(o opened, c cutting, show bool) {
	f := t.d.f
	bad, owner := c.long, t.owner(o)
	for _, text := range c.lines {
		l := line{text: text, owner: owner}
		data, ok := l.decode(signalOf(o.Signal))
		if !ok {
			bad++
			continue
		}
		f.count.lines.Add(1)
		f.count.bytes.Add(int64(len(text)))
		o.cursor.Phase = max(o.cursor.Phase, data.phase())
		if show && t.shows(o) {
			data.show(t.run.observer)
		}
		if f.cfg.Sink != nil && !t.run.foreign {
			t.batch.parts[signalOf(o.Signal)].add(l, data)
		}
	}
	o.writer.phase = max(o.writer.phase, o.cursor.Phase)
	if bad > 0 {
		f.count.bad.Add(int64(bad))
		t.d.note(fmt.Errorf("skipped %d lines of %s/%s/%s that are not OTLP/JSON within the limits", bad, t.run.Dir, t.run.path, o.name))
	}
}

func (t *turn) owner(o opened) string {
	if name := t.d.f.cfg.UserName; name != nil {
		return name(o.uid)
	}
	return ""
}

// shows reports whether the file is part of the run's story. Where owners
// count, a file that someone else has put there is not.
func (t *turn) shows(o opened) bool {
	return t.run.observer != nil && (t.d.f.cfg.UserName == nil || o.uid == t.run.uid)
}

// replay shows the observer what the sink had before a restart. New lines come
// first: it stops a quarter of a poll into the pass.
func (t *turn) replay(o opened) error {
	if o.shown >= o.cursor.Offset || !t.shows(o) {
		return nil
	}
	if t.room(1) <= 0 || t.replayed && time.Since(t.now) > t.d.f.cfg.Poll/4 {
		o.behind = true
		return nil
	}
	t.replayed = true
	buf, err := t.chunk(o, o.shown, o.cursor.Offset)
	if err != nil {
		return err
	}
	cutting, owner := cut(buf, o.shown, false), t.owner(o)
	cutting.unterminated(buf[cutting.next-o.shown:], true)
	for _, text := range cutting.lines {
		if data, ok := (line{text: text, owner: owner}).decode(signalOf(o.Signal)); ok {
			data.show(t.run.observer)
		}
	}
	if cutting.next == o.shown {
		cutting.next = o.cursor.Offset
	}
	o.shown = cutting.next
	o.behind = o.behind || o.shown < o.cursor.Offset
	return nil
}
