package node

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/sched"
)

func TestTheCardsInUseTellHowTheSchedulerCounts(t *testing.T) {
	// The device files of these cards are numbered against the bus.
	reversed := func(busy int) []gpu.Card {
		cards := make([]gpu.Card, 4)
		for i := range cards {
			cards[i] = gpu.Card{Index: i, Minor: new(3 - i)}
		}
		cards[busy].Processes = []gpu.Process{{PID: firstPID}}
		return cards
	}
	working, idle := &job{pids: []int{firstPID}, indices: []int{0}}, &job{indices: []int{1}}
	for busy, want := range map[int]string{0: "1", 3: "2", 1: "1"} {
		var n numbering
		n.learn([]*job{working, idle}, reversed(busy))
		assert.Equal(t, want, n.allocated(idle, reversed(busy)), "with card %d in use", busy)
	}

	var n numbering
	assert.Equal(t, "2", n.allocated(&job{indices: []int{1}, placement: sched.Placement{Scheduler: "oar"}}, reversed(0)))
	assert.Equal(t, "all", n.allocated(&job{indices: []int{1}, pids: []int{os.Getpid()}}, reversed(0)[2:3]), "inside its device cgroup")
	assert.Equal(t, "none", n.allocated(idle, reversed(0)[2:3]), "inside another's")
	assert.Equal(t, "MIG-a", n.allocated(&job{indices: []int{5}, uuids: []string{"MIG-a"}}, []gpu.Card{{MIG: true}}))
}

const details = `JobId=41 ArrayJobId=40 ArrayTaskId=1 JobName=a
   JOB_GRES=gpu:a100:1
     Nodes=n1 CPU_IDs=0 Mem=256 GRES=gpu:a100:1(IDX:2)

JobId=40 ArrayJobId=40 ArrayTaskId=2 JobName=a Nodes=n1 GRES=gpu:1(IDX:7)
   NumNodes=5 NumCPUs=5
     Nodes=n[1-2] CPU_IDs=0-3 Mem=512 GRES=gpu:a100:3(IDX:0-1,3)
     Nodes=n3 CPU_IDs=0 Mem=512 GRES=nic:1(IDX:5),gpu:v100:1(IDX:0),gpu:t4:1(IDX:2)
     Nodes=n4 CPU_IDs=0 Mem=512 GRES_IDX=gpu(IDX:1)
     Nodes=n5 CPU_IDs=0 Mem=512 GRES=
     Nodes=n6 CPU_IDs=0 Mem=512 GRES=gpu:0(IDX:N/A),shard:2(0/8,2/8)
`

func TestScontrolsDetailsGiveAJobsCards(t *testing.T) {
	for node, want := range map[string][]int{"n1": {0, 1, 3}, "n2": {0, 1, 3}, "n3": {0, 2}, "n4": {1}, "n5": nil, "n6": nil, "n": nil} {
		assert.Equal(t, want, parseGPUIndices(details, "40", node), node)
	}
	assert.Equal(t, []int{2}, parseGPUIndices(details, "41", "n1"))
}

func TestAnyListOfIndicesIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []int
		var spans []string
		next := 0
		for _, size := range rapid.SliceOfN(rapid.IntRange(1, 8), 1, 6).Draw(t, "sizes") {
			next += rapid.IntRange(0, 5).Draw(t, "gap")
			span := fmt.Sprint(next)
			if size > 1 {
				span = fmt.Sprint(next, "-", next+size-1)
			}
			for range size {
				want, next = append(want, next), next+1
			}
			spans = append(spans, span)
		}
		model := rapid.SampledFrom([]string{"", "a100:", "nvidia_h100_80gb:"}).Draw(t, "model")
		text := fmt.Sprintf("JobId=1\r\n Nodes=a,b GRES=gpu:%s%d(IDX:%s)\r\n", model, len(want), strings.Join(spans, ","))
		require.Equal(t, want, parseGPUIndices(text, "1", "b"))
	})
}

func FuzzGPUIndices(f *testing.F) {
	f.Add(details)
	f.Add("JobId=40\nNodes=n1 GRES=gpu(IDX:0-99999),gpu(IDX:0-999)")
	f.Fuzz(func(t *testing.T, text string) {
		indices := parseGPUIndices(text, "40", "n1")
		require.LessOrEqual(t, len(indices), maxCards)
		for _, index := range indices {
			require.GreaterOrEqual(t, index, 0)
		}
	})
}
