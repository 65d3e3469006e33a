//go:build faults

package collector

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/otlpsink"
)

func TestAHundredKills(t *testing.T) {
	s := newSite(t)
	s.sink.CountOnly()
	const events = 20
	for i := range 6 {
		s.source(fmt.Sprint("user", i%3)).Write(t, 300, events)
	}
	// A batch holds 1 MiB of text.
	batch := events * (1<<20/len(otlpsink.NewSource("", "0", "w").Line(events)) + 1)
	random, crashes := rand.New(rand.NewPCG(1, 2)), s.sink.ExpectCrashes()
	for kill := range 100 {
		for _, source := range s.sources {
			source.Write(t, 3, events)
		}
		before := crashes.Report().Requests
		s.Start()
		// Most kills fall around a delivery, and the others into the start.
		for deadline := time.Now().Add(time.Minute); kill%5 != 0 && crashes.Report().Requests == before; time.Sleep(200 * time.Microsecond) {
			require.True(t, time.Now().Before(deadline), "nothing is sent after %d kills", kill)
		}
		time.Sleep(time.Duration(random.ExpFloat64() * float64(15*time.Millisecond)))
		if kill%5 == 0 {
			time.Sleep(time.Duration(random.Int64N(int64(100 * time.Millisecond))))
		}
		s.Kill()
		crashes.Crashed()
	}
	s.Start()
	tally, seen := s.all(), crashes.Report()
	assert.Zero(t, seen.Unexcused)
	assert.LessOrEqual(t, seen.Largest, batch)
	assert.Greater(t, seen.Requests, 100, "some lives were long enough to store their place")
	t.Logf("%d events, %d repeated; a batch is at most %d", tally.Unique, tally.Repeated, batch)
}
