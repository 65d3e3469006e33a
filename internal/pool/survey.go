package pool

import (
	"context"
	"os"
	"time"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

// surveyTime leaves a cold driver time to start, and is well within askTime.
const surveyTime = 20 * time.Second

// readCards returns this node's cards and who is on them.
func readCards(ctx context.Context) ([]Card, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	survey, err := gpu.Here(os.Environ()).ReadAll(ctx)
	var cards []Card
	for _, c := range survey.Cards {
		if c.Parent != "" {
			continue // a job is given a whole card, by its index
		}
		card := Card{Index: c.Index, UUID: c.UUID, Model: c.Model, MemoryTotal: c.MemoryTotal, Error: string(c.Problem)}
		if c.Utilization != nil && !c.MIG {
			// Rounding keeps 7% from leaving 92.99999999999999.
			card.FreeCompute = new(100 - float64(int(*c.Utilization*1e4+0.5))/100)
		}
		if c.MemoryUsed != nil && c.MemoryTotal != nil && *c.MemoryTotal > 0 {
			card.MemoryFree = new(max(0, *c.MemoryTotal-*c.MemoryUsed))
			card.FreeMemory = new(float64(*card.MemoryFree*100) / float64(*c.MemoryTotal))
		}
		for _, p := range c.Processes {
			card.Processes = append(card.Processes, Process{p.PID, p.User, p.Name})
		}
		for _, holder := range holders(card, -1) {
			if holder != nil {
				card.Holders = append(card.Holders, *holder)
			}
		}
		cards = append(cards, card)
	}
	return cards, err
}
