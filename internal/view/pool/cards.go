// Package pool draws the cards and jobs of a pool of GPU machines.
package pool

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/pool"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// Cards writes a row for each card, and for each node that has a problem.
func Cards(w io.Writer, s view.Screen, nodes []pool.NodeStatus) error {
	table := view.NewTable(
		view.Column{Title: "NODE"},
		view.Column{Title: "GPU", Right: true},
		view.Column{Title: "MODEL", Min: 12, Drop: 1},
		view.Column{Title: "FREE COMPUTE", Right: true},
		view.Column{Title: "FREE MEMORY", Right: true},
		view.Column{Title: "MEMORY", Right: true, Drop: 2},
		view.Column{Title: "STATE"},
		view.Column{Title: "WHO", Min: 16},
	)
	var cards, available int
	var problems []string
	failed := func(node, gpu, model, state, problem string) {
		table.Add(view.Cell{Text: node}, view.Cell{Text: gpu}, view.Cell{Text: cmp.Or(model, view.Absent)},
			view.Cell{Text: view.Absent}, view.Cell{Text: view.Absent}, view.Cell{Text: view.Absent}, view.Cell{Text: state, Style: view.Red})
		problems = append(problems, view.Safe(problem))
	}
	for _, node := range nodes {
		switch {
		case !node.Reachable:
			failed(node.Name, view.Absent, "", "unreachable", node.Name+": "+node.Error)
		case len(node.Cards) == 0:
			failed(node.Name, view.Absent, "", "no GPUs", node.Name+": "+cmp.Or(node.Error, "it has no GPUs"))
		}
		for _, card := range node.Cards {
			cards++
			state := view.Cell{Text: card.Reason, Style: view.Yellow}
			if card.Available {
				state = view.Cell{Text: "available", Style: view.Green}
				available++
			}
			if card.Error != "" {
				failed(node.Name, view.Int(card.Index), card.Model, card.Reason, fmt.Sprintf("%s GPU %d: %s", node.Name, card.Index, card.Error))
				continue
			}
			table.Add(view.Cell{Text: node.Name}, view.Cell{Text: view.Int(card.Index)}, view.Cell{Text: card.Model},
				view.Cell{Text: view.Or(card.FreeCompute, percent)}, view.Cell{Text: view.Or(card.FreeMemory, percent)},
				view.Cell{Text: view.Or(card.MemoryTotal, view.Bytes)}, state, view.Cell{Text: who(card)})
		}
	}
	lines := append(table.Lines(s), "", fmt.Sprintf("%d of %d cards available", available, cards))
	return writeLines(w, append(lines, notes(s, view.Red, problems)...))
}

// percent rounds down, so that a figure never seems to meet a threshold that it misses.
func percent(v float64) string { return fmt.Sprintf("%.0f%%", math.Floor(v)) }

func who(card pool.Card) string {
	var names []string
	add := func(user, what string) {
		if name := strings.TrimSpace(user + " (" + what + ")"); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, h := range card.Holders {
		add(h.User, cmp.Or(h.Job, "pool job"))
	}
	for _, p := range card.Processes {
		add(p.User, cmp.Or(p.Name, "pid "+view.Int(p.PID)))
	}
	return strings.Join(names, ", ")
}

// notes wraps sentences that are already safe.
func notes(s view.Screen, style view.Style, sentences []string) []string {
	var lines []string
	for _, sentence := range sentences {
		for _, line := range s.Wrap(sentence, 0) {
			lines = append(lines, s.Paint(style, line))
		}
	}
	return lines
}

func writeLines(w io.Writer, lines []string) error {
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}
