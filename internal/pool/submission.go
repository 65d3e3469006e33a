package pool

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Order is what `jgm pool sub` was asked to do.
type Order struct {
	// JobFile is the absolute path that Jobs came from.
	JobFile string     `json:"job_file"`
	Jobs    []Job      `json:"jobs"`
	Nodes   []Node     `json:"nodes"`
	Need    Thresholds `json:"thresholds"`
	Isolate bool       `json:"isolate,omitempty"`
	Time    time.Time  `json:"time"`
}

// Submission is an order and what has become of its jobs. It lives in
// pool/<id>/ of the jgm directory.
//
// Each change of a job's state is a new numbered file, which only one process
// can create. So any number of sub, ls and cancel work on one submission, from
// any machine that sees it, without a lock that one of them could die holding.
type Submission struct {
	Order
	ID    string
	Tasks []*Task

	dir string // the jgm directory
}

// Task is one run of an entry of the job file.
type Task struct {
	ID  string `json:"job_id"`
	Job Job    `json:"job"`
	Standing
	// NodeError says why the node could not confirm the state just now.
	NodeError string `json:"node_error,omitempty"`

	index   int
	changes int
}

// Standing is a task's state and where it was sent.
type Standing struct {
	Progress
	Node   string `json:"node,omitempty"`
	GPU    *int   `json:"gpu,omitempty"`
	Ticket string `json:"ticket,omitempty"`
}

const idPrefix = "pool-"

func submissionFile(dir, id string) string { return filepath.Join(dir, "pool", id, "submission") }

func (s *Submission) path(name string) string { return filepath.Join(s.dir, "pool", s.ID, name) }

// Draft returns a submission that is not stored yet.
func Draft(dir string, order Order) *Submission {
	order.Time = time.Now()
	return newSubmission(dir, idPrefix+strings.ToLower(rand.Text()[:7]), order)
}

func newSubmission(dir, id string, order Order) *Submission {
	s := &Submission{Order: order, ID: id, dir: dir}
	for _, job := range order.Jobs {
		for range job.Times {
			i := len(s.Tasks)
			s.Tasks = append(s.Tasks, &Task{ID: fmt.Sprintf("%s_%d", id, i), Job: job, Standing: Standing{Progress: Progress{State: Waiting}}, index: i})
		}
	}
	return s
}

// Submissions returns those in a jgm directory, oldest first, or with
// unfinished only those that no sub has seen through.
func Submissions(dir string, unfinished bool) ([]*Submission, error) {
	entries, err := os.ReadDir(filepath.Join(dir, "pool"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []*Submission
	for _, entry := range entries {
		s := &Submission{ID: entry.Name(), dir: dir}
		if !strings.HasPrefix(s.ID, idPrefix) || unfinished && s.finished() {
			continue
		}
		order, err := load[Order](submissionFile(dir, s.ID))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			s = newSubmission(dir, s.ID, order)
			err = s.reload()
		}
		if err != nil {
			return nil, fmt.Errorf("%w; remove %s to forget that submission", err, s.path(""))
		}
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b *Submission) int { return a.Time.Compare(b.Time) })
	return all, nil
}

// Resumable returns the unfinished submission that an order repeats, or nil.
func Resumable(dir string, order Order) (*Submission, error) {
	unfinished, err := Submissions(dir, true)
	if err != nil {
		return nil, err
	}
	var edited error
	for _, s := range slices.Backward(unfinished) {
		if reflect.DeepEqual(s.Jobs, order.Jobs) {
			return s, nil
		}
		if started := len(s.Tasks) - s.Count(Waiting); s.JobFile == order.JobFile && started > 0 && edited == nil {
			edited = fmt.Errorf("%s has changed since %s, which is unfinished, started %d of its jobs; "+
				"go on with --resume %[2]s, or start every job in the file with --new", s.JobFile, s.ID, started)
		}
	}
	return nil, edited
}

// Count returns how many tasks are in one of the states.
func (s *Submission) Count(states ...State) int {
	n := 0
	for _, t := range s.Tasks {
		if slices.Contains(states, t.State) {
			n++
		}
	}
	return n
}

func (s *Submission) owns(job string) bool { return strings.HasPrefix(job, s.ID+"_") }

func (s *Submission) store() error { return ignoreExist(storeOnce(s.path("submission"), s.Order)) }

// finish notes that the user has been told that no job waits any more. From
// then on, the same order is a new submission.
func (s *Submission) finish() error { return ignoreExist(storeOnce(s.path("finished"), time.Now())) }

func (s *Submission) finished() bool {
	_, err := os.Stat(s.path("finished"))
	return err == nil
}

func ignoreExist(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// reload takes in the changes that other processes have made.
func (s *Submission) reload() error {
	entries, err := os.ReadDir(s.path(""))
	if err != nil {
		return err
	}
	latest := map[int]int{}
	for _, entry := range entries {
		task, change, _ := strings.Cut(entry.Name(), ".")
		i, errTask := strconv.Atoi(task)
		n, errChange := strconv.Atoi(change)
		if errTask == nil && errChange == nil {
			latest[i] = max(latest[i], n)
		}
	}
	for _, t := range s.Tasks {
		if latest[t.index] > t.changes {
			if err := s.read(t, latest[t.index]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Submission) changeFile(t *Task, n int) string {
	return s.path(fmt.Sprintf("%d.%d", t.index, n))
}

func (s *Submission) read(t *Task, n int) error {
	standing, err := load[Standing](s.changeFile(t, n))
	if err == nil {
		t.Standing, t.changes = standing, n
	}
	return err
}

// change moves a task on, and reports whether it did. If another process was
// first, the task takes the state that the other gave it.
func (s *Submission) change(t *Task, to Standing) (bool, error) {
	err := storeOnce(s.changeFile(t, t.changes+1), to)
	if errors.Is(err, fs.ErrExist) {
		return false, s.read(t, t.changes+1)
	} else if err != nil {
		return false, err
	}
	t.Standing = to
	t.changes++
	return true, nil
}

// learn takes in what a node said of a task's offer.
func (s *Submission) learn(t *Task, said Progress) error {
	to := t.Standing
	to.Progress = said
	switch {
	case said.State == t.State:
		return nil
	case t.State == Running && !said.State.Ended():
		// The node has lost its ticket. The job did start, so it must not wait again.
		to.Progress = t.Progress
		to.State, to.End = Lost, time.Now()
	case said.State == Waiting:
		to = Standing{Progress: Progress{State: Waiting}}
	}
	_, err := s.change(t, to)
	return err
}
