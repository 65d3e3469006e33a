package runs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/scripted"
)

// controller is a scheduler with a fixed list of jobs, which counts its questions.
type controller struct {
	sched.Scheduler
	jobs  []sched.Job
	err   error
	asked int
}

func (*controller) Name() string { return "slurm" }

func (c *controller) where(keep func(sched.Job) bool) []sched.Job {
	c.asked++
	return slices.DeleteFunc(slices.Clone(c.jobs), func(j sched.Job) bool { return !keep(j) })
}

func (c *controller) Queue(context.Context, sched.Filter) (sched.Listing, error) {
	return sched.Listing{Jobs: c.where(func(j sched.Job) bool { return j.State != schema.StateEnded })}, c.err
}

func (c *controller) Accounting(context.Context, sched.Filter, time.Time) (sched.Listing, error) {
	return sched.Listing{Jobs: c.where(func(j sched.Job) bool { return j.State == schema.StateEnded })}, c.err
}

func (c *controller) Job(_ context.Context, id string) ([]sched.Job, error) {
	jobs := c.where(func(j sched.Job) bool { return j.ID == id || j.Array.ID == id })
	if len(jobs) == 0 && c.err == nil {
		return nil, sched.ErrNoSuchJob
	}
	return jobs, c.err
}

func ended(id, outcome string) sched.Job {
	return sched.Job{
		Cluster: "lab", ID: id, User: "alice", State: schema.StateEnded, Outcome: outcome, Accounted: true,
		Submit: scripted.Epoch, Start: scripted.Epoch, End: scripted.Epoch.Add(time.Hour),
	}
}

// site is a store two hours after scripted.Epoch.
type site struct {
	t        *testing.T
	dir      string
	sched    *controller
	warnings []string
}

func newSite(t *testing.T, jobs ...sched.Job) *site {
	return &site{t: t, dir: t.TempDir(), sched: &controller{jobs: jobs}}
}

// open returns a store as a new process would.
func (s *site) open() *Store {
	return &Store{
		Dirs: []string{s.dir}, CacheDir: filepath.Join(s.dir, "cache"), Scheduler: s.sched,
		Now:  func() time.Time { return scripted.Epoch.Add(2 * time.Hour) },
		Warn: func(err error) { s.warnings = append(s.warnings, err.Error()) },
	}
}

// killed writes a run whose command got SIGTERM after an hour.
func (s *site) killed(cluster, job string, restart int) *scripted.Run {
	run := scripted.New(cluster, job, restart)
	run.Command("n1", 0, nil).Killed(time.Hour, "SIGTERM")
	run.Write(s.t, s.dir)
	return run
}

func (s *site) find(name string) []Run {
	found, err := s.open().Find(s.t.Context(), name)
	require.NoError(s.t, err, name)
	return found
}

func (s *site) list(f Filter) []Row {
	l, err := s.open().List(s.t.Context(), f)
	require.NoError(s.t, err)
	return l.Rows
}

func TestNames(t *testing.T) {
	s := newSite(t)
	for _, job := range []string{"4", "42", "7_2", "7_10", "77_1"} {
		s.killed("lab", job, 0)
	}
	s.killed("lab", "42", 1)
	s.killed("local", "260302-k3x9", 0)
	for name, want := range map[string]string{
		"42":           "lab/42/0 lab/42/1",
		" lab/42\r":    "lab/42/0 lab/42/1",
		"lab/42/1":     "lab/42/1",
		"4.batch":      "lab/4/0",
		"4+1":          "lab/4/0",
		"7":            "lab/7_2/0 lab/7_10/0",
		"7_[3-9%2]":    "lab/7_2/0 lab/7_10/0",
		"7[10].server": "lab/7_10/0",
		"k3x9":         "local/260302-k3x9/0",
	} {
		var ids []string
		for _, r := range s.find(name) {
			ids = append(ids, r.RunID)
		}
		assert.Equal(t, want, strings.Join(ids, " "), name)
	}
	for _, name := range []string{"5", "lab/42/2", "other/42", "a/..", strings.Repeat("x", 5000)} {
		_, err := s.open().Find(t.Context(), name)
		assert.ErrorIs(t, err, ErrNotFound, name)
	}
}

func TestAnArraysNameStandsForAllItsTasks(t *testing.T) {
	s := newSite(t)
	s.killed("lab", "7_1", 0)
	s.killed("lab", "7_2", 0)
	assert.Len(t, s.find("train"), 2)
	assert.Len(t, s.find(""), 1, "with no name, the newest run")
}

func TestSchedulerIsAskedOnlyForWhatTheFilesLack(t *testing.T) {
	s := newSite(t, ended("1", schema.OutcomeCancelled))
	run := s.killed("lab", "1", 0)
	assert.Equal(t, story.Cancelled, s.find("1")[0].Verdict.Cause)
	assert.Equal(t, 1, s.sched.asked)

	run.Ended(time.Hour, schema.OutcomePreempted, nil)
	run.Write(t, s.dir)
	assert.Equal(t, story.Preempted, s.find("1")[0].Verdict.Cause)
	assert.Equal(t, 1, s.sched.asked)
}

func TestASchedulerThatFailsCostsOneWarning(t *testing.T) {
	s := newSite(t)
	s.sched.err = errors.New("squeue: Unable to contact slurm controller")
	s.killed("lab", "1", 0)
	v := s.find("1")[0].Verdict
	assert.Equal(t, story.Signal, v.Cause)
	assert.False(t, v.Final)
	require.Len(t, s.warnings, 1)
	assert.Contains(t, s.warnings[0], "Unable to contact")
}

func TestALaterJobOfTheSameIDIsAnother(t *testing.T) {
	later := ended("1", schema.OutcomeCompleted)
	later.Submit = scripted.Epoch.Add(90 * time.Minute)
	later.Start, later.End = later.Submit, later.Submit
	s := newSite(t, later)
	s.killed("lab", "1", 0)
	assert.Equal(t, story.Signal, s.find("1")[0].Verdict.Cause)
	assert.Contains(t, s.warnings[0], "another job with the id 1")
}

func TestAnUnwrappedJobsOutputSaysWhyItFailed(t *testing.T) {
	job := ended("9", schema.OutcomeFailed)
	job.Exit.Code, job.WorkDir = new(1), t.TempDir()
	path := filepath.Join(job.WorkDir, "slurm-9.out")
	output := strings.Repeat("step\n", 50_000) + "Traceback (most recent call last):\n  File \"a.py\", line 1\nOSError: no https://me:hunter22@example.org\n"
	require.NoError(t, os.WriteFile(path, []byte(output), 0o600))
	s := newSite(t, job)

	require.NoError(t, os.Chtimes(path, job.End, job.End))
	assert.Equal(t, "The job raised OSError: no https://me:***@example.org.", s.find("9")[0].Verdict.Summary)

	require.NoError(t, os.Chtimes(path, job.End, job.End.Add(time.Hour)))
	assert.Equal(t, story.ExitCode, s.find("9")[0].Verdict.Cause, "a later job has written to the file")
}

func TestListingAsksOnceAndRemembers(t *testing.T) {
	s := newSite(t)
	var runs []*scripted.Run
	for i := range 50 {
		runs = append(runs, s.killed("lab", strconv.Itoa(i), 0))
		s.sched.jobs = append(s.sched.jobs, ended(strconv.Itoa(i), schema.OutcomeTimeout))
	}
	timeouts := Filter{Causes: []story.Cause{story.Timeout}}
	first := s.list(timeouts)
	assert.Len(t, first, 50)
	assert.Equal(t, 2, s.sched.asked, "the queue and accounting")
	assert.Equal(t, first, s.list(timeouts))
	assert.Equal(t, 2, s.sched.asked)

	runs[7].Ended(time.Hour, schema.OutcomeNodeFailure, nil)
	runs[7].Write(t, s.dir)
	assert.Len(t, s.list(timeouts), 49, "a new file is seen through the cache")

	caches, _ := filepath.Glob(filepath.Join(s.dir, "cache/*"))
	require.Len(t, caches, 1)
	text, err := os.ReadFile(caches[0])
	require.NoError(t, err)
	for _, damaged := range [][]byte{text[:len(text)/2], slices.Concat(text[:200], make([]byte, 999), text[900:]), nil} {
		require.NoError(t, os.WriteFile(caches[0], damaged, 0o600))
		assert.Len(t, s.list(timeouts), 49)
	}
}

func TestALimitKeepsLiveRunsAndFindsMatches(t *testing.T) {
	s := newSite(t)
	for i := range 30 {
		run := scripted.New("local", fmt.Sprint("job", i), 0)
		w := run.Command("elsewhere", time.Duration(i)*time.Minute, nil)
		if i == 0 {
			w.Print(2*time.Hour, "still here")
			require.NoError(t, os.MkdirAll(filepath.Join(s.dir, "recent"), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(s.dir, "recent", "local%2Fjob0%2F0+w"), nil, 0o600))
		} else {
			w.Exit(time.Hour, map[int]int{3: 1}[i])
		}
		began := scripted.Epoch.Add(time.Duration(i) * time.Minute)
		require.NoError(t, os.Chtimes(filepath.Dir(run.Write(t, s.dir)), began, began))
	}
	jobs := func(f Filter) (ids []string) {
		for _, row := range s.list(f) {
			ids = append(ids, row.JobID)
		}
		return ids
	}
	assert.Equal(t, []string{"job0", "job29", "job28"}, jobs(Filter{Limit: 3}))
	assert.Equal(t, []string{"job3"}, jobs(Filter{Limit: 3, Failed: true}))
	assert.Equal(t, []string{"job0"}, jobs(Filter{Since: scripted.Epoch.Add(90 * time.Minute)}))
	assert.Equal(t, "job29", s.find("")[0].JobID)
}

func TestAWaitingJobIsFoundByItsName(t *testing.T) {
	s := newSite(t, sched.Job{Cluster: "lab", ID: "8", Name: "resnet", State: schema.StatePending, Submit: scripted.Epoch})
	assert.Equal(t, "lab/8/0", s.find("resnet")[0].RunID)
}

func TestARunThatCouldWriteNothingEnds(t *testing.T) {
	s := newSite(t, ended("2", schema.OutcomeTimeout))
	for _, job := range []string{"1", "2"} {
		path := filepath.Join(scripted.New("lab", job, 0).Write(t, s.dir), "w.logs.jsonl")
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Chtimes(path, scripted.Epoch, scripted.Epoch))
	}
	assert.Equal(t, story.Unknown, s.find("1")[0].Verdict.Cause)
	assert.Equal(t, story.Timeout, s.find("2")[0].Verdict.Cause)
	assert.Empty(t, s.list(Filter{States: []string{schema.StateRunning}}))
}

func TestAMillionWaitingTasks(t *testing.T) {
	waiting := sched.Job{Cluster: "lab", State: schema.StatePending, Submit: scripted.Epoch}
	waiting.SetTask("5", "1-1000000")
	s := newSite(t, waiting)
	rows := s.list(Filter{Queued: true})
	require.Len(t, rows, 1)
	assert.Equal(t, "5_[1-1000000]", rows[0].JobID)
	assert.Len(t, s.find(rows[0].RunID), maxUnfolded+1)
	assert.Contains(t, s.warnings[0], "only the first")
}
