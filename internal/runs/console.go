package runs

import (
	"bytes"
	"cmp"
	"container/heap"
	"errors"
	"iter"
	"maps"
	"slices"

	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// console reads the jgm.console records of all a run's writers, merged by time.
type console struct {
	opts    LogOptions
	folders []string
	mixed   bool

	offsets map[string]int64
	writers map[string]*voice
}

// voice is how far one writer has been heard.
type voice struct {
	sequence int64
	// unfinished holds each stream's line that has no end yet.
	unfinished map[string]Line
}

func (c *console) exists() bool {
	found := errors.New("found")
	probe := console{folders: c.folders}
	return errors.Is(probe.read(true, func(Line) error { return found }), found)
}

func (c *console) read(last bool, yield func(Line) error) error {
	if c.offsets == nil {
		c.offsets, c.writers = map[string]int64{}, map[string]*voice{}
	}
	all, _, err := streams(c.folders)
	var heads mergeHeap
	for _, s := range all {
		if s.signal != spool.Logs {
			continue
		}
		next, stop := iter.Pull(c.lines(s, &err))
		defer stop()
		if l, ok := next(); ok {
			heads = append(heads, head{l, next})
		}
	}
	for heap.Init(&heads); len(heads) > 0; {
		if l := heads[0].line; !l.Partial {
			if err := yield(l); err != nil {
				return err
			}
		}
		var ok bool
		if heads[0].line, ok = heads[0].next(); ok {
			heap.Fix(&heads, 0)
		} else {
			heap.Pop(&heads)
		}
	}

	var unfinished []Line
	for _, v := range c.writers {
		unfinished = slices.AppendSeq(unfinished, maps.Values(v.unfinished))
	}
	slices.SortFunc(unfinished, func(a, b Line) int { return a.Time.Compare(b.Time) })
	if !last {
		unfinished = unfinished[max(len(unfinished)-1, 0):]
	}
	for _, l := range unfinished {
		l.Partial = !last
		err = cmp.Or(err, yield(l))
	}
	return err
}

// lines yields the new lines of one writer that the options ask for.
func (c *console) lines(s stream, failed *error) iter.Seq[Line] {
	return func(yield func(Line) bool) {
		v := c.writers[s.paths[0]]
		if v == nil {
			v = &voice{unfinished: map[string]Line{}}
			c.writers[s.paths[0]] = v
		}
		wanted, events := true, new(events)
		use := func(logs plog.Logs) { wanted = wanted && c.pick(logs, v, yield) }
		for _, path := range s.paths {
			offset, err := spool.ReadLines(path, c.offsets[path], func(text []byte) {
				if wanted && bytes.Contains(text, []byte(schema.EventConsole+`"`)) {
					_ = events.parse(text, use) // `jgm show` counts damaged lines
				}
			})
			c.offsets[path], *failed = offset, cmp.Or(*failed, err)
		}
	}
}

func (c *console) pick(logs plog.Logs, v *voice, yield func(Line) bool) bool {
	for _, resource := range logs.ResourceLogs().All() {
		who := resource.Resource().Attributes()
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				attrs := record.Attributes()
				sequence, numbered := schema.Sequence.Get(attrs)
				if record.EventName() != schema.EventConsole || numbered && sequence <= v.sequence {
					continue
				}
				v.sequence = max(v.sequence, sequence)
				l := Line{
					Time: record.Timestamp().AsTime(), Host: schema.Host.Text(who), Text: record.Body().AsString(),
					Stream: cmp.Or(schema.Stream.Text(attrs), schema.StreamStdout), Partial: schema.Partial.Is(attrs),
				}
				if rank, ok := schema.Rank.Get(attrs); ok {
					l.Rank = &rank
				} else if rank, ok := schema.Rank.Get(who); ok {
					l.Rank = &rank
				}
				// Under torchrun all ranks share one wrapper, and only their own prefix tells them apart.
				_, named := story.CutRank(l.Text)
				l.Rank, l.Labelled = cmp.Or(named, l.Rank), c.mixed && named == nil
				delete(v.unfinished, l.Stream)
				if c.opts.Rank != nil && deref(l.Rank) != *c.opts.Rank || c.opts.Stream != "" && l.Stream != c.opts.Stream {
					continue
				}
				if l.Partial && len(v.unfinished) < 2 {
					v.unfinished[l.Stream] = l
				}
				if !yield(l) {
					return false
				}
			}
		}
	}
	return true
}

type head struct {
	line Line
	next func() (Line, bool)
}

// mergeHeap implements heap.Interface, with the earliest line on top.
type mergeHeap []head

func (h mergeHeap) Len() int           { return len(h) }
func (h mergeHeap) Less(i, j int) bool { return h[i].line.Time.Before(h[j].line.Time) }
func (h mergeHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *mergeHeap) Push(x any)        { *h = append(*h, x.(head)) }

func (h *mergeHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
