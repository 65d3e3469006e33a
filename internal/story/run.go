package story

import (
	"cmp"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// run is the part of a fold that belongs to one job, while its story is told.
type run struct {
	fold *Fold
	// use counts the earlier jobs that had the same id.
	use     int
	span    interval
	writers []*writer
	reports []*report

	now instant
	// word is the scheduler's last, or nil.
	word *report
	// commands are the writers that wrapped one, by start.
	commands []*writer
	s        *Summary
}

func (r *run) summary(now time.Time) *Summary {
	id := r.fold.id
	s := &Summary{
		RunID: id.String(), Cluster: id.Cluster, JobID: id.Job, Restart: id.Restart,
		Alerts: []Alert{}, Advice: []Advice{}, Commands: []Command{}, GPUs: []GPU{}, Nodes: []Node{},
		Values: map[string]Number{},
	}
	r.s, r.now, r.word = s, instantAt(now), lastWord(r.reports)
	for _, w := range r.writers {
		if w.command.start != 0 {
			r.commands = append(r.commands, w)
		}
	}
	slices.SortStableFunc(r.commands, func(a, b *writer) int { return cmp.Compare(a.command.start, b.command.start) })

	r.addIdentity(s)
	r.addCommands(s)
	r.addState(s)
	r.addSpans(s)
	r.addProgram(s)
	r.addUsage(s)
	r.addAlerts(s)
	r.addVerdict(s)
	r.addAdvice(s)
	return s
}

func (r *run) addIdentity(s *Summary) {
	var sources []identity
	// A wrapper knows the name given to jgm run, and the scheduler the one that sbatch was given.
	for _, w := range r.commands {
		sources = append(sources, w.identity)
	}
	if r.word != nil {
		sources = append(sources, r.word.identity)
	}
	for _, w := range r.writers {
		sources = append(sources, w.identity)
	}
	for _, from := range sources {
		s.Name, s.User, s.Scheduler = cmp.Or(s.Name, from.name), cmp.Or(s.User, from.user), cmp.Or(s.Scheduler, from.scheduler)
	}
	if s.Scheduler == "" && r.word == nil && s.Cluster == schema.LocalCluster {
		s.Scheduler = schema.NoScheduler
	}
}

func (r *run) addCommands(s *Summary) {
	s.Coverage.Truncated = r.fold.truncated
	for _, w := range r.commands {
		c := &w.command
		s.Commands = append(s.Commands, Command{
			Command: commandLine(c.args), Args: c.args, Writer: w.id, Host: w.host, Rank: w.rank, PID: c.pid,
			ExitCode: c.exit.code, Signal: c.exit.signal,
			Start: c.start.time(), End: c.end.time(), LastSeen: w.last.time(),
			GitCommit: c.commit, Container: c.container,
		})
		s.Coverage.DroppedRecords += c.dropped
		s.Coverage.SkippedLines += c.skipped
	}
}

// unscheduled reports that no scheduler will ever speak of the run.
func (r *run) unscheduled() bool { return r.word == nil && r.s.Scheduler == schema.NoScheduler }

// patience is how long a writer may be quiet before it is missed.
func (r *run) patience(w *writer) time.Duration {
	if w.gone && w.command.interval > 0 {
		return w.command.interval + 3*time.Second
	}
	return max(r.fold.opts.Thresholds.Silent, 3*w.command.interval, 3*min(w.usage.memory.gap, time.Hour))
}

func (r *run) alive(w *writer) bool {
	return w.command.end == 0 && r.now.since(w.last) <= r.patience(w)
}

func (r *run) addState(s *Summary) {
	var job request
	if r.word != nil {
		job = r.word.request
	}
	for _, w := range r.commands {
		job.fill(w.command.request)
	}
	var first, last instant
	alive := false
	for _, w := range r.writers {
		if w.command.start == 0 && !w.usage.sampled() && r.word != nil {
			continue
		}
		first, last = earliest(first, earliest(w.first, w.command.start)), max(last, w.last)
		// A sampler outside the job says nothing of when it ends; a wrapper does.
		alive = alive || r.alive(w) && (w.command.start != 0 || len(r.commands) == 0)
	}
	start := earliest(job.start, first)
	if limit := deref(job.TimeLimitSeconds); job.Deadline.IsZero() && limit > 0 && start != 0 {
		job.Deadline = start.add(seconds(limit)).time()
	} else if deadline := instantAt(job.Deadline); job.TimeLimitSeconds == nil && deadline > job.start && job.start != 0 {
		job.TimeLimitSeconds = new(deadline.since(job.start).Seconds())
	}
	s.Job, s.Start, s.LastSeen = job.Job, start.time(), last.time()

	// A watcher that has stopped leaves "running" as the last word for ever.
	const overdue = 2 * time.Hour
	deadline := instantAt(job.Deadline)
	stale := deadline != 0 && r.word != nil && r.word.at < deadline && r.now.since(deadline) > overdue
	end := last
	switch {
	case job.State == schema.StateEnded:
		s.State, end = schema.StateEnded, cmp.Or(r.word.end, last, r.word.at)
	case job.State == schema.StatePending && last <= r.word.at:
		s.State, s.Start = schema.StatePending, time.Time{}
	case alive || job.State == schema.StateRunning && !stale || r.word == nil && last == 0:
		s.State = schema.StateRunning
	default:
		s.State = schema.StateEnded
	}
	if s.State == schema.StateEnded {
		s.End = max(end, start).time()
	} else {
		end = max(r.now, last)
	}
	if !s.Start.IsZero() {
		s.ElapsedSeconds = new(max(end.since(start), 0).Seconds())
	}
}

func (r *run) elapsed() time.Duration { return seconds(deref(r.s.ElapsedSeconds)) }
