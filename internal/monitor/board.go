package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sample"
	"github.com/jobgpumonitor/jgm/schema"
)

// Status is the monitor's view at one moment.
type Status struct {
	Time time.Time `json:"time"`
	Rows []Row     `json:"rows"`
	// Waiting counts the selected jobs that have not started, and Ended those
	// that have left the queue since the monitor saw them run.
	Waiting int `json:"waiting"`
	Ended   int `json:"ended"`
	// Problems are those that belong to no row.
	Problems []string `json:"problems,omitempty"`
}

// Row is one running job on one of its nodes.
type Row struct {
	JobID string `json:"job_id"`
	Name  string `json:"name"`
	Node  string `json:"node"`
	// Sample is the latest, or nil while there is a Problem or none has come.
	Sample *sample.Snapshot `json:"sample,omitempty"`
	// BusyCPUs is the mean between the last two samples.
	BusyCPUs *float64 `json:"busy_cpus,omitempty"`
	Problem  string   `json:"problem,omitempty"`
}

// Why a row has no sample. All but the last are the usual course of a job, which
// need not use a node from its start.
var (
	errLeft      = errors.New("ending")
	errStarting  = errors.New("starting")
	errSuspended = errors.New("suspended")
	errAbsent    = errors.New("no process")
	errCrowded   = errors.New("the sampler stepped out, as it counts against the job's memory limit and that is nearly reached")
)

// Connecting reports whether nothing has been heard from the node yet.
func (r Row) Connecting() bool { return r.Sample == nil && r.Problem == "" }

// Usual reports whether the row's Problem is one that needs no attention.
func (r Row) Usual() bool {
	return slices.Contains([]string{errLeft.Error(), errStarting.Error(), errSuspended.Error(), errAbsent.Error()}, r.Problem)
}

type rowKey struct {
	run  schema.RunID
	node string
}

func (t target) key() rowKey { return rowKey{t.run, t.node} }

type row struct {
	Row
	heard    time.Time
	pause    error
	crowded  bool
	notified bool
}

// board is what the sessions have heard, for the goroutines that show it.
type board struct {
	patience time.Duration
	notify   func(string)

	mu       sync.Mutex
	rows     map[rowKey]*row
	order    []rowKey
	waiting  int
	seen     map[schema.RunID]bool // true once a sample has come
	problems map[string]string
}

func newBoard(interval time.Duration, notify func(string)) *board {
	return &board{patience: 2*interval + 15*time.Second, notify: notify, seen: map[schema.RunID]bool{}, problems: map[string]string{}}
}

// setJobs takes the queue's word on what runs. Only now are the rows' problems
// told, since a job that has just ended causes the same ones.
func (b *board) setJobs(targets []target, waiting int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rows := make(map[rowKey]*row, len(targets))
	b.order, b.waiting = b.order[:0], waiting
	for _, t := range targets {
		key := t.key()
		if rows[key] != nil {
			continue // two components of a job share the node
		}
		r := cmp.Or(b.rows[key], &row{Row: Row{JobID: t.run.Job, Name: t.name, Node: t.node}})
		rows[key], b.order = r, append(b.order, key)
		if !b.seen[t.run] {
			b.seen[t.run] = false // it counts among the ended later, sampled or not
		}
		if r.pause != nil && t.pause == nil {
			r.Problem, r.heard = "", time.Now()
		}
		r.pause = t.pause
		if now := r.at(time.Now(), b.patience); now.Problem != "" && !now.Usual() && !r.notified {
			r.notified = true
			b.notify(fmt.Sprintf("job %s on %s: %s", r.JobID, r.Node, now.Problem))
		}
	}
	b.rows = rows
	slices.SortStableFunc(b.order, func(x, y rowKey) int { return compareRuns(x.run, y.run) })
}

// compareRuns orders by job, task and attempt. Of two numbers the shorter is the lower.
func compareRuns(x, y schema.RunID) int {
	return cmp.Or(slices.CompareFunc(strings.Split(x.Job, "_"), strings.Split(y.Job, "_"), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	}), cmp.Compare(x.Restart, y.Restart))
}

func (r *row) at(now time.Time, patience time.Duration) Row {
	bare := Row{JobID: r.JobID, Name: r.Name, Node: r.Node}
	switch {
	case r.pause != nil:
		bare.Problem = r.pause.Error()
	case r.Problem == "" && !r.heard.IsZero() && now.Sub(r.heard) > patience:
		bare.Problem = "no sample since " + r.heard.Format(time.TimeOnly)
	default:
		return r.Row
	}
	return bare
}

func (b *board) update(t target, now sample.Snapshot) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.rows[t.key()]
	if r == nil {
		return
	}
	if last := r.Sample; last != nil && now.Time.After(last.Time) {
		r.BusyCPUs = new(max(0, now.CPUSeconds-last.CPUSeconds) / now.Time.Sub(last.Time).Seconds())
	}
	r.Sample, r.Problem, r.heard, r.notified, b.seen[t.run] = &now, "", time.Now(), false, true
}

func (b *board) lose(targets []target, why error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range targets {
		if r := b.rows[t.key()]; r != nil {
			r.Sample, r.BusyCPUs, r.Problem = nil, nil, why.Error()
			r.crowded = r.crowded || errors.Is(why, errCrowded)
		}
	}
}

// crowded reports whether a sampler inside the job has had to leave that node.
func (b *board) crowded(t target) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rows[t.key()] != nil && b.rows[t.key()].crowded
}

// setProblem notes what is wrong with a subject, or with "" that nothing is.
func (b *board) setProblem(subject, problem string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if problem == "" {
		delete(b.problems, subject)
		return
	}
	if b.problems[subject] == "" {
		b.notify(problem)
	}
	b.problems[subject] = problem
}

func (b *board) sampled() []schema.RunID {
	b.mu.Lock()
	defer b.mu.Unlock()
	runs := slices.SortedFunc(maps.Keys(b.seen), compareRuns)
	return slices.DeleteFunc(runs, func(run schema.RunID) bool { return !b.seen[run] })
}

func (b *board) status(now time.Time) Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := Status{Time: now, Rows: []Row{}, Waiting: b.waiting, Problems: slices.Sorted(maps.Values(b.problems))}
	running := map[schema.RunID]bool{}
	for _, key := range b.order {
		s.Rows, running[key.run] = append(s.Rows, b.rows[key].at(now, b.patience)), true
	}
	s.Ended = len(b.seen) - len(running)
	return s
}
