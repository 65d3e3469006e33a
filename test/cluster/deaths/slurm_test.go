//go:build cluster

// Package deaths holds the deaths that need a real scheduler, and the views of jobs under one.
package deaths

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
	matrix "github.com/jobgpumonitor/jgm/test/deaths"
	"github.com/jobgpumonitor/jgm/test/lab"
)

// user is alice, with jgm and the programs of the matrix in her home.
type user struct {
	*lab.Login
	t *testing.T
}

func login(t *testing.T, cluster *lab.Cluster) user {
	u := user{cluster.Login(t, "alice"), t}
	u.Install(build.Jgm(t))
	for _, name := range []string{"die.py", "ddp.py"} {
		text, err := os.ReadFile(filepath.Join(build.Root(t), "test/deaths/testdata", name))
		require.NoError(t, err)
		u.Write(name, string(text))
	}
	return u
}

func onSlurm(t *testing.T) user {
	t.Parallel()
	return login(t, lab.Slurm(t))
}

func (u user) show(id string) matrix.Story {
	return matrix.Parse(u.t, u.Run("jgm", "show", "--json", id))
}

func (u user) until(id, what string, holds func(matrix.Story) bool) (s matrix.Story) {
	u.t.Helper()
	lab.Until(u.t, what, func() (string, bool) {
		s = u.show(id)
		return s.JSON, holds(s)
	})
	return s
}

// started waits until the job's wrapper has recorded its command.
func (u user) started(id string) {
	u.t.Helper()
	u.until(id, "the command's start", func(s matrix.Story) bool { return len(s.Commands) > 0 })
}

func (u user) ended(id string) matrix.Story {
	u.t.Helper()
	u.Wait(id)
	u.WaitAccounted(id)
	return u.show(id)
}

const (
	hog     = `python3 -c "import time; a = [(bytearray(8 << 20), time.sleep(0.02)) for _ in range(999)]"`
	onRank1 = `bash -c 'if ((SLURM_PROCID)); then exec python3 die.py exception; fi; exec sleep 200'`
)

func TestSlurmEnds(t *testing.T) {
	t.Parallel()
	for _, d := range []struct {
		name, script, flags string
		want                matrix.Want
	}{
		{"out of memory", `jgm run -- ` + hog, "", matrix.Want{Cause: "host_oom", Says: "limit of 100 MiB"}},
		{"out of memory in a step, and the script goes on", `srun jgm run -- ` + hog + `; true`, "", matrix.Want{Cause: "host_oom"}},
		{"out of memory, unwrapped", `srun ` + hog + `; true`, "", matrix.Want{Cause: "host_oom", Says: "Step 0"}},
		{"SIGKILL in a cgroup is no OOM", `jgm run -- sh -c 'kill -KILL $$'`, "", matrix.Want{Cause: "signal", Says: "SIGKILL"}},
		{"time limit", `exec jgm run -- sleep 300`, "-t1", matrix.Want{Cause: "timeout", Says: "time limit of 1 min"}},
		{"time limit, with no warning", `jgm run -- sleep 300; true`, "-t1", matrix.Want{Cause: "timeout"}},
		{"rank 1 fails, and srun kills rank 0", `srun -K jgm run -- ` + onRank1, "-N2 -n2", matrix.Want{Cause: "exception", Says: "Rank 1 on n2", Rank: new(1)}},
		{"the same, with jgm outside srun", `jgm run --no-auto -- srun -K ` + onRank1, "-N2 -n2", matrix.Want{Cause: "exception", Says: "Rank 1 on n2", Rank: new(1)}},
		{"the script hides a crash", `jgm run -- python3 die.py segfault; true`, "", matrix.Want{Cause: "crash", Says: "the job script went on"}},
		{"the script fails after the command", `jgm run -- true; exit 4`, "", matrix.Want{Cause: "exit_code", Says: "elsewhere in the job script"}},
		{"a second try works", `jgm run -- false || jgm run -- true`, "", matrix.Want{Cause: "completed", Says: "an earlier command failed"}},
		{"exception, unwrapped", `python3 die.py exception`, "", matrix.Want{Cause: "exception", Says: "KeyError"}},
	} {
		t.Run(d.name, func(t *testing.T) {
			u := onSlurm(t)
			d.want.Check(t, u.ended(u.Submit(d.script, strings.Fields("--mem=100 "+d.flags)...)))
		})
	}
}

func TestCancelled(t *testing.T) {
	u := onSlurm(t)
	running, queued := u.Submit(`exec jgm run -- sleep 300`, "--mem=100"), u.Submit(`true`, "--hold")
	u.started(running)
	assert.Equal(t, "running", u.show(running).State)
	assert.Equal(t, "pending", u.show(queued).State)
	u.Run("scancel", running, queued)
	matrix.Want{Cause: "cancelled", Says: "by alice after"}.Check(t, u.ended(running))
	matrix.Want{Cause: "cancelled", Says: "before it started"}.Check(t, u.ended(queued))

	// From the files alone it is a signal, until the scheduler corrects that.
	alone := matrix.Parse(t, u.Run("env", "PATH=", u.Path("bin/jgm"), "show", "--json", running)).Verdict
	assert.Equal(t, "signal", alone.Cause)
	assert.False(t, alone.Final)
}

func TestPreemptionAndNodeFailure(t *testing.T) {
	t.Parallel()
	cluster := lab.PrivateSlurm(t)
	u := login(t, cluster)
	preempted := u.Submit(`exec jgm run -- sleep 300`, "-pscavenge", "--exclusive", "-wn1")
	lost := u.Submit(`exec jgm run -- sleep 300`, "--no-requeue", "-wn2")
	u.started(preempted)
	u.started(lost)
	u.Submit(`true`, "-purgent", "-wn1")
	cluster.Login(t, "root").Run("scontrol", "update", "nodename=n2", "state=down", "reason=test")
	matrix.Want{Cause: "preempted"}.Check(t, u.ended(preempted))
	matrix.Want{Cause: "node_failure", Says: "node n2 failed"}.Check(t, u.ended(lost))
}

func TestSilence(t *testing.T) {
	u := onSlurm(t)
	u.Run("jgm", "setup", "--alert", "silent=2s")
	id := u.Submit(`JGM_HEARTBEAT_S=0.5 jgm run -- sleep 300 &
until grep -qs jgm.heartbeat jgm/runs/*/*/*/*.logs.jsonl; do sleep 0.1; done
kill -STOP $!; until [ -e wake ]; do sleep 0.2; done; kill -CONT $!; wait`, "--mem=100")
	s := u.until(id, "the alert", func(s matrix.Story) bool { return s.Alert("silent") != "" })
	assert.Equal(t, "running", s.State)
	u.Write("wake", "")
	u.until(id, "the recovery", func(s matrix.Story) bool { return s.Alert("silent") == "" })
}

// Each of two nodes has a rank and a wrapper of its own.
func TestDistributed(t *testing.T) {
	t.Parallel()
	python := os.Getenv("JGM_TEST_PYTHON")
	if python == "" {
		t.Skip("JGM_TEST_PYTHON does not name a Python with PyTorch")
	}
	train := func(u user, how string) string {
		return u.Submit(`GLOO_SOCKET_IFNAME=lo JGM_HANG_S=4 srun jgm run -- `+python+` ddp.py `+how, "-N2", "-n2", "--mem=700")
	}
	t.Run("killed", func(t *testing.T) {
		u := onSlurm(t)
		s := u.ended(train(u, "kill"))
		matrix.Want{Cause: "signal", Says: "Rank 0 failed afterwards", Rank: new(1)}.Check(t, s)
	})
	t.Run("hung", func(t *testing.T) {
		u := onSlurm(t)
		id := train(u, "hang")
		u.until(id, "a hang", func(s matrix.Story) bool {
			return strings.Contains(s.Alert("hang"), "Rank 1 on n2 differs") && strings.Contains(s.Alert("hang"), "load_batch")
		})
		u.Run("scancel", id)
		matrix.Want{Cause: "cancelled", Says: "Rank 1 on n2 differs"}.Check(t, u.ended(id))
	})
}

// OAR kills without a warning, so the wrapper leaves no end.
func TestOAR(t *testing.T) {
	t.Parallel()
	u := login(t, lab.OAR(t))
	id := u.Submit(`jgm run -- sleep 300`, "-l", "walltime=0:0:15")
	s := u.until(id, "the end", func(s matrix.Story) bool { return s.Verdict != nil && s.Verdict.Final })
	matrix.Want{Cause: "timeout", Says: "OAR says"}.Check(t, s)
}
