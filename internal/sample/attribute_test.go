package sample

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

// machine describes cards by a letter each: . idle, b busy with no process, o
// with one of the job's, s with a stranger's, u with one that cannot be traced,
// and x idle and of another model.
func machine(letters string) (cards []gpu.Card) {
	for i, letter := range letters {
		card := gpu.Card{Index: i, UUID: "GPU-" + string(rune('0'+i)), Vendor: gpu.NVIDIA, Model: "A100", Utilization: new(0.0)}
		switch letter {
		case 'b':
			card.Utilization = new(0.8)
		case 'x':
			card.Model = "T4"
		case 'u', 'o', 's':
			card.Processes = []gpu.Process{{PID: strings.IndexRune("uos", letter)}}
		}
		cards = append(cards, card)
	}
	return cards
}

func TestWhichCardsAreTheJobs(t *testing.T) {
	for name, c := range map[string]struct {
		given    attribution
		env      string
		machines string // one after another
		want     string
	}{
		"an allocated card that sits idle":         {attribution{}, "CUDA_VISIBLE_DEVICES=1,2", "s..s", "12"},
		"and one that the job takes besides":       {attribution{}, "CUDA_VISIBLE_DEVICES=1", "...o", "13"},
		"JGM_GPUS has the last word":               {attribution{}, "JGM_GPUS=1", "...o", "1"},
		"no card":                                  {attribution{}, "CUDA_VISIBLE_DEVICES=", "bu", ""},
		"a device cgroup":                          {attribution{restricted: true}, "", "..", "01"},
		"a whole node":                             {attribution{scheduled: true, count: 2}, "", "..", "01"},
		"OAR's indices":                            {attribution{scheduled: true, count: 1, indices: []int{2}}, "", "b...", "2"},
		"visible is not allocated":                 {attribution{scheduled: true}, "", "s...", ""},
		"a CPU job beside a scheduler's only card": {attribution{scheduled: true}, "", ".", ""},
		"a shared machine":                         {attribution{}, "", "so.s", "1"},
		"a card stays once it was used":            {attribution{}, "", ".o.. ....", "1"},
		"a CPU job on a shared machine":            {attribution{}, "", "s..s b..b", ""},
		"the only card":                            {attribution{}, "", ".", "0"},
		"the only card, in another's use":          {attribution{}, "", "s", ""},
		"a container gets the host's process ids":  {attribution{}, "", ".u.b", "13"},
		"a guess gives way to knowledge":           {attribution{}, "", "u... u.o.", "2"},
		"unlike cards in CUDA's order":             {attribution{}, "CUDA_VISIBLE_DEVICES=0", "xo", "1"},
		"unlike cards in the order of the bus":     {attribution{busOrder: true}, "CUDA_VISIBLE_DEVICES=0", "x.", "0"},
	} {
		a := c.given
		a.mayGuess = true
		a.selections = func(vendor string) []gpu.Selection { return gpu.Selections([]string{c.env}, vendor) }
		var got string
		for letters := range strings.FieldsSeq(c.machines) {
			got = ""
			for _, card := range a.choose(machine(letters), func(pid int) kinship { return kinship(pid) }) {
				got += strings.TrimPrefix(card.UUID, "GPU-")
			}
		}
		assert.Equal(t, c.want, got, name)
	}
}
