package story

import (
	"cmp"
	"strings"

	"github.com/jobgpumonitor/jgm/schema"
)

// traceback is one that is being printed.
type traceback struct {
	// last is the newest of its lines. An older one is a repeat.
	last   line
	origin string
	text   []byte
}

// readTraceback finds the exceptions of a Python that the hook is not in, and
// reports whether the line is part of one.
func (o *output) readTraceback(l line, rank *int64, lower []byte) bool {
	const maxOpen = 16
	switch {
	case strings.HasPrefix(l.text, "Exception in thread "), strings.HasPrefix(l.text, "Exception ignored "):
		o.origin = schema.OriginThread
		return true
	case strings.HasPrefix(l.text, "Process ") && strings.HasSuffix(l.text, ":"):
		o.origin = schema.OriginWorker
		return true
	case strings.HasSuffix(l.text, "Traceback (most recent call last):") && l.text[0] != ' ':
		if o.tracebacks == nil || len(o.tracebacks) >= maxOpen {
			o.tracebacks = map[int64]*traceback{}
		}
		if t := o.tracebacks[rankOrder(rank)]; t == nil || l.after(t.last.moment) {
			o.tracebacks[rankOrder(rank)] = &traceback{l, cmp.Or(o.origin, schema.OriginMain), []byte("Traceback (most recent call last):\n")}
		}
		o.origin = ""
		return true
	}
	t := o.tracebacks[rankOrder(rank)]
	name, _, _ := strings.Cut(l.text, ": ")
	if t == nil && (name == "SyntaxError" || name == "IndentationError" || name == "TabError") {
		// A script that cannot be compiled has no traceback.
		t = &traceback{last: line{stderr: l.stderr}, origin: schema.OriginMain}
	}
	if t == nil || t.last.stderr != l.stderr || t.last.after(l.moment) {
		return false
	}
	indented := l.text[0] == ' '
	if !indented && strings.ContainsAny(name, " \t[|") {
		// Another process writes in between.
		return false
	}
	if l == t.last {
		return true
	}
	t.last = l
	if len(t.text) > 2*maxTrace {
		t.text = []byte(clipHead(string(t.text), maxTrace))
	}
	t.text = append(append(t.text, l.text...), '\n')
	if indented {
		return true
	}
	delete(o.tracebacks, rankOrder(rank))
	c := &clue{line: l, kind: clueTraceback, rank: rank, origin: t.origin, sig: match(lower), trace: clipHead(string(t.text), maxTrace)}
	c.text = strings.TrimSuffix(strings.TrimSpace(c.text), ":")
	if c.role() == rolePeer && rank == nil && !holdsAny(lower, []string{"gloo", "nccl"}) {
		c.sig = nil
	}
	o.add(c)
	if dead, ok := parseObituary(l.text); ok {
		o.addObituary(l, dead, rank)
	}
	return true
}
