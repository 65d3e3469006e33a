package sample

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// readerOf returns the jgm-nvml that a wrapper has started, or 0.
func readerOf(wrapper int) int {
	for _, pid := range host.System.PIDs() {
		if name, _ := host.System.Name(pid); name == "jgm-nvml" {
			if parent, _ := host.System.Parent(pid); parent == wrapper {
				return pid
			}
		}
	}
	return 0
}

func TestAJobOutlivesItsGPUReader(t *testing.T) {
	t.Parallel()
	driver, dir := nvml.Start(t, nvml.Cards(1)...), t.TempDir()
	build.NVML(t)
	cmd := exec.Command(build.Jgm(t), "run", "--", "/bin/sh", "-c", "echo out; echo err >&2; read gate; exit 3")
	cmd.Env = append(driver.Env(), "JGM_DIR="+dir, "JGM_SAMPLE_S=0.2", "CUDA_VISIBLE_DEVICES=0")
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	gate, _ := cmd.StdinPipe()
	defer gate.Close()
	require.NoError(t, cmd.Start())

	recordedAt := func(percent int) (reader int) {
		driver.Update(func(m *nvml.Machine) { m.Cards[0].Utilization = percent })
		for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "no sample of %d%%", percent)
			samples := recorded.Metrics(t, dir)[schema.MetricGPUUtilization.Name]
			if n := len(samples); n > 0 && samples[n-1].Gauge().DataPoints().At(0).DoubleValue() == float64(percent)/100 {
				if reader = readerOf(cmd.Process.Pid); reader != 0 {
					return reader
				}
			}
		}
	}
	for _, percent := range []int{10, 20} {
		reader := recordedAt(percent)
		require.NoError(t, syscall.Kill(reader, syscall.SIGKILL))
	}
	last := recordedAt(30)
	require.NoError(t, syscall.Kill(last, syscall.SIGSTOP), "it hangs as the job ends")
	gate.Close()
	require.EqualError(t, cmd.Wait(), "exit status 3")
	assert.Equal(t, []string{"out\n", "err\n"}, []string{stdout.String(), stderr.String()})
	assert.Len(t, recorded.Events(t, dir, schema.EventCommandEnd), 1)
	conform.Dir(t, dir)

	energy := 0.0
	for _, m := range recorded.Metrics(t, dir)[schema.MetricEnergy.Name] {
		joules := m.Sum().DataPoints().At(0).DoubleValue()
		require.GreaterOrEqual(t, joules, energy, "the count goes on through restarts")
		energy = joules
	}
	assert.Positive(t, energy)
	assert.Eventually(t, func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", last))
		return err != nil || strings.Contains(string(status), "(zombie)")
	}, patience, 10*time.Millisecond, "the reader does not outlive the job")
}
