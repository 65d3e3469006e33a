package gpu

import (
	"slices"
	"strconv"
	"strings"
)

// Selection is what a job's environment says about its cards.
type Selection struct {
	// Variable is the name of the variable that says it.
	Variable string
	Value    string
}

// OwnVariable names a job's cards by UUID or by their index on the node,
// without hiding the others from it.
const OwnVariable = "JGM_GPUS"

// Selections returns the variables of env that name cards. For a vendor, each
// narrows down what the one before it left.
func Selections(env []string, vendor string) []Selection {
	if value, _ := lookup(env, OwnVariable); strings.TrimSpace(value) != "" {
		return []Selection{{OwnVariable, value}}
	}
	first := func(names ...string) []Selection {
		for _, name := range names {
			if value, ok := lookup(env, name); ok {
				return []Selection{{name, value}}
			}
		}
		return nil
	}
	if vendor != AMD {
		return first("CUDA_VISIBLE_DEVICES")
	}
	rocr, hip := first("ROCR_VISIBLE_DEVICES"), first("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
	if len(rocr) > 0 && len(hip) > 0 && rocr[0].Value == hip[0].Value {
		return rocr // Slurm sets them all alike, and means them once
	}
	return append(rocr, hip...)
}

// Pick returns the cards and slices that the selection names, out of a reading
// of all cards. An entry is an index, a UUID or the start of just one.
func (s Selection) Pick(cards []Card) []Card {
	own := s.Variable == OwnVariable
	var picked []Card
	for entry := range strings.SplitSeq(s.Value, ",") {
		entry = strings.Trim(entry, " \t\r\n\"'")
		if own && strings.EqualFold(entry, "all") {
			return Usable(cards)
		}
		card, ok := find(cards, entry, own)
		if !ok && !own {
			break // CUDA and ROCm ignore all that follows an invalid entry
		}
		for _, c := range cards {
			named := c.UUID == card.UUID && c.Index == card.Index && !c.MIG || card.MIG && c.Parent == card.UUID
			if ok && named && !slices.ContainsFunc(picked, func(p Card) bool { return p.UUID == c.UUID && p.Index == c.Index }) {
				picked = append(picked, c)
			}
		}
	}
	return picked
}

// Usable returns what a process here could compute on: the cards that it has
// permission for, with slices in place of a card that is cut up.
func Usable(cards []Card) []Card {
	return slices.DeleteFunc(slices.Clone(cards), func(c Card) bool { return c.MIG || c.Problem == Denied })
}

// find resolves one entry. CUDA counts only the cards that it may open.
func find(cards []Card, entry string, nodeWide bool) (Card, bool) {
	n, err := strconv.Atoi(entry)
	ordinal := 0
	var found []Card
	for _, card := range cards {
		switch {
		case card.Problem == Denied:
		case err != nil:
			if names(entry, card) {
				found = append(found, card)
			}
		case card.Parent == "":
			if nodeWide && card.Index == n || !nodeWide && ordinal == n {
				return card, true
			}
			ordinal++
		}
	}
	if len(found) != 1 {
		return Card{}, false
	}
	return found[0], true
}

func names(entry string, card Card) bool {
	// Before driver 470 a slice was MIG-<card's UUID>/<GPU instance>/<compute instance>.
	if card.Parent != "" && strings.EqualFold(entry, "MIG-"+card.Parent+"/"+card.Instance) {
		return true
	}
	return len(entry) > len("GPU-") && len(entry) <= len(card.UUID) && strings.EqualFold(card.UUID[:len(entry)], entry)
}
