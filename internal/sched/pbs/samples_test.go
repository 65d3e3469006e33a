package pbs

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
)

func TestPBSProJSON(t *testing.T) {
	jobs := schedtest.Queue(t, pro(schedtest.Public(t, "pbs/qstat-xf-2022.1.json")))
	require.Equal(t, []string{
		"Job 4905472 is waiting: its owner holds it; qrls lets it go",
		"Job 6617175 reached its time limit after 6h2m23s",
		"Job 6617182 reached its time limit after 6h2m16s",
		"Job 6631289 completed after 2m48s",
	}, schedtest.Summaries(jobs))
	assert.Equal(t, jobs[0].Stdout, jobs[0].Stderr)
	j := jobs[1]
	assert.Equal(t, "aurora-pbs-0001/6617175/0", j.RunID().String())
	assert.Equal(t, []any{"user01", "ProjectA", 40, 8320, 6 * time.Hour}, []any{j.User, j.Account, j.Nodes, j.CPUs, j.TimeLimit})
	assert.Equal(t, sched.Usage{CPUSeconds: new(45682*3600 + 59*60 + 56.0), MemoryPeak: new(int64(151384560 << 10))}, j.Usage)
	assert.Equal(t, "/lus/flare/projects/ProjectA/user01/moving_window_sycl_opf/harvey/opf_test/aurora_plinko_mov_r2_sim5.o6617175", j.Stdout)

	queues, err := pro(schedtest.Public(t, "pbs/qstat-Qf-2022.1.json")).Partitions(t.Context())
	require.NoError(t, err)
	assert.Len(t, queues, 34)
	assert.Subset(t, queues, []sched.Partition{{Name: "debug", Up: true, TimeLimit: time.Hour}, {Name: "M5937698"}})
}

func TestInvalidJSONFromTheField(t *testing.T) {
	for fragment := range strings.Lines(schedtest.Public(t, "pbs/invalid-json-fragments.txt")) {
		member := strings.TrimSuffix(strings.TrimSpace(fragment), ",")
		out := strings.Replace(jobJSON, `"X":"x"`, member, 1)
		assert.Equal(t, []string{"Job 1_3 is running on a[1-2]"}, schedtest.Summaries(schedtest.Queue(t, pro(out))), member)
	}
}

func TestPBSProText(t *testing.T) {
	before18 := schedtest.Outputs{
		"qstat --version": "pbs_version = 12.0", "qstat -f -t -F": "!qstat: invalid option -- 'F'", "qstat": schedtest.Public(t, "pbs/qstat-f-2013.txt"),
	}
	assert.Equal(t, []string{
		"Job 68350 is waiting: Node is in an ineligible state: offline",
		"Job 68351 is waiting: Node is in an ineligible state: offline",
		"Job 69301 is running on b[141-144]",
		"Job 69302 is waiting: it waits for a job that it depends on",
		"Job 74164 is running on b[270,275]",
		"Job 74165 is waiting: it waits for a job that it depends on",
	}, schedtest.Summaries(schedtest.Queue(t, New(before18.Run))))
}

func TestTorqueText(t *testing.T) {
	j := schedtest.Queue(t, torque(schedtest.Public(t, "torque/qstat-f-2024.txt")))[0]
	assert.Equal(t, "Job 40680075 completed after 6s", j.Summary())
	assert.Equal(t, "/home/adaptive50/Documents/buildtest/var/tests/generic.torque.e4spro/sleep/hostname_test/b10fea47/stage/hostname_test.o", j.Stdout)
	assert.Nil(t, j.Usage.MemoryPeak, "0kb is not measured")

	jobs := schedtest.Queue(t, torque(schedtest.Public(t, "pbs/qstat-f-raw-newlines.txt")))
	require.Len(t, jobs, 10)
	assert.Equal(t, "/some/path/to/sth/GLmore/down/the/path/ASSP-1R.o549159", jobs[0].Stdout)
	assert.Equal(t, []any{"cancelled", 15}, []any{jobs[3].Outcome, jobs[3].Exit.Signal})
}

func TestTorqueXML(t *testing.T) {
	jobs := schedtest.Queue(t, torque(schedtest.Public(t, "torque/qstat-x.xml")))
	require.Len(t, jobs, 7)
	assert.Equal(t, sched.Allocation{Partition: "batch", NodeList: "ip-10-0-1-168", Nodes: 1, CPUs: 2}, jobs[0].Allocation)
	assert.Equal(t, time.Unix(1562156185, 0), jobs[0].Start)
	assert.Equal(t, "ip-10-0-1-[95,168]", jobs[1].NodeList)
	assert.Equal(t, 8, jobs[3].CPUs, "1:ppn=2+2:ppn=3")
	assert.Equal(t, []string{"166_3", "STDIN"}, []string{jobs[6].ID, jobs[6].Name})
}

func TestNodes(t *testing.T) {
	nodes, err := pro(schedtest.Public(t, "pbs/pbsnodes-2024.1-node.json")).Nodes(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []sched.Node{{
		Name: "gpu1n001", Partitions: []string{"ded_gpu_b", "eb_build", "gpu_batch_exec"}, State: "mixed", CPUs: 168, CPUsUsed: 96,
		Memory: 1022318284 << 10, MemoryUsed: 128 << 30, Resources: []sched.Resource{{Kind: "gpu", Total: 4, Used: 4}},
	}}, nodes)

	nodes, err = pro(schedtest.Public(t, "pbs/pbsnodes-2024.1-vnode.json")).Nodes(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []sched.Node{{
		Name: "cpu1n001", Partitions: []string{"cpu_inter_exec", "ded_cpu_i"}, State: "mixed", CPUs: 376, CPUsUsed: 42,
		Memory: (740393 + 741215) << 20, MemoryUsed: 176 << 30,
	}}, nodes, "virtual nodes add up to their host")

	nodes, err = torque(schedtest.Public(t, "torque/pbsnodes-x.xml")).Nodes(t.Context())
	require.NoError(t, err)
	require.Len(t, nodes, 3)
	assert.Equal(t, sched.Node{Name: "ip-10-0-0-196", State: "down", Flags: []string{"drain"}, Reason: "MasterServer", CPUs: 1000}, nodes[0])
	assert.Equal(t, new(int64(7493488<<10)), nodes[1].MemoryFree)
	assert.Equal(t, "allocated", nodes[2].State)
}
