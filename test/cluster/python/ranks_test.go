//go:build cluster

// Package python tests Python ranks that srun starts on the Slurm lab.
package python

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/lab"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

const program = `
import os, jobgpumonitor
rank = int(os.environ["SLURM_PROCID"])
jobgpumonitor.log(rank=rank)
jobgpumonitor.emit("progress", n=1, total=9)
if rank == 3:
    raise ValueError("bad shard")
`

func TestRanksOfSrunOnTwoNodes(t *testing.T) {
	t.Parallel()
	for mode, talking := range map[string][]int64{"rank0": {0}, "all": {0, 1, 2, 3}} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			alice := lab.Slurm(t).Login(t, "alice")
			alice.Install(build.Jgm(t))
			alice.Write("train.py", program)
			alice.Env = append(alice.Env, "JGM_RANK_MODE="+mode)
			id := alice.Submit("jgm emit stage name=launch\nsrun jgm run -- python3 train.py", "--nodes=2", "--ntasks-per-node=2", "--mem=200")
			alice.Wait(id, "FAILED")

			root := alice.Path("jgm")
			for _, name := range []string{schema.EventValues, schema.EventProgress} {
				var ranks []any
				for _, e := range recorded.Events(t, root, name) {
					ranks = append(ranks, e.Attr(schema.Rank))
				}
				assert.ElementsMatch(t, talking, ranks, name)
			}
			failures := recorded.Events(t, root, schema.EventException)
			require.Len(t, failures, 1)
			assert.EqualValues(t, 3, failures[0].Attr(schema.Rank))
			spans := recorded.Spans(t, root)
			require.Len(t, spans, 5, "four commands and the stage")
			for _, span := range spans {
				assert.Equal(t, spans[0].TraceID(), span.TraceID())
			}
			assert.Regexp(t, `(?i)rank 3`, alice.Run("jgm", "show", id))
			conform.Dir(t, root)
		})
	}
}
