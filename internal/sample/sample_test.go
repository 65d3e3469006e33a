package sample

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/nvml"
)

const patience = time.Minute

// probe is a sampler and what its meter has collected. Points are named as
// name{labels}, with the labels' values in the order of their keys.
type probe struct {
	*Sampler
	t      *testing.T
	reader *sdkmetric.ManualReader
	snap   Snapshot
	now    map[string]float64 // the last collection
	ever   map[string]float64 // the last value of every point
}

func start(t *testing.T, target Target) *probe {
	p := &probe{t: t, reader: sdkmetric.NewManualReader(), ever: map[string]float64{}}
	p.Sampler = New(sdkmetric.NewMeterProvider(sdkmetric.WithReader(p.reader)).Meter("test"), target)
	t.Cleanup(p.Close)
	return p
}

func (p *probe) next() map[string]float64 {
	p.snap = p.Sample(p.t.Context())
	return p.collect()
}

func (p *probe) collect() map[string]float64 {
	var collected metricdata.ResourceMetrics
	require.NoError(p.t, p.reader.Collect(context.Background(), &collected))
	p.now = map[string]float64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			var points []metricdata.DataPoint[float64]
			switch data := m.Data.(type) {
			case metricdata.Gauge[float64]:
				points = data.DataPoints
			case metricdata.Sum[float64]:
				points = data.DataPoints
			}
			for _, point := range points {
				name := m.Name + "{" + values(point.Attributes) + "}"
				p.now[name], p.ever[name] = point.Value, point.Value
			}
		}
	}
	return p.now
}

func values(set attribute.Set) string {
	var list []string
	for _, kv := range set.ToSlice() {
		list = append(list, fmt.Sprint(kv.Value.AsInterface()))
	}
	return strings.Join(list, ",")
}

func (p *probe) until(holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if p.next(); holds() {
			return
		}
		require.True(p.t, time.Now().Before(deadline), "%v", p.ever)
	}
}

// recorded lists the cards that the last collection has a utilisation of.
func (p *probe) recorded(cards []nvml.Card) (indices []int) {
	for i, card := range cards {
		if _, ok := p.now["hw.gpu.utilization{"+card.UUID+"}"]; ok {
			indices = append(indices, i)
		}
	}
	return indices
}

func sleeper(t *testing.T) *exec.Cmd {
	cmd := exec.Command("sleep", "600")
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	return cmd
}

func newRun() schema.RunID { return schema.RunID{Cluster: schema.LocalCluster, Job: rand.Text()} }

func onCards(t *testing.T, driver *nvml.Driver, run schema.RunID, env ...string) Target {
	return Target{Run: run, PID: sleeper(t).Process.Pid, Env: slices.Concat(driver.Env(), env, []string{"PATH=" + filepath.Dir(build.NVML(t))})}
}

func TestACommandWithoutAScheduler(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cmd := exec.Command("sh", "-c", `read go; i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done`)
	stdin, _ := cmd.StdinPipe()
	require.NoError(t, cmd.Start())
	p := start(t, Target{Run: newRun(), PID: cmd.Process.Pid, Dirs: []string{dir, dir}, Env: []string{"JGM_GPU_ROOT=" + dir}})
	p.until(func() bool { return p.ever["jgm.disk.size{"+dir+"}"] > 0 && p.now["process.memory.usage{command}"] > 0 })
	assert.Equal(t, 1.0, p.ever["process.thread.count{command}"])
	assert.Positive(t, p.ever["jgm.cpu.limit{}"])
	assert.Empty(t, p.collect(), "a reading is reported once")
	assert.Empty(t, p.snap.GPUs)

	stdin.Close()
	require.NoError(t, cmd.Wait())
	p.Exited(cmd.ProcessState.SysUsage().(*syscall.Rusage))
	last := p.next()
	spent := (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	assert.InDelta(t, spent, last["process.cpu.time{command}"], 0.001)
	assert.InDelta(t, spent, p.snap.CPUSeconds, 0.001)
	assert.Contains(t, last, "jgm.memory.peak{sampled,command}")
	assert.Contains(t, last, "process.disk.io{write,command}")
	assert.NotContains(t, last, "process.memory.usage{command}", "missing is not zero")
}

func TestACardsFiguresAndFaults(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(2)
	driver := nvml.Start(t, cards...)
	target := onCards(t, driver, newRun(), "CUDA_VISIBLE_DEVICES=1")
	driver.Update(func(m *nvml.Machine) {
		c := &m.Cards[1]
		c.Utilization, c.MemoryBusy, c.MemoryUsed, c.Power, c.Throttle, c.ECCCorrected = 90, 40, 8<<30, 300, 0x4, 7
		c.Processes = []nvml.Process{{PID: target.PID, Memory: 5 << 30}, {PID: 1 << 30, Memory: 2 << 30}, {PID: 1, Memory: 1 << 30}}
	})
	began := time.Now()
	p, id := start(t, target), cards[1].UUID
	p.until(func() bool { return p.now["hw.energy{"+id+"}"] > 0 })
	assert.Less(t, p.now["hw.energy{"+id+"}"], 300*time.Since(began).Seconds())
	for name, want := range map[string]float64{
		"hw.gpu.utilization{#}": 0.9, "jgm.gpu.memory.busy{#}": 0.4, "hw.gpu.memory.usage{#}": 8 << 30,
		"hw.gpu.memory.limit{#,NVIDIA A100-SXM4-80GB,1}": 80 << 30, "hw.power{#}": 300, "jgm.gpu.power.limit{#}": 400,
		"hw.temperature{#}": 35, "jgm.gpu.clock{#,sm}": 1410e6, "jgm.gpu.throttled{#,power_cap}": 1, "hw.errors{ecc_corrected,#}": 0,
		"jgm.gpu.process.memory{#,sleep}": 5 << 30, "jgm.gpu.process.memory{#,unknown}": 2 << 30,
	} {
		got, ok := p.ever[strings.Replace(name, "#", id, 1)]
		assert.True(t, ok && got == want, "%s is %v", name, got)
	}
	assert.Equal(t, []int{1}, p.recorded(cards))
	require.Len(t, p.snap.GPUs, 1)
	assert.Equal(t, new(400.0), p.snap.GPUs[0].PowerLimit)

	driver.Update(func(m *nvml.Machine) {
		m.Cards[1].Throttle, m.Cards[1].ECCCorrected, m.Cards[1].Xids = 0, 9, []int{48, 48}
	})
	p.until(func() bool {
		return p.ever["hw.errors{ecc_corrected,"+id+"}"] == 2 && p.ever["hw.errors{xid_48,"+id+"}"] == 2
	})
	assert.Zero(t, p.ever["jgm.gpu.throttled{"+id+",power_cap}"])

	driver.Update(func(m *nvml.Machine) { m.Cards[1].Lost = true })
	p.until(func() bool { return p.ever["hw.errors{lost,"+id+"}"] > 0 })
	p.next()
	assert.Equal(t, 1.0, p.ever["hw.errors{lost,"+id+"}"])
	assert.Empty(t, p.recorded(cards))
}

func TestWithoutACounterEnergyComesFromPower(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(1)
	driver := nvml.Start(t, cards...)
	began := time.Now()
	p := start(t, Target{Run: newRun(), PID: sleeper(t).Process.Pid, Env: append(driver.Env(), "PATH="+driver.SMI())})
	p.until(func() bool { return len(p.recorded(cards)) == 1 })
	first := time.Now()
	time.Sleep(50 * time.Millisecond)
	least := 60 * time.Since(first).Seconds()
	joules := p.next()["hw.energy{"+cards[0].UUID+"}"]
	assert.Greater(t, joules, least-0.01)
	assert.Less(t, joules, 60*time.Since(began).Seconds())
}

func TestRanksCountEachCardOnceAndTakeOver(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(3)
	driver, run := nvml.Start(t, cards...), newRun()
	began := time.Now()
	first := start(t, onCards(t, driver, run, "CUDA_VISIBLE_DEVICES=0,1"))
	first.until(func() bool { return len(first.recorded(cards)) == 2 })
	counted := time.Now()
	twin := start(t, onCards(t, driver, run, "CUDA_VISIBLE_DEVICES=0,1"))
	overlap := start(t, onCards(t, driver, run, "CUDA_VISIBLE_DEVICES=1,2"))
	otherJob := start(t, onCards(t, driver, newRun(), "CUDA_VISIBLE_DEVICES=0"))

	twin.until(func() bool { first.next(); return len(twin.snap.GPUs) == 2 })
	assert.Empty(t, twin.recorded(cards))
	assert.Nil(t, twin.cards.reader, "a follower starts no program")
	assert.Contains(t, twin.now, "process.cpu.time{command}")
	overlap.until(func() bool { return len(overlap.snap.GPUs) == 2 })
	assert.Equal(t, []int{2}, overlap.recorded(cards))
	otherJob.until(func() bool { return len(otherJob.recorded(cards)) == 1 })

	first.next()
	first.Close()
	time.Sleep(200 * time.Millisecond) // a gap that the hand-over has to cover
	overlap.until(func() bool { return len(overlap.recorded(cards)) == 2 })
	twin.until(func() bool { return len(twin.recorded(cards)) > 0 })
	assert.Equal(t, []int{0}, twin.recorded(cards))

	least := 60 * time.Since(counted).Seconds()
	twin.until(func() bool { return len(twin.recorded(cards)) > 0 })
	overlap.until(func() bool { return len(overlap.recorded(cards)) == 2 })
	for _, card := range cards[:2] {
		name := "hw.energy{" + card.UUID + "}"
		sum := first.ever[name] + twin.ever[name] + overlap.ever[name]
		assert.Greater(t, sum, least-0.1)
		assert.Less(t, sum, 60*time.Since(began).Seconds())
	}
}

func TestAHungDriverCostsOnlyTheCards(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(1)
	driver := nvml.Start(t, cards...)
	driver.Update(func(m *nvml.Machine) { m.Hang = true })
	p := start(t, onCards(t, driver, newRun()))
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		p.Sample(ctx)
		return p.collect()["process.memory.usage{command}"] > 0
	}, patience, time.Millisecond)
	assert.Empty(t, p.recorded(cards))

	driver.Update(func(m *nvml.Machine) { m.Hang = false })
	p.until(func() bool { return len(p.recorded(cards)) == 1 && p.ever["hw.temperature{"+cards[0].UUID+"}"] > 0 })
}

func TestACommandThatHasEndedStartsNoDriver(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("true")
	require.NoError(t, cmd.Run())
	p := start(t, Target{Run: newRun(), PID: cmd.Process.Pid, Env: nvml.Start(t, nvml.Cards(1)...).Env()})
	assert.Contains(t, p.next(), "process.cpu.time{command}")
	assert.False(t, p.cards.looked)
}

func TestOutsidersStandBackInTurn(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(1)
	driver := nvml.Start(t, cards...)
	target := onCards(t, driver, newRun(), "JGM_GPUS=0")
	outsider := func(role Role) *probe {
		return start(t, Target{Run: target.Run, Outside: &Outside{Role: role, UID: os.Geteuid(), Look: func() View {
			return View{PIDs: []int{target.PID}, Cards: []gpu.Card{{UUID: cards[0].UUID, Utilization: new(0.5)}}, Allocated: "0"}
		}}})
	}
	records := func(p *probe) bool {
		p.next()
		require.NotNil(t, p.snap.Memory, "all have the figures")
		require.Len(t, p.snap.GPUs, 1)
		_, processes := p.now["process.memory.usage{job}"]
		require.Equal(t, processes, len(p.recorded(cards)) == 1)
		require.Equal(t, processes, len(p.now) > 0)
		return processes
	}
	site := outsider(Site)
	assert.True(t, records(site))
	monitor, second := outsider(Monitor), outsider(Monitor)
	assert.Equal(t, []bool{true, false, false}, []bool{records(monitor), records(second), records(site)})

	wrapper := start(t, target)
	wrapper.until(func() bool { return len(wrapper.recorded(cards)) == 1 })
	assert.Equal(t, []bool{false, false, false}, []bool{records(monitor), records(second), records(site)})

	for _, p := range []*probe{wrapper, monitor, second} {
		p.Close()
	}
	site.until(func() bool { return site.snap.Elected && len(site.recorded(cards)) == 1 })
}

func TestSlowFiguresAreInEverySixthSample(t *testing.T) {
	t.Parallel()
	p := start(t, Target{Run: newRun(), PID: sleeper(t).Process.Pid, Env: []string{"JGM_GPU_ROOT=" + t.TempDir()}})
	var with []int
	for i := range 13 {
		if _, ok := p.next()["process.thread.count{command}"]; ok {
			with = append(with, i)
		}
	}
	assert.Equal(t, []int{0, 6, 12}, with)

	p.take(t.Context())
	p.last, p.lastSlow = time.Now().Add(-time.Minute), time.Now().Add(-4*time.Minute)
	<-p.turn
	assert.Contains(t, p.next(), "process.thread.count{command}", "the next would be too late for Prometheus")
}
