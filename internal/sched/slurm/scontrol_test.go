package slurm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
)

const nodeRecord = "NodeName=n1 Arch=x86_64 CPUAlloc=2 CPUEfctv=6 CPUTot=8 CPULoad=1.50 Gres=gpu:a100:4(S:0-1) GresDrain=gpu:a100:1 " +
	"GresUsed=gpu:a100:2(IDX:0,3) OS=Linux 6.1 #1 SMP RealMemory=4000 AllocMem=300 FreeMem=2000 MemSpecLimit=1000 State=MIXED+DRAIN " +
	"Partitions=gpu,low CfgTRES=cpu=8,gres/gpu=4 AllocTRES=cpu=2,gres/gpu=2 Reason=fan State=IDLE [root@2026-12-25T16:00:02] Comment=CPUTot=1\n"

func showing(out string) sched.Scheduler { return New(schedtest.Outputs{"scontrol": out}.Run) }

func TestNode(t *testing.T) {
	nodes, err := showing(nodeRecord + "NodeName=later State=FUTURE\n").Nodes(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []sched.Node{{
		Name: "n1", Partitions: []string{"gpu", "low"}, State: "mixed", Flags: []string{"drain"}, Reason: "fan State=IDLE",
		CPUs: 6, CPUsUsed: 2, Memory: 3000 << 20, MemoryUsed: 300 << 20, MemoryFree: new(int64(2000 << 20)), Load: new(1.5),
		Resources: []sched.Resource{{Kind: "gpu", Model: "a100", Total: 4, Used: 2, Drained: 1}},
	}}, nodes)
}

func TestNodeStates(t *testing.T) {
	for native, want := range map[string]string{
		"IDLE+CLOUD+POWERED_DOWN": "idle [powered_down] true", "DOWN*": "down [not_responding] false", "MAINT": "idle [maintenance] false",
		"drained*": "idle [drain not_responding] false", "MIXED+PLANNED": "mixed [planned] true", "IDLE+RESERVED": "idle [reserved] false",
	} {
		n := readNode("NodeName=n1 CPUTot=4 CPULoad=N/A FreeMem=N/A State=" + native)
		assert.Equal(t, want, fmt.Sprintf("%s %v %t", n.State, n.Flags, n.Open()))
		assert.True(t, n.Load == nil && n.MemoryFree == nil)
	}
}

func describe(g gresFields) string {
	var parts []string
	for _, r := range g.resources() {
		parts = append(parts, fmt.Sprintf("%s:%s %d/%d", r.Kind, r.Model, r.Used, r.Total))
	}
	return strings.Join(parts, ", ")
}

func TestGRES(t *testing.T) {
	for _, c := range []struct {
		gresFields
		want string
	}{
		{gresFields{total: "(null)", used: "gpu:0"}, ""},
		{gresFields{total: "gpu:a100:5", totalTRES: "gres/gpu=4,gres/gpu:a100=5"}, "gpu:a100 0/4"},
		{gresFields{total: "gpu:a100:4", usedTRES: "gres/gpu=3,gres/gpu:a100=5"}, "gpu:a100 3/4"},
		{gresFields{total: "gpu:a100:4", used: "gpu:a100:5(IDX:0-3)", usedTRES: "gres/gpu=4"}, "gpu:a100 4/4"},
		{gresFields{total: "gpu:a100:2(S:0),gpu:a100:2(S:1)", used: "gpu:1"}, "gpu:a100 1/4"},
		{gresFields{total: "fpga,bandwidth:lustre:no_consume:4K", used: "fpga:1"}, "fpga: 1/1, bandwidth:lustre 0/4096"},
		{gresFields{total: "gpu:a100:1,gpu:3g.20gb:2", used: "gpu:a100:0(IDX:N/A),gpu:3g.20gb:1(IDX:1)"}, "gpu:a100 0/1, mig:3g.20gb 1/2"},
		{gresFields{total: "gpu:A100:2,shard:A100:160", used: "gpu:A100:0(IDX:N/A),shard:A100:4(4/80,0/80)"}, "gpu:A100 1/2, shard:A100 4/160"},
	} {
		assert.Equal(t, c.want, describe(c.gresFields))
	}
}

func TestGRESPublicSamples(t *testing.T) {
	for file, want := range map[string][]string{
		"gres-20.11.8":              {"gpu: 2/2", "gpu: 1/2", "gpu: 0/2"},
		"gres-21.08.5":              {"gpu: 0/8"},
		"gres-25.05":                {"gpu:nvidia_gb200 1/4", "gpu:nvidia_gb200 4/4"},
		"gres-25.11.1-1":            {"gpu:NVlink_A100_40GB 2/4", "mig:nvidia_a100_1g.5gb 0/21", "gpu:tesla_v100-sxm3-32gb 16/16"},
		"nodes-25.05":               {"gpu:model_a 2/4"},
		"nodes-25.11-two-gpu-types": {"gpu:model_a 0/2, gpu:model_b 1/2"},
		"shard":                     {"gpu:A100_80GB 0/8, shard:A100_80GB 0/640", "gpu:H100 0/8"},
	} {
		var got []string
		for line := range strings.Lines(schedtest.Public(t, "slurm/sinfo-"+file+".txt")) {
			words := strings.Fields(line)
			got = append(got, describe(gresFields{total: words[len(words)-2], used: words[len(words)-1]}))
		}
		assert.Subset(t, got, want, file)
	}
}

func TestScontrolPublicSamples(t *testing.T) {
	nodes, err := showing(schedtest.Public(t, "slurm/scontrol-nodes-24.11.7.txt")).Nodes(t.Context())
	require.NoError(t, err)
	require.Len(t, nodes, 20)
	assert.Equal(t, sched.Node{
		Name: "na1", Partitions: []string{"cpu", "debug", "high"}, State: "mixed", Flags: []string{}, CPUs: 32, CPUsUsed: 4,
		Memory: 15867 << 20, MemoryUsed: 8 << 30, MemoryFree: new(int64(406 << 20)), Load: new(8.62),
	}, nodes[0])

	partitions, err := showing(schedtest.Public(t, "slurm/scontrol-partition.txt")).Partitions(t.Context())
	require.NoError(t, err)
	require.Len(t, partitions, 3)
	assert.Equal(t, sched.Partition{Name: "partition1", Default: true, Up: true, TimeLimit: 72 * time.Hour}, partitions[0])

	reservations, err := showing(schedtest.Public(t, "slurm/scontrol-reservation.txt")).Reservations(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []sched.Reservation{{
		Name: "pre-reservation-maintenance", Start: schedtest.Local("2025-08-26T07:00:00"), End: schedtest.Local("2025-08-29T20:00:00"),
		NodeList: "node[001-102]", Nodes: 102, CPUs: 25152, Users: []string{"user01"}, Accounts: []string{}, Flags: []string{"spec_nodes", "all_nodes"},
	}}, reservations)
}

func TestReservations(t *testing.T) {
	list, err := showing(schedtest.Lab(t, "slurm-22.05/reservation.txt")).Reservations(t.Context())
	require.NoError(t, err)
	require.Len(t, list, 1)
	assert.Equal(t, []any{"labres", "n4", 8}, []any{list[0].Name, list[0].NodeList, list[0].CPUs})
	assert.True(t, list[0].Active(schedtest.Local("2027-01-01T00:00:00")))

	list, err = showing("No reservations in the system\n").Reservations(t.Context())
	require.NoError(t, err)
	assert.Empty(t, list)
}
