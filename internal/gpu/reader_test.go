package gpu

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/nvml"
)

const patience = 30 * time.Second

var patient = Query{Patience: patience}

func withNVML(t *testing.T, driver *nvml.Driver) Machine {
	m := Here(driver.Env())
	m.Bin = filepath.Dir(build.NVML(t))
	return m
}

func withSMI(driver *nvml.Driver) Machine { return Here(append(driver.Env(), "PATH="+driver.SMI())) }

func open(t *testing.T, m Machine) *Reader {
	r := m.NewReader(100 * time.Millisecond)
	t.Cleanup(r.Close)
	return r
}

func read(t *testing.T, r *Reader, q Query) []Card {
	t.Helper()
	cards, err := r.Read(t.Context(), q)
	require.NoError(t, err)
	return cards
}

func readUntil(t *testing.T, r *Reader, q Query, holds func([]Card) bool) (cards []Card) {
	t.Helper()
	require.Eventually(t, func() bool {
		var err error
		cards, err = r.Read(t.Context(), q)
		return err == nil && holds(cards)
	}, patience, 10*time.Millisecond)
	return cards
}

func busyCard() nvml.Card {
	c := nvml.Cards(1)[0]
	c.Utilization, c.MemoryBusy, c.MemoryUsed, c.Power, c.Temperature = 97, 37, 30<<30, 312.5, 71
	c.Throttle, c.ECCCorrected, c.ECCUncorrected = 0x1|0x4|0x40, 5, 1
	c.Processes = []nvml.Process{{PID: os.Getpid(), Memory: 20 << 30}, {PID: 1 << 30, Memory: 1 << 30, MPS: true}}
	return c
}

func TestBothSourcesReadEveryFigure(t *testing.T) {
	t.Parallel()
	card := busyCard()
	driver := nvml.Start(t, card)
	for source, m := range map[string]Machine{nvmlProgram: withNVML(t, driver), smiProgram: withSMI(driver)} {
		survey, err := m.ReadAll(t.Context())
		require.NoError(t, err)
		require.Equal(t, source, survey.Source)
		require.Len(t, survey.Cards, 1)
		got := survey.Cards[0]
		assert.Equal(t, source == nvmlProgram, got.Energy != nil && *got.Energy >= 1e6)
		require.Len(t, got.Processes, 2)
		assert.Equal(t, "gpu.test", got.Processes[0].Name)
		assert.NotEmpty(t, got.Processes[0].User)
		assert.Equal(t, Process{PID: 1 << 30, Memory: new(int64(1 << 30))}, got.Processes[1])
		got.Energy, got.Processes = nil, nil
		assert.Equal(t, Card{
			UUID: card.UUID, Vendor: NVIDIA, Model: card.Model, BusID: "00000000:10:00.0",
			Utilization: new(0.97), MemoryBusy: new(0.37), MemoryUsed: new(int64(30 << 30)), MemoryTotal: new(int64(80 << 30)),
			Power: new(312.5), PowerLimit: new(400.0), Temperature: new(71.0), SMClock: new(1410e6), MemoryClock: new(1593e6),
			Throttle: 0x45, ECCCorrected: new(int64(5)), ECCUncorrected: new(int64(1)),
		}, got, source)
		assert.Equal(t, []string{"power_cap", "hw_thermal"}, got.Throttle.Reasons())
	}
}

func TestAMissingSymbolOrFieldLosesOnlyItsFigure(t *testing.T) {
	t.Parallel()
	cards := []nvml.Card{busyCard(), busyCard()}
	cards[1].Unsupported = []string{"nvmlDeviceGetPowerUsage"}
	driver := nvml.Start(t, cards...)
	driver.Without("nvmlDeviceGetTotalEnergyConsumption", "nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetCurrentClocksEventReasons",
		"nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetMPSComputeRunningProcesses_v3",
		"nvmlEventSetWait_v2", "nvmlDeviceGetMigMode", "nvmlDeviceGetPciInfo_v3", "nvmlErrorString")
	got := read(t, open(t, withNVML(t, driver)), patient)
	require.Len(t, got, 2)
	assert.Nil(t, got[0].Energy)
	assert.Empty(t, got[0].Processes)
	assert.Equal(t, new(int64(30<<30)), got[0].MemoryUsed, "from the older function")
	assert.Equal(t, Throttle(0x45), got[0].Throttle, "from the older function")
	assert.Equal(t, new(312.5), got[0].Power)
	assert.Nil(t, got[1].Power)
	assert.Equal(t, new(0.97), got[1].Utilization)
}

func TestABadCardLosesOnlyItself(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(5)
	cards[0].Denied, cards[4].Lost = true, true
	driver := nvml.Start(t, cards...)
	r := open(t, withNVML(t, driver))
	problems := func(cards []Card) (list []Problem) {
		for _, card := range cards {
			list = append(list, card.Problem)
			assert.Equal(t, card.Problem == "", card.Power != nil)
		}
		return list
	}
	require.Equal(t, []Problem{Denied, "", "", "", Lost}, problems(read(t, r, patient)))

	driver.Update(func(m *nvml.Machine) {
		m.Cards[1].Hang, m.Cards[2].Lost, m.Cards[2].Xids = true, true, []int{79}
	})
	var xids []int
	got := readUntil(t, r, Query{Patience: 200 * time.Millisecond}, func(cards []Card) bool {
		xids = append(xids, cards[2].Xids...)
		return assert.ObjectsAreEqual([]Problem{Denied, Silent, Lost, "", Lost}, problems(cards)) && len(xids) > 0
	})
	assert.Equal(t, cards[1].UUID, got[1].UUID)
	assert.Equal(t, cards[2].UUID, got[2].UUID)
	assert.Equal(t, []int{79}, xids)

	driver.Update(func(m *nvml.Machine) { m.Cards[1].Hang = false })
	got = readUntil(t, r, patient, func(cards []Card) bool { return cards[1].Problem == "" })
	assert.Empty(t, got[2].Xids, "an Xid is told once")

	driver.Update(func(m *nvml.Machine) { m.Cards[3].Xids = []int{48} })
	readUntil(t, r, patient, func(cards []Card) bool { return len(cards[3].Xids) == 1 })
}

func TestOnlyTheCardsAskedForAreRead(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(3)
	driver := nvml.Start(t, cards...)
	r := open(t, withNVML(t, driver))
	read(t, r, patient)
	driver.Update(func(m *nvml.Machine) { m.Cards[0].Hang = true })
	got := read(t, r, Query{Only: []string{cards[2].UUID}, Brief: true, Patience: patience})
	require.Len(t, got, 1)
	assert.Equal(t, 2, got[0].Index)
	assert.NotNil(t, got[0].Utilization)
	assert.Nil(t, got[0].Temperature)
}

func TestSlicesHaveMemoryAndWithGPMUtilisation(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(2)
	cards[1].GPM = true
	for i := range cards {
		cards[i].Slices = []nvml.Card{
			{UUID: nvml.UUID("MIG"), Denied: true},
			{UUID: nvml.UUID("MIG"), MemoryUsed: 3 << 30, MemoryTotal: 10 << 30, Utilization: 42},
			{UUID: nvml.UUID("MIG"), MemoryTotal: 10 << 30},
		}
	}
	driver := nvml.Start(t, cards...)
	r := open(t, withNVML(t, driver))
	got := readUntil(t, r, patient, func(cards []Card) bool { return len(cards) == 6 && cards[4].Utilization != nil })
	assert.True(t, got[0].MIG)
	assert.Nil(t, got[0].Utilization)
	assert.Nil(t, got[1].Utilization, "no GPM before Hopper")
	assert.Equal(t, new(0.42), got[4].Utilization)
	assert.Equal(t, cards[1].UUID, got[4].Parent)
	assert.Equal(t, new(int64(3<<30)), got[4].MemoryUsed)
	assert.Nil(t, got[4].Power, "the card's power is no single slice's")

	driver.Update(func(m *nvml.Machine) { m.Cards[1].Slices[1].Xids = []int{31} })
	got = readUntil(t, r, patient, func(cards []Card) bool { return len(cards[4].Xids) > 0 })
	assert.Empty(t, got[5].Xids, "another job's slice is not to blame")
}

func TestIndicesStayTheNodesInADeviceCgroup(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(3)
	cards[0].Device, cards[1].Device = "/nonexistent", "/nonexistent"
	m := withNVML(t, nvml.Start(t, cards...))
	devices, restricted := m.Devices()
	assert.Equal(t, []string{"nvidia2"}, devices)
	assert.True(t, restricted)
	got := read(t, open(t, m), patient)
	require.Len(t, got, 1)
	assert.Equal(t, 2, got[0].Index)
}

func nvmlOf(r *Reader) *nvmlSource { return r.sources[0].(*nvmlSource) }

func TestAKilledProgramIsStartedAgain(t *testing.T) {
	t.Parallel()
	r := open(t, withNVML(t, nvml.Start(t, nvml.Cards(1)...)))
	read(t, r, patient)
	first := nvmlOf(r).process.Pid
	require.NoError(t, syscall.Kill(first, syscall.SIGKILL))
	require.Len(t, read(t, r, patient), 1, "not even one reading is lost")
	assert.NotEqual(t, first, nvmlOf(r).process.Pid)

	require.NoError(t, nvmlOf(r).process.Kill())
	<-nvmlOf(r).gone
	readUntil(t, r, patient, func(cards []Card) bool { return len(cards) == 1 })
}

func TestAStoppedProgramIsReplaced(t *testing.T) {
	t.Parallel()
	r := open(t, withNVML(t, nvml.Start(t, nvml.Cards(1)...)))
	read(t, r, patient)
	first := nvmlOf(r).child
	require.NoError(t, first.process.Signal(syscall.SIGSTOP))
	require.Eventually(t, func() bool { return strings.Contains(status(first.process.Pid), "(stopped)") }, patience, time.Millisecond)
	nvmlOf(r).readLimit = time.Second

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := r.Read(ctx, patient)
	require.Error(t, err)
	readUntil(t, r, patient, func(cards []Card) bool { return len(cards) == 1 })
	assert.True(t, isClosed(first.gone))
}

func status(pid int) string { return readText(fmt.Sprintf("/proc/%d/status", pid)) }

func TestTheProgramKeepsOutOfTheJobsWay(t *testing.T) {
	driver := nvml.Start(t, nvml.Cards(1)...)
	m := withNVML(t, driver)
	m.Env = append(m.Env, "LD_PRELOAD=/the/jobs/profiler.so")
	inherited, err := unix.Open(filepath.Join(t.TempDir(), "pmi"), unix.O_CREAT|unix.O_RDWR, 0o600)
	require.NoError(t, err)
	defer unix.Close(inherited)
	r := open(t, m)
	read(t, r, patient)
	c := nvmlOf(r).child
	pid := c.process.Pid

	session, _ := unix.Getsid(pid)
	assert.Equal(t, pid, session)
	assert.NotContains(t, readText(fmt.Sprintf("/proc/%d/environ", pid)), "LD_PRELOAD")
	fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NotEmpty(t, fds)
	for _, fd := range fds {
		link, _ := os.Readlink(fd)
		assert.NotContains(t, link, "pmi")
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1} {
		require.NoError(t, c.process.Signal(signal))
	}
	read(t, r, patient)
	assert.Equal(t, pid, nvmlOf(r).process.Pid)

	r.Close()
	require.Eventually(t, func() bool { return isClosed(c.gone) }, patience, time.Millisecond)
}

func TestTheLoopFollowsChangesAndALostCard(t *testing.T) {
	t.Parallel()
	cards := nvml.Cards(2)
	driver := nvml.Start(t, cards...)
	r := open(t, withSMI(driver))
	read(t, r, patient)
	loop := r.sources[1].(*smiSource).process.Pid
	driver.Update(func(m *nvml.Machine) { m.Cards[0].Lost, m.Cards[1].Utilization = true, 55 })
	got := readUntil(t, r, patient, func(cards []Card) bool {
		return len(cards) == 2 && cards[0].Problem == Lost && cards[1].Utilization != nil && *cards[1].Utilization == 0.55
	})
	assert.Equal(t, cards[0].UUID, got[0].UUID)
	assert.Equal(t, loop, r.sources[1].(*smiSource).process.Pid)

	driver.Update(func(m *nvml.Machine) { m.Hang = true })
	got = readUntil(t, r, Query{Brief: true}, func(cards []Card) bool { return cards[1].Problem == Silent })
	assert.Nil(t, got[1].Utilization, "an old figure is not repeated")
}

func script(t *testing.T, name, text string) string {
	dir := t.TempDir()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+text), 0o755))
	return dir
}

func TestAnOldDriverIsAskedForFewerFields(t *testing.T) {
	t.Parallel()
	driver := nvml.Start(t, busyCard())
	dir := script(t, smiProgram, `case "$1" in *mig.mode*) echo 'Field "mig.mode.current" is not a valid field to query.'; exit 2;; esac
exec `+driver.SMI()+`/nvidia-smi "$@"`)
	got := read(t, open(t, Here(append(driver.Env(), "PATH="+dir))), patient)
	require.Len(t, got, 1)
	assert.Equal(t, new(400.0), got[0].PowerLimit)
	assert.Nil(t, got[0].ECCCorrected)
}

func TestFindingsSayWhatToDo(t *testing.T) {
	t.Parallel()
	driver := nvml.Start(t, nvml.Cards(1)...)
	old := withSMI(driver)
	old.Bin = script(t, nvmlProgram, "echo 'jgm-nvml: /lib64/libc.so.6: version GLIBC_2.34 not found' >&2; exit 1")
	survey, err := old.ReadAll(t.Context())
	require.NoError(t, err)
	assert.Equal(t, smiProgram, survey.Source)
	require.Len(t, survey.Findings, 1)
	assert.Contains(t, survey.Findings[0].Fix, "build it on this system")

	driver.Update(func(m *nvml.Machine) { m.InitError = 18 })
	survey, err = withNVML(t, driver).ReadAll(t.Context())
	require.ErrorContains(t, err, "version mismatch")
	require.Len(t, survey.Findings, 2)
	assert.Contains(t, survey.Findings[0].Fix, "reboot")
	assert.Equal(t, "nvidia-smi: not found", survey.Findings[1].What)

	driver.Update(func(m *nvml.Machine) { m.Hang = true })
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	survey, err = withNVML(t, driver).ReadAll(ctx)
	require.Error(t, err)
	assert.Equal(t, "jgm-nvml: the driver does not answer", survey.Findings[0].What)
}

func TestNothingStartsWithoutADriver(t *testing.T) {
	t.Parallel()
	m := Here([]string{"JGM_GPU_ROOT=" + t.TempDir()})
	m.Bin = script(t, nvmlProgram, `: >"$0.ran"`)
	assert.False(t, m.Present())
	survey, err := m.ReadAll(t.Context())
	require.ErrorIs(t, err, ErrNoDriver)
	assert.Contains(t, survey.Findings[0].Fix, "--nv")
	assert.NoFileExists(t, filepath.Join(m.Bin, nvmlProgram+".ran"))
}

func TestAProgramThatNeverWorksIsNotStartedAgainAndAgain(t *testing.T) {
	t.Parallel()
	m := Here(nvml.Start(t).Env())
	m.Bin = script(t, nvmlProgram, `echo >>"$0.ran"; exit 1`)
	r := open(t, m)
	for range 20 {
		_, err := r.Read(t.Context(), patient)
		require.Error(t, err)
	}
	ran, _ := os.ReadFile(filepath.Join(m.Bin, nvmlProgram+".ran"))
	assert.Len(t, ran, 1)
}
