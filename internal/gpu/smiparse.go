package gpu

import (
	"cmp"
	"encoding/xml"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	mebibyte = 1 << 20
	// maxCards bounds the indices that are believed.
	maxCards = 1024
)

// smiColumns are the names in the header of nvidia-smi's CSV, without units.
type smiColumns []string

func splitSMI(line string) []string {
	cells := strings.Split(line, ",")
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells
}

func parseSMIHeader(line string) smiColumns {
	names := splitSMI(line)
	for i, name := range names {
		names[i], _, _ = strings.Cut(name, " [")
	}
	return names
}

func (c smiColumns) has(name string) bool { return slices.Contains(c, name) }

// row returns a function that gives the first of the named cells that holds a
// value. "[N/A]" and other bracketed remarks are no values.
func (c smiColumns) row(line string) (cell func(names ...string) string, ok bool) {
	cells := splitSMI(line)
	return func(names ...string) string {
		for _, name := range names {
			if i := slices.Index(c, name); i >= 0 && !strings.HasPrefix(cells[i], "[") && cells[i] != "N/A" {
				return cells[i]
			}
		}
		return ""
	}, len(cells) == len(c)
}

// card parses one row of --query-gpu, and returns the number of cards that it
// announces, or 0.
func (c smiColumns) card(line string) (card Card, count int, ok bool) {
	cell, ok := c.row(line)
	if !ok {
		return Card{}, 0, false
	}
	index, err := strconv.Atoi(cell("index"))
	if err != nil || index < 0 || index >= maxCards {
		return Card{}, 0, false
	}
	count, _ = strconv.Atoi(cell("count"))
	throttle, _ := strconv.ParseUint(cell("clocks_event_reasons.active", "clocks_throttle_reasons.active"), 0, 64)
	card = Card{
		UUID: cell("uuid"), Vendor: NVIDIA, Model: cell("name"), Index: index, BusID: cell("pci.bus_id"),
		MIG:            cell("mig.mode.current") == "Enabled",
		Utilization:    percent(cell("utilization.gpu")),
		MemoryBusy:     percent(cell("utilization.memory")),
		MemoryUsed:     figure[int64](cell("memory.used"), mebibyte),
		MemoryTotal:    figure[int64](cell("memory.total"), mebibyte),
		Power:          figure[float64](cell("power.draw"), 1),
		PowerLimit:     figure[float64](cell("enforced.power.limit", "power.limit"), 1),
		Temperature:    figure[float64](cell("temperature.gpu"), 1),
		SMClock:        figure[float64](cell("clocks.current.sm"), 1e6),
		MemoryClock:    figure[float64](cell("clocks.current.memory"), 1e6),
		Throttle:       Throttle(throttle),
		ECCCorrected:   figure[int64](cell("ecc.errors.corrected.volatile.total"), 1),
		ECCUncorrected: figure[int64](cell("ecc.errors.uncorrected.volatile.total"), 1),
	}
	if strings.Contains(line, "GPU is lost") || strings.Contains(line, "GPU requires reset") {
		card = card.Unread(Lost)
	}
	return card, count, true
}

// figure reads a number that may be followed by its unit, and scales it.
func figure[T int64 | float64](text string, scale float64) *T {
	text, _, _ = strings.Cut(strings.TrimSpace(text), " ")
	v, err := strconv.ParseFloat(text, 64)
	if err != nil || !(v >= 0 && v*scale < 1<<62) {
		return nil
	}
	return new(T(v * scale))
}

// fraction reads a number and divides it, which keeps 37 % a short 0.37.
func fraction(text string, divisor float64) *float64 {
	v := figure[float64](text, 1)
	if v != nil {
		*v /= divisor
	}
	return v
}

func percent(text string) *float64 {
	if v := fraction(text, 100); v != nil && *v <= 1 {
		return v
	}
	return nil
}

var smiLost = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^Unable to determine the device handle for GPU ?(?:(\d{1,3}): )?([[:xdigit:]]+:[[:xdigit:]]+:[[:xdigit:]]+\.\d)`)
})

// parseSMILost reads the line that stands in place of a card that has fallen
// off the bus. Only newer drivers give its index; otherwise that is -1.
func parseSMILost(line string) (busID string, index int, ok bool) {
	m := smiLost().FindStringSubmatch(line)
	if m == nil {
		return "", 0, false
	}
	index, _ = strconv.Atoi(cmp.Or(m[1], "-1"))
	return m[2], index, true
}

// parseSMIProcesses parses --query-compute-apps into processes by card.
func parseSMIProcesses(out []byte) map[string][]Process {
	var columns smiColumns
	byCard := map[string][]Process{}
	for line := range strings.Lines(string(out)) {
		if header := parseSMIHeader(line); header.has("pid") {
			columns = header
		} else if cell, ok := columns.row(line); ok {
			if pid, err := strconv.Atoi(cell("pid")); err == nil {
				uuid := cell("gpu_uuid")
				byCard[uuid] = append(byCard[uuid], Process{PID: pid, Memory: figure[int64](cell("used_gpu_memory"), mebibyte)})
			}
		}
	}
	return byCard
}

type smiInstance struct {
	GPU     string `xml:"gpu_instance_id"`
	Compute string `xml:"compute_instance_id"`
}

type smiReport struct {
	Cards []struct {
		UUID   string `xml:"uuid"`
		Slices []struct {
			smiInstance
			Index string `xml:"index"`
			Used  string `xml:"fb_memory_usage>used"`
			Total string `xml:"fb_memory_usage>total"`
		} `xml:"mig_devices>mig_device"`
		Processes []struct {
			smiInstance
			PID    int    `xml:"pid"`
			Memory string `xml:"used_memory"`
		} `xml:"processes>process_info"`
	} `xml:"gpu"`
}

var smiListed = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(?:GPU \d+: (.*)|\s+(MIG \S+)\s+Device\s+(\d+):) \(UUID: (\S+)\)`)
})

// parseSMISlices returns the MIG slices by card. Only -L has their UUIDs, and
// only -q -x their memory and processes.
func parseSMISlices(list, query []byte) map[string][]Card {
	var report smiReport
	_ = xml.Unmarshal(query, &report) // slices without figures are still the job's
	byCard := map[string][]Card{}
	var card, model string
	for _, m := range smiListed().FindAllStringSubmatch(string(list), maxCards) {
		if m[2] == "" {
			model, card = m[1], m[4]
			continue
		}
		slice := Card{UUID: m[4], Model: model + " " + m[2]}
		report.fill(&slice, card, m[3])
		byCard[card] = append(byCard[card], slice)
	}
	return byCard
}

func (r smiReport) fill(slice *Card, card, index string) {
	for _, c := range r.Cards {
		for _, s := range c.Slices {
			if c.UUID != card || s.Index != index {
				continue
			}
			slice.Instance = s.GPU + "/" + s.Compute
			slice.MemoryUsed, slice.MemoryTotal = figure[int64](s.Used, mebibyte), figure[int64](s.Total, mebibyte)
			for _, p := range c.Processes {
				if p.smiInstance == s.smiInstance {
					slice.Processes = append(slice.Processes, Process{PID: p.PID, Memory: figure[int64](p.Memory, mebibyte)})
				}
			}
		}
	}
}
