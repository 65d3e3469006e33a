package runs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// Line is a line of a job's output, and an item of `jgm logs --json`.
type Line struct {
	// Time, Host and Rank are not known of a line from the scheduler's output file.
	Time   time.Time `json:"time,omitzero"`
	Host   string    `json:"host,omitempty"`
	Rank   *int64    `json:"rank,omitempty"`
	Stream string    `json:"stream"`
	Text   string    `json:"text"`
	// Partial marks the present state of a line without an end, such as a progress bar.
	Partial bool `json:"-"`
	// Labelled tells that several ranks' lines are mixed, and that this one does not name its own.
	Labelled bool `json:"-"`
}

// Printer takes a job's output.
type Printer interface {
	Print(Line) error
	// Flush is called whenever there is no more for now.
	Flush() error
}

// LogOptions pick the lines of a job's output.
type LogOptions struct {
	Rank *int64
	// Stream is schema.StreamStdout, schema.StreamStderr or "" for both.
	Stream string
	// Tail, if not negative, leaves out all but that many of the lines that are there at the start.
	Tail int
	// Follow goes on until the job has ended.
	Follow bool
	// Note, if set, is told why there is no output yet, and which attempt it is of.
	Note func(string)
}

// source yields the lines that are new. At the last call it also yields those without an end.
type source interface {
	read(last bool, yield func(Line) error) error
}

const followEvery = 500 * time.Millisecond

// Logs prints the output of the job that a name stands for, as Find takes it:
// the lines that its wrappers recorded or, without those, the scheduler's output files.
func (s *Store) Logs(ctx context.Context, name string, opts LogOptions, out Printer) error {
	run, err := s.findOne(ctx, name, opts)
	if err != nil {
		return err
	}
	for {
		if err := s.printRun(ctx, run, opts, out); err != nil || !opts.Follow || ctx.Err() != nil {
			return err
		}
		// A job that was requeued goes on as another run.
		found, _ := s.Find(ctx, run.Cluster+"/"+run.JobID)
		next := slices.IndexFunc(found, func(r Run) bool { return r.JobID == run.JobID && r.Restart > run.Restart })
		if next < 0 {
			return nil
		}
		run, opts.Tail = found[next], -1
		opts.note("job %s was requeued; its attempt %d follows", run.JobID, run.Restart+1)
	}
}

func (o LogOptions) note(format string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(format, args...))
	}
}

func (s *Store) printRun(ctx context.Context, run Run, opts LogOptions, out Printer) error {
	var from source
	for noted := ""; ; {
		over := !opts.Follow || run.State == schema.StateEnded
		if from == nil {
			var why string
			from, why = s.source(run, opts)
			if from == nil && over {
				return fmt.Errorf("job %s has no output to show: %s", run.JobID, why)
			}
			if from == nil && why != noted {
				opts.note("waiting for job %s: %s", run.JobID, why)
				noted = why
			}
		}
		if from != nil {
			if err := printLines(from, over, opts.Tail, out); err != nil || over {
				return err
			}
			opts.Tail = -1
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followEvery):
		}
		run = s.again(ctx, run)
	}
}

func (s *Store) findOne(ctx context.Context, name string, opts LogOptions) (Run, error) {
	found, err := s.Find(ctx, name)
	if err != nil {
		return Run{}, err
	}
	last := found[len(found)-1]
	if last.JobID != found[0].JobID {
		return Run{}, fmt.Errorf("%s is an array; name one of its tasks, such as %s", name, found[0].JobID)
	}
	if len(found) > 1 && last.State == schema.StatePending && !opts.Follow {
		last = found[len(found)-2]
		opts.note("job %s is back in the queue; this is the output of its attempt %d", last.JobID, last.Restart+1)
	}
	return last, nil
}

// again returns the run as it stands now, or as it stood when that cannot be told.
func (s *Store) again(ctx context.Context, run Run) Run {
	r := s.read(run.ID())
	if len(r.folders) == 0 && len(run.Folders) > 0 {
		if moved, err := LoadFolder(run.Folders[0], s.Story, s.now()); err == nil {
			return moved
		}
	}
	// While a wrapper reports, the scheduler has nothing to add.
	summary := r.run(s.now()).Summary
	reporting := summary.State == schema.StateRunning && len(summary.Commands) > 0 && s.now().Sub(summary.LastSeen) < time.Minute &&
		slices.ContainsFunc(summary.Commands, func(c story.Command) bool { return c.End.IsZero() })
	if s.wanting(summary) && !reporting {
		if !summary.LastSeen.Equal(run.LastSeen) {
			// What it said before a command ended does not tell whether the job has.
			clear(s.answers)
		}
		a := s.askJob(ctx, run.JobID)
		for i := range a.jobs {
			if job := &a.jobs[i]; job.ID == run.JobID && job.Restart == run.Restart {
				r.fold.AddLogs(s.record(job, a.at))
			}
		}
		if len(a.jobs) == 0 && len(r.folders) == 0 && a.gone() {
			ended := *run.Summary
			ended.State = schema.StateEnded
			return Run{Summary: &ended}
		}
	}
	s.release(r, schema.StateRunning)
	return r.run(s.now())
}

// source returns where a run's output is, or why there is none yet.
func (s *Store) source(run Run, opts LogOptions) (source, string) {
	recorded := &console{opts: opts, folders: run.Folders}
	if len(run.Folders) > 0 && slices.Contains(s.folders(run.ID()), run.Folders[0]) {
		recorded.folders = s.folders(run.ID())
	}
	ranks := map[int64]bool{}
	for _, c := range run.Commands {
		if c.Rank != nil {
			ranks[*c.Rank] = true
		}
	}
	recorded.mixed = opts.Rank == nil && (len(ranks) > 1 || len(ranks) == 1 && deref(run.Job.Tasks) > 1)
	switch {
	case opts.Rank != nil && len(ranks) > 1 && !ranks[*opts.Rank]:
		return nil, fmt.Sprintf("none of its %d wrapped ranks is rank %d", len(ranks), *opts.Rank)
	case len(run.Commands) > 0:
		return recorded, ""
	case run.State == schema.StatePending:
		return nil, "it is in the queue" + map[bool]string{true: " (" + run.Job.Reason + ")"}[run.Job.Reason != ""]
	case opts.Rank != nil:
		return nil, "lines are told apart by rank only under `jgm run`"
	}
	files, err := openOutputFiles(run.Summary, opts.Stream)
	switch {
	case files != nil:
		return files, ""
	case run.State == schema.StateEnded && recorded.exists():
		// The agent's copy.
		return recorded, ""
	case err != nil:
		return nil, err.Error()
	}
	return nil, "it did not run under `jgm run`, and the scheduler does not say where its output went"
}

func printLines(from source, last bool, tail int, out Printer) error {
	var kept []Line
	yield := out.Print
	if tail >= 0 {
		yield = func(l Line) error {
			if l.Partial {
				return nil
			}
			if kept = append(kept, l); len(kept) > 2*tail+64 {
				kept = slices.Delete(kept, 0, len(kept)-tail)
			}
			return nil
		}
	}
	err := from.read(last, yield)
	for _, l := range kept[max(len(kept)-max(tail, 0), 0):] {
		err = cmp.Or(err, out.Print(l))
	}
	return cmp.Or(err, out.Flush())
}
