package wrapper

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/sample"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// Below these a job is idle. A deadlocked launcher still polls, and tqdm still redraws.
	idleCPUs        = 0.1
	idleBytesPerSec = 64 << 10
	idleUtilization = 0.05
	// NCCL waiting for a peer keeps a kernel running, which draws little power.
	pinnedUtilization = 0.9
	lowPowerShare     = 0.35
	// A job whose steps are far apart is given this many of them.
	gapsOfPatience = 5
)

// progress is when the job last showed any. Zero times are never.
type progress struct {
	line     time.Time     // of output
	step     time.Time     // a counter rose, or a value came
	usualGap time.Duration // between steps, while they come steadily
}

// stall is a job that is stuck.
type stall struct {
	reason string
	since  time.Time // its last progress
}

// hangDetector tells a job that is stuck from one that is quietly at work.
type hangDetector struct {
	patience time.Duration
	started  time.Time
	launcher bool // the command only waits for work elsewhere

	previous *sample.Snapshot
	// When the job was last seen otherwise than so.
	notIdle, notPinned, gpusAtWork time.Time
}

// observe returns nil unless the job is stuck.
func (d *hangDetector) observe(snap sample.Snapshot, p progress) *stall {
	now, cards := snap.Time, judgeCards(snap.GPUs)
	if d.previous == nil || cards != cardsIdle || !d.processesIdle(snap) {
		d.notIdle = now
	}
	if d.previous == nil || cards != cardsPinned {
		d.notPinned = now
	}
	if cards == cardsAtWork {
		d.gpusAtWork = now
	}
	d.previous = &snap

	since := slices.MaxFunc([]time.Time{d.started, p.line, p.step}, time.Time.Compare)
	patience := max(d.patience, gapsOfPatience*p.usualGap)
	long := func(t time.Time) bool { return now.Sub(t) >= patience }
	rhythmBroken := p.usualGap > 0 && long(d.gpusAtWork)
	stuck := long(since) && (long(d.notPinned) || long(d.notIdle) || rhythmBroken)
	switch {
	case !stuck:
		return nil
	case d.notPinned.Before(now):
		return &stall{schema.StallLowPower, since}
	case d.notIdle.Before(now):
		return &stall{schema.StallIdle, since}
	}
	return &stall{schema.StallRhythm, since}
}

func (d *hangDetector) processesIdle(snap sample.Snapshot) bool {
	before := d.previous
	seconds, cpu := snap.Time.Sub(before.Time).Seconds(), snap.CPUSeconds-before.CPUSeconds
	if snap.JobCPUSeconds != nil && before.JobCPUSeconds != nil {
		cpu = max(cpu, *snap.JobCPUSeconds-*before.JobCPUSeconds)
	} else if d.launcher {
		return false
	}
	return cpu <= idleCPUs*seconds && float64(snap.IOBytes-before.IOBytes) <= idleBytesPerSec*seconds
}

type cardsState int

const (
	cardsIdle   cardsState = iota // or there are none
	cardsPinned                   // some wait in a kernel, and the others are idle
	cardsAtWork
)

func judgeCards(cards []gpu.Card) (state cardsState) {
	for _, c := range cards {
		lowPower := c.Power != nil && c.PowerLimit != nil && *c.Power < lowPowerShare**c.PowerLimit
		switch {
		case c.Utilization == nil || *c.Utilization < idleUtilization:
		case *c.Utilization >= pinnedUtilization && lowPower:
			state = cardsPinned
		default:
			return cardsAtWork
		}
	}
	return state
}

func isLauncher(args []string) bool {
	return len(args) > 0 && slices.Contains([]string{"srun", "ssh", "oarsh", "pbsdsh", "blaunch", "jsrun", "aprun"}, filepath.Base(args[0]))
}
