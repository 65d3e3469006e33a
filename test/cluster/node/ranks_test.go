//go:build cluster

package node

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/lab"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// work uses a second of CPU and 60 MiB, says so in a file, and waits for the file "gate".
const work = `#!/usr/bin/python3 -S
import os, time
held = b"x" * (60 << 20)
while time.process_time() < 1: pass
open("worked.%d" % os.getpid(), "w").close()
while not os.path.exists("gate"): time.sleep(0.5)
`

// labDriver has the cards of a lab's nodes. They show 10%, 20%, 30% and 40%, and have no process.
func labDriver(t *testing.T, cluster *lab.Cluster) *nvml.Driver {
	cards := nvml.LabCards(strings.TrimPrefix(cluster.Env[0], "SLURM_CONF="))
	for i := range cards {
		cards[i].Utilization = 10 * (i + 1)
	}
	return nvml.Start(t, cards...)
}

func login(t *testing.T, cluster *lab.Cluster, user string, env ...string) *lab.Login {
	l := cluster.Login(t, user)
	l.Install(build.Jgm(t), build.NVML(t))
	l.Env = append(append(l.Env, env...), "JGM_SAMPLE_S=1")
	l.Write("work", work)
	return l
}

func untilWorked(t *testing.T, l *lab.Login, processes int) {
	lab.Until(t, "the work to be done", func() (string, bool) {
		files, _ := filepath.Glob(l.Path("worked.*"))
		return fmt.Sprint(files), len(files) == processes
	})
}

func show(t *testing.T, l *lab.Login, job string) (s story.Summary) {
	require.NoError(t, json.Unmarshal([]byte(l.Run("jgm", "show", job, "--json")), &s))
	return s
}

func TestRanksCountTheirJobOnce(t *testing.T) {
	t.Parallel()
	for name, binding := range map[string]string{"all see both cards": "", "each sees one, as its card 0": "--gpu-bind=single:2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := lab.Slurm(t)
			alice := login(t, cluster, "alice", labDriver(t, cluster).Env()...)
			id := alice.Submit("srun "+binding+" jgm run -- ./work", "--nodes=1", "--ntasks=4", "--gres=gpu:2", "--mem=700")
			untilWorked(t, alice, 4)
			before := len(recorded.Metrics(t, alice.Path("jgm"))[schema.MetricMemory.Name])
			lab.Until(t, "samples of both cards", func() (string, bool) {
				got := recorded.Metrics(t, alice.Path("jgm"))
				return "", len(got[schema.MetricMemory.Name]) > before+2 && len(show(t, alice, id).GPUs) == 2
			})
			metricFiles, _ := filepath.Glob(alice.Path("jgm/runs/lab", id, "0/*.metrics.jsonl"))
			assert.LessOrEqual(t, len(metricFiles), 3, "one for the cgroup, and at most one for each card")
			alice.Write("gate", "")
			alice.Wait(id, "COMPLETED")

			s := show(t, alice, id)
			require.Len(t, s.GPUs, 2)
			for _, card := range s.GPUs {
				assert.InDelta(t, 0.1*float64(*card.Index+1), *card.UtilizationMean, 0.001)
				assert.Less(t, *card.EnergyJoules, 60*(*s.ElapsedSeconds+2), "no more than one card draws")
			}
			assert.InDelta(t, 5.5, *s.CPU.Seconds, 2, "four seconds of work, and the wrappers")
			assert.InDelta(t, 300<<20, *s.Memory.PeakBytes, 60<<20)
			assert.EqualValues(t, 700<<20, *s.Memory.LimitBytes)
		})
	}
}
