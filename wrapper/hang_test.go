package wrapper

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/sample"
)

func card(utilization, watts float64) gpu.Card {
	return gpu.Card{Utilization: &utilization, Power: &watts, PowerLimit: new(400.0)}
}

func TestWhatIsAHang(t *testing.T) {
	for name, c := range map[string]struct {
		cpus, jobCPUs, bytes float64 // a second
		cards                []gpu.Card
		gap                  time.Duration
		talks, launcher      bool
		want                 string
	}{
		"idle":                              {cpus: 0.02, want: "idle"},
		"idle after steady steps":           {gap: time.Second, want: "idle"},
		"a collective waits for one rank":   {cpus: 3, cards: []gpu.Card{card(1, 90), card(0, 60)}, want: "gpu_low_power"},
		"spinning after steady steps":       {cpus: 1, gap: time.Second, want: "rhythm"},
		"a quiet computation":               {cpus: 1},
		"a quiet computation on a GPU":      {cards: []gpu.Card{card(1, 380)}},
		"evaluation after steady steps":     {cpus: 1, gap: time.Second, cards: []gpu.Card{card(0.7, 250)}},
		"one card works while others wait":  {cpus: 2, cards: []gpu.Card{card(1, 90), card(1, 380)}},
		"a download":                        {bytes: 1 << 20},
		"idle but printing":                 {talks: true},
		"steps that are always far apart":   {gap: 10 * time.Minute},
		"the work is in another step":       {jobCPUs: 4},
		"the work is on another node":       {launcher: true},
		"a card that tells nothing of load": {cpus: 1, cards: []gpu.Card{{}}},
	} {
		start := time.Unix(1e9, 0)
		d := hangDetector{patience: 10 * time.Minute, started: start, launcher: c.launcher}
		var stuck *stall
		for age := time.Duration(0); age <= 15*time.Minute; age += 10 * time.Second {
			snap := sample.Snapshot{Time: start.Add(age), CPUSeconds: c.cpus * age.Seconds(), IOBytes: int64(c.bytes * age.Seconds()), GPUs: c.cards}
			if c.jobCPUs > 0 {
				snap.JobCPUSeconds = new(c.jobCPUs * age.Seconds())
			}
			p := progress{step: start, usualGap: c.gap}
			if c.talks {
				p.line = snap.Time
			}
			stuck = d.observe(snap, p)
			require.True(t, stuck == nil || age >= 10*time.Minute, "%s: too early", name)
		}
		if c.want == "" {
			require.Nil(t, stuck, name)
			continue
		}
		require.Equal(t, &stall{c.want, start}, stuck, name)
		end := start.Add(16 * time.Minute)
		require.Nil(t, d.observe(sample.Snapshot{Time: end}, progress{step: end}), "%s: it recovers", name)
	}
}
