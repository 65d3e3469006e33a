package story

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/scripted"
)

type readings = []scripted.Reading

// twice says whether it is a time of trouble: from 0:30 to 1:00, and again from 1:30.
func twice(at time.Duration, trouble, fine float64) float64 {
	return during(at, trouble, fine, 30*minute, hour, 90*minute, 2*hour)
}

// sampled scripts a command that is sampled until now.
func sampled(read func(at time.Duration) readings) func(script, time.Duration) {
	return func(r script, now time.Duration) { r.Command("n1", 0, limited(10*hour)).Sample(0, now, read) }
}

func memory(gib func(at time.Duration) float64) func(script, time.Duration) {
	return sampled(func(at time.Duration) readings { return scripted.Host(at, 1, gib(at)) })
}

func onDisk(size float64, free func(at time.Duration) float64) func(script, time.Duration) {
	return sampled(func(at time.Duration) readings {
		path := attrs{schema.Path: "/scratch"}
		return readings{{Metric: schema.MetricDiskFree.Name, Value: free(at) * gib, Labels: path}, {Metric: schema.MetricDiskSize.Name, Value: size * gib, Labels: path}}
	})
}

// everyMinute scripts a command with a time limit of 10 hours.
func everyMinute(do func(w pen, at time.Duration)) func(script, time.Duration) {
	return func(r script, now time.Duration) {
		w := r.Command("n1", 0, limited(10*hour))
		each(minute, now, minute, func(at time.Duration) { do(w, at) })
	}
}

func expecting(w pen, at time.Duration, endHours float64) {
	w.Event(at, schema.EventProgress, attrs{schema.ProgressName: "epochs", schema.ProgressN: at.Minutes(), schema.ProgressETA: endHours*3600 - at.Seconds()})
}

// troubles each script the first two hours of a job, up to now.
var troubles = []struct {
	name     string
	script   func(r script, now time.Duration)
	kind     AlertKind
	episodes int
	says     string
}{
	{"one of two GPUs is idle", sampled(func(at time.Duration) readings {
		return append(scripted.GPU(at, 0, 0.9, 10), scripted.GPU(at, 1, twice(at, 0, 0.9), 10)...)
	}), AlertGPUIdle, 2, "GPU 1 on n1 has been idle for 30 min."},
	{"a GPU rests for less than 15 minutes", sampled(func(at time.Duration) readings {
		return scripted.GPU(at, 0, during(at%(15*minute), 0, 0.9, minute, 14*minute), 10)
	}), "", 0, ""},
	{"a MIG slice has no utilisation, which is not zero", sampled(func(at time.Duration) readings { return scripted.GPU(at, 0, 0, 10)[2:] }), "", 0, ""},

	{"memory is nearly full", memory(func(at time.Duration) float64 { return twice(at, 30, 10) }), AlertMemory, 2, "94% of its limit: 30 GiB of 32 GiB"},
	{"memory hovers about the threshold", memory(func(at time.Duration) float64 { return 28.5 + float64(at/minute%2) }), AlertMemory, 1, "of its limit"},
	{"memory leaks", memory(func(at time.Duration) float64 { return 8 + 8*at.Hours() }), AlertMemory, 1, "growing by 8 GiB an hour"},
	{"memory fills and levels off", memory(func(at time.Duration) float64 { return min(2*at.Minutes(), 20) }), "", 0, ""},
	{"memory is a sawtooth", memory(func(at time.Duration) float64 { return 10 + 5*float64(at/minute%3) }), "", 0, ""},

	{"the work will not fit", everyMinute(func(w pen, at time.Duration) { expecting(w, at, twice(at, 12, 8)) }), AlertWillTimeOut, 2, "about 2 h short"},
	{"the estimate hovers about the deadline", everyMinute(func(w pen, at time.Duration) {
		expecting(w, at, 9.95+0.1*float64((at/minute+9)/5%2))
	}), AlertWillTimeOut, 1, "short"},
	{"one slow step", everyMinute(func(w pen, at time.Duration) { expecting(w, at, during(at, 12, 8, 2*hour, 2*hour)) }), "", 0, ""},

	{"the loss is NaN", everyMinute(func(w pen, at time.Duration) { w.Log(at, "loss", twice(at, math.NaN(), 1)) }), AlertNaN, 2, "`loss` became NaN"},
	{"a best loss starts out infinite", everyMinute(func(w pen, at time.Duration) { w.Log(at, "best", during(at, math.Inf(1), 1, 0, hour)) }), "", 0, ""},

	{"a disk is nearly full", onDisk(1000, func(at time.Duration) float64 { return twice(at, 2, 500) }), AlertDisk, 2, "/scratch on n1 is nearly full: 2 GiB left"},
	{"1% of a huge disk is much", onDisk(1e6, func(time.Duration) float64 { return 1e4 }), "", 0, ""},

	{"a card fails", sampled(func(at time.Duration) readings {
		errors := func(kind string, n float64) scripted.Reading {
			return scripted.Reading{Metric: schema.MetricGPUErrors.Name, Value: n, Labels: attrs{schema.GPUID: "GPU-0", schema.ErrorType: kind}}
		}
		return readings{errors("xid_79", during(at, 1, 0, hour, 2*hour)), errors("lost", during(at, 1, 0, hour+minute, 2*hour)), errors("xid_13", 1)}
	}), AlertGPUFault, 1, "fell off the bus"},

	{"it hangs", everyMinute(func(w pen, at time.Duration) {
		if twice(at, 1, 0) == 1 {
			stall(w, at, at)
		} else {
			w.Event(at, schema.EventHeartbeat, nil)
		}
	}), AlertHang, 2, "spin at low power"},
}

// A watcher sends an alert when it first sees its ID, so that is what must happen once for each episode.
func TestAlertsComeOnceAndAreRearmed(t *testing.T) {
	for _, trouble := range troubles {
		t.Run(trouble.name, func(t *testing.T) {
			sent := map[string]bool{}
			var s *Summary
			each(0, 2*hour, 4*minute, func(now time.Duration) {
				run := slurmJob()
				trouble.script(run, now)
				s = tell(run, now)
				for _, a := range s.Alerts {
					assert.Equal(t, trouble.kind, a.Kind, a.Summary)
					sent[a.ID] = true
				}
			})
			require.Len(t, sent, trouble.episodes)
			if trouble.episodes > 0 {
				require.NotEmpty(t, s.Alerts)
				for i, a := range s.Alerts {
					assert.Equal(t, i == len(s.Alerts)-1, a.Active, a.Summary)
				}
				assert.Contains(t, s.Alerts[len(s.Alerts)-1].Summary, trouble.says)
			}
		})
	}
}

func TestThresholdsAreSettings(t *testing.T) {
	run := slurmJob()
	run.Command("n1", 0, nil).Sample(0, 5*minute, func(at time.Duration) readings {
		return append(scripted.Host(at, 1, 20), scripted.GPU(at, 0, 0.1, 1)...)
	})
	assert.Empty(t, tell(run, 5*minute).Alerts)

	strict := DefaultThresholds()
	strict.GPUIdle, strict.GPUIdleUtilization, strict.Memory = 3*minute, 0.2, 0.5
	require.NoError(t, strict.Validate())
	alerts := folded(run, Options{Thresholds: strict}).Summary(scripted.Epoch.Add(5 * minute)).Alerts
	require.Len(t, alerts, 2)
	assert.Equal(t, scripted.Epoch.Add(3*minute), alerts[1].Time)

	strict.Memory, strict.Silent = 90, 0
	assert.ErrorContains(t, strict.Validate(), "memory must be a share from 0 to 1, not 90\nsilent must be")
}

func TestIdleGoesOnFromOneCommandToTheNext(t *testing.T) {
	run := slurmJob()
	for _, from := range []time.Duration{0, 11 * minute} {
		run.Command("n1", from, nil).Sample(from, from+10*minute, func(at time.Duration) readings { return scripted.GPU(at, 0, 0, 0) })
	}
	require.Len(t, tell(run, 21*minute).Alerts, 1)
}

func TestSilence(t *testing.T) {
	run := slurmJob()
	w := run.Command("n1", 0, nil)
	w.Event(10*minute, schema.EventHeartbeat, nil)
	assert.Empty(t, tell(run, 20*minute).Alerts, "nothing says that it still runs")

	run.Scheduler(minute, schema.StateRunning, nil)
	assert.Empty(t, tell(run, 11*minute).Alerts)
	first := tell(run, 13*minute).Alerts
	require.Len(t, first, 1)
	assert.Equal(t, AlertSilent, first[0].Kind)
	assert.Equal(t, first[0].ID, tell(run, 20*minute).Alerts[0].ID)

	w.Event(21*minute, schema.EventHeartbeat, nil)
	assert.Empty(t, tell(run, 22*minute).Alerts)
	assert.NotEqual(t, first[0].ID, tell(run, 30*minute).Alerts[0].ID)

	run.Scheduler(25*minute, schema.StateRunning, attrs{schema.JobSuspended: true})
	assert.Empty(t, tell(run, 30*minute).Alerts)
}

func hangOf(stacks ...string) script {
	run := slurmJob()
	for i, stack := range stacks {
		w := run.Command([]string{"n1", "n2"}[i/2], 0, rank(i))
		stall(w, 20*minute, 21*minute)
		if stack != "" {
			stuckAt(w, 20*minute, stack)
		}
	}
	return run
}

func TestHangNamesTheOddRank(t *testing.T) {
	for says, tc := range map[string]struct {
		stacks []string
		rank   *int64
	}{
		"Rank 2 on n2 differs: it is at data.py:7 in read, while ranks 0, 1 and 3 are in all_reduce at train.py:50 in step": {[]string{inAllReduce, inAllReduce, inLoader, inAllReduce}, new(int64(2))},
		"Rank 0 on n1 differs":                        {[]string{inLoader, inAllReduce}, new(int64(0))},
		"waiting for rank 1 on n1, which gave no":     {[]string{inAllReduce, "", inAllReduce}, new(int64(1))},
		"Ranks 0 and 1 are in all_reduce at train.py": {[]string{inAllReduce, inAllReduce}, nil},
	} {
		alerts := tell(hangOf(tc.stacks...), 21*minute).Alerts
		require.Len(t, alerts, 1, says)
		assert.Contains(t, alerts[0].Summary, says)
		assert.Equal(t, tc.rank, alerts[0].Rank, says)
	}
}

func TestWaitingForARankThatWorksIsNoHang(t *testing.T) {
	run := hangOf(inAllReduce)
	run.Command("n2", 0, rank(1)).Progress(21*minute, 5, 10)
	assert.Empty(t, tell(run, 21*minute).Alerts)
}
