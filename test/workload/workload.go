// Package workload runs a small day's work on a Slurm lab of its own, for tests
// that read it back from backends.
package workload

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/lab"
	"github.com/jobgpumonitor/jgm/test/nvml"
)

// What the stand-in GPUs report. Of a node's four, only the first is busy.
const (
	Utilization = 0.9
	GPUMemory   = 30 << 30
)

// Workload is alice's jobs.
type Workload struct {
	Alice *lab.Login
	Since time.Time

	// Trained waits in the queue, runs examples/demo.py on a busy and an idle
	// GPU, and completes.
	Trained schema.RunID
	// Broken logs a NaN and dies of an exception.
	Broken schema.RunID
	// Killed runs one command to its end. Its second gets SIGKILL, wrapper and
	// all, in the stage "fit".
	Killed schema.RunID
	// Running holds a busy and an idle GPU, and Waiting is never started.
	Running, Waiting schema.RunID

	driver *nvml.Driver
}

// New starts the lab, with no jobs yet.
func New(t *testing.T) *Workload {
	t.Helper()
	jgm, nvmlReader := build.Jgm(t), build.NVML(t)
	slurm := lab.PrivateSlurm(t)
	cards := nvml.LabCards(strings.TrimPrefix(slurm.Env[0], "SLURM_CONF="))
	cards[0].Utilization, cards[0].MemoryUsed, cards[0].Power = Utilization*100, GPUMemory, 350
	driver := nvml.Start(t, cards...)
	others := slices.Clone(cards)
	for i := range others {
		others[i].UUID = nvml.UUID("GPU")
	}
	driver.UpdateHost("n2", func(m *nvml.Machine) { m.Cards = others })

	alice := slurm.Login(t, "alice")
	alice.Install(jgm, nvmlReader)
	alice.Env = slices.Concat(alice.Env, driver.Env(), []string{"JGM_SAMPLE_S=1", "JGM_HEARTBEAT_S=1"})
	example, err := os.ReadFile(filepath.Join(build.Root(t), "examples/demo.py"))
	require.NoError(t, err)
	alice.Write("demo.py", string(example))
	alice.Run("mkdir", "-m", "700", alice.Path("jgm"))
	return &Workload{Alice: alice, Since: time.Now().Add(-2 * time.Second), driver: driver}
}

// BreakGPU makes the busy card of Running report that it fell off the bus.
func (w *Workload) BreakGPU() {
	w.driver.UpdateHost("n2", func(m *nvml.Machine) { m.Cards[0].Xids = []int{79} })
}

// CollectorEnv lets a collector see the lab and alice's directory.
func (w *Workload) CollectorEnv() []string {
	env := slices.DeleteFunc(slices.Clone(w.Alice.Env), func(v string) bool {
		return !strings.HasPrefix(v, "SLURM_CONF=") && !strings.HasPrefix(v, "PATH=")
	})
	return append(env, "JGM_DIRS="+w.Alice.Path("jgm"))
}

// Run submits the jobs, and returns when those that end have ended.
func (w *Workload) Run(t *testing.T) {
	t.Helper()
	cluster := strings.TrimSpace(w.Alice.Run("sacctmgr", "-nP", "show", "cluster", "format=cluster"))
	submit := func(name, script string, flags ...string) schema.RunID {
		return schema.RunID{Cluster: cluster, Job: w.Alice.Submit(script, append(flags, "--job-name", name, "--mem=300M", "--time=10")...)}
	}
	w.Running = submit("serve", "exec jgm run -- sleep 600", "--gres=gpu:2", "--nodelist=n2")
	w.Waiting = submit("later", "true", "--hold")
	w.Killed = submit("doomed", `jgm run -- echo prepared
jgm run -- sh -c 'jgm emit stage name=fit; sleep 3; touch doomed; sleep 600'`, "--begin=now+2")
	w.Broken = submit("broken", `exec jgm run -- python3 -c '
import jobgpumonitor
jobgpumonitor.log(loss=float("nan"), step=1)
raise FloatingPointError("the gradient overflowed")'`)
	w.Trained = submit("train", "exec jgm run -- python3 demo.py --seconds 6", "--gres=gpu:2", "--nodelist=n1", "--begin=now+2")

	lab.Until(t, "the doomed job is in its stage", func() (string, bool) {
		_, err := os.Stat(w.Alice.Path("doomed"))
		return w.Alice.State(w.Killed.Job), err == nil
	})
	w.Alice.Run("scancel", "--full", "--signal=KILL", w.Killed.Job)
	w.Alice.Wait(w.Killed.Job)
	w.Alice.Wait(w.Broken.Job, "FAILED")
	w.Alice.Wait(w.Trained.Job, "COMPLETED")
	w.Alice.Wait(w.Running.Job, "RUNNING")
}
