package gpu

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/test/build"
)

func sample(t *testing.T, name string) []byte {
	data, err := os.ReadFile(build.Samples(t, "nvidia-smi", name))
	require.NoError(t, err)
	return data
}

func tableOf(text string) []Card {
	table := newSMITable(smiFields)
	scanLines(strings.NewReader(text), table.add)
	cards, _, _ := table.latest(time.Hour)
	return cards
}

const sampleUUID = "GPU-00000000-0000-0000-0000-000000000000"

func TestRealQueryOutput(t *testing.T) {
	assert.Equal(t, []Card{{
		UUID: sampleUUID, Vendor: NVIDIA, Model: "NVIDIA H200", BusID: "00000000:83:00.0",
		Utilization: new(1.0), MemoryBusy: new(0.07), MemoryUsed: new(int64(32362 << 20)), MemoryTotal: new(int64(143771 << 20)),
		Power: new(627.4), PowerLimit: new(700.0), Temperature: new(52.0), SMClock: new(1980e6), MemoryClock: new(3201e6),
		ECCCorrected: new(int64(0)), ECCUncorrected: new(int64(0)),
	}}, tableOf(string(sample(t, "h200-590-query-gpu.csv"))))

	mig := tableOf(string(sample(t, "h100-mig-590-query-gpu.csv")))
	require.Len(t, mig, 1)
	assert.True(t, mig[0].MIG)
	assert.Nil(t, mig[0].Utilization)
	assert.Equal(t, new(433.78), mig[0].Power)
}

func TestRealProcessesAndSlices(t *testing.T) {
	processes := parseSMIProcesses(sample(t, "h200-590-compute-apps.csv"))[sampleUUID]
	require.Len(t, processes, 3)
	assert.Equal(t, Process{PID: 10309, Memory: new(int64(28234 << 20))}, processes[2])
	assert.Empty(t, parseSMIProcesses(sample(t, "h100-mig-590-compute-apps-idle.csv")))

	listed := parseSMISlices(sample(t, "h100-mig-590-L.txt"), nil)[sampleUUID]
	require.Len(t, listed, 4)
	assert.Equal(t, Card{UUID: "MIG-00000003-0000-0000-0000-000000000003", Model: "NVIDIA H100 80GB HBM3 MIG 1g.10gb"}, listed[3])

	report := sample(t, "a100-sxm4-v12.xml")
	_, rest, _ := strings.Cut(string(report), "<uuid>")
	uuid, _, _ := strings.Cut(rest, "<")
	listed = parseSMISlices([]byte("GPU 0: A100 (UUID: "+uuid+")\n  MIG 1g.20gb Device  0: (UUID: MIG-a)\n"), report)[uuid]
	assert.Equal(t, []Card{{
		UUID: "MIG-a", Model: "A100 MIG 1g.20gb", Instance: "3/0", MemoryUsed: new(int64(12 << 20)), MemoryTotal: new(int64(19968 << 20)),
	}}, listed)
}

const awkwardRows = "index, uuid, utilization.gpu [%], memory.used [MiB], power.draw [W]\r\n" +
	"0, GPU-a, [N/A], [Insufficient Permissions], [Not Supported]\r\n" +
	"1, GPU-b, 250 %, -1 MiB, NaN W\r\n" +
	"WARNING: infoROM is corrupted at gpu 0000:00:04.0\r\n" +
	"2, GPU-c, [GPU is lost], [GPU is lost], [GPU is lost]\r\n" +
	"Unable to determine the device handle for GPU3: 0000:B3:00.0: Unknown Error\r\n" +
	"4, GPU-e, 5, 100\r\n"

func TestRemarksAreNoFigures(t *testing.T) {
	assert.Equal(t, []Card{
		{UUID: "GPU-a", Vendor: NVIDIA},
		{UUID: "GPU-b", Vendor: NVIDIA, Index: 1},
		{UUID: "GPU-c", Vendor: NVIDIA, Index: 2, Problem: Lost},
		{Vendor: NVIDIA, Index: 3, BusID: "0000:B3:00.0", Problem: Lost},
	}, tableOf(awkwardRows))
}

func TestARowIsReadWhateverItsOrderUnitsAndGaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Card{Vendor: NVIDIA, UUID: "GPU-a", Index: rapid.IntRange(0, 63).Draw(t, "index")}
		columns := [][2]string{{"index", fmt.Sprint(want.Index)}, {"uuid", want.UUID}}
		withUnits := rapid.Bool().Draw(t, "units")
		add := func(name, unit string, most int, set func(int)) {
			cell := rapid.SampledFrom([]string{"", "", "[N/A]", "N/A", "[Not Supported]", "[Unknown Error]"}).Draw(t, name)
			if cell == "" {
				n := rapid.IntRange(0, most).Draw(t, name)
				set(n)
				if cell = fmt.Sprint(n); withUnits {
					cell += " " + unit
				}
			}
			columns = append(columns, [2]string{name + " [" + unit + "]", cell})
		}
		add("utilization.gpu", "%", 100, func(n int) { want.Utilization = new(float64(n) / 100) })
		add("memory.used", "MiB", 1<<20, func(n int) { want.MemoryUsed = new(int64(n) << 20) })
		add("power.draw", "W", 2000, func(n int) { want.Power = new(float64(n)) })
		add("clocks.current.sm", "MHz", 4000, func(n int) { want.SMClock = new(float64(n) * 1e6) })
		var header, row []string
		for _, column := range rapid.Permutation(columns).Draw(t, "order") {
			header, row = append(header, column[0]), append(row, column[1])
		}
		end := rapid.SampledFrom([]string{"\n", "\r\n", "\n\n"}).Draw(t, "end")
		require.Equal(t, []Card{want}, tableOf(strings.Join(header, ", ")+end+strings.Join(row, ", ")+end))
	})
}

func FuzzSMI(f *testing.F) {
	f.Add(awkwardRows)
	f.Add("gpu_uuid, pid, used_gpu_memory [MiB]\nGPU-a, 12, 100 MiB\n")
	f.Add("GPU 0: A100 (UUID: GPU-a)\n  MIG 1g.5gb Device 0: (UUID: MIG-a)\n<l><gpu><uuid>GPU-a</uuid><mig_devices><mig_device><index>0</index></mig_device></mig_devices></gpu></l>")
	f.Fuzz(func(t *testing.T, text string) {
		for _, card := range tableOf(text) {
			require.GreaterOrEqual(t, card.Index, 0)
			require.True(t, card.Utilization == nil || *card.Utilization >= 0 && *card.Utilization <= 1)
			require.True(t, card.MemoryUsed == nil || *card.MemoryUsed >= 0)
			require.True(t, card.Power == nil || *card.Power >= 0)
		}
		parseSMIProcesses([]byte(text))
		parseSMISlices([]byte(text), []byte(text))
	})
}
