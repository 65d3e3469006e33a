//go:build cluster

// Package sched_test proves the scheduler model and its views on real Slurm and
// OAR, as an ordinary user.
package sched_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/lab"
)

// user is a login, and the scheduler as that login sees it.
type user struct {
	*lab.Login
	sched.Scheduler
	t     *testing.T
	since time.Time
}

func login(t *testing.T, c *lab.Cluster, name string, open func(sched.Runner) sched.Scheduler) *user {
	l := c.Login(t, name)
	return &user{l, open(func(_ context.Context, c sched.Command) (string, error) {
		cmd := l.Command(c.Name, c.Args...)
		cmd.Env = append(cmd.Env, c.Env...)
		out, err := cmd.Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			err = &sched.ExitError{Name: c.Name, Status: exit.ExitCode(), Stderr: string(exit.Stderr)}
		}
		return string(out), err
	}), t, time.Now()}
}

// await polls a listing until the records of a job, or of its array, pass.
func (u *user) await(what, id string, list func() (sched.Listing, error), pass func([]sched.Job) bool) (jobs []sched.Job) {
	u.t.Helper()
	lab.Until(u.t, "job "+id+" "+what, func() (string, bool) {
		if u.Name() == "oar" { // each oarstat takes half a second of CPU
			time.Sleep(2 * time.Second)
		}
		all, err := list()
		jobs, _ = sched.Found(id, all.Jobs)
		return fmt.Sprintf("%+v, %v", jobs, err), len(jobs) > 0 && pass(jobs)
	})
	return jobs
}

func (u *user) queued(id string, pass func(*sched.Job) bool) sched.Job {
	u.t.Helper()
	list := func() (sched.Listing, error) { return u.Queue(u.t.Context(), sched.Filter{User: u.User}) }
	return u.await("in the queue", id, list, func(jobs []sched.Job) bool { return pass(&jobs[0]) })[0]
}

func (u *user) running(id string) sched.Job {
	u.t.Helper()
	return u.queued(id, func(j *sched.Job) bool { return strings.EqualFold(j.NativeState, "running") })
}

// ended waits for accounting's last word on that many attempts or tasks, as a poller gets it.
func (u *user) ended(id string, records int) []sched.Job {
	u.t.Helper()
	list := func() (sched.Listing, error) { return u.Accounting(u.t.Context(), sched.Filter{User: u.User}, u.since) }
	return u.await("in accounting", id, list, func(jobs []sched.Job) bool {
		return len(jobs) == records && !slices.ContainsFunc(jobs, func(j sched.Job) bool { return !j.Accounted })
	})
}

// text waits for a job's file to hold some text, and returns all of it.
func (u *user) text(path, part string) (text string) {
	u.t.Helper()
	lab.Until(u.t, part+" in "+path, func() (string, bool) {
		data, _ := os.ReadFile(path)
		text = string(data)
		return text, strings.Contains(text, part)
	})
	return text
}

// placement reads the output of env(1) as jgm would have read it inside the job.
func (u *user) placement(path string) sched.Placement {
	env := map[string]string{}
	for line := range strings.Lines(u.text(path, "JGM_DIR=")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		env[name] = value
	}
	return detect.FromEnv(func(name string) string { return env[name] })
}

func view[T any](u *user, args ...string) (v T) {
	u.t.Helper()
	require.NoError(u.t, json.Unmarshal([]byte(u.Run("jgm", append(args, "--json")...)), &v))
	return v
}

// ending is a job that needs no help to end in a certain way.
type ending struct {
	name, script string
	flags        []string
	outcome      string
	exit         *sched.Exit // nil where it depends on a race
	says         string
}

// commonEndings are those that every scheduler knows.
var commonEndings = []ending{
	{name: "completed", script: "true", outcome: schema.OutcomeCompleted, exit: &sched.Exit{Code: new(0)}, says: "completed after"},
	{name: "failed", script: "exit 3", outcome: schema.OutcomeFailed, exit: &sched.Exit{Code: new(3)}, says: "failed with exit code 3"},
	{name: "crashed", script: "kill -SEGV $$", outcome: schema.OutcomeFailed, exit: &sched.Exit{Signal: 11}, says: "failed on SIGSEGV"},
}

// check never looks at the queue: to the poller, the job starts and ends between two polls.
func (e ending) check(u *user, flags ...string) {
	id := u.Submit(e.script, slices.Concat(flags, e.flags)...)
	j := u.ended(id, 1)[0]
	assert.Equal(u.t, e.outcome, j.Outcome)
	assert.Contains(u.t, j.Summary(), e.says)
	if e.exit != nil {
		assert.Equal(u.t, *e.exit, j.Exit)
	}
	assert.Equal(u.t, u.User, j.User)
	assert.WithinRange(u.t, j.Start, u.since.Truncate(time.Second).Add(-time.Second), j.End)

	byID, err := u.Job(u.t.Context(), id)
	require.NoError(u.t, err)
	require.Len(u.t, byID, 1)
	assert.Equal(u.t, j.RunID(), byID[0].RunID())
	assert.Equal(u.t, e.outcome, byID[0].Outcome)
}

// checkCancel cancels a job that waits and one that runs.
func checkCancel(u *user, command, waiting, running string) {
	u.running(running)
	u.Run(command, waiting, running)
	for id, started := range map[string]bool{waiting: false, running: true} {
		j := u.ended(id, 1)[0]
		assert.Equal(u.t, schema.OutcomeCancelled, j.Outcome)
		assert.Equal(u.t, u.User, j.CancelledBy)
		assert.Equal(u.t, started, !j.Start.IsZero(), j.Summary())
		assert.Equal(u.t, started, j.NodeList != "", j.Summary())
	}
}
