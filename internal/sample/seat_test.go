package sample

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOfManyRanksOneHoldsASeatAndTheirCountsAddUp(t *testing.T) {
	target := &Target{Run: newRun()}
	ranks := make([]*ledger, 256)
	for i := range ranks {
		ranks[i] = newLedger(newSeat(target, jobName(target)))
		t.Cleanup(ranks[i].close)
	}
	counter, counted := 1000.0, 0.0
	for range 8 {
		var all sync.WaitGroup
		for _, rank := range ranks {
			all.Go(func() { rank.open() })
		}
		all.Wait()
		held := func(l *ledger) bool { return l.held }
		i := slices.IndexFunc(ranks, held)
		require.GreaterOrEqual(t, i, 0)
		holder := ranks[i]
		ranks = slices.Delete(ranks, i, i+1)
		require.False(t, slices.ContainsFunc(ranks, held))

		for _, rank := range ranks {
			require.False(t, rank.open()) // one that came between the bind and the listen follows now
		}
		holder.count(markCPU, counter)
		counted += holder.count(markCPU, counter+10)
		holder.share()
		holder.close()
		counter += 15 // five of them with no holder
	}
	assert.Equal(t, 8*15-5.0, counted)
}

func TestACounterThatWasResetOnlyGetsANewMark(t *testing.T) {
	l := newLedger(nil)
	var totals []float64
	for _, joules := range []float64{500, 520, 3, 10} {
		totals = append(totals, l.count(markEnergy, joules))
	}
	assert.Equal(t, []float64{0, 20, 20, 27}, totals)
}
