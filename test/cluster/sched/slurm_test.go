//go:build cluster

package sched_test

import (
	"fmt"
	"slices"
	"strings"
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
	"github.com/jobgpumonitor/jgm/test/nvml"
)

func onSlurm(t *testing.T) *user {
	t.Parallel()
	return login(t, lab.Slurm(t), "alice", slurm.New)
}

// hog takes memory until it is killed: tail keeps a whole line.
const hog = "sh -c 'head -c 1G /dev/zero | tail'"

func TestSlurmEndings(t *testing.T) {
	t.Parallel()
	for _, e := range append([]ending{
		{name: "timeout", script: "sleep 600", flags: []string{"--time=1"}, outcome: schema.OutcomeTimeout, says: "reached its time limit"},
		{name: "out of memory", script: hog, outcome: schema.OutcomeOutOfMemory, says: "ran out of memory"},
		{
			name: "out of memory in a step of a completed job", script: "srun -J eater " + hog + "; true",
			outcome: schema.OutcomeOutOfMemory, exit: &sched.Exit{Code: new(0)}, says: "step 0 (eater) was killed for memory",
		},
	}, commonEndings...) {
		t.Run(e.name, func(t *testing.T) {
			u := onSlurm(t)
			if e.outcome == schema.OutcomeOutOfMemory && !strings.Contains(u.Run("scontrol", "show", "config"), "task/cgroup") {
				t.Skip("the lab runs without cgroups")
			}
			e.check(u, "--mem=60")
		})
	}
}

func TestSlurmCancelled(t *testing.T) {
	u := onSlurm(t)
	held, later := u.Submit("true", "--hold"), u.Submit("true", "--begin=now+1hour")
	assert.Contains(t, u.queued(held, func(*sched.Job) bool { return true }).Reason, "its owner holds it")
	j := u.queued(later, func(j *sched.Job) bool { return j.NativeReason == "BeginTime" })
	assert.WithinDuration(t, j.Submit.Add(time.Hour), j.ExpectedStart, 5*time.Minute)

	// Neither was ever eligible, which hides a job from most of sacct's queries.
	checkCancel(u, "scancel", held, u.Submit("sleep 600"))
	u.Run("scancel", later)
	assert.Contains(t, u.ended(later, 1)[0].Summary(), "was cancelled by alice before it started")
}

// again starts a requeued job at once, in place of the two minutes that Slurm makes it wait.
func (u *user) again(id string) {
	u.queued(id, func(j *sched.Job) bool { return j.Restart == 1 && j.NativeState == "PENDING" })
	u.Run("scontrol", "update", "JobId="+id, "StartTime=now")
}

const firstAttemptSleeps = `env >env-${SLURM_RESTART_COUNT:-0}; [[ $SLURM_RESTART_COUNT ]] || sleep 600`

func TestSlurmRequeued(t *testing.T) {
	u := onSlurm(t)
	id := u.Submit(firstAttemptSleeps)
	first := u.placement(u.Path("env-0"))
	u.Run("scontrol", "requeue", id)
	firstEnd := u.ended(id, 1)[0].End
	lab.Until(t, "a later second", func() (string, bool) { return "", time.Since(firstEnd) > 2*time.Second })
	u.again(id)

	attempts, second := u.ended(id, 2), u.placement(u.Path("env-1"))
	assert.Equal(t, first.RunID(), attempts[0].RunID())
	assert.Equal(t, schema.OutcomeRequeued, attempts[0].Outcome)
	assert.Equal(t, second.RunID(), attempts[1].RunID())
	assert.Equal(t, schema.OutcomeCompleted, attempts[1].Outcome)

	u.since = attempts[1].End
	assert.Equal(t, 1, u.ended(id, 1)[0].Restart, "a watermark after the first attempt must not renumber the second")
}

func TestSlurmArray(t *testing.T) {
	u := onSlurm(t)
	id := u.Submit("env; exit $SLURM_ARRAY_TASK_ID", "--array=0-2,7%2", "--hold")
	folded := u.queued(id, func(*sched.Job) bool { return true })
	assert.Equal(t, 4, folded.Count())
	u.Run("scancel", id+"_7") // which leaves no record anywhere
	u.Run("scontrol", "release", id)

	tasks := u.ended(id, 3)
	for i, outcome := range []string{schema.OutcomeCompleted, schema.OutcomeFailed, schema.OutcomeFailed} {
		assert.Equal(t, outcome, tasks[i].Outcome)
		assert.Equal(t, sched.Exit{Code: &i}, tasks[i].Exit)
		found, err := u.Job(t.Context(), fmt.Sprintf("%s_%d", id, i))
		require.NoError(t, err)
		inside := u.placement(found[0].Stdout)
		assert.Equal(t, inside.RunID(), tasks[i].RunID())
	}

	id = u.Submit("true", "--array=1-500", "--hold")
	u.Run("scancel", id)
	assert.Equal(t, 500, u.ended(id, 1)[0].Count())
	found, err := u.Job(t.Context(), id+"_250")
	require.NoError(t, err)
	assert.Equal(t, "Job "+id+"_250 was cancelled by alice before it started", found[0].Summary())
}

func TestSlurmTwoNodes(t *testing.T) {
	u := onSlurm(t)
	id := u.Submit("echo out; echo err >&2; srun hostname; until [[ -e go ]]; do sleep 0.3; done",
		"-N2", "-n2", "--gres=gpu:1", "--mem=100", "--time=5", "-J", "pair", "-o", "%x-%j-%N.out", "-e", "%u-%6j.err")
	j := u.running(id)
	assert.Equal(t, sched.Allocation{
		Partition: "gpu", Account: "vision", QoS: "normal", NodeList: "n[1-2]", Nodes: 2, Tasks: 2, CPUs: 2,
		GPUs: 2, GPUModel: "a100", Memory: 200 << 20, Billing: 2,
	}, j.Allocation)
	assert.Equal(t, 5*time.Minute, j.TimeLimit)
	u.text(j.Stdout, "out")
	u.text(j.Stderr, "err")
	u.Write("go", "")

	done := u.ended(id, 1)[0]
	assert.Equal(t, j.Allocation, done.Allocation)
	assert.False(t, done.Usage.Partial)
	assert.True(t, slices.ContainsFunc(done.Steps, func(s sched.Step) bool { return s.Name == "hostname" && s.NodeList == "n[1-2]" }))
}

func TestSlurmHeterogeneous(t *testing.T) {
	u := onSlurm(t)
	id := u.Submit("#SBATCH -c1 --mem=50\n#SBATCH hetjob\n#SBATCH -c2 --mem=70\nsrun --het-group=1 env >env")
	j := u.ended(id, 1)[0]
	inside := u.placement(u.Path("env"))
	assert.Equal(t, inside.RunID(), j.RunID())
	assert.Equal(t, schema.OutcomeCompleted, j.Outcome)
	assert.Len(t, j.Components, 2)
	assert.Equal(t, 3, j.CPUs)
	assert.EqualValues(t, 120<<20, j.Memory)
}

func TestJobsShowsTheGPUMeanThatWasRecorded(t *testing.T) {
	u := onSlurm(t)
	u.Install(build.Jgm(t), build.NVML(t))
	cards := nvml.LabCards(strings.TrimPrefix(lab.Slurm(t).Env[0], "SLURM_CONF="))
	for i := range cards {
		cards[i].Utilization = 70
	}
	u.Env = append(u.Env, nvml.Start(t, cards...).Env()...)
	id := u.Submit("exec jgm run -- sleep 600", "--gres=gpu:1")
	var mean *float64
	lab.Until(t, "a GPU efficiency", func() (string, bool) {
		for _, j := range view[cluster.Jobs](u, "jobs", "--mine").Jobs {
			if j.ID == id {
				mean = j.GPUEfficiency
			}
		}
		return u.State(id), mean != nil
	})
	assert.InDelta(t, 0.7, *mean, 0.001)
}

func TestSlurmOddNames(t *testing.T) {
	u := onSlurm(t)
	for name, want := range map[string]string{
		"a|b|\n99|bob|": "a|b|\n99|bob|", "caf\xe9 \x1b[2J": "caf\uFFFD \x1b[2J", "模型 🚀": "模型 🚀",
	} {
		id := u.Submit("true", "--hold", "-J", name)
		u.Run("scancel", id)
		assert.Equal(t, schema.OutcomeCancelled, u.ended(id, 1)[0].Outcome)
		found, err := u.Job(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, want, found[0].Name)
	}
	all, err := sched.Since(t.Context(), u.Scheduler, sched.Filter{}, u.since)
	require.NoError(t, err)
	assert.Zero(t, all.Unreadable)

	_, err = u.Job(t.Context(), "9999999")
	assert.ErrorIs(t, err, sched.ErrNoSuchJob)
}
