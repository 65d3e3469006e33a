package node

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sample"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

const patience = time.Minute

// bench is a watcher of real processes that have a job's environment, on a
// node whose name no other test has.
type bench struct {
	*Watcher
	t        *testing.T
	cards    []nvml.Card
	driver   *nvml.Driver
	warnings chan error
}

func newBench(t *testing.T, siteDir string) *bench {
	b := &bench{t: t, cards: nvml.Cards(3), warnings: make(chan error, 100)}
	b.cards[0].Minor, b.cards[1].Minor, b.cards[2].Minor = new(2), new(1), new(0)
	b.driver = nvml.Start(t, b.cards...)
	b.Watcher = New(Options{
		Node: strings.ToLower(rand.Text()), SiteDir: siteDir, Warn: func(err error) { b.warnings <- err },
		Jobs: func() []string { return []string{"900001", "900002"} },
	})
	b.machine = gpu.Here(b.driver.Env())
	b.machine.Bin = filepath.Dir(build.NVML(t))
	t.Cleanup(b.Close)
	return b
}

func (b *bench) submit(id string, env ...string) *exec.Cmd {
	cmd := exec.Command("sleep", "600")
	cmd.Env = append(env, "SLURM_JOB_ID="+id, "SLURM_CLUSTER_NAME=lab", "SLURM_JOB_NAME=train", "SLURMD_NODENAME="+b.opts.Node)
	require.NoError(b.t, cmd.Start())
	b.t.Cleanup(func() { end(cmd) })
	return cmd
}

func end(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func (b *bench) until(holds func([]Reading) bool) (readings []Reading) {
	b.t.Helper()
	require.Eventually(b.t, func() bool {
		readings = b.Sample(b.t.Context())
		return holds(readings)
	}, patience, 20*time.Millisecond)
	return readings
}

// uuids lists the cards that a reading has figures of.
func uuids(r Reading) string {
	var list []string
	for _, card := range r.Snapshot.GPUs {
		if card.Utilization != nil {
			list = append(list, card.UUID)
		}
	}
	return strings.Join(list, " ")
}

func TestEachJobHasItsCardsAndItsFiles(t *testing.T) {
	t.Parallel()
	site := filepath.Join(t.TempDir(), "site")
	b := newBench(t, site)
	idle, unallocated := b.submit("900001", "SLURM_JOB_GPUS=1", "SLURM_MEM_PER_NODE=1"), b.submit("900002")
	b.driver.Update(func(m *nvml.Machine) {
		m.Cards[0].Utilization = 80 // a stranger's
		m.Cards[2].Processes = []nvml.Process{{PID: unallocated.Process.Pid, Memory: 1 << 30}}
	})
	got := b.until(func(r []Reading) bool {
		return len(r) == 2 && uuids(r[0]) == b.cards[1].UUID && uuids(r[1]) == b.cards[2].UUID
	})
	user := host.UserName(os.Geteuid())
	assert.Equal(t, new(int64(1<<20)), got[0].Snapshot.MemoryLimit)
	assert.Subset(t, got[0].Metrics.ResourceMetrics().At(0).Resource().Attributes().AsRaw(), map[string]any{
		"jgm.run.id": "lab/900001/0", "jgm.job.id": "900001", "service.name": "train", "user.name": user, "host.name": b.opts.Node,
	})

	end(idle)
	end(unallocated)
	b.until(func(r []Reading) bool { return len(r) == 0 })
	assert.Nil(t, b.reader, "an admin may want to reset a card")
	b.Close()
	dir := filepath.Join(site, schema.Escape(user))
	conform.Dir(t, dir)
	assert.NotEmpty(t, recorded.Metrics(t, dir)[schema.MetricGPUProcessMemory.Name])
	assert.Empty(t, b.warnings)
}

func TestASchedulerThatCountsDeviceFilesIsFoundOut(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	working := b.submit("900001", "SLURM_JOB_GPUS=0")
	b.submit("900002", "SLURM_JOB_GPUS=2")
	b.driver.Update(func(m *nvml.Machine) { m.Cards[2].Processes = []nvml.Process{{PID: working.Process.Pid}} })
	b.until(func(r []Reading) bool {
		return len(r) == 2 && uuids(r[0]) == b.cards[2].UUID && uuids(r[1]) == b.cards[0].UUID
	})
}

func TestWhatAWrapperSamplesIsNotRepeated(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	cmd := b.submit("900001", "SLURM_JOB_GPUS=1")
	b.until(func(r []Reading) bool { return len(r) == 1 && uuids(r[0]) != "" && r[0].Metrics.DataPointCount() > 0 })

	placement := detect.FromEnv(lookupIn(cmd.Env))
	wrapper := sample.New(noop.Meter{}, sample.Target{
		Run: placement.RunID(), Job: placement, PID: cmd.Process.Pid, Env: append(b.driver.Env(), "PATH="+b.machine.Bin),
	})
	defer wrapper.Close()
	b.until(func(r []Reading) bool {
		wrapper.Sample(t.Context())
		return len(r) == 1 && uuids(r[0]) != "" && r[0].Metrics.DataPointCount() == 0
	})
	wrapper.Close()
	b.until(func(r []Reading) bool {
		return len(r) == 1 && r[0].Snapshot.Elected && r[0].Metrics.DataPointCount() > 0
	})
}

func TestABrokenDriverAndFolderCostAWarningEach(t *testing.T) {
	t.Parallel()
	b := newBench(t, "/dev/null/site")
	b.driver.Update(func(m *nvml.Machine) { m.InitError = 18 })
	b.submit("900001", "SLURM_JOB_GPUS=1")
	b.submit("900002")
	b.until(func(r []Reading) bool {
		return len(r) == 2 && r[0].Metrics.DataPointCount() > 0 && len(b.warnings) >= 2
	})

	ctx, cancel := context.WithCancel(t.Context())
	b.Run(ctx, func(r []Reading) {
		assert.Len(t, r, 2)
		cancel()
	})
	require.Len(t, b.warnings, 2)
	both := (<-b.warnings).Error() + (<-b.warnings).Error()
	assert.Contains(t, both, "version mismatch")
	assert.Contains(t, both, "cannot prepare /dev/null/site/")
}

func TestAUsersFolderStaysTheSites(t *testing.T) {
	site := filepath.Join(t.TempDir(), "site")
	dir := filepath.Join(site, "alice")
	require.NoError(t, makeUserDir(dir, os.Geteuid()))
	require.NoError(t, makeUserDir(dir, os.Geteuid()), "each node makes it")
	info, err := os.Stat(dir)
	require.NoError(t, err)
	assert.Equal(t, os.ModeDir|os.ModeSetgid|0o750, info.Mode())

	require.NoError(t, os.Symlink(t.TempDir(), filepath.Join(site, "link")))
	assert.ErrorIs(t, makeUserDir(filepath.Join(site, "link"), os.Geteuid()), syscall.ENOTDIR)
}
