package story

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// outcomeWords complete "The job ...".
var outcomeWords = map[Cause]string{
	HostOOM:     "ran out of memory",
	Timeout:     "hit its time limit",
	Cancelled:   "was cancelled",
	Preempted:   "was preempted",
	NodeFailure: "was lost when a node failed",
}

// imposed are the ends that only the scheduler can tell apart.
var imposed = map[string]Cause{
	schema.OutcomeTimeout:     Timeout,
	schema.OutcomeCancelled:   Cancelled,
	schema.OutcomePreempted:   Preempted,
	schema.OutcomeRequeued:    Preempted,
	schema.OutcomeNodeFailure: NodeFailure,
}

// account is what the commands' own records say about the end.
type account struct {
	// last is the root failure among the commands that the run ended with.
	last *failure
	// earlier is the latest failure that the run went on from.
	earlier *failure
	// lost are the last commands that have no end.
	lost []*writer
}

func (r *run) account() account {
	var a account
	if len(r.commands) == 0 {
		return a
	}
	newest := r.commands[len(r.commands)-1]
	var failures []*failure
	var earlier *writer
	for _, w := range r.commands {
		c := &w.command
		// A rank may fail before another of its step has started.
		sameStep := w.rank != nil && newest.rank != nil && *w.rank != *newest.rank && c.step == newest.command.step &&
			(c.step != "" || newest.command.start.since(c.start) < wake)
		superseded := !sameStep && cmp.Or(c.end, w.last.add(r.patience(w))) < newest.command.start
		switch {
		case c.end == 0 && !superseded:
			a.lost = append(a.lost, w)
		case !c.exit.failed():
		case superseded:
			earlier = w
		case !r.putDown(w):
			failures = append(failures, r.diagnose(w, c.exit, c.end))
		}
	}
	if earlier != nil {
		a.earlier = r.diagnose(earlier, earlier.command.exit, earlier.command.end)
	}
	if len(failures) == 0 {
		return a
	}
	a.last = slices.MinFunc(failures, func(x, y *failure) int { return cmp.Or(compareBools(x.echo, y.echo), cmp.Compare(x.at, y.at)) })
	for _, f := range failures {
		for _, rank := range append(f.peers[:len(f.peers):len(f.peers)], rankOrder(f.rank)) {
			if f != a.last && rank >= 0 && rank != rankOrder(a.last.rank) && !slices.Contains(a.last.peers, rank) {
				a.last.peers = append(a.last.peers, rank)
			}
		}
	}
	return a
}

// putDown reports whether a command served another, as a server in the
// background does, and was stopped once that had ended well.
func (r *run) putDown(w *writer) bool {
	c := &w.command
	return w.rank == nil && endsOnRequest(c.exit.death()) && slices.ContainsFunc(r.commands, func(o *writer) bool {
		return o.command.exit.is(0) && o.command.askedAt == 0 && o.command.end <= c.end && c.end.since(o.command.end) < 2*time.Second
	})
}

func (r *run) addVerdict(s *Summary) {
	if s.State == schema.StatePending || s.State == schema.StateRunning &&
		(len(r.commands) == 0 || slices.ContainsFunc(r.commands, func(w *writer) bool { return w.command.end == 0 })) {
		return
	}
	a := r.account()
	if s.State == schema.StateRunning && a.last == nil {
		return
	}
	f := r.conclude(a)
	v := &Verdict{Cause: f.cause, Rank: f.rank, Traceback: f.trace, Try: f.try, Evidence: f.evidence, use: r.use}
	v.Final = r.unscheduled() || s.Job.State == schema.StateEnded && (f.cause != Unknown || r.word.weight() == 2)
	if f.cause != Completed {
		v.Host = f.host
	}

	who := "The job"
	switch {
	case f.cause == GPUFault && strings.HasPrefix(f.did, "failed because"), imposed[s.Job.Outcome] != "":
	case f.rank != nil:
		who = fmt.Sprintf("Rank %d%s", *f.rank, onHost(f.host))
	case f.host != "" && max(deref(s.Job.Nodes), int64(len(s.Nodes))) > 1:
		who += onHost(f.host)
	}
	v.Summary = sentence(who + " " + f.did + r.detail(f))
	if len(f.peers) > 0 && !f.echo {
		v.Evidence = append(v.Evidence, sentence(ranksText(f.peers)+" failed afterwards, as a consequence"))
	}
	if a.earlier != nil && a.earlier != f {
		v.Evidence = append(v.Evidence, sentence("Earlier, "+quoted(a.earlier.writer.command.args)+" "+a.earlier.did))
	}
	v.Evidence = append(v.Evidence, r.circumstances(f)...)
	v.Evidence = slices.DeleteFunc(append([]string{}, v.Evidence...), func(fact string) bool { return fact == v.Summary })
	v.Try = cmp.Or(r.remedy(f), v.Try)
	s.Verdict = v
}

func ranksText(ranks []int64) string {
	slices.Sort(ranks)
	names := make([]string, len(ranks))
	for i, rank := range ranks {
		names[i] = strconv.FormatInt(rank, 10)
	}
	if len(ranks) == 1 {
		return "rank " + names[0]
	}
	return "ranks " + listing(names)
}

// conclude weighs the commands' account against the scheduler's.
func (r *run) conclude(a account) *failure {
	var word report
	if r.s.Job.State == schema.StateEnded {
		word = *r.word
	}
	own := a.last
	if own == nil && word.Outcome == schema.OutcomeFailed && len(a.lost) == 0 {
		own = cmp.Or(a.earlier, r.diagnose(r.bystander(), word.exit, instantAt(r.s.End)))
	}
	if own != nil && len(r.commands) > 0 && own.writer.command.start == 0 {
		own.evidence = append(own.evidence, "Every wrapped command ended well, so the failure is elsewhere in the job script.")
	}

	if cause, ok := imposed[word.Outcome]; ok {
		return r.imposed(cause, own)
	}
	if word.Outcome == schema.OutcomeOutOfMemory || word.oomStep != nil {
		if f := r.outOfMemory(own); f != nil {
			return f
		}
	}
	switch {
	case own != nil && own.cause == Signal && word.weight() < 2 && r.atDeadline(own.at):
		f := r.imposed(Timeout, own)
		f.evidence = append(f.evidence, "The signal came as its time ran out.")
		return f
	case own != nil && own.echo && own.cause != Signal && len(a.lost) > 0:
		f := r.vanished(a.lost, word)
		f.peers = append(own.peers, rankOrder(own.rank))
		f.peers = slices.DeleteFunc(f.peers, func(rank int64) bool { return rank < 0 })
		return f
	case own != nil:
		return own
	case word.Outcome == schema.OutcomeCompleted, len(r.commands) > 0 && len(a.lost) == 0:
		return r.completed(a)
	}
	return r.vanished(a.lost, word)
}

// bystander returns the watcher's copy of the output of a job that nobody wrapped.
func (r *run) bystander() *writer {
	for _, w := range slices.Backward(r.writers) {
		if w.command.start == 0 && len(w.output.tail) > 0 {
			copied := *w
			copied.host = ""
			return &copied
		}
	}
	return &writer{}
}

func (r *run) atDeadline(at instant) bool {
	// Slurm looks at its limits twice a minute, and the clocks of two machines differ.
	late := at.since(instantAt(r.s.Job.Deadline))
	return !r.s.Job.Deadline.IsZero() && !r.unscheduled() && late > -5*time.Second && late < 2*time.Minute
}

func (r *run) imposed(cause Cause, own *failure) *failure {
	f := &failure{cause: cause, did: outcomeWords[cause]}
	if r.s.Job.Outcome == schema.OutcomeRequeued {
		f.did = "was put back in the queue"
	}
	if cause == NodeFailure {
		if f.host = r.word.failedNode; f.host == "" && deref(r.s.Job.Nodes) == 1 {
			f.host = r.s.Job.NodeList
		}
		if f.host != "" {
			f.did = "was lost when node " + f.host + " failed"
		}
		return f
	}
	switch {
	case own == nil:
	case own.cause == Signal || own.cause == cause || own.echo || instantAt(r.s.End).since(own.at) < wake:
		f.evidence = own.evidence
	case own.rank != nil:
		f.rank, f.host, f.trace, f.try = own.rank, own.host, own.trace, own.try
		f.evidence = append([]string{sentence(fmt.Sprintf("%s before the end, rank %d%s %s",
			lasting(instantAt(r.s.End).since(own.at)), *own.rank, onHost(own.host), own.did))}, own.evidence...)
	default:
		f.evidence = append([]string{sentence("Before that, a command " + own.did)}, own.evidence...)
	}
	return f
}

// outOfMemory takes the scheduler's word for it, unless the job went on and died of something else.
func (r *run) outOfMemory(own *failure) *failure {
	f := &failure{cause: HostOOM, did: outcomeWords[HostOOM]}
	step := r.word.oomStep
	if own != nil {
		explained := own.cause != Signal && own.cause != ExitCode && own.cause != HostOOM && !own.echo
		kills, recent := r.oomKillsBefore(own.writer, cmp.Or(own.writer.command.end, own.at))
		if explained && (kills > 0 && !recent || step != nil && step.end != 0 && own.at.since(step.end) > wake) {
			return nil
		}
		f.rank, f.host, f.peers, f.evidence = own.rank, own.host, own.peers, own.evidence
		if own.echo {
			f.rank, f.host, f.peers = nil, "", nil
		}
	}
	if step != nil {
		if f.host == "" && !strings.ContainsAny(step.nodes, "[,") {
			f.host = step.nodes
		}
		f.evidence = append(f.evidence, fmt.Sprintf("Step %s%s was killed for lack of memory.", step.id, onHost(step.nodes)))
	}
	return f
}

func (r *run) completed(a account) *failure {
	f := &failure{cause: Completed, did: "completed"}
	if r.s.ElapsedSeconds != nil {
		f.did += " in " + lasting(r.elapsed())
	}
	switch n := len(r.commands); {
	case a.earlier != nil:
		f.did += ", but an earlier command failed"
	case n == 1 && len(a.lost) == 0:
		f.evidence = append(f.evidence, "The command exited with code 0.")
	case n > 1 && !slices.ContainsFunc(r.commands, func(w *writer) bool { return !w.command.exit.is(0) }):
		f.evidence = append(f.evidence, fmt.Sprintf("All %d commands exited with code 0.", n))
	}
	if len(a.lost) > 0 {
		f.evidence = append(f.evidence, sentence(count(int64(len(a.lost)), "command")+" left no record of an end"))
	}
	if kills := deref(r.s.Memory.OOMKills); kills > 0 {
		f.evidence = append(f.evidence, fmt.Sprintf("The kernel killed %s for lack of memory, but the job went on.", count(kills, "process")))
	}
	for _, w := range slices.Backward(r.commands) {
		if i := slices.IndexFunc(w.output.clues, func(c *clue) bool { return c.kind == clueException }); i >= 0 && w.command.exit.is(0) {
			f.evidence = append(f.evidence, "It survived an exception: "+w.output.clues[i].text)
			break
		}
	}
	return f
}

// vanished explains a run whose records just stop.
func (r *run) vanished(lost []*writer, word report) *failure {
	w := r.bystander()
	if len(lost) > 0 {
		w = slices.MinFunc(lost, func(a, b *writer) int { return cmp.Compare(a.last, b.last) })
	}
	f := &failure{cause: Unknown, did: "ended, and nothing says why", host: w.host}
	if len(lost) == 1 {
		f.rank = w.rank
	}
	if word.Outcome == schema.OutcomeFailed {
		f = r.diagnose(w, word.exit, cmp.Or(w.last, word.end))
	} else if told := r.diagnose(w, status{}, w.last); told.cause != ExitCode && told.cause != Exception && !told.echo && w.last != 0 {
		// What the last records show, such as a kill for memory, still counts.
		f = told
		f.evidence = slices.DeleteFunc(f.evidence, func(e string) bool { return strings.HasSuffix(e, status{}.String()+".") })
	}
	if len(lost) == 0 {
		if f.cause == Unknown && r.word == nil {
			f.did = "is no longer recorded, and nothing says how it ended"
		}
		return f
	}
	f.evidence = append(f.evidence, fmt.Sprintf("Its records stop %s into the run, with no end.", lasting(w.last.since(instantAt(r.s.Start)))))
	if f.cause == Unknown {
		f.did = "stopped reporting without a word: it was killed outright, or its node or storage went away"
		if !r.unscheduled() && word.State == "" {
			f.try = "The scheduler knows more: run `jgm show` where its commands work."
		}
		if r.atDeadline(w.last.add(w.command.interval)) {
			f.evidence = append(f.evidence, "That is about when its time ran out.")
		}
	}
	return f
}
