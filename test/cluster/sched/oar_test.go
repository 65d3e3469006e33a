//go:build cluster

package sched_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/oar"
	"github.com/jobgpumonitor/jgm/internal/view/cluster"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/lab"
)

func onOAR(t *testing.T) *user {
	t.Parallel()
	return login(t, lab.OAR(t), "alice", oar.New)
}

const oneGPU = "-l/gpu=1,walltime=0:10"

func TestOAREndings(t *testing.T) {
	t.Parallel()
	for _, e := range append([]ending{
		{name: "timeout", script: "sleep 600", flags: []string{"-l/gpu=1,walltime=0:0:15"}, outcome: schema.OutcomeTimeout, says: "reached its time limit"},
	}, commonEndings...) {
		t.Run(e.name, func(t *testing.T) {
			if e.flags == nil {
				e.flags = []string{oneGPU}
			}
			e.check(onOAR(t))
		})
	}
}

// OAR runs an idempotent job again if it exits with 99 after more than a minute.
func TestOARRequeued(t *testing.T) {
	ending{
		script: "mkdir once || exit 0; sleep 62; exit 99", outcome: schema.OutcomeRequeued, says: "again under a new id",
	}.check(onOAR(t), oneGPU, "-t", "idempotent")
}

func TestOARCancelled(t *testing.T) {
	u := onOAR(t)
	held := u.Submit("true", oneGPU, "--hold")
	assert.Contains(t, u.queued(held, func(*sched.Job) bool { return true }).Reason, "it is held")
	checkCancel(u, "oardel", held, u.Submit("sleep 600", oneGPU))
}

func TestOARArray(t *testing.T) {
	u := onOAR(t)
	id := u.Submit("env; exit $OAR_ARRAY_INDEX", oneGPU, "--array=2")
	for i, task := range u.ended(id, 2) {
		assert.Equal(t, sched.Array{ID: id, Task: strconv.Itoa(i + 1)}, task.Array)
		assert.Equal(t, new(i+1), task.Exit.Code)
		inside := u.placement(task.Stdout)
		assert.Equal(t, inside.RunID(), task.RunID())
	}
}

// TestOARAlone holds what would disturb other tests' jobs, or be disturbed by them.
func TestOARAlone(t *testing.T) {
	t.Parallel()
	c := lab.PrivateOAR(t)
	u := login(t, c, "alice", oar.New)
	u.Install(build.Jgm(t))

	cheap := u.Submit("sleep 600", "-l/network_address=2,walltime=0:10", "-t", "besteffort")
	u.running(cheap)
	id := u.Submit("echo started; sleep 600", "-l/network_address=2/gpu=3,walltime=0:10", "-n", "pair")
	assert.Equal(t, schema.OutcomePreempted, u.ended(cheap, 1)[0].Outcome)

	j := u.running(id)
	assert.Equal(t, sched.Allocation{Partition: "default", Account: "default", NodeList: "n[1-2]", Nodes: 2, CPUs: 6, GPUs: 6}, j.Allocation)
	assert.Equal(t, 10*time.Minute, j.TimeLimit)
	u.text(j.Stdout, "started")

	assert.Contains(t, u.Run("jgm", "cluster"), "Free now: 2 gpu (at most 1 on one node), 2 CPUs.")
	assert.Regexp(t, `alice +`+id+` +pair +running(?s:.*)OAR does not report`, u.Run("jgm", "jobs", "--mine"))
	tomorrow := time.Now().Add(24 * time.Hour).Truncate(time.Minute)
	u.Submit("true", oneGPU, "-n", "demo", "-r", tomorrow.Format(time.DateTime))
	booked := view[cluster.Reservations](u, "reservations").Reservations
	require.Len(t, booked, 1)
	assert.WithinDuration(t, tomorrow.Add(10*time.Minute), booked[0].End, 0)

	root, other := c.Login(t, "root"), u.Submit("sleep 600", oneGPU)
	u.running(other)
	root.Run("oardel", other)
	assert.Equal(t, "root", u.ended(other, 1)[0].CancelledBy)
	root.Run("oarnodesetting", "-h", "n2", "-s", "Dead", "--no-wait")
	assert.Equal(t, schema.OutcomeNodeFailure, u.ended(id, 1)[0].Outcome)
	assert.Regexp(t, `n2 +down .* Dead`, u.Run("jgm", "nodes"))
}
