package monitor

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

func mixedQueue() *queue {
	plain, own, task, rest, het, over := running("1", "n1"), running("2", "n1"), running("", "n2"), running("", ""), running("7", "n[1-3]"), running("9", "n1")
	own.Partition = "cpu"
	task.SetTask("3", "0")
	task.NativeID = "4"
	rest.SetTask("3", "1-9")
	rest.State, rest.Partition = schema.StatePending, "cpu,gpu"
	het.NativeID, het.Components = "7", []sched.Component{{NativeID: "7", NodeList: "n1"}, {NativeID: "8", NodeList: "n[2-3]"}}
	over.State = schema.StateEnded
	return &queue{jobs: []sched.Job{plain, own, task, rest, het, over}}
}

func TestSelection(t *testing.T) {
	q := mixedQueue()
	for name, row := range map[string]struct {
		Selection
		want []int // of each job in the queue that has not ended
	}{
		"all but its own":         {Selection{Own: "2.head"}, []int{1, 0, 1, 9, 1}},
		"its own by name":         {Selection{Own: "2.head", Jobs: []string{"2"}}, []int{0, 1, 0, 0, 0}},
		"a partition in any case": {Selection{Partition: "CPU"}, []int{0, 1, 0, 9, 0}},
		"an array":                {Selection{Jobs: []string{"3"}}, []int{0, 0, 1, 9, 0}},
		"tasks that wait":         {Selection{Jobs: []string{"3_2", "3_9"}}, []int{0, 0, 0, 2, 0}},
		"native ids":              {Selection{Jobs: []string{"4", "1.head"}}, []int{1, 0, 1, 0, 0}},
		"a component's id":        {Selection{Jobs: []string{"8"}}, []int{0, 0, 0, 0, 1}},
		"a component's offset":    {Selection{Jobs: []string{"7+1", "9"}}, []int{0, 0, 0, 0, 1}},
	} {
		require.NoError(t, row.check(t.Context(), q), name)
		var got []int
		for _, job := range q.jobs[:5] {
			got = append(got, row.count(&job))
		}
		require.Equal(t, row.want, got, name)
	}
	for want, s := range map[string]Selection{
		"no such job":                           {Jobs: []string{"1", "3_10"}},
		"job 9 has ended; see 'jgm show 9'":     {Jobs: []string{"9"}},
		"job 1 belongs to ann, not to bo":       {User: "bo", Jobs: []string{"1"}},
		`no partition "gp"; there are gpu, cpu`: {Partition: "gp"},
	} {
		require.ErrorContains(t, s.check(t.Context(), q), want)
	}
}
