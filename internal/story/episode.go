package story

import (
	"cmp"
	"slices"
	"time"
)

const maxEpisodes = 32

// episode is a stretch of one kind of trouble.
type episode struct {
	interval
	// open tells that its writer has seen no recovery.
	open bool
	// The readings that began it, as far as its kind has them.
	value, bound, rate float64
	note               string
}

// episodes are one writer's, oldest first.
type episodes []episode

func (e episodes) current() *episode {
	if n := len(e); n > 0 && e[n-1].open {
		return &e[n-1]
	}
	return nil
}

// trouble goes on with the open episode or begins one. Past the most that are
// kept it goes on with the last, so that something that flaps falls silent.
func (e *episodes) trouble(at instant, begin episode, most int) {
	n := len(*e)
	switch {
	case n > 0 && at <= (*e)[n-1].to:
	case n > 0 && ((*e)[n-1].open || n >= most):
		(*e)[n-1].to, (*e)[n-1].open = at, true
	default:
		begin.interval, begin.open = interval{at, at}, true
		*e = append(*e, begin)
	}
}

func (e episodes) recovery(at instant) {
	if now := e.current(); now != nil && at > now.to {
		now.open = false
	}
}

// spell is an episode, or several of different writers that are the same trouble.
type spell struct {
	episode
	// by is the writer that saw it first, and latest the one that saw it last.
	by, latest *writer
	writers    int
}

// handover is the longest pause between two commands that does not end an episode.
const handover = 3 * time.Minute

func spellsOf(w *writer, e episodes) []spell {
	spells := make([]spell, len(e))
	for i, one := range e {
		spells[i] = spell{one, w, w, 1}
	}
	return spells
}

// joined merges spells that overlap, or of which one takes over from another.
func joined(spells []spell) []spell {
	slices.SortStableFunc(spells, func(a, b spell) int { return cmp.Compare(a.from, b.from) })
	var out []spell
	for _, s := range spells {
		if n := len(out); n > 0 {
			last := &out[n-1]
			if s.from <= last.to || last.open && s.from.since(last.to) <= handover {
				last.writers++
				if s.to >= last.to {
					last.to, last.open, last.latest = s.to, s.open, s.latest
				}
				continue
			}
		}
		out = append(out, s)
	}
	return out
}
