package gpu

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// A node on which the job may not open the first card.
var mixedNode = []Card{
	{Index: 0, Problem: Denied},
	{Index: 1, UUID: "GPU-aa11"},
	{Index: 2, UUID: "GPU-aa22"},
	{Index: 3, UUID: "GPU-cc33", MIG: true},
	{Index: 3, UUID: "MIG-dd44", Parent: "GPU-cc33", Instance: "1/0"},
	{Index: 3, UUID: "MIG-ee55", Parent: "GPU-cc33", Instance: "2/0"},
}

func pick(vendor string, env ...string) string {
	cards := mixedNode
	for _, s := range Selections(env, vendor) {
		cards = s.Pick(cards)
	}
	var ids []string
	for _, card := range cards {
		ids = append(ids, card.UUID)
	}
	return strings.Join(ids, " ")
}

func TestVariablesNameCards(t *testing.T) {
	for entry, want := range map[string]string{
		"CUDA_VISIBLE_DEVICES=0":                "GPU-aa11",
		"CUDA_VISIBLE_DEVICES=1, 0":             "GPU-aa22 GPU-aa11",
		"CUDA_VISIBLE_DEVICES=0,0":              "GPU-aa11",
		"CUDA_VISIBLE_DEVICES=0,-1,1":           "GPU-aa11",
		"CUDA_VISIBLE_DEVICES=":                 "",
		"CUDA_VISIBLE_DEVICES=NoDevFiles":       "",
		"CUDA_VISIBLE_DEVICES=GPU-aa22,GPU-AA1": "GPU-aa22 GPU-aa11",
		"CUDA_VISIBLE_DEVICES=GPU-aa":           "",
		"CUDA_VISIBLE_DEVICES=MIG-ee55":         "MIG-ee55",
		"CUDA_VISIBLE_DEVICES=MIG-GPU-cc33/1/0": "MIG-dd44",
		"CUDA_VISIBLE_DEVICES=2":                "MIG-dd44 MIG-ee55",
		"JGM_GPUS=1":                            "GPU-aa11",
		"JGM_GPUS=9,'2'\r":                      "GPU-aa22",
		"JGM_GPUS=none":                         "",
		"JGM_GPUS=All":                          "GPU-aa11 GPU-aa22 MIG-dd44 MIG-ee55",
	} {
		assert.Equal(t, want, pick(NVIDIA, entry), entry)
	}
	assert.Equal(t, "GPU-aa22", pick(NVIDIA, "JGM_GPUS=2", "CUDA_VISIBLE_DEVICES=0"))
	assert.Equal(t, "GPU-aa11", pick(NVIDIA, "JGM_GPUS=", "CUDA_VISIBLE_DEVICES=0", "ROCR_VISIBLE_DEVICES=1"))
	assert.Equal(t, "GPU-aa22", pick(AMD, "ROCR_VISIBLE_DEVICES=1", "CUDA_VISIBLE_DEVICES=1"))
	assert.Equal(t, "GPU-aa11", pick(AMD, "ROCR_VISIBLE_DEVICES=1,0", "HIP_VISIBLE_DEVICES=1"))
}

func TestIndicesAndUUIDsPickTheSame(t *testing.T) {
	cards := make([]Card, 16)
	for i := range cards {
		cards[i] = Card{Index: i, UUID: "GPU-" + strconv.Itoa(1000+i)}
	}
	rapid.Check(t, func(t *rapid.T) {
		var want []Card
		var entries []string
		for _, i := range rapid.SliceOfDistinct(rapid.IntRange(0, 15), rapid.ID).Draw(t, "cards") {
			want = append(want, cards[i])
			entries = append(entries, rapid.SampledFrom([]string{strconv.Itoa(i), cards[i].UUID, " " + strings.ToLower(cards[i].UUID)}).Draw(t, "entry"))
		}
		require.Equal(t, want, Selection{"CUDA_VISIBLE_DEVICES", strings.Join(entries, ",")}.Pick(cards))
	})
}

func FuzzPick(f *testing.F) {
	f.Add("0,GPU-aa2,MIG-GPU-cc33/1/0", true)
	f.Fuzz(func(t *testing.T, value string, own bool) {
		variable := map[bool]string{true: OwnVariable, false: "CUDA_VISIBLE_DEVICES"}[own]
		picked := Selection{variable, value}.Pick(mixedNode)
		require.Subset(t, Usable(mixedNode), picked)
		require.LessOrEqual(t, len(picked), len(Usable(mixedNode)))
	})
}
