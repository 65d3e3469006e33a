package follow

import (
	"bytes"
	"hash/crc32"

	"github.com/jobgpumonitor/jgm/internal/spool"
)

const maxLine = spool.MaxReadLineBytes

// cutting is what a stretch of a file falls into.
type cutting struct {
	lines [][]byte
	holes []hole
	// long counts the lines that were passed over for their length.
	long int
	// next is where to read on, and skipping whether that is inside such a line.
	next     int64
	skipping bool
	// check is of the last line, if there is one.
	check check
}

// cut splits buf, which was read at offset, into whole lines. What follows the
// last newline is left for later, unless it is too long already.
func cut(buf []byte, offset int64, skipping bool) cutting {
	c := cutting{next: offset, skipping: skipping}
	var last []byte
	for len(buf) > 0 {
		end := bytes.IndexByte(buf, '\n') + 1
		whole := end > 0
		if !whole {
			if end = len(buf); end <= maxLine && !c.skipping {
				break
			}
		}
		line, at := buf[:end], c.next
		buf, c.next = buf[end:], c.next+int64(end)
		if nul := bytes.IndexByte(line, 0); nul >= 0 {
			owed := bytes.LastIndexByte(line, 0) + 1
			if !whole {
				// A long hole. Its last byte is read again, with whatever follows it.
				owed = max(owed-1, nul+1)
				c.holes = addHole(c.holes, hole{From: at, To: at + int64(owed), NUL: at + int64(nul)})
				c.next, c.skipping = at+int64(owed), false
				break
			}
			// A hole that ends where a line ended leaves the next line unharmed.
			if !beginsRequest(line[owed:]) {
				owed = len(line)
			}
			c.holes = addHole(c.holes, hole{From: at, To: at + int64(owed), NUL: at + int64(nul)})
			line, c.skipping = line[owed:], false
		}
		switch {
		case c.skipping:
		case len(line) > maxLine:
			c.long++
		case len(bytes.TrimSpace(line)) > 0:
			c.lines = append(c.lines, line)
			last = line[max(0, len(line)-maxCheck):]
			c.check = check{At: c.next - int64(len(last)), Length: len(last)}
		}
		c.skipping = !whole
	}
	c.check.Sum = crc32.ChecksumIEEE(last)
	return c
}

// unterminated takes rest, which cut left, for a line if it is one whole object
// and the time has come. It reports whether only the time is lacking.
func (c *cutting) unterminated(rest []byte, due bool) (waiting bool) {
	if c.skipping || bytes.IndexByte(rest, 0) >= 0 || !balanced(bytes.TrimSpace(rest)) {
		return false
	}
	if due {
		last := rest[max(0, len(rest)-maxCheck):]
		c.lines, c.next = append(c.lines, rest), c.next+int64(len(rest))
		c.check = check{At: c.next - int64(len(last)), Length: len(last), Sum: crc32.ChecksumIEEE(last)}
	}
	return !due
}

func beginsRequest(b []byte) bool {
	for _, start := range [...]string{`{"resourceLogs"`, `{"resourceMetrics"`, `{"resourceSpans"`} {
		if bytes.HasPrefix(b, []byte(start)) {
			return true
		}
	}
	return false
}

func addHole(holes []hole, h hole) []hole {
	if n := len(holes); n > 0 && holes[n-1].To == h.From {
		holes[n-1].To = h.To
		return holes
	}
	return append(holes, h)
}
