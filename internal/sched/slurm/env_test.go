package slurm

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
)

func TestFromEnvLabSamples(t *testing.T) {
	for file, want := range map[string]string{
		"batch":      "lab/21/0 native 21 step batch on n4: 2 CPUs, 300 MiB, cards [2 3]",
		"step":       "lab/21/0 native 21 step 3 on n4: 2 CPUs, 300 MiB, cards [2 3]",
		"array-task": "lab/22_1/0 native 32 step batch on n4: 1 CPUs, 256 MiB, cards []",
		"requeued":   "lab/53/1 native 53 step batch on n2: 1 CPUs, 256 MiB, cards []",
		"het-batch":  "lab/23/0 native 23 step batch on n1: 3 CPUs, 768 MiB, cards [0]",
		"het-step":   "lab/23/0 native 24 step 0 on n2: 3 CPUs, 768 MiB, cards [0 1]",
	} {
		p, ok := FromEnv(schedtest.Env(schedtest.Lab(t, "slurm-22.05/env-"+file+".txt")))
		require.True(t, ok)
		assert.Equal(t, want, fmt.Sprintf("%s native %s step %s on %s: %d CPUs, %d MiB, cards %v",
			p.RunID(), p.NativeID, p.Step, p.Node, p.CPUs, p.Memory>>20, p.GPUIndices))
		assert.Nil(t, p.Rank, file)
	}
}

func TestFromEnv(t *testing.T) {
	job := "SLURM_JOB_ID=5\nSLURM_JOB_NODELIST=n[1-3]\nSLURMD_NODENAME=n2\nSLURM_JOB_CPUS_PER_NODE=72(x2),36\nSLURM_JOB_START_TIME=1800000000"
	p, _ := FromEnv(schedtest.Env(job, "SLURM_JOB_END_TIME=1800003600", "SLURM_GPUS_PER_NODE=a100:2", "SLURM_MEM_PER_GPU=1024"))
	assert.Equal(t, []any{180, 6, int64(6 << 30), time.Hour}, []any{p.CPUs, p.GPUs, p.Memory, p.TimeLimit})

	p, _ = FromEnv(schedtest.Env(job, "SLURM_JOB_END_TIME=1831536000", "SLURM_STEP_ID=0", "SLURM_JOB_GPUS=0,1"))
	assert.Zero(t, p.TimeLimit, "a year stands for no limit")
	assert.Nil(t, p.GPUIndices, "those are the cards of the batch script's node")
}
