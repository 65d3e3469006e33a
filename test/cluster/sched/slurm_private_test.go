//go:build cluster

package sched_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/slurm"
	"github.com/jobgpumonitor/jgm/internal/view/cluster"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/lab"
)

// TestSlurmAlone holds what would disturb other tests' jobs, or be disturbed by them.
func TestSlurmAlone(t *testing.T) {
	t.Parallel()
	c := lab.PrivateSlurm(t, "PrivateData=jobs,usage", "ReturnToService=0")
	for _, part := range []struct {
		name string
		run  func(t *testing.T, c *lab.Cluster, alice *user)
	}{
		{"views under PrivateData", slurmViews},
		{"reservations", slurmReservations},
		{"preempted", slurmPreempted},
		{"node failure", slurmNodeFailure},
		{"accounting down", slurmAccountingDown},
	} {
		t.Run(part.name, func(t *testing.T) {
			alice := login(t, c, "alice", slurm.New)
			alice.Install(build.Jgm(t))
			part.run(t, c, alice)
		})
	}
}

func slurmViews(t *testing.T, c *lab.Cluster, alice *user) {
	bob := login(t, c, "bob", slurm.New)
	bob.running(bob.Submit("sleep 600", "-w", "n1", "-c6", "--mem=1000", "--gres=gpu:3"))
	// It leaves no CPU on n2, so the GPUs there are of no use to anybody.
	mine := alice.Submit("timeout 2 sh -c 'while :; do :; done'; sleep 600", "-w", "n2", "-c8", "--mem=500", "--gres=gpu:1")
	alice.running(mine)

	lab.Until(t, "Slurm to flag the reserved node, which takes it some seconds", func() (string, bool) {
		out := alice.Run("scontrol", "show", "node", "n4")
		return out, strings.Contains(out, "RESERVED")
	})
	groups := view[cluster.Groups](alice, "cluster")
	assert.Len(t, groups.Groups, 3)
	assert.Equal(t, sched.Capacity{
		CPUs:      sched.Amount{Total: 32, Used: 14, Free: 2},
		Memory:    sched.Amount{Total: 16000 << 20, Used: 1500 << 20, Free: 3000 << 20},
		Resources: []sched.ResourceAmount{{Kind: "gpu", Model: "a100", Amount: sched.Amount{Total: 16, Used: 4, Free: 1}}},
	}, groups.Total)
	assert.Contains(t, alice.Run("jgm", "cluster"), "Free now: 1 gpu:a100, 2 CPUs, 2.9 GiB of memory.")
	assert.Regexp(t, `n1 +mixed +6/8 .* gpu:a100 3/4(?s:.*)n3 +idle\+drain .* GPU 2: Xid 79`, alice.Run("jgm", "nodes", "--gpu"))

	var jobs cluster.Jobs
	lab.Until(t, "sstat to measure the job", func() (string, bool) {
		jobs = view[cluster.Jobs](alice, "jobs", "--since", "1h")
		require.Len(t, jobs.Jobs, 1)
		j := jobs.Jobs[0]
		return "", j.CPUEfficiency != nil && j.MemoryEfficiency != nil
	})
	assert.Equal(t, "lab/"+mine+"/0", jobs.Jobs[0].RunID)
	assert.InDelta(t, 8, jobs.Totals.ByUser[0].Billing, 0)
	assert.Contains(t, jobs.Notes, "This site hides other users' jobs from ordinary users (PrivateData).")
	assert.Empty(t, view[cluster.Jobs](alice, "jobs", "--mine").Notes)
}

// The limit that the view offers has to be one that Slurm starts the job with.
func slurmReservations(t *testing.T, c *lab.Cluster, alice *user) {
	root := c.Login(t, "root")
	root.Run("scontrol", "create", "reservation", "ReservationName=works", "Nodes=n[1-2]", "Users=root",
		"StartTime=now+2hours", "Duration=60", "Flags=maint")
	long, held := alice.Submit("true", "--time=3:00:00"), alice.Submit("true", "--time=30", "--hold")

	v := view[cluster.Reservations](alice, "reservations")
	require.Len(t, v.Reservations, 2)
	assert.True(t, v.Reservations[0].Active)
	works := v.Reservations[1]
	assert.False(t, works.Active)
	require.Len(t, works.Blocks, 1, "job %s fits", held)
	assert.Equal(t, long, works.Blocks[0].ID)
	assert.InDelta(t, 110*60, works.Blocks[0].Fits, 5*60)
	assert.Equal(t, "PENDING", alice.State(long))

	alice.Run("sh", "-ec", `eval "$(jgm reservations | sed -n 's/^To shorten one: //p')"`)
	alice.Wait(long, "COMPLETED")
	root.Run("scontrol", "delete", "ReservationName=works")
}

func slurmPreempted(t *testing.T, _ *lab.Cluster, alice *user) {
	lost := alice.Submit("sleep 600", "-p", "scavenge", "-w", "n1", "-c8")
	back := alice.Submit(firstAttemptSleeps, "-p", "low", "-w", "n2", "-c8")
	alice.running(lost)
	alice.placement(alice.Path("env-0"))
	alice.Submit("true", "-p", "urgent", "-N2", "-c8")

	assert.Equal(t, schema.OutcomePreempted, alice.ended(lost, 1)[0].Outcome)
	alice.again(back)
	assert.Equal(t, []string{schema.OutcomePreempted, schema.OutcomeCompleted}, outcomes(alice.ended(back, 2)))
}

func outcomes(jobs []sched.Job) (list []string) {
	for _, j := range jobs {
		list = append(list, j.Outcome)
	}
	return list
}

func slurmNodeFailure(t *testing.T, c *lab.Cluster, alice *user) {
	id := alice.Submit("echo started; sleep 600", "-w", "n2", "--no-requeue")
	alice.text(alice.running(id).Stdout, "started")
	c.Login(t, "root").Run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=power supply")

	list := func() (sched.Listing, error) { return alice.Accounting(t.Context(), sched.Filter{}, alice.since) }
	j := alice.await("to end", id, list, func([]sched.Job) bool { return true })[0]
	assert.Equal(t, schema.OutcomeNodeFailure, j.Outcome)
	assert.Equal(t, "n2", j.FailedNode)
	nodes := view[cluster.Nodes](alice, "nodes").Nodes
	assert.Equal(t, schema.NodeDown, nodes[1].State)
	assert.Equal(t, "power supply", nodes[1].Reason)
}

func slurmAccountingDown(t *testing.T, c *lab.Cluster, alice *user) {
	id := alice.Submit("exit 139")
	alice.ended(id, 1)
	found, err := alice.Job(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, new(139), found[0].Exit.Code, "sacct prints 11")

	require.NoError(t, syscall.Kill(c.Pid(t, "slurmdbd"), syscall.SIGKILL))
	_, err = alice.Accounting(t.Context(), sched.Filter{}, alice.since.Add(-time.Hour))
	require.Error(t, err, "an outage must not look like an empty answer")
	assert.NotErrorIs(t, err, sched.ErrNoAccounting)

	v := view[cluster.Jobs](alice, "jobs", "--mine", "--since", "1h")
	assert.True(t, slices.ContainsFunc(v.Jobs, func(j cluster.Job) bool { return j.ID == id && j.Outcome == schema.OutcomeFailed }))
	require.Len(t, v.Notes, 1)
	assert.Contains(t, v.Notes[0], "Most ended jobs are missing: sacct failed")
}
