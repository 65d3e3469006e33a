package deaths

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/nvml"
)

func TestHangNamesTheRankThatDiffers(t *testing.T) {
	m := newMachine(t, "torch")
	m.start(`JGM_HANG_S=3 jgm run -- python ddp.py hang spawn & await stop; kill 0`)
	// On a loaded machine the start may look like a hang too.
	want := regexp.MustCompile(`Rank 1 on \S+ differs: it is at ddp.py:\d+ in load_batch, while rank 0 is in backward`)
	s := m.until("a hang", func(s Story) bool { return want.MatchString(s.Alert("hang")) })
	assert.Equal(t, "running", s.State)
	m.touch("stop")
	Want{Cause: "signal", Says: "No progress"}.Check(t, m.ended())
}

func TestDeadlockIsAHang(t *testing.T) {
	m := newMachine(t, "python3")
	m.start(`JGM_HANG_S=1 jgm run -- python3 die.py deadlock`)
	s := m.until("a hang", func(s Story) bool { return strings.Contains(s.Alert("hang"), "in deadlock") })
	assert.Contains(t, s.Alert("hang"), "No progress")
	assert.Nil(t, s.Verdict)
}

func withCard(m *machine, card nvml.Card) *nvml.Driver {
	driver := nvml.Start(m.t, card)
	build.NVML(m.t)
	m.env = append(m.env, driver.Env()...)
	return driver
}

// withGPU starts a job that fails once the file "fail" exists, and returns when its one busy card has been sampled.
func withGPU(m *machine, failure string) (*nvml.Driver, nvml.Card) {
	card := nvml.Cards(1)[0]
	card.Utilization, card.MemoryUsed, card.Power = 80, 30<<30, 300
	driver := withCard(m, card)
	m.start(`JGM_SAMPLE_S=0.2 jgm run --name resnet -- bash -c 'jgm emit values loss=0.25; await fail; ` + failure + `'`)
	m.until("samples", func(s Story) bool { return len(s.GPUs) == 1 && s.GPUs[0].EnergyJoules > 0 })
	return driver, card
}

func TestAlertsOfAGPU(t *testing.T) {
	m := newMachine(t, "cc")
	card := nvml.Cards(1)[0]
	card.Utilization, card.Power = 100, 70
	driver := withCard(m, card)
	m.start(`jgm setup --alert gpu_idle=1s; JGM_HANG_S=1 jgm run -- sleep 300`)
	m.until("a hang", func(s Story) bool { return strings.Contains(s.Alert("hang"), "No progress") })
	driver.Update(func(machine *nvml.Machine) { machine.Cards[0].Utilization = 0 })
	m.until("an idle GPU", func(s Story) bool { return strings.Contains(s.Alert("gpu_idle"), "GPU 0 on") })
}

func TestXid(t *testing.T) {
	for name, tc := range map[string]struct {
		xid  int
		want Want
	}{
		"the card's fault":    {79, Want{Cause: "gpu_fault", Says: "fell off the bus"}},
		"the program's fault": {13, Want{Cause: "exit_code"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "cc")
			driver, _ := withGPU(m, `echo "CUDA error: unspecified launch failure"; exit 1`)
			driver.Update(func(machine *nvml.Machine) { machine.Cards[0].Xids = []int{tc.xid} })
			s := m.until("the error", func(s Story) bool { return strings.Contains(s.JSON, `"xid_`) })
			assert.Equal(t, tc.want.Cause == "gpu_fault", s.Alert("gpu_fault") != "")
			m.touch("fail")
			tc.want.Check(t, m.ended())
		})
	}
}

func TestShowKeepsItsContract(t *testing.T) {
	m := newMachine(t, "cc")
	_, card := withGPU(m, "exit 7")
	m.touch("fail")
	s := m.ended()

	assert.Regexp(t, `^local/[^/]+/0$`, s.RunID)
	assert.Equal(t, "resnet", s.Name)
	require.Len(t, s.Commands, 1)
	assert.Contains(t, s.Commands[0].Command, "bash -c")
	assert.Equal(t, new(7), s.Commands[0].ExitCode)
	assert.NotEmpty(t, s.Commands[0].Host)
	gpu := s.GPUs[0]
	assert.Equal(t, card.UUID, gpu.UUID)
	assert.Equal(t, s.Commands[0].Host, gpu.Host)
	assert.InDelta(t, 0.8, gpu.UtilizationMean, 1e-6)
	assert.Equal(t, card.MemoryUsed, gpu.MemoryPeakBytes)
	assert.Positive(t, s.CPU.Seconds)
	assert.Positive(t, s.Memory.PeakBytes)
	assert.Equal(t, map[string]any{"loss": 0.25}, s.Values)
	assert.Empty(t, s.Advice, "the job is too short for advice")
}
