// Package nvml gives tests GPUs: a small libnvidia-ml.so.1, and on request an
// nvidia-smi, that play a script which the test can change at any time.
//
//	driver := nvml.Start(t, nvml.Cards(4)...)
//	build.NVML(t) // puts jgm-nvml beside jgm
//	cmd.Env = append(os.Environ(), driver.Env()...)
//	driver.Update(func(m *nvml.Machine) { m.Cards[2].Utilization = 0 })
//
// Every user can read the files, so the variables work through ssh and srun.
package nvml

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/require"
)

// Card is one GPU or MIG slice, in NVML's own units but for watts.
type Card struct {
	UUID, Model             string
	Utilization, MemoryBusy int   // percent
	MemoryUsed, MemoryTotal int64 // bytes
	// Power also drives the energy counter.
	Power, PowerLimit            float64
	Temperature                  int
	SMClock, MemoryClock         int // MHz
	Throttle                     uint64
	ECCCorrected, ECCUncorrected int
	Processes                    []Process
	// Xids appended after a reader has started reach it as events.
	Xids []int
	// Minor, if set, is the number of the card's device file.
	Minor *int

	// Slices puts the card in MIG mode, and GPM gives them a utilisation.
	Slices []Card
	GPM    bool

	// Lost has fallen off the bus, Denied is counted but refuses its handle,
	// and Hang blocks the calls about this card until it is cleared.
	Lost, Denied, Hang bool
	// Unsupported lists NVML functions that answer "not supported" for this card.
	Unsupported []string
	// Device is a file that a process must be able to read to see the card at
	// all, which lets a real device cgroup decide. See LabCards.
	Device string
}

// Process holds memory on a card.
type Process struct {
	PID    int
	Memory int64
	// MPS makes it a client of the MPS server.
	MPS bool
}

// Machine is all that the driver reports.
type Machine struct {
	Cards []Card
	// InitError is what nvmlInit returns: 9 is "driver not loaded", 18 a version mismatch.
	InitError int
	// Hang blocks every call until it is cleared.
	Hang bool
}

// Cards returns n idle A100s, with UUIDs that no other test has.
func Cards(n int) []Card {
	cards := make([]Card, n)
	for i := range cards {
		cards[i] = Card{
			UUID: UUID("GPU"), Model: "NVIDIA A100-SXM4-80GB", MemoryTotal: 80 << 30,
			Power: 60, PowerLimit: 400, Temperature: 35, SMClock: 1410, MemoryClock: 1593,
		}
	}
	return cards
}

// LabCards returns the four cards of a node of the Slurm lab with that
// SLURM_CONF. A job sees only those that it was given.
func LabCards(slurmConf string) []Card {
	cards := Cards(4)
	for i := range cards {
		cards[i].Device = filepath.Join(filepath.Dir(filepath.Dir(slurmConf)), "dev", fmt.Sprint("nvidia", i))
	}
	return cards
}

// UUID returns a new UUID with the prefix "GPU" or "MIG".
func UUID(prefix string) string {
	b := make([]byte, 16)
	_, _ = rand.Read(b)
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", prefix, b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// Driver is the stand-in, in a directory that is removed when the test ends.
type Driver struct {
	t   testing.TB
	dir string

	mu       sync.Mutex
	machines map[string]*Machine // by host name; "" for every other host
	meters   map[string]meter    // by UUID
}

// meter keeps a card's energy counter steady while its power changes.
type meter struct {
	joules, watts float64
	since         time.Time
}

// Start builds the library and gives every host these cards. It skips the test
// when there is no C compiler.
func Start(t testing.TB, cards ...Card) *Driver {
	t.Helper()
	dir, err := os.MkdirTemp("", "jgm-nvml-")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	d := &Driver{t: t, dir: dir, machines: map[string]*Machine{}, meters: map[string]meter{}}
	d.Without()
	d.write("root/dev/nvidiactl", nil)
	d.Update(func(m *Machine) { m.Cards = slices.Clone(cards) })
	return d
}

// Env returns the variables, as NAME=value, with which jgm finds the stand-in.
func (d *Driver) Env() []string {
	return []string{"LD_LIBRARY_PATH=" + filepath.Join(d.dir, "lib"), "JGM_GPU_ROOT=" + filepath.Join(d.dir, "root")}
}

// Without rebuilds the library so that it lacks the named functions, as an
// old driver does.
func (d *Driver) Without(symbols ...string) {
	d.t.Helper()
	d.write("lib/libnvidia-ml.so.1", compile(d.t, "nvml.c", symbols))
}

// SMI builds an nvidia-smi that plays the same script, and returns the
// directory to put on PATH. jgm turns to it when it finds no jgm-nvml.
func (d *Driver) SMI() string {
	d.t.Helper()
	d.write("bin/nvidia-smi", compile(d.t, "smi.c", nil))
	return filepath.Join(d.dir, "bin")
}

// Update changes what the driver reports from now on.
func (d *Driver) Update(change func(*Machine)) {
	d.t.Helper()
	d.UpdateHost("", change)
}

// UpdateHost is Update for the processes that have this host name, such as
// one node of a lab. Its machine starts with no cards.
func (d *Driver) UpdateHost(host string, change func(*Machine)) {
	d.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.machines[host] == nil {
		d.machines[host] = &Machine{}
	}
	m := d.machines[host]
	change(m)

	var script strings.Builder
	fmt.Fprintf(&script, "driver\tinit=%d\thang=%d\n", m.InitError, bit(m.Hang))
	for i, card := range m.Cards {
		bus := 0x10 + i
		d.write(fmt.Sprintf("root/proc/driver/nvidia/gpus/0000:%02x:00.0/information", bus), nil)
		if device := fmt.Sprint("root/dev/nvidia", i); card.Device == "" {
			d.write(device, nil)
		} else {
			require.NoError(d.t, renameio.Symlink(card.Device, filepath.Join(d.dir, device)))
		}
		d.describe(&script, "card", card, bus)
		for _, slice := range card.Slices {
			d.describe(&script, "slice", slice, bus)
		}
	}
	d.write(strings.TrimSuffix("script."+host, "."), []byte(script.String()))
}

func (d *Driver) describe(script *strings.Builder, kind string, c Card, bus int) {
	m := meter{joules: 1e6, watts: c.Power, since: time.Now()}
	if old, ok := d.meters[c.UUID]; ok {
		m.joules = old.joules + old.watts*m.since.Sub(old.since).Seconds()
	}
	d.meters[c.UUID] = m
	pairs := []any{
		"uuid", c.UUID, "model", c.Model, "bus", bus, "device", c.Device, "unsupported", strings.Join(c.Unsupported, ","),
		"utilization", c.Utilization, "busy", c.MemoryBusy, "used", c.MemoryUsed, "total", c.MemoryTotal,
		"power", c.Power, "limit", c.PowerLimit, "energy", m.joules, "since", float64(m.since.UnixNano()) / 1e9,
		"temperature", c.Temperature, "sm", c.SMClock, "mem", c.MemoryClock, "throttle", c.Throttle,
		"corrected", c.ECCCorrected, "uncorrected", c.ECCUncorrected,
		"gpm", bit(c.GPM), "lost", bit(c.Lost), "denied", bit(c.Denied), "hang", bit(c.Hang),
	}
	if c.Minor != nil {
		pairs = append(pairs, "minor", *c.Minor)
	}
	for _, p := range c.Processes {
		pairs = append(pairs, "process", fmt.Sprint(p.PID, ":", p.Memory, ":", bit(p.MPS)))
	}
	for _, xid := range c.Xids {
		pairs = append(pairs, "xid", xid)
	}
	script.WriteString(kind)
	for pair := range slices.Chunk(pairs, 2) {
		fmt.Fprintf(script, "\t%s=%v", pair...)
	}
	script.WriteByte('\n')
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}
