package sample

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

// eagerSurveys is for how many samples all cards are looked at, while only
// processes can tell which are the job's. Later that is a slow figure.
const eagerSurveys = 18

// cards samples the job's GPUs. Of the wrappers that see the same devices only
// one reads them; and as such sets overlap, each card has a seat as well.
type cards struct {
	target    *Target
	processes *processes
	choice    attribution

	looked bool // for a driver
	set    *seat
	reader *gpu.Reader
	open   func() *gpu.Reader
	told   bulletin

	surveys int
	ids     []string // the job's, at the last survey
	byID    map[string]*card
}

// bulletin is what the reader of a set tells the others.
type bulletin struct {
	Time  time.Time  `json:"time"`
	Cards []gpu.Card `json:"cards"`
}

func newCards(t *Target, p *processes) *cards {
	return &cards{target: t, processes: p, byID: map[string]*card{}}
}

// look finds the driver, which takes some look-ups along PATH, and so waits
// until the command has lasted.
func (c *cards) look() {
	t := c.target
	c.looked = true
	machine := gpu.Here(t.Env)
	if !machine.Present() {
		return
	}
	devices, restricted := machine.Devices()
	nvidia, amd := gpu.Selections(t.Env, gpu.NVIDIA), gpu.Selections(t.Env, gpu.AMD)
	if restricted && len(devices) == 0 || len(nvidia) > 0 && nvidia[0].Value == "" && len(amd) == 1 && amd[0].Value == "" {
		return
	}
	c.choice = attribution{
		selections: func(vendor string) []gpu.Selection { return gpu.Selections(t.Env, vendor) },
		restricted: restricted, scheduled: t.scheduled(), count: t.Job.NodeGPUs, indices: t.Job.GPUIndices, mayGuess: true,
		busOrder: slices.Contains(t.Env, "CUDA_DEVICE_ORDER=PCI_BUS_ID"),
	}
	// Tasks can have the same variables and different cards, by their cgroups.
	c.set = newSeat(t, fmt.Sprintf("%s set %q %q %q %q %d", jobName(t), machine.Root, devices, nvidia, amd, t.Job.GPUIndices))
	c.open = func() *gpu.Reader { return machine.NewReader(t.Interval) }
}

// sample reads the cards within the limit.
func (c *cards) sample(ctx context.Context, r *round, limit time.Duration) {
	if c.target.Outside != nil {
		c.choice.selections = func(string) []gpu.Selection {
			return gpu.Selections([]string{gpu.OwnVariable + "=" + r.view.Allocated}, "")
		}
		c.choice.count = c.target.Job.NodeGPUs
		c.report(r, c.choice.choose(r.view.Cards, c.kin), true)
		return
	}
	// A command that has ended waits for no driver to start.
	if r.final && c.surveys == 0 {
		return
	}
	if !c.looked {
		c.look()
	}
	if c.set == nil {
		return
	}
	held := c.set.claim()
	var told bulletin
	if c.set.heard(&told) {
		c.told = told
	}
	if !held {
		if time.Since(c.told.Time) < max(3*c.target.Interval, 3*time.Minute) {
			r.snap.GPUs = c.told.Cards
		}
		return
	}
	if c.reader == nil {
		c.reader = c.open()
	}
	c.read(ctx, r, limit)
	c.set.tell(bulletin{time.Now(), r.snap.GPUs})
}

func (c *cards) read(ctx context.Context, r *round, limit time.Duration) {
	survey := r.slow || c.surveys == 0 || !c.choice.certain && c.surveys < eagerSurveys
	if !survey && len(c.ids) == 0 {
		return
	}
	query := gpu.Query{Patience: min(limit/2, 5*time.Second)}
	if !survey {
		query.Only, query.Brief = c.ids, true
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	all, err := c.reader.Read(ctx, query)
	if err != nil {
		return
	}
	if !survey {
		c.report(r, slices.DeleteFunc(all, func(card gpu.Card) bool { return !query.Wants(card.UUID) }), false)
		return
	}
	c.set.admit()
	chosen := c.choice.choose(all, c.kin)
	c.ids = nil
	for _, card := range chosen {
		if card.UUID != "" {
			c.ids = append(c.ids, card.UUID)
		} else if card.Problem == gpu.Silent {
			c.choice.certain = false // it is slow to start
		}
	}
	c.surveys++
	c.report(r, chosen, true)
}

func (c *cards) kin(pid int) kinship {
	if _, ok := c.processes.owns(pid); ok {
		return ours
	}
	line := c.processes.root.Lineage(pid)
	switch {
	case len(line) == 0:
		return untraced
	case c.set != nil && slices.ContainsFunc(line, func(p int) bool { return p == c.target.PID || c.set.followedBy(p) }):
		return ours // too young for the last reading, or under another rank's wrapper
	}
	return stranger
}

func (c *cards) report(r *round, chosen []gpu.Card, full bool) {
	present := map[string]bool{}
	for _, reading := range chosen {
		if reading.UUID == "" {
			if reading.Problem != gpu.Lost {
				continue
			}
			node, _ := os.Hostname()
			reading.UUID = fmt.Sprintf("GPU-%s-%d", node, reading.Index) // it was lost before it gave its own
		}
		present[reading.UUID] = true
		state := c.byID[reading.UUID]
		if state == nil {
			state = newCard(c.target, reading.UUID)
			c.byID[reading.UUID] = state
			if i := slices.IndexFunc(c.told.Cards, func(old gpu.Card) bool { return old.UUID == reading.UUID }); i >= 0 {
				state.inherit(c.told.Cards[i])
			}
		}
		r.snap.GPUs = append(r.snap.GPUs, state.sample(r, reading, full, c.programs))
	}
	for id, state := range c.byID {
		if full && !present[id] {
			state.release()
		}
	}
}

// programs adds up the memory of the job's processes by name.
func (c *cards) programs(processes []gpu.Process) map[string]int64 {
	byName := map[string]int64{}
	for _, p := range processes {
		name := "unknown"
		switch c.kin(p.PID) {
		case stranger:
			continue
		case ours:
			if known, ok := c.processes.root.Name(p.PID); ok {
				name = known
			}
		}
		if p.Memory != nil {
			byName[name] += *p.Memory
		}
	}
	return byName
}

func (c *cards) close() {
	for _, state := range c.byID {
		state.release()
	}
	if c.set != nil {
		c.set.close()
	}
	if c.reader != nil {
		c.reader.Close()
	}
}
