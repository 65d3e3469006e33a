package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// failure is why one command ended badly.
type failure struct {
	cause Cause
	// at is the first sign of it.
	at instant
	// echo tells that it is most likely the consequence of another's failure.
	echo bool
	rank *int64
	host string
	// did completes "The job ...".
	did      string
	evidence []string
	try      string
	trace    string
	// peers are the other ranks that failed in its wake.
	peers  []int64
	writer *writer
}

const (
	// wake is how long other ranks may go on working after one has failed.
	wake = 30 * time.Second
	// shuffle is how far two pipes, or a pipe and the hook's socket, may be out of step.
	shuffle = 300 * time.Millisecond
)

// outlived reports whether work went on for long after a clue, which then explains nothing.
func (o *output) outlived(c *clue, moved instant) bool {
	horizon := c.at.add(wake)
	return moved > horizon || len(o.calm) >= 3 && o.calm[len(o.calm)-3].at > horizon
}

// survived reports whether the command got past a clue, given how it ended.
func (w *writer) survived(c *clue, exit status) bool {
	o := &w.output
	if o.outlived(c, w.program.moved) {
		return true
	}
	calm := 0
	for _, l := range o.calm {
		if l.after(c.moment) && (l.stderr == c.stderr && c.kind >= clueTraceback || l.at.since(c.at) > shuffle) {
			calm++
		}
	}
	wentOn := calm > 0 || w.program.moved.since(c.at) > shuffle
	// Python exits with 1, and so do launchers. Any other code was somebody's later choice.
	passedOn := exit.is(1) || exit.code == nil || exit.death() != ""
	switch {
	case c.role() == roleScheduler, c.kind == clueTraceback && o.obituaryAfter(c) != nil:
		return false
	case c.kind == clueLine || c.kind == clueTraceback && c.rank == nil:
		return o.relieved.after(c.moment) || calm >= 3 && c.rank == nil || wentOn && !passedOn ||
			c.rank == nil && w.program.moved.since(c.at) > time.Second
	case c.rank == nil:
		return !passedOn && (wentOn || w.command.end.since(c.at) > wake)
	}
	return false
}

// suspects returns the clues that may explain an exit, the best first.
func (w *writer) suspects(exit status) []*clue {
	var live []*clue
	for _, c := range w.output.clues {
		if c.origin != schema.OriginThread && !w.survived(c, exit) {
			live = append(live, c)
		}
	}
	has := func(rank *int64, test func(*clue) bool) bool {
		return slices.ContainsFunc(live, func(c *clue) bool { return sameRank(c.rank, rank) && test(c) })
	}
	fatal := func(c *clue) bool {
		return c.kind == clueCrash || c.kind == clueException && c.origin == schema.OriginMain && c.role() != roleRelay
	}
	printed := func(c *clue) bool {
		return c.kind == clueTraceback && c.origin == schema.OriginMain && c.role() != roleRelay
	}
	hooked := slices.ContainsFunc(live, func(c *clue) bool { return c.kind == clueException && fatal(c) })

	var suspects []*clue
	for _, c := range live {
		later := func(test func(*clue) bool) bool {
			return has(c.rank, func(o *clue) bool { return test(o) && o.after(c.moment) })
		}
		switch {
		case c.role() == roleScheduler:
		// Of programs that ran one after another, the last has the word. An abort may follow any exception.
		case fatal(c) && later(func(o *clue) bool {
			return fatal(o) && (c.rank == nil || o.kind == c.kind) && o.exit.signal != "SIGABRT"
		}):
			continue
		// The console repeats what the hook has told, or shows what the program caught.
		case c.kind >= clueTraceback && (hooked && c.rank == nil || has(c.rank, func(o *clue) bool { return o.kind == clueException && fatal(o) })):
			continue
		case c.kind >= clueTraceback && later(printed):
			continue
		case c.origin == schema.OriginWorker && (!exit.is(1) || has(c.rank, fatal) || has(c.rank, printed)):
			continue
		// A rank's own words say more than its exit code, or the abort that follows them.
		case (c.kind == clueObituary || c.kind == clueCrash) && (c.exit.signal == "" || c.exit.signal == "SIGABRT") &&
			has(c.rank, func(o *clue) bool { return o.kind != clueObituary && o.kind != clueCrash && o.role() != roleRelay }):
			continue
		// A shell's notice is of a child that it outlived when it then exits with a code of its own.
		case c.kind == clueObituary && c.rank == nil && c.role() == roleRoot && (has(nil, fatal) || !exit.is(1) && exit.death() == ""):
			continue
		}
		suspects = append(suspects, c)
	}
	slices.SortStableFunc(suspects, func(a, b *clue) int { return cmp.Compare(a.distance(), b.distance()) })
	return suspects
}

// distance says how far a clue is from being the root of a failure.
func (c *clue) distance() int {
	switch {
	case c.role() == roleScheduler:
		return 0
	case c.role() == rolePeer:
		return 4
	case c.role() == roleRelay:
		return 5
	case c.kind == clueObituary && c.exit.signal == "SIGTERM":
		// Launchers end the other ranks so.
		return 6
	case c.kind == clueObituary && c.exit.signal == "":
		return 3
	case c.kind == clueObituary:
		return 2
	}
	return 1
}

// diagnose explains a command that ended badly at end.
func (r *run) diagnose(w *writer, exit status, end instant) *failure {
	f := &failure{at: end, rank: w.rank, host: w.host, writer: w}
	suspects := w.suspects(exit)
	death := exit.death()
	asked := w.command.askedAt != 0 && end.since(w.command.askedAt) < gracePeriod
	if exit.signal == "" && slices.ContainsFunc(suspects, func(c *clue) bool { return c.kind == clueObituary && c.rank != nil && c.exit.signal == "" }) {
		// srun exits with the highest of its tasks' codes, which is that of one that it killed.
		death = ""
	}
	suspects = slices.DeleteFunc(suspects, func(c *clue) bool {
		switch {
		case c.role() == roleScheduler:
			return false
		case asked && c.at.add(shuffle) >= w.command.askedAt:
			return true
		case c.rank != nil && c.kind != clueLine && !sameRank(c.rank, w.rank):
			// One rank died, and the others waited for it until they were killed.
			return false
		case death == "" && !asked:
			return false
		case c.kind == clueCrash || c.kind == clueObituary:
			return c.exit.signal != death
		}
		// C++ aborts on what it throws, and a mapped file on a full disk is a bus error.
		return death != "SIGABRT" && (death != "SIGBUS" || c.sig == nil)
	})

	var root *clue
	if len(suspects) > 0 {
		root = suspects[0]
		f.at, f.rank, f.trace = root.at, cmp.Or(root.rank, w.rank), root.trace
		if dead := w.output.obituaryAfter(root); f.rank == nil && root.role() == roleRoot && dead != nil {
			// Under srun a traceback does not say whose it is, but srun says who died first.
			f.rank = dead.rank
		}
		f.host = w.hostOf(f.rank)
		for _, c := range suspects {
			if c.rank != nil && !sameRank(c.rank, f.rank) && !slices.Contains(f.peers, *c.rank) {
				f.peers = append(f.peers, *c.rank)
			}
			if f.trace == "" && sameRank(c.rank, root.rank) && c.role() == roleRoot {
				f.trace = c.trace
			}
		}
	}
	switch {
	case root == nil && asked && !isCrash(death) && death != "SIGKILL":
		f.at = w.command.askedAt
		f.fromStatus(status{signal: w.command.asked})
	case root == nil:
		f.fromStatus(exit)
	case root.kind == clueCrash || root.kind == clueObituary:
		f.fromStatus(cmp.Or(root.exit, exit))
		if root.kind == clueCrash && f.cause != Crash {
			f.cause, f.did, f.echo = Crash, "crashed", false
		}
		if root.kind == clueObituary {
			f.evidence = append(f.evidence, "Its output says: "+root.text)
		}
	default:
		f.fromClue(root, exit)
	}
	if where := origin(f.trace); where != "" {
		f.evidence = append(f.evidence, "It happened at "+where+".")
	}
	if asked {
		f.evidence = append(f.evidence, fmt.Sprintf("It was sent %s %s before it ended.", w.command.asked, lasting(end.since(w.command.askedAt))))
	}
	r.checkMemory(f, w, root, exit, end)
	r.checkGPUs(f, w, root, end)
	subject := "The job"
	if len(w.command.args) > 0 {
		subject = quoted(w.command.args)
	}
	f.evidence = append(f.evidence, subject+" "+exit.String()+".")
	if root == nil && (f.cause == ExitCode || f.cause == Crash) {
		lines := w.output.lastLines()
		for _, l := range lines[max(len(lines)-3, 0):] {
			f.evidence = append(f.evidence, "Last output: "+strings.TrimSpace(l.text))
		}
	}
	return f
}

var signalHints = map[string]string{
	"SIGSEGV": "The fault is in native code. Check that compiled extensions match your Python, PyTorch and CUDA, and look for deep recursion; gdb or a core dump shows the place.",
	"SIGABRT": "A library gave up, and most say why just before: see `jgm logs`.",
	"SIGBUS":  "A mapped file shrank or could not grow. Check /dev/shm and the disk, and whether an environment or data file was replaced while the job ran.",
	"SIGILL":  "The program was built for a newer processor than this node's. Rebuild it without -march=native, or pick other nodes.",
	"SIGFPE":  "Look for an integer division by zero in native code, as from an empty batch.",
	"SIGKILL": "Nothing shows that memory ran out. Look for who else can kill it: a person, a watchdog, or the scheduler.",
	"SIGHUP":  "Start it under nohup, tmux or a scheduler, so that it outlives the connection.",
	"SIGUSR1": "It has no handler for this signal, which schedulers send as a warning. Handle it, or do not ask for it.",
	"SIGUSR2": "It has no handler for this signal, which schedulers send as a warning. Handle it, or do not ask for it.",
	"SIGXCPU": "Raise `ulimit -t`, or run it on a compute node.",
	"SIGXFSZ": "Raise `ulimit -f`, or write smaller files.",
}

func (f *failure) fromStatus(exit status) {
	death := exit.death()
	meaning := signals[signalNumber(death)].meaning
	f.try = signalHints[death]
	switch {
	case isCrash(death):
		f.cause, f.did = Crash, fmt.Sprintf("crashed with %s (%s)", meaning, death)
	case death != "":
		f.cause, f.did, f.echo = Signal, "was killed by "+death, endsOnRequest(death)
		if meaning != "" {
			f.did += ": " + meaning
		}
	case exit.is(127):
		f.cause, f.did = ExitCode, "exited with code 127: a command or a library was not found"
		f.try = "Check the spelling and PATH, and that the job script loads the modules or environment that it needs."
	case exit.is(126):
		f.cause, f.did = ExitCode, "exited with code 126: a command could not be run"
		f.try = "Check that it is executable (chmod +x) and built for this machine."
	case exit.code == nil:
		f.cause, f.did = ExitCode, "failed"
	default:
		f.cause, f.did, f.try = ExitCode, exit.String(), "Read the end of its output with `jgm logs`."
	}
}

func (f *failure) fromClue(c *clue, exit status) {
	f.fromStatus(exit)
	raised := c.kind == clueException || c.kind == clueTraceback
	switch {
	case raised && c.text == "KeyboardInterrupt":
		f.fromStatus(status{signal: "SIGINT"})
		return
	case raised:
		f.cause, f.did, f.try, f.echo = Exception, "raised "+clip(c.text, 240), exceptionHint(c.text), false
	}
	if c.sig == nil || c.role() == roleRelay {
		return
	}
	f.cause, f.try = cmp.Or(c.sig.cause, f.cause), cmp.Or(c.sig.try, f.try)
	f.did, f.echo = cmp.Or(c.sig.did, outcomeWords[c.sig.cause]), c.role() == rolePeer
	if raised {
		f.evidence = append(f.evidence, c.text)
	} else {
		f.evidence = append(f.evidence, "Its output says: "+c.text)
	}
}

func exceptionHint(text string) string {
	name, _, _ := strings.Cut(text, ":")
	switch name {
	case "ModuleNotFoundError", "ImportError":
		return "Check that the job script activates the environment that has the module."
	case "FileNotFoundError", "PermissionError":
		return "Check the path as the compute node sees it: its working directory and mounts may differ from yours."
	}
	return "Fix the error that the traceback shows."
}
