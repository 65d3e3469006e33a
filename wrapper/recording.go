package wrapper

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/jobgpumonitor/jgm/internal/forward"
	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/wrapper/console"
	"github.com/jobgpumonitor/jgm/wrapper/hook"
)

// After the command's end, each step of closing must be done by its mark,
// whatever hangs. Together with a warning they stay within five seconds.
const (
	hookBy   = 700 * time.Millisecond
	sampleBy = 1200 * time.Millisecond
	storedBy = 4000 * time.Millisecond
	closedBy = 4400 * time.Millisecond
)

// A recording is all that is recorded of one command.
type recording struct {
	opts     Options
	settings Settings
	job      Job
	started  time.Time
	pid      int

	rec        *record.Recorder
	root, span *record.Span // root is nil unless this wrapper ends the trace
	console    *console.Console
	hook       *hook.Server // nil if it could not start
	usage      *usage       // nil until the command runs

	ended  chan struct{} // the command has
	stored chan struct{} // and its last record
	pushed <-chan struct{}
}

func newRecording(opts Options, settings Settings, job Job) *recording {
	// With more, each wake-up sets another thread spinning, which doubles the idle cost.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(50) // the heap is small, so collecting it is cheap
	s := &recording{
		opts: opts, settings: settings, job: job, started: time.Now(),
		rec: openRecorder(settings, job, opts.Args), console: console.New(),
		ended: make(chan struct{}), stored: make(chan struct{}),
	}
	// Under a scheduler the root span is the watcher's, who knows of the queue.
	if job.Scheduler == schema.NoScheduler && (job.Rank == nil || *job.Rank == 0) {
		s.root = s.rec.StartSpan(nil, schema.SpanJob, job.Name, s.started)
	}
	s.span = s.rec.StartSpan(nil, schema.SpanCommand, nameOf(opts.Args), s.started, schema.Args.Of(s.args()))
	s.span.Link(os.Getenv("TRACEPARENT"))

	var err error
	s.hook, err = hook.Start(s.rec, s.span, hook.Options{
		Getenv: os.Getenv, Warn: say, Deadline: job.Placement.Deadline, Rank: job.Rank,
		KeepBuffering: opts.KeepBuffering, NoAuto: opts.NoAuto,
	})
	if err != nil {
		s.hook = nil
		say(err)
	}
	s.debugf("run %s, scheduler %s, user %s", job.Run, job.Scheduler, job.User)
	return s
}

func openRecorder(settings Settings, job Job, args []string) *record.Recorder {
	opts := record.Options{
		Identity: job.Identity, NoFiles: !settings.Files, Fsync: settings.Fsync, Masker: mask.New(os.Environ(), args),
		Warn: func(err error) {
			say(fmt.Errorf("%w; the job runs on, unrecorded until that mends (JGM_DIR sets the directory)", err))
		},
	}
	if settings.Stderr {
		opts.Copy = os.Stderr
	}
	return record.Open(opts)
}

// OpenRecorder returns a recorder for the job that the environment names, for
// a process that no wrapper is above. It is nil under JGM_DISABLED.
func OpenRecorder() *record.Recorder {
	settings, _ := ReadSettings(os.Getenv)
	if settings.Disabled {
		return nil
	}
	return openRecorder(settings, FindJob("", nil), nil)
}

// environ returns the command's environment.
func (s *recording) environ() []string {
	environ := setVariables(os.Environ(), s.job.wrapperEntry(), "TRACEPARENT="+s.span.TraceParent())
	if s.hook != nil {
		guard(func() { environ = s.hook.Env(environ) })
	}
	return environ
}

// begin records the start of the process, and keeps recording until end.
func (s *recording) begin(pid int) {
	s.pid = pid
	s.recordStart()
	s.usage = s.startUsage()
	go guard(s.beat)
	time.AfterFunc(2*firstSample, func() { guard(shedStartUp) })
	if s.settings.Files && !s.opts.NoPush {
		s.pushed = inBackground(func() {
			if err := forward.Push(context.Background(), "", s.job.Run, s.stored); err != nil {
				s.debugf("push: %v", err)
			}
		})
	}
}

// beat sends heartbeats: on time, and early when they have news.
func (s *recording) beat() {
	const earliest = time.Second // a loop of short stages must not flood the files
	last := time.Now()
	timer := time.NewTimer(s.settings.Heartbeat)
	for {
		select {
		case <-s.ended:
			return
		case <-s.rec.SpanOpened():
			timer.Reset(min(earliest, time.Until(last.Add(s.settings.Heartbeat))))
			select {
			case <-s.ended:
				return
			case <-timer.C:
			}
		case <-s.usage.stallChanged:
		case <-timer.C:
		}
		last = time.Now()
		timer.Reset(s.settings.Heartbeat)
		s.recordHeartbeat(last)
	}
}

// end records the command's end and waits, not long, for it to be stored.
func (s *recording) end(e ending) {
	close(s.ended)
	start := time.Now()
	by := func(mark time.Duration, step func(context.Context)) {
		ctx, cancel := context.WithDeadline(context.Background(), start.Add(mark))
		defer cancel()
		select {
		case <-inBackground(func() { step(ctx) }):
		case <-time.After(time.Until(start.Add(mark)) + 300*time.Millisecond):
		}
	}
	if s.hook != nil {
		by(hookBy, s.hook.Close)
	}
	if s.usage != nil {
		by(sampleBy, func(ctx context.Context) { s.usage.finish(ctx, e.rusage) })
	}
	s.recordEnd(e)

	stored := make(chan bool, 1)
	by(storedBy, func(ctx context.Context) { stored <- s.rec.Close(ctx) == nil })
	close(s.stored)
	if len(stored) == 0 || !<-stored || !s.settings.Files {
		return
	}
	by(closedBy, func(ctx context.Context) {
		dir := spool.RunDir(spool.Root(), s.job.Run)
		s.debugf("recorded in %s; %d records dropped", dir, s.rec.Dropped())
		if s.opts.Summary != nil {
			write(s.opts.Summary(dir))
		}
		if s.pushed != nil {
			select {
			case <-s.pushed:
			case <-ctx.Done():
			}
		}
	})
}

func inBackground(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		guard(work)
	}()
	return done
}
