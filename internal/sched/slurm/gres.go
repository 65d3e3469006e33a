package slurm

import (
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// gresFields are the five places where a node's record counts generic resources.
type gresFields struct{ total, used, drained, totalTRES, usedTRES string }

type gresItem struct {
	kind, model string
	count       int64
	detail      string // what was in parentheses
}

// parseGRES reads a list such as "gpu:a100:2(IDX:0,3),gpu:(null):0,shard:8(4/80,4/80),fpga".
func parseGRES(list string) []gresItem {
	var items []gresItem
	for entry := range sched.SplitOutside(strings.ReplaceAll(text(list), ":(null)", ""), '(', ')') {
		entry, detail, _ := strings.Cut(entry, "(")
		parts := strings.Split(strings.ReplaceAll(entry, ":no_consume", ""), ":")
		item := gresItem{kind: parts[0], count: 1, detail: strings.TrimSuffix(detail, ")")}
		if last := len(parts) - 1; last > 0 && sched.IsNumber(strings.TrimRight(parts[last], "KMGTP")) {
			item.count, parts = quantity(parts[last]), parts[:last]
		}
		if len(parts) > 1 {
			item.model = parts[1]
		}
		if item.kind != "" {
			items = append(items, item)
		}
	}
	return items
}

// tresItems reads the generic resources in a list such as "cpu=8,gres/gpu=4,gres/gpu:a100=4".
func tresItems(tres string) []gresItem {
	var items []gresItem
	for entry := range strings.SplitSeq(tres, ",") {
		if entry, found := strings.CutPrefix(entry, "gres/"); found {
			name, count, _ := strings.Cut(entry, "=")
			kind, model, _ := strings.Cut(name, ":")
			items = append(items, gresItem{kind: kind, model: model, count: quantity(count)})
		}
	}
	return items
}

func (g gresFields) resources() []sched.Resource {
	total := parseGRES(g.total)
	if len(total) == 0 {
		return nil
	}
	var all []sched.Resource
	for _, item := range total {
		listed := func(r sched.Resource) bool { return r.Kind == item.kind && r.Model == item.model }
		typed := func(other gresItem) bool { return other.kind == item.kind && other.model != "" }
		if !slices.ContainsFunc(all, listed) && (item.model != "" || !slices.ContainsFunc(total, typed)) {
			all = append(all, sched.Resource{Kind: item.kind, Model: item.model})
		}
	}
	used, usedTRES := parseGRES(g.used), tresItems(g.usedTRES)
	if len(used) == 0 {
		used, usedTRES = usedTRES, nil
	}
	count(all, total, tresItems(g.totalTRES), func(r *sched.Resource) *int64 { return &r.Total })
	count(all, used, usedTRES, func(r *sched.Resource) *int64 { return &r.Used })
	count(all, parseGRES(g.drained), nil, func(r *sched.Resource) *int64 { return &r.Drained })
	for i := range all {
		r := &all[i]
		if r.Kind == sched.GPU {
			r.Used += sharedCards(used, r.Model)
			if isSlice(r.Model) {
				r.Kind = sched.MIG
			}
		}
		r.Used, r.Drained = min(r.Used, r.Total), min(r.Drained, r.Total)
	}
	return all
}

// count sets one figure of each resource from the typed items, and then makes
// each kind add up to its untyped count. Slurm's typed counts drift, as in 5
// a100 on a node of 4 GPUs; the untyped ones do not.
func count(all []sched.Resource, items, tres []gresItem, figure func(*sched.Resource) *int64) {
	untyped := map[string]int64{}
	for _, item := range items {
		if item.model == "" {
			untyped[item.kind] += item.count
		} else if i := slices.IndexFunc(all, func(r sched.Resource) bool {
			return r.Kind == item.kind && (r.Model == item.model || r.Model == "")
		}); i >= 0 {
			*figure(&all[i]) += item.count
		}
	}
	for _, item := range tres {
		if item.model == "" {
			untyped[item.kind] = item.count
		}
	}
	for kind, want := range untyped {
		var ofKind []*sched.Resource
		for i := range all {
			if all[i].Kind == kind {
				ofKind = append(ofKind, &all[i])
			}
		}
		settle(ofKind, want, figure)
	}
}

// settle makes the figures add up to want, changing the last ones first and
// keeping each within its total.
func settle(resources []*sched.Resource, want int64, figure func(*sched.Resource) *int64) {
	for _, r := range resources {
		*figure(r) = min(*figure(r), r.Total)
		want -= *figure(r)
	}
	for _, r := range slices.Backward(resources) {
		n := figure(r)
		change := max(want, -*n)
		if n != &r.Total {
			change = min(change, r.Total-*n)
		}
		*n += change
		want -= change
	}
}

// sharedCards counts the cards that jobs hold parts of. Slurm does not call
// them used, but no job can have them whole.
func sharedCards(used []gresItem, model string) (cards int64) {
	for _, item := range used {
		if item.kind != "shard" && item.kind != "mps" || item.model != model && item.model != "" {
			continue
		}
		for card := range strings.SplitSeq(item.detail, ",") {
			if inUse, _, found := strings.Cut(card, "/"); found && sched.Count(inUse) > 0 {
				cards++
			}
		}
	}
	return cards
}

// isSlice recognises a MIG profile such as 1g.5gb or nvidia_a100_3g.20gb.
func isSlice(model string) bool {
	before, after, found := strings.Cut(strings.ToLower(model), "g.")
	return found && before != "" && sched.IsNumber(before[len(before)-1:]) && startsWithDigit(after) && strings.Contains(after, "gb")
}
