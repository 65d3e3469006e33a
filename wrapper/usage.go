package wrapper

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/jobgpumonitor/jgm/internal/sample"
	"github.com/jobgpumonitor/jgm/schema"
)

// firstSample comes early, so that a job that dies young was measured.
const firstSample = time.Second

// usage samples the command, and watches the samples for a hang.
type usage struct {
	*recording
	sampler      *sample.Sampler
	stopSampling context.CancelFunc
	stopped      <-chan struct{}
	latest       atomic.Pointer[sample.Snapshot]
	stall        atomic.Pointer[stall] // nil while the job moves
	stallChanged chan struct{}
}

func (s *recording) startUsage() *usage {
	dirs := []string{s.job.WorkDir, cmp.Or(os.Getenv("JGM_DIR"), os.Getenv("HOME"))}
	if s.job.Stdout != "" {
		dirs = append(dirs, filepath.Dir(s.job.Stdout))
	}
	u := &usage{recording: s, stallChanged: make(chan struct{}, 1)}
	u.sampler = sample.New(s.rec.Meter(), sample.Target{
		Run: s.job.Run, Job: s.job.Placement, PID: s.pid, Env: os.Environ(), Interval: s.settings.sampleInterval(0),
		Dirs: slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) }),
	})
	var ctx context.Context
	ctx, u.stopSampling = context.WithCancel(context.Background())
	u.stopped = inBackground(func() { u.run(ctx) })
	return u
}

func (u *usage) run(ctx context.Context) {
	detector := hangDetector{patience: u.settings.Hang, started: u.started, launcher: isLauncher(u.opts.Args)}
	timer := time.NewTimer(min(firstSample, u.settings.sampleInterval(0)))
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		timer.Reset(u.settings.sampleInterval(time.Since(u.started)))
		snap := u.sample(ctx)
		if u.settings.Hang > 0 && ctx.Err() == nil {
			u.setStall(ctx, detector.observe(snap, u.signsOfProgress()))
		}
	}
}

func (u *usage) sample(ctx context.Context) sample.Snapshot {
	snap := u.sampler.Sample(ctx)
	u.latest.Store(&snap)
	u.rec.Collect()
	return snap
}

func (u *usage) signsOfProgress() (p progress) {
	if at := u.console.Totals.LastLine.Load(); at != 0 {
		p.line = time.Unix(0, at)
	}
	if u.hook != nil {
		p.step, p.usualGap = u.hook.Activity()
	}
	return p
}

// setStall takes the stacks when the job gets stuck, before a heartbeat says so.
func (u *usage) setStall(ctx context.Context, now *stall) {
	changed := (now == nil) != (u.stall.Load() == nil)
	if changed && now != nil && u.hook != nil {
		u.debugf("stuck (%s); %d Pythons gave their stacks", now.reason, u.hook.DumpStacks(ctx, schema.StackHang))
	}
	u.stall.Store(now)
	if changed {
		select {
		case u.stallChanged <- struct{}{}:
		default:
		}
	}
}

// finish takes the last sample. Only a parent has the command's rusage.
func (u *usage) finish(ctx context.Context, rusage *syscall.Rusage) {
	defer u.sampler.Close()
	u.stopSampling()
	<-u.stopped
	if rusage != nil {
		u.sampler.Exited(rusage)
	}
	u.sample(ctx)
}

func (u *usage) totals() (attrs []attribute.KeyValue) {
	snap := u.latest.Load()
	if snap != nil && snap.MemoryPeak != nil {
		attrs = append(attrs, schema.MemoryPeak.Of(*snap.MemoryPeak))
	}
	if snap != nil && snap.OOMKills != nil {
		attrs = append(attrs, schema.OOMKills.Of(*snap.OOMKills))
	}
	return attrs
}
