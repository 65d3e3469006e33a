package sample

import (
	"slices"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

// kinship is how a process on a card stands to the job.
type kinship int

const (
	// untraced cannot be seen from here: in a container the driver may give the host's ids.
	untraced kinship = iota
	ours
	stranger
)

// attribution decides which cards are the job's: by allocation first, and by
// processes second. Only where neither says anything does it guess.
type attribution struct {
	// selections returns the variables that name the job's cards.
	selections func(vendor string) []gpu.Selection
	// restricted says that a cgroup or container has chosen the cards that can be seen.
	restricted bool
	// scheduled says that a scheduler has given the job count cards here, and
	// perhaps told their indices on the node.
	scheduled bool
	count     int
	indices   []int
	// busOrder says that CUDA counts the cards as NVML does.
	busOrder bool
	mayGuess bool

	used    map[string]bool // has held a process of the job
	guessed map[string]bool
	shunned map[string]bool // has held a stranger's
	// certain says that the last choice did not rest on processes alone.
	certain bool
}

// choose picks from a reading of all cards, with their processes.
func (a *attribution) choose(all []gpu.Card, kin func(pid int) kinship) []gpu.Card {
	if len(all) == 0 {
		return nil
	}
	if a.used == nil {
		a.used, a.guessed, a.shunned = map[string]bool{}, map[string]bool{}, map[string]bool{}
	}
	usable := gpu.Usable(all)
	selections := a.selections(all[0].Vendor)
	given, certain := a.allocated(all, usable, selections)
	if a.certain = certain; len(selections) > 0 && selections[0].Variable == gpu.OwnVariable && a.mayGuess {
		return given // the user has said so
	}
	for _, card := range usable {
		for _, p := range card.Processes {
			switch kin(p.PID) {
			case ours:
				a.used[card.UUID] = true
			case stranger:
				a.shunned[card.UUID] = true
			}
		}
		// Work that cannot be traced to anyone else may be the job's. amdgpu lists
		// all compute processes, so a busy card without one only draws a screen.
		busy := card.Vendor == gpu.NVIDIA && card.Utilization != nil && *card.Utilization > 0
		only := card.Vendor == gpu.NVIDIA && len(usable) == 1 && !a.scheduled
		if len(card.Processes) > 0 || busy || only {
			a.guessed[card.UUID] = true
		}
	}
	guess := a.mayGuess && !certain && len(a.used) == 0
	return slices.DeleteFunc(usable, func(card gpu.Card) bool {
		isGiven := slices.ContainsFunc(given, func(g gpu.Card) bool { return g.UUID == card.UUID && g.Index == card.Index })
		return !isGiven && !a.used[card.UUID] && (!guess || !a.guessed[card.UUID] || a.shunned[card.UUID])
	})
}

// allocated returns the cards that the job was given, and whether that is known.
func (a *attribution) allocated(all, usable []gpu.Card, selections []gpu.Selection) ([]gpu.Card, bool) {
	if len(selections) == 0 {
		if a.restricted || a.count >= len(usable) {
			return usable, true
		}
		whole := slices.DeleteFunc(slices.Clone(usable), func(c gpu.Card) bool { return c.Parent != "" || !slices.Contains(a.indices, c.Index) })
		return whole, len(whole) > 0
	}
	// CUDA counts the fastest card first, so among unlike cards an index says
	// nothing. A scheduler's indices are its own, and sites set the order to match.
	unlike := slices.ContainsFunc(usable, func(c gpu.Card) bool { return c.Model != usable[0].Model && c.Model != "" })
	first := selections[0]
	byIndex := first.Value != "" && first.Value[0] >= '0' && first.Value[0] <= '9'
	given := all
	for _, selection := range selections {
		given = selection.Pick(given)
	}
	if unlike && byIndex && len(given) < len(usable) && first.Variable == "CUDA_VISIBLE_DEVICES" &&
		all[0].Vendor == gpu.NVIDIA && !a.busOrder && !a.scheduled && usable[0].Parent == "" {
		return nil, false
	}
	return given, true
}
