package story

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/jobgpumonitor/jgm/schema"
)

// output is what one writer's console and exceptions may tell about a failure.
type output struct {
	clues []*clue
	// tail holds the last lines, and calm the last that a working program would print.
	tail    []line
	calm    []line
	partial line
	// relieved is the last line that spoke of retrying or going on.
	relieved moment

	tracebacks map[int64]*traceback
	origin     string
	torchrun   torchrunReport
	stacks     map[int64]*stack
}

type line struct {
	moment
	text   string
	stderr bool
}

func compareLines(a, b line) int { return cmp.Or(a.compare(b.moment), cmp.Compare(a.text, b.text)) }

type clueKind int

const (
	clueException clueKind = iota // from the hook
	clueCrash                     // from the hook
	clueObituary
	clueTraceback // on the console
	clueLine      // on the console
)

// clue is a sign of failure, which the job may yet survive.
type clue struct {
	line
	kind   clueKind
	rank   *int64
	host   string
	origin string
	sig    *signature
	exit   status
	trace  string
}

func (c *clue) role() role {
	if c.sig == nil {
		return roleRoot
	}
	return c.sig.role
}

func (o *output) add(c *clue) {
	const maxClues = 48
	i, found := slices.BinarySearchFunc(o.clues, c, func(a, b *clue) int {
		return cmp.Or(compareLines(a.line, b.line), cmp.Compare(a.kind, b.kind), cmp.Compare(rankOrder(a.rank), rankOrder(b.rank)))
	})
	if found {
		return
	}
	o.clues = slices.Insert(o.clues, i, c)
	if len(o.clues) <= maxClues {
		return
	}
	// What the job has outlived goes first, then echoes of others' failures, and
	// then the middle: a failure begins with its cause and ends with its report.
	drop := slices.IndexFunc(o.clues, func(c *clue) bool { return o.outlived(c, 0) })
	if drop < 0 {
		drop = maxClues / 2
		if echo := slices.IndexFunc(o.clues[drop:], func(c *clue) bool { return c.role() == rolePeer }); echo >= 0 {
			drop += echo
		}
	}
	o.clues = slices.Delete(o.clues, drop, drop+1)
}

func (o *output) addException(e event) {
	kind, message := schema.ExceptionType.Text(e.attrs), schema.ExceptionMessage.Text(e.attrs)
	c := &clue{
		line:   line{moment: e.moment, text: clip(strings.TrimSuffix(kind+": "+firstLine(message), ": "), maxLine), stderr: true},
		kind:   clueException,
		rank:   e.rank,
		origin: clip(cmp.Or(schema.ExceptionOrigin.Text(e.attrs), schema.OriginMain), maxName),
		trace:  clipHead(schema.ExceptionStack.Text(e.attrs), maxTrace),
	}
	message = clip(message, 64<<10)
	// torch.multiprocessing.spawn and the DataLoader quote their child's traceback.
	if strings.Contains(message, "Traceback (most recent call last)") && !strings.Contains(kind, "ChildFailedError") {
		lines := strings.Split(strings.TrimSpace(message), "\n")
		last := slices.IndexFunc(lines, func(l string) bool { return strings.Contains(l, "Traceback (most recent call last)") })
		for i := last + 1; i < len(lines); i++ {
			if strings.HasPrefix(lines[i-1], " ") && lines[i] != "" && lines[i][0] != ' ' {
				c.text, kind, message = clip(lines[i], maxLine), "", strings.Join(lines[i:], "\n")
			}
		}
		if rest, ok := strings.CutPrefix(lines[0], "-- Process "); ok {
			number, _, _ := strings.Cut(rest, " ")
			if rank, err := strconv.ParseInt(number, 10, 64); err == nil {
				c.rank = &rank
			}
		}
	}
	c.sig = match(bytes.ToLower([]byte(kind + ": " + message)))
	if strings.Contains(kind, "ChildFailedError") {
		// Its message may quote anything.
		c.sig = match([]byte("childfailederror"))
	}
	if cause, _, chained := strings.Cut(c.trace, "\nThe above exception was the direct cause"); chained && c.sig == nil {
		cause = strings.TrimSpace(cause)
		c.sig = match(bytes.ToLower([]byte(cause[strings.LastIndexByte(cause, '\n')+1:])))
	}
	if c.role() == rolePeer && c.rank == nil && !strings.Contains(message, "gloo") && !strings.Contains(strings.ToLower(kind+message), "nccl") {
		// A download is reset by its peer too.
		c.sig = nil
	}
	o.add(c)
	if c.role() == roleRelay {
		var report torchrunReport
		for text := range strings.Lines(message) {
			text = strings.TrimRight(text, "\n")
			dead, ok := report.read(text)
			if !ok {
				dead, ok = parseObituary(text)
			}
			if ok {
				o.addObituary(line{e.moment, clip(strings.TrimSpace(text), maxLine), true}, dead, e.rank)
			}
		}
	}
}

func (o *output) addObituary(l line, dead obituary, rank *int64) {
	o.add(&clue{line: l, kind: clueObituary, rank: cmp.Or(dead.rank, rank), host: dead.host, exit: dead.exit})
}

func (f *Fold) addConsole(w *writer, e event) {
	const keptLines = 5
	o := &w.output
	if _, gap := e.attrs.Get(schema.SkippedLines.Name()); gap {
		return
	}
	text, rank := CutRank(uncoloured(clip(e.body.Str(), 4*maxLine)))
	rank = cmp.Or(rank, e.rank)
	l := line{e.moment, clip(text, maxLine), schema.Stream.Text(e.attrs) == schema.StreamStderr}
	if strings.TrimSpace(text) == "" {
		return
	}
	partial := schema.Partial.Is(e.attrs)
	if !partial {
		o.tail = latest(o.tail, l, keptLines, compareLines)
	} else if l.after(o.partial.moment) {
		o.partial = l
	}

	f.scratch = appendLower(f.scratch[:0], text)
	lower := f.scratch
	if !partial && o.readTraceback(l, rank, lower) {
		return
	}
	if dead, ok := o.torchrun.read(text); ok {
		l.text = strings.TrimSpace(l.text)
		o.addObituary(l, dead, nil)
		return
	}
	if text[0] == ' ' || text[0] == '\t' {
		// Source code in a traceback may hold any words, but C++ indents what it throws.
		if trimmed := strings.TrimSpace(text); !strings.HasPrefix(trimmed, "what():") && !strings.HasPrefix(trimmed, "(0) ") {
			return
		}
	}
	if holdsAny(lower, alarmWords) && (o.readAlarm(l, rank, lower) || soundsFailing(lower)) || partial || isDebris(text) {
		return
	}
	o.calm = latest(o.calm, l, keptLines, compareLines)
	if len(o.clues) > 0 && holdsAny(lower, mildWords) && l.after(o.relieved) {
		o.relieved = l.moment
	}
}

// readAlarm reports whether a line is a known message of failure.
func (o *output) readAlarm(l line, rank *int64, lower []byte) bool {
	var dead obituary
	if holdsAny(lower, obituaryWords) {
		dead, _ = parseObituary(l.text)
	}
	if dead.exit.failed() {
		o.addObituary(l, dead, rank)
	}
	sig := match(lower)
	// NCCL calls all its errors warnings.
	if sig != nil && (!holdsAny(lower, mildWords) || bytes.Contains(lower, []byte("nccl warn"))) && !isLoggedWarning(l.text) {
		l.text = strings.TrimSpace(l.text)
		o.add(&clue{line: l, kind: clueLine, rank: rank, sig: sig})
	}
	return sig != nil || dead.exit.failed()
}

func appendLower(to []byte, text string) []byte {
	to = append(to, text...)
	for i, c := range to {
		if 'A' <= c && c <= 'Z' {
			to[i] = c + 'a' - 'A'
		}
	}
	return to
}

// uncoloured removes the colours that Python 3.13 gives its tracebacks on a terminal.
func uncoloured(text string) string {
	for {
		before, rest, found := strings.Cut(text, "\x1b[")
		end := strings.IndexFunc(rest, func(r rune) bool { return r >= '@' })
		if !found || end < 0 {
			return strings.TrimRight(text, "\r\n")
		}
		text = before + rest[end+1:]
	}
}

// CutRank cuts off the "[rank1]: " that PyTorch puts before a rank's errors.
func CutRank(text string) (string, *int64) {
	if rest, ok := strings.CutPrefix(text, "[rank"); ok {
		number, rest, closed := strings.Cut(rest, "]:")
		if rank, err := strconv.ParseInt(number, 10, 64); closed && err == nil {
			return strings.TrimPrefix(rest, " "), &rank
		}
	}
	return text, nil
}

// debris begins the lines that follow an error without any alarming word.
var debris = []string{
	"===", "---", "***", "frame #", "[", "<", "wandb: ", "srun: ", "slurmstepd", "Current thread", "Thread 0x", "Extension modules",
	"Root Cause", "BufferAssignment", "Peak buffers", "Hint: ", "Search for ", "goroutine ", "Stack trace", "Backtrace",
}

func isDebris(text string) bool {
	for _, prefix := range debris {
		if strings.HasPrefix(text, prefix) {
			// "[1]:" heads an entry of torchrun's report, but "[12:00:01] step 7" is work.
			return prefix != "[" || strings.HasSuffix(text, "]:")
		}
	}
	return isLoggedWarning(text)
}

// isLoggedWarning knows the warnings of glog ("W1225 ...") and TensorFlow ("...: W tensorflow/...").
func isLoggedWarning(text string) bool {
	text = strings.TrimPrefix(text, "[")
	return len(text) > 5 && text[0] == 'W' && strings.Trim(text[1:4], "0123456789") == "" ||
		strings.Contains(text[:min(len(text), 40)], ": W ")
}

// lastLines returns the end of the console.
func (o *output) lastLines() []line {
	if n := len(o.tail); o.partial.text != "" && (n == 0 || o.partial.after(o.tail[n-1].moment)) {
		return append(slices.Clone(o.tail), o.partial)
	}
	return o.tail
}
