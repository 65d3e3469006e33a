package gpu

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func amdMachine(t *testing.T) Machine {
	root := t.TempDir()
	archive, err := txtar.ParseFile("testdata/amdgpu.txtar")
	require.NoError(t, err)
	require.NoError(t, txtar.Write(archive, root))
	return Here([]string{"JGM_GPU_ROOT=" + root})
}

func TestAMDCardsAreReadFromSysfs(t *testing.T) {
	m := amdMachine(t)
	devices, restricted := m.Devices()
	assert.Equal(t, []string{"renderD128", "renderD129"}, devices)
	assert.True(t, restricted)

	cards := read(t, open(t, m), patient)
	require.Len(t, cards, 3)
	cards[0].BusID = ""
	assert.Equal(t, Card{
		UUID: "GPU-8f3c2a1b4d5e6f70", Vendor: AMD, Model: "Instinct MI210",
		Utilization: new(0.88), MemoryBusy: new(0.31), MemoryUsed: new(int64(4 << 30)), MemoryTotal: new(int64(64 << 30)),
		Power: new(241.0), PowerLimit: new(300.0), Temperature: new(58.0), SMClock: new(1.7e9), MemoryClock: new(1.6e9),
		ECCCorrected: new(int64(3)), ECCUncorrected: new(int64(0)),
		Processes: []Process{{PID: 4242, Memory: new(int64(3 << 30))}},
	}, cards[0])
	assert.Equal(t, "AMD GPU 0x73df", cards[1].Model)
	assert.NotEmpty(t, cards[1].UUID)
	assert.Equal(t, new(17.0), cards[1].Power)
	assert.Nil(t, cards[1].MemoryBusy)
	assert.Empty(t, cards[1].Processes)
	assert.Equal(t, Denied, cards[2].Problem)
}

func TestAnAMDCardThatBlocksLosesOnlyItself(t *testing.T) {
	m := amdMachine(t)
	r := open(t, m)
	read(t, r, patient)
	file := filepath.Join(m.Root, "sys/class/drm/card2/device/gpu_busy_percent")
	require.NoError(t, os.Remove(file))
	require.NoError(t, syscall.Mkfifo(file, 0o600))
	cards := readUntil(t, r, Query{Patience: 100 * time.Millisecond}, func(cards []Card) bool { return cards[1].Power != nil })
	assert.Equal(t, Silent, cards[0].Problem)
	assert.Equal(t, "GPU-8f3c2a1b4d5e6f70", cards[0].UUID)

	pipe, err := os.OpenFile(file, os.O_WRONLY, 0)
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(filepath.Dir(file)))
	pipe.Close()
	readUntil(t, r, patient, func(cards []Card) bool { return cards[0].Problem == Lost })
}
