package detect

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
)

func onPath(t *testing.T, commands ...string) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv(Variable, "")
	for _, command := range commands {
		require.NoError(t, os.WriteFile(filepath.Join(dir, command), nil, 0o755))
	}
}

func TestOpen(t *testing.T) {
	for commands, want := range map[string]string{"squeue qstat pbsnodes bjobs": "slurm", "oarstat": "oar", "bjobs": "lsf", "qstat pbsnodes": "pbs"} {
		onPath(t, strings.Fields(commands)...)
		s, err := Open("", Options{})
		require.NoError(t, err)
		assert.Equal(t, want, s.Name())
	}

	onPath(t, "qstat") // Grid Engine
	_, err := Open(Auto, Options{})
	assert.ErrorIs(t, err, sched.ErrNoScheduler)
	_, err = Open(" Slurm", Options{})
	assert.EqualError(t, err, "cannot ask slurm: squeue is not on PATH")
	_, err = Open("sge", Options{})
	assert.ErrorContains(t, err, "choose one of auto, slurm, oar, lsf, pbs, none")
}

func TestTheVariableChoosesAmongSeveral(t *testing.T) {
	onPath(t, "squeue", "oarstat")
	t.Setenv(Variable, "OAR")
	for asked, want := range map[string]string{Auto: "oar", "slurm": "slurm"} {
		s, err := Open(asked, Options{})
		require.NoError(t, err)
		assert.Equal(t, want, s.Name())
	}
}

func TestAClusterByAnotherName(t *testing.T) {
	fake := schedtest.Slurm{Squeue: []sched.Fields{{"JobArrayID": "5", "JobID": "5", "State": "RUNNING", "Cluster": "lab"}}}
	s := renamed(kinds[0].open(fake.Run), "north")
	assert.Equal(t, "north/5/0", schedtest.Queue(t, s)[0].RunID().String())
	found, err := s.Job(t.Context(), "5")
	require.NoError(t, err)
	assert.Equal(t, "north", found[0].Cluster)
}

func TestFromEnv(t *testing.T) {
	const step = "SLURM_JOB_ID=5 SLURM_STEP_ID=0 SLURM_NTASKS=2 SLURM_PROCID=1 "
	for _, c := range []struct {
		env, scheduler string
		rank           *int
		world          int
	}{
		{"", "none", nil, 0},
		{"RANK=captain", "none", nil, 0},
		{"RANK=3 WORLD_SIZE=4", "none", new(3), 4},
		{"SLURM_JOB_ID=5 PBS_JOBID=5 SLURMD_NODENAME=n1 SLURM_PROCID=0 SLURM_NTASKS=2", "slurm", nil, 0},
		{step, "slurm", new(1), 2},
		{step + "RANK=6 WORLD_SIZE=8", "slurm", new(6), 8},
		{step + "RANK=0 WORLD_SIZE=1", "slurm", new(1), 2},
		{"PBS_JOBID=5.srv OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4", "pbs", new(2), 4},
		{"LSB_JOBID=5 PMIX_RANK=2", "lsf", new(2), 0},
		{"OAR_JOB_ID=5", "oar", nil, 0},
	} {
		p := FromEnv(schedtest.Env(strings.Fields(c.env)...))
		assert.Equal(t, []any{c.scheduler, c.rank, c.world}, []any{p.Scheduler, p.Rank, p.WorldSize}, c.env)
	}
}

func FuzzFromEnv(f *testing.F) {
	f.Add(schedtest.Lab(f, "slurm-22.05/env-het-step.txt"))
	f.Add("LSB_JOBID=5\nLSB_JOBINDEX=2\nLSB_MCPU_HOSTS=a 4 b 2")
	f.Add("PBS_JOBID=5[2].srv\nPBS_WALLTIME=60")
	f.Fuzz(func(t *testing.T, text string) {
		env := schedtest.Env(text)
		p := FromEnv(func(name string) string {
			if strings.HasSuffix(name, "FILE") {
				return ""
			}
			return env(name)
		})
		require.Equal(t, p.Scheduler == "none", p.ID == "")
		for _, a := range p.Attributes() {
			require.GreaterOrEqual(t, a.Value.AsInt64(), int64(0), a.Key)
		}
	})
}
