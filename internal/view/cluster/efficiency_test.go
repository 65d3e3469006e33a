package cluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
	"github.com/jobgpumonitor/jgm/internal/sched/slurm"
)

func accounted(t *testing.T, rows []sched.Fields) func(id string) Job {
	v, err := LoadJobs(t.Context(), slurm.New((&schedtest.Slurm{Sacct: rows}).Run), JobsQuery{Since: noon.AddDate(-10, 0, 0)}, noon)
	require.NoError(t, err)
	require.Empty(t, v.Notes)
	return func(id string) Job {
		i := slices.IndexFunc(v.Jobs, func(j Job) bool { return j.ID == id })
		require.GreaterOrEqual(t, i, 0, id)
		return v.Jobs[i]
	}
}

func seconds(clock string) float64 {
	s, _ := sched.ParseClockSeconds(clock)
	return s
}

// The sample's source gives seff's figures: 98.62% of the CPUs, and 24.06% of 32 GB.
func TestEfficiencyMatchesSeff(t *testing.T) {
	rows := schedtest.Rows(schedtest.Public(t, "slurm/sacct-2022-two-nodes-many-steps.txt"), "^|^",
		strings.Fields("Comment CPUs Elapsed JobID JobIDRaw MaxRSS NTasks Nodes ReqMem State Timelimit TotalCPU")...)
	// It has no times. The script ran its 36 steps one after another.
	const start = 1650000000
	clock := start
	for i, row := range rows {
		if i <= 3 { // the job, batch, extern and the first step
			clock = start
		}
		row["Start"] = strconv.Itoa(clock)
		clock += int(seconds(row["Elapsed"]))
		row["End"], row["NodeList"] = strconv.Itoa(clock), "n[1-2]"
		row["AllocTRES"] = "cpu=" + row["CPUs"] + ",mem=" + row["ReqMem"]
	}
	j := accounted(t, rows)("65638294")
	assert.InDelta(t, 0.9862, *j.CPUEfficiency, 0.00005)
	assert.InDelta(t, 0.2406, *j.MemoryEfficiency, 0.00005)
}

func TestEfficiencyOnAGPUCluster(t *testing.T) {
	rows := schedtest.Rows(schedtest.Public(t, "slurm/sacct-2025-gpu-cluster.txt"), "|", strings.Split(
		"JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,AveVMSize,ElapsedRaw,ExitCode,Layout,MaxRSS,"+
			"MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,Reservation,Submit,Suspended,SystemCPU,TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,"+
			"Priority,JobName", ",")...)
	for _, row := range rows {
		row["TotalCPU"] = fmt.Sprintf("0:%.3f", seconds(row["SystemCPU"])+seconds(row["UserCPU"]))
	}
	job := accounted(t, rows)
	const gib = 1 << 20 // in KiB
	for _, c := range []struct {
		id, outcome string
		cpu, memory float64
		partial     bool
	}{
		{"1956900", "completed", (16.683 + 389.181) / (361 * 6), 5738828.0 / (48 * gib), false},
		// Slurm says FAILED; step 0 was killed for memory.
		{"1956882", "out_of_memory", (21762.0 + 64117) / (14183 * 24), 617032140.0 / (600 * gib), true},
		// The work was done over ssh, and so in the extern step.
		{"1955319", "timeout", (41698.0 + 514890) / (82811 * 24), 12954092.0 / (256 * gib), true},
		// The second node ran no step.
		{"1956908", "cancelled", (18.069 + 1942.545) / (79 * 128), 20643660.0 / (384 * gib), true},
	} {
		j := job(c.id)
		assert.Equal(t, c.outcome, j.Outcome, c.id)
		assert.InEpsilon(t, c.cpu, *j.CPUEfficiency, 1e-9, c.id)
		assert.InEpsilon(t, c.memory, *j.MemoryEfficiency, 1e-9, c.id)
		assert.Equal(t, c.partial, j.Partial, c.id)
	}
	assert.Equal(t, 1, job("1955319").GPUs)
	never := job("1956890")
	assert.True(t, never.CPUEfficiency == nil && never.MemoryEfficiency == nil && never.Start.IsZero())
}

func TestEfficiencyOfAVeryLargeJob(t *testing.T) {
	j := accounted(t, schedtest.Rows(schedtest.Public(t, "slurm/sacct-2023-multiline-submitline.txt"), "|#"))("201729")
	// TotalCPU is 1784-21:21:35, and Slurm's own CPUTimeRAW 975618048.
	assert.InEpsilon(t, (1784*86400+21*3600+21*60+35)/975618048.0, *j.CPUEfficiency, 1e-9)
	assert.Nil(t, j.MemoryEfficiency, "the site does not allocate memory")
}
