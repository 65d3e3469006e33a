package monitor

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/sample"
	"github.com/jobgpumonitor/jgm/schema"
)

func onNode(job, node string) target {
	return target{post: post{node: node, native: job}, run: schema.RunID{Cluster: "c", Job: job}}
}

func TestOnlyLastingProblemsAreToldAndEachOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told []string
		b := newBoard(5*time.Second, func(s string) { told = append(told, s) })
		stays, ends := onNode("1", "n1"), onNode("2", "n1")
		b.setJobs([]target{stays, ends}, 0)
		b.update(stays, sample.Snapshot{Time: time.Now(), CPUSeconds: 100})
		require.Nil(t, b.status(time.Now()).Rows[0].BusyCPUs)
		time.Sleep(4 * time.Second)
		b.update(stays, sample.Snapshot{Time: time.Now(), CPUSeconds: 110})
		require.InDelta(t, 2.5, *b.status(time.Now()).Rows[0].BusyCPUs, 1e-9)
		b.lose([]target{ends}, errors.New("step aborted"))

		paused := stays
		paused.pause = errSuspended
		b.setJobs([]target{paused}, 0)
		time.Sleep(time.Hour)
		require.Equal(t, "1 n1 suspended", describe(b.status(time.Now())))
		b.setJobs([]target{stays}, 0)
		require.Empty(t, told)

		time.Sleep(time.Minute)
		b.setJobs([]target{stays}, 0)
		b.setJobs([]target{stays}, 0)
		require.Len(t, told, 1)
		require.Contains(t, told[0], "job 1 on n1: no sample since ")
		require.Nil(t, b.status(time.Now()).Rows[0].Sample, "old figures must not pass for new")
		require.Equal(t, []schema.RunID{stays.run}, b.sampled())
	})
}

func TestRowsAreInTheOrderOfJobsAndTasks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOfDistinct(rapid.SliceOfN(rapid.IntRange(0, 1200), 1, 2), func(id []int) string { return fmt.Sprint(id) }).Draw(t, "ids")
		spell := func(id []int) string {
			if len(id) == 2 {
				return fmt.Sprintf("%d_%d", id[0], id[1])
			}
			return fmt.Sprint(id[0])
		}
		var targets []target
		for _, id := range ids {
			targets = append(targets, onNode(spell(id), "n1"))
		}
		b := newBoard(time.Second, nil)
		b.setJobs(targets, 0)
		slices.SortFunc(ids, slices.Compare)
		rows := b.status(time.Now()).Rows
		require.Len(t, rows, len(ids))
		for i, id := range ids {
			require.Equal(t, spell(id), rows[i].JobID)
		}
	})
}
