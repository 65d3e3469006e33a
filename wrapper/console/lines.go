package console

import (
	"bytes"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/mask"
)

// MaxLineBytes is how much of a line is recorded.
const MaxLineBytes = 16 << 10

// pending is the line that is being written, as a terminal would show it: a
// carriage return followed by text begins it anew.
type pending struct {
	text     []byte
	cut      int64 // bytes past MaxLineBytes
	returned bool  // a carriage return came after text
	redrawn  bool  // text came after one
	began    time.Time
}

// add takes output without newlines.
func (p *pending) add(b []byte) {
	body := bytes.TrimRight(b, "\r")
	if len(body) > 0 {
		// LastIndexByte is slow on a long line without one; IndexByte is not.
		if bytes.IndexByte(body, '\r') >= 0 {
			body, p.returned = body[bytes.LastIndexByte(body, '\r')+1:], true
		}
		if p.returned {
			p.text, p.cut, p.redrawn = p.text[:0], 0, true
		}
		keep := min(len(body), MaxLineBytes-len(p.text))
		p.text = append(p.text, body[:keep]...)
		p.cut += int64(len(body) - keep)
	}
	if len(b) > 0 {
		p.returned = b[len(b)-1] == '\r'
	}
}

// stepsBack takes a newline that only undoes a move up, which is how nested
// progress bars redraw, and reports whether it was one.
func (p *pending) stepsBack() bool {
	text, ok := bytes.CutSuffix(p.text, []byte("\x1b[A"))
	if ok = ok && p.redrawn; ok {
		p.text, p.returned = text, true
	}
	return ok
}

// render returns the line without escape sequences. The recorder masks whole
// secrets; half of one, at the end of a line that is cut or unfinished, is
// masked here.
func (p *pending) render(m *mask.Masker, finished bool) string {
	text := p.text
	if bytes.IndexByte(text, 0x1b) >= 0 {
		text = escapes().ReplaceAll(text, nil)
	}
	switch {
	case p.cut > 0:
		return fmt.Sprintf("%s [jgm: %d more bytes]", m.Unfinished(string(text)), p.cut)
	case !finished:
		return m.Unfinished(string(text))
	}
	return string(text)
}

func (p *pending) reset() { *p = pending{text: p.text[:0]} }

// Colours and cursor movements (CSI), and titles and links (OSC).
var escapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\)|[()][0-B])`)
})
