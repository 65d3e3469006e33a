package lab

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/stretchr/testify/require"
)

// Submit submits a bash script with sbatch's or oarsub's flags, and returns
// the job's id. The job gets Env, and is cancelled when the test ends.
func (l *Login) Submit(script string, flags ...string) string {
	l.t.Helper()
	name := "job-" + strings.ToLower(rand.Text()[:6]) + ".sh"
	var id, cancel string
	if l.cluster.kind == "oar" {
		// OAR passes none of the submitter's environment on.
		path := l.Write(name, "#!/bin/bash\nexport "+shellescape.QuoteCommand(l.Env)+"\n"+script+"\n")
		_, id, _ = strings.Cut(l.Run("oarsub", slices.Concat(flags, []string{path})...), "OAR_JOB_ID=")
		cancel = "oardel"
	} else {
		path := l.Write(name, "#!/bin/bash\n"+script+"\n")
		id = l.Run("sbatch", slices.Concat([]string{"--parsable"}, flags, []string{path})...)
		cancel = "scancel"
	}
	id, _, _ = strings.Cut(id, "\n")
	require.NotEmpty(l.t, id, "the scheduler gave no job id")
	l.t.Cleanup(func() {
		ctx, stop := context.WithTimeout(context.Background(), time.Minute)
		defer stop()
		_ = l.command(ctx, cancel, id).Run() // it has usually ended
	})
	return id
}

// State returns the job's state in the scheduler's words, such as RUNNING or
// Terminated, or "" when it is not known. An array gives one word for each task.
func (l *Login) State(id string) string {
	if l.cluster.kind == "oar" {
		out, _ := l.Command("oarstat", "-s", "-j", id).Output()
		_, state, _ := strings.Cut(string(out), ":")
		return strings.TrimSpace(state)
	}
	out, _ := l.Command("squeue", "-h", "-r", "-t", "all", "-j", id, "-o", "%T").Output()
	return strings.Join(strings.Fields(string(out)), " ")
}

// endStates are those that a job does not leave by itself.
var endStates = []string{
	"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED", "Terminated", "Error",
}

// Wait waits until the job, or every task of an array, is in one of the states,
// and returns State. With no states it waits for any end. A job that ends in
// another state fails the test at once.
func (l *Login) Wait(id string, states ...string) string {
	l.t.Helper()
	if len(states) == 0 {
		states = endStates
	}
	var state string
	Until(l.t, "job "+id+" to be "+strings.Join(states, " or "), func() (string, bool) {
		state = l.State(id)
		if allIn(state, states) {
			return state, true
		}
		require.False(l.t, allIn(state, endStates), "job %s ended as %s, not %s", id, state, states)
		return state, false
	})
	return state
}

// WaitAccounted waits until Slurm's accounting has the end of the job and of all its steps.
func (l *Login) WaitAccounted(id string) {
	l.t.Helper()
	Until(l.t, "the end of job "+id+" in accounting", func() (string, bool) {
		out, _ := l.Command("sacct", "-nP", "-j", id, "-o", "End").Output()
		return string(out), len(out) > 0 && !strings.Contains(string(out), "Unknown")
	})
}

func allIn(words string, set []string) bool {
	return words != "" && !slices.ContainsFunc(strings.Fields(words), func(w string) bool { return !slices.Contains(set, w) })
}
