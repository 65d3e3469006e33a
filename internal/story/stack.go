package story

import (
	"path"
	"slices"
	"strings"
	"unique"

	"github.com/jobgpumonitor/jgm/schema"
)

// stack is the main thread of one rank in a hang.
type stack struct {
	at   instant
	pid  int64
	rank *int64
	// Ranks mostly have the same text.
	text unique.Handle[string]
}

func (f *Fold) addStack(w *writer, e event) {
	text := schema.Stack.Text(e.attrs)
	switch schema.StackReason.Text(e.attrs) {
	case schema.StackCrash:
		w.output.add(&clue{
			line: line{moment: e.moment, stderr: true}, kind: clueCrash, rank: e.rank,
			exit: status{signal: statusOf(e.attrs).signal}, trace: clip(thread(text, true), maxTrace),
		})
	case schema.StackHang:
		pid, _ := schema.PID.Get(e.attrs)
		s := entry(f, &w.output.stacks, rankOrder(e.rank), maxStacks)
		if s == nil {
			return
		}
		// A rank's workers have its rank, and as a rule a higher pid.
		if sameRound := e.at.since(s.at).Abs() < wake; sameRound && pid < s.pid || !sameRound && e.at > s.at {
			*s = stack{e.at, pid, e.rank, unique.Make(clip(thread(text, false), maxTrace))}
		}
	}
}

// thread picks one from a dump of faulthandler's, which lists the main thread last.
func thread(dump string, current bool) string {
	picked := dump
	for block := range strings.SplitSeq(dump, "\n\n") {
		head := firstLine(block)
		if !strings.Contains(block, "  File ") {
			continue
		}
		picked = block
		if current && strings.HasPrefix(head, "Current thread") {
			break
		}
	}
	return strings.Trim(picked, "\n")
}

type frame struct {
	file, line, function string
}

// frames reads a Python traceback or a stack of faulthandler's, and returns the innermost frame first.
func frames(trace string) []frame {
	var all []frame
	for text := range strings.Lines(trace) {
		if strings.HasPrefix(text, "Traceback (most recent call last)") {
			// The last of a chain is the one that ended the program.
			all = all[:0]
		}
		rest, ok := strings.CutPrefix(strings.TrimSpace(text), `File "`)
		file, rest, found := strings.Cut(rest, `", line `)
		if ok && found {
			line, function, _ := strings.Cut(rest, " in ")
			all = append(all, frame{file, strings.TrimSuffix(line, ","), function})
		}
	}
	if !strings.Contains(trace, "most recent call first") {
		slices.Reverse(all)
	}
	return all
}

func (f frame) String() string {
	place := path.Base(f.file) + ":" + f.line
	if f.function != "" && f.function != "<module>" {
		place += " in " + f.function
	}
	return clip(place, maxName)
}

func (f frame) inLibrary() bool {
	return strings.Contains(f.file, "-packages/") || strings.Contains(f.file, "/lib/python") || strings.HasPrefix(f.file, "<frozen") ||
		strings.Contains(f.file, "/jobgpumonitor/")
}

// origin names the innermost frame in the user's own code, or else the innermost.
func origin(trace string) string {
	all := frames(trace)
	if len(all) == 0 {
		return ""
	}
	return all[max(slices.IndexFunc(all, func(f frame) bool { return !f.inLibrary() }), 0)].String()
}

// collective returns the function in which a stack waits for other ranks, or "".
func collective(trace string) string {
	name := ""
	for _, f := range frames(trace) {
		inLibrary := strings.Contains(f.file, "torch/distributed/") || strings.Contains(f.file, "deepspeed/comm/") || strings.Contains(f.file, "horovod/")
		switch {
		case inLibrary && f.function != "wrapper", f.function == "backward" && f.inLibrary(),
			slices.Contains([]string{"all_reduce", "allreduce", "all_gather", "barrier", "broadcast"}, f.function):
			name = f.function
		case !f.inLibrary():
			return name
		}
	}
	return name
}
