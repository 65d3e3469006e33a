package node

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/sched/oar"
)

// maxCards bounds the cards that one job is believed to have.
const maxCards = 256

func addOnce[T comparable](list []T, entries ...T) []T {
	for _, entry := range entries {
		if len(list) < maxCards && !slices.Contains(list, entry) {
			list = append(list, entry)
		}
	}
	return list
}

// numbering is how the scheduler counts this node's cards. Slurm counts along
// the bus with AutoDetect and by device file without, and OAR by device file.
// On most nodes those agree. On the others, the cards that jobs use tell.
type numbering struct {
	votesForFiles int
}

func (n *numbering) learn(jobs []*job, cards []gpu.Card) {
	for _, card := range cards {
		if card.Minor == nil || *card.Minor == card.Index {
			continue
		}
		for _, j := range jobs {
			if !slices.ContainsFunc(card.Processes, func(p gpu.Process) bool { return slices.Contains(j.pids, p.PID) }) {
				continue
			}
			if slices.Contains(j.indices, *card.Minor) {
				n.votesForFiles++
			}
			if slices.Contains(j.indices, card.Index) {
				n.votesForFiles--
			}
		}
	}
}

// allocated names a job's cards in the form of JGM_GPUS.
func (n *numbering) allocated(j *job, cards []gpu.Card) string {
	// Where a card is cut into slices, a scheduler's indices count those too, and say nothing.
	if len(j.indices) == 0 || slices.ContainsFunc(cards, func(c gpu.Card) bool { return c.MIG }) {
		return strings.Join(j.uuids, ",")
	}
	if slices.Contains(j.pids, os.Getpid()) && len(j.indices) >= len(gpu.Usable(cards)) {
		return "all" // the job's device cgroup has chosen
	}
	byFile := n.votesForFiles > 0 || n.votesForFiles == 0 && j.placement.Scheduler == oar.Name
	entries := slices.Clone(j.uuids)
	for _, card := range cards {
		number := card.Index
		if byFile && card.Minor != nil {
			number = *card.Minor
		}
		if slices.Contains(j.indices, number) {
			entries = append(entries, strconv.Itoa(card.Index))
		}
	}
	if len(entries) == 0 {
		return "none" // of those that can be seen from here
	}
	return strings.Join(entries, ",")
}
