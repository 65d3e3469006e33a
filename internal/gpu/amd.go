package gpu

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// amdCard is where amdgpu describes one card.
type amdCard struct {
	dir    string // /sys/class/drm/cardN/device
	device string // /dev/dri/renderDN
	minor  int
}

// amdCards lists the cards by render node, which is the order in which the
// driver found them and ROCm counts them.
func (m Machine) amdCards() []amdCard {
	var cards []amdCard
	files, _ := filepath.Glob(filepath.Join(m.Root, "sys/class/drm/card*/device/gpu_busy_percent"))
	for _, file := range files {
		card := amdCard{dir: filepath.Dir(file)}
		if nodes, _ := filepath.Glob(filepath.Join(card.dir, "drm/renderD*")); len(nodes) > 0 {
			name := filepath.Base(nodes[0])
			card.device = filepath.Join(m.Root, "dev/dri", name)
			card.minor, _ = strconv.Atoi(strings.TrimPrefix(name, "renderD"))
		}
		cards = append(cards, card)
	}
	slices.SortStableFunc(cards, func(a, b amdCard) int { return cmp.Compare(a.minor, b.minor) })
	return cards
}

// amdSource reads amdgpu's sysfs. A read blocks while its card is being reset,
// so each card is read by a goroutine that can be left behind.
type amdSource struct {
	root  string
	cards []amdCard
	state []amdState
}

type amdState struct {
	last    Card
	pending chan Card
}

func (*amdSource) name() string { return "amdgpu" }

func (*amdSource) close() {}

func (s *amdSource) read(ctx context.Context, q Query) ([]Card, error) {
	if s.state == nil {
		s.state = make([]amdState, len(s.cards))
	}
	holders := sync.OnceValue(func() map[int][]Process { return amdProcesses(s.root) })
	var asked []int
	cards := make([]Card, len(s.cards))
	for i, card := range s.cards {
		state := &s.state[i]
		state.last.Vendor, state.last.Index = AMD, i
		cards[i] = state.last.Unread(Silent)
		if len(state.pending) > 0 {
			state.pending = nil
		}
		if state.pending == nil && q.Wants(state.last.UUID) {
			result, last := make(chan Card, 1), state.last
			state.pending, asked = result, append(asked, i)
			go func() { result <- card.read(last, q.Brief, holders) }()
		}
	}
	limit, cancel := context.WithTimeout(ctx, cmp.Or(q.Patience, time.Second))
	defer cancel()
	for _, i := range asked {
		state := &s.state[i]
		select {
		case card := <-state.pending:
			cards[i], state.last, state.pending = card, card, nil
		case <-limit.Done():
			if len(state.pending) > 0 {
				cards[i] = <-state.pending
				state.last, state.pending = cards[i], nil
			}
		}
	}
	return cards, nil
}

func readText(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

func (a amdCard) read(last Card, brief bool, holders func() map[int][]Process) Card {
	card := last.Unread("")
	if card.UUID == "" {
		a.identify(&card)
	}
	if _, err := os.Stat(a.dir); errors.Is(err, fs.ErrNotExist) {
		return card.Unread(Lost)
	}
	// sysfs ignores device cgroups, so the render node is asked.
	if a.device != "" && unix.Access(a.device, unix.R_OK) != nil {
		return card.Unread(Denied)
	}
	card.Utilization = percent(readText(a.dir, "gpu_busy_percent"))
	card.MemoryBusy = percent(readText(a.dir, "mem_busy_percent"))
	card.MemoryUsed = figure[int64](readText(a.dir, "mem_info_vram_used"), 1)
	card.MemoryTotal = figure[int64](readText(a.dir, "mem_info_vram_total"), 1)
	sensor := func(string) string { return "" }
	if dirs, _ := filepath.Glob(filepath.Join(a.dir, "hwmon/hwmon*")); len(dirs) > 0 {
		sensor = func(name string) string { return readText(dirs[0], name) }
	}
	// Newer cards have only the input, and MI300 has no edge temperature.
	card.Power = cmp.Or(fraction(sensor("power1_average"), 1e6), fraction(sensor("power1_input"), 1e6))
	if brief {
		return card
	}
	card.PowerLimit = fraction(sensor("power1_cap"), 1e6)
	card.Temperature = cmp.Or(fraction(sensor("temp1_input"), 1e3), fraction(sensor("temp2_input"), 1e3))
	card.SMClock = figure[float64](sensor("freq1_input"), 1)
	card.MemoryClock = figure[float64](sensor("freq2_input"), 1)
	for line := range strings.Lines(readText(a.dir, "ras/umc_err_count")) {
		switch kind, count, _ := strings.Cut(line, ":"); kind {
		case "ce":
			card.ECCCorrected = figure[int64](count, 1)
		case "ue":
			card.ECCUncorrected = figure[int64](count, 1)
		}
	}
	card.Processes = holders()[a.minor]
	return card
}

func (a amdCard) identify(card *Card) {
	if target, err := filepath.EvalSymlinks(a.dir); err == nil {
		card.BusID = filepath.Base(target)
	}
	card.Model = cmp.Or(readText(a.dir, "product_name"), "AMD GPU "+readText(a.dir, "device"))
	// ROCm writes the unique id in this form. Consumer cards have none.
	if id := readText(a.dir, "unique_id"); strings.Trim(id, "0") != "" {
		card.UUID = "GPU-" + id
	} else {
		host, _ := os.Hostname()
		card.UUID = "GPU-" + host + "-" + strconv.Itoa(card.Index)
	}
}

// amdProcesses returns the compute processes that hold memory, by render minor.
func amdProcesses(root string) map[int][]Process {
	kfd := filepath.Join(root, "sys/class/kfd/kfd")
	byMinor := map[int][]Process{}
	nodes, _ := filepath.Glob(filepath.Join(kfd, "topology/nodes/*"))
	processes, _ := os.ReadDir(filepath.Join(kfd, "proc"))
	for _, node := range nodes {
		_, rest, _ := strings.Cut(readText(node, "properties"), "drm_render_minor ")
		rest, _, _ = strings.Cut(rest, "\n")
		minor, _ := strconv.Atoi(rest)
		if minor <= 0 {
			continue
		}
		file := "vram_" + readText(node, "gpu_id")
		for _, entry := range processes {
			pid, _ := strconv.Atoi(entry.Name())
			if bytes := figure[int64](readText(kfd, "proc", entry.Name(), file), 1); bytes != nil && *bytes > 0 {
				byMinor[minor] = append(byMinor[minor], Process{PID: pid, Memory: bytes})
			}
		}
	}
	return byMinor
}
