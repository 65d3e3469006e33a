package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

var stallWords = map[string]string{
	schema.StallIdle:     ", and the job is idle",
	schema.StallLowPower: ", and its GPUs spin at low power",
	schema.StallRhythm:   ", after a steady rhythm",
}

func (r *run) hangAlerts() {
	r.eachSpell(func(w *writer, add func(string, episodes)) { add("", w.command.stalls) }, func(_ string, s spell) {
		if !r.confirmed(s) {
			return
		}
		s.open = s.open || s.latest.diedOf(s)
		a := Alert{Kind: AlertHang, Host: s.by.host}
		a.Summary = fmt.Sprintf("No progress for %s%s.", lasting(seconds(s.value)+s.length()), stallWords[s.note])
		if finding := r.compareStacks(s, &a); finding != "" {
			a.Summary += " " + sentence(finding)
		}
		r.raise(a, "", s)
	})
}

// diedOf reports whether a stall ended only with the last words of a command
// that failed: a launcher or a watchdog that gives up prints much.
func (w *writer) diedOf(s spell) bool {
	c := &w.command
	return c.exit.failed() && c.end.since(s.to) < max(2*time.Minute, 2*c.interval) && w.program.moved < s.from
}

// confirmed weighs one wrapper's stall against the others. An alert is sent
// once, so it also waits a little for their stacks.
func (r *run) confirmed(s spell) bool {
	const (
		ownStacks    = 2 * time.Second
		othersStacks = 45 * time.Second
	)
	wait := ownStacks
	for _, w := range r.commands {
		c := &w.command
		if c.start > s.to || c.end != 0 && c.end < s.from ||
			slices.ContainsFunc(c.stalls, func(e episode) bool { return e.from <= s.to && e.to >= s.from }) {
			continue
		}
		// Ranks wait while one prepares data, and a server while its client works.
		if w.program.moved > s.from.add(-seconds(s.value)/2) {
			return false
		}
		wait = othersStacks
	}
	return !s.open || r.s.State == schema.StateEnded || r.now.since(s.from) >= wait
}

// place is where some ranks are stuck.
type place struct {
	ranks []int64
	host  string
	stack string
}

func (p *place) String() string {
	text := "at " + origin(p.stack)
	if call := collective(p.stack); call != "" {
		text = "in " + call + " " + text
	}
	return text
}

// compareStacks says where the ranks are, and sets the one that differs in a.
func (r *run) compareStacks(s spell, a *Alert) string {
	type located struct {
		*stack
		host string
	}
	var stacks []located
	for _, w := range r.writers {
		for _, st := range w.output.stacks {
			if st.at >= s.from.add(-wake) && st.at <= s.to.add(wake) && origin(st.text.Value()) != "" {
				stacks = append(stacks, located{st, w.host})
			}
		}
	}
	slices.SortStableFunc(stacks, func(x, y located) int { return cmp.Compare(rankOrder(x.rank), rankOrder(y.rank)) })
	if len(stacks) == 0 {
		return ""
	}
	if last := stacks[len(stacks)-1]; last.rank == nil {
		a.Stack = last.text.Value()
		return "it is " + (&place{stack: a.Stack}).String()
	}
	var places []*place
	byKey := map[string]*place{}
	for _, st := range stacks {
		if st.rank == nil {
			continue // a launcher
		}
		p := &place{host: st.host, stack: st.text.Value()}
		if byKey[p.String()] == nil {
			byKey[p.String()] = p
			places = append(places, p)
		}
		p = byKey[p.String()]
		p.ranks = append(p.ranks, *st.rank)
	}
	// The odd one is outside the collective that the others wait in, or else in the minority.
	oddness := func(x, y *place) int {
		return cmp.Or(compareBools(collective(x.stack) != "", collective(y.stack) != ""), cmp.Compare(len(x.ranks), len(y.ranks)))
	}
	slices.SortStableFunc(places, oddness)
	odd := places[0]
	a.Stack = odd.stack
	say := func(p *place) string {
		if len(p.ranks) == 1 {
			return ranksText(p.ranks) + " is " + p.String()
		}
		return ranksText(p.ranks) + " are " + p.String()
	}
	if len(places) == 1 {
		if w := r.withoutStack(s, odd.ranks); w != nil && collective(odd.stack) != "" {
			a.Rank, a.Host = w.rank, w.host
			return fmt.Sprintf("%s, waiting for rank %d%s, which gave no stack", say(odd), *w.rank, onHost(w.host))
		}
		return say(odd)
	}
	var others []string
	for _, p := range places[1:min(len(places), 4)] {
		others = append(others, say(p))
	}
	if oddness(odd, places[1]) == 0 {
		return "the ranks differ: " + say(odd) + "; " + strings.Join(others, "; ")
	}
	a.Rank, a.Host = &odd.ranks[0], odd.host
	return fmt.Sprintf("rank %d%s differs: it is %s, while %s", odd.ranks[0], onHost(odd.host), odd, strings.Join(others, " and "))
}

// withoutStack returns a rank's wrapper that is not among those that gave one: its rank is busy, or gone.
func (r *run) withoutStack(s spell, ranks []int64) *writer {
	for _, w := range r.commands {
		if w.rank != nil && w.command.step == s.by.command.step && w.command.start < s.from && !slices.Contains(ranks, *w.rank) {
			return w
		}
	}
	return nil
}
