// Package follow reads run directories as they grow and hands each line to a
// sink at least once. A cursor is stored only after the sink has accepted what
// lies before it. Each directory has goroutines of its own, so one that hangs
// or floods holds up no other.
package follow

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/schema"
)

// Sink takes telemetry and owns it from then on. After an error the same
// telemetry is offered again, unless the error wraps ErrRefused.
type Sink interface {
	ConsumeLogs(context.Context, plog.Logs) error
	ConsumeMetrics(context.Context, pmetric.Metrics) error
	ConsumeTraces(context.Context, ptrace.Traces) error
}

// ErrRefused tells that the sink objects to what a batch holds, or to its
// size. The batch is then halved until the lines at fault are found, and only
// those are dropped.
var ErrRefused = errors.New("refused")

// Run is a run's directory.
type Run struct {
	// Dir is the directory that holds runs/.
	Dir string
	ID  schema.RunID
	// Owner is the user who owns the run's directory, if Config.UserName is set.
	Owner string
}

// Observer is shown a run's files from their start, whatever the sink has had
// of them before. Its methods are called one at a time, and must neither keep
// nor change what they are given.
type Observer interface {
	AddLogs(plog.Logs)
	AddMetrics(pmetric.Metrics)
	AddTraces(ptrace.Traces)
	// Progress follows each look at the run. All that was written before
	// caughtUp has been shown; it is the zero time while there is a backlog.
	// The run is followed for as long as the answer is true.
	Progress(caughtUp time.Time) (keep bool)
	// Urgent asks for a look at every file now, however quiet. It must be cheap.
	Urgent() bool
	// Close tells that the run is no longer followed.
	Close()
}

// Shard is one of several followers that split the runs between them.
type Shard struct {
	Index int `mapstructure:"index"`
	Count int `mapstructure:"count"`
}

// Has reports whether the run falls to this shard.
func (s Shard) Has(id schema.RunID) bool {
	if s.Count <= 1 {
		return true
	}
	// The high bits, since the low bits of FNV follow the last digits of a job id.
	return int((hash(id.String())*0x9e3779b97f4a7c15>>32)%uint64(s.Count)) == s.Index
}

func hash(s string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(s))
	return h.Sum64()
}

// Defaults of Config.
const (
	DefaultPoll  = 2 * time.Second
	DefaultSweep = 6 * time.Hour
)

// Config says what to follow and where it goes. Dirs and Store are required.
type Config struct {
	// Dirs are directories that hold runs/. With Globs they may have wildcards,
	// and a link that one of those matches is not followed.
	Dirs  []string
	Globs bool
	// Only limits the follower to one run.
	Only *schema.RunID
	// LogsOnly passes over the files of metrics and spans.
	LogsOnly bool
	// Shard limits what goes to the sink. With Observe set, the other shards'
	// runs are still read for their observers, at a slow pace.
	Shard Shard
	Store Store
	// Sink may be nil, to observe only. It gets one call at a time.
	Sink Sink
	// Observe, if set, is called for each run that is live or has unread lines.
	Observe func(Run) Observer
	// Claim, if set, is called when a run has unread lines. If it agrees, the
	// run's cursors are loaded afresh, and release is called once they are
	// stored. If not, the run is left alone until a later poll.
	Claim func(Run) (release func(), ok bool)
	// UserName, if set, names the owner of a file, who then replaces whatever
	// user.name its lines give.
	UserName func(uid uint32) string
	// Warn, if set, is told of trouble that the follower works around.
	Warn func(error)

	// Poll is the time between looks at a live run. Quiet runs get fewer.
	Poll time.Duration
	// Sweep is the time between checks of every run, finished or not.
	Sweep time.Duration
	// BatchBytes is about how much text a batch holds: 1 MiB unless set.
	BatchBytes int
	// Readers is how many runs of one directory are read at once: 16 unless set.
	Readers int
}

// Stats counts what a follower has done and holds.
type Stats struct {
	// Directories, Runs and Files are followed now.
	Directories, Runs, Files int64
	// Backlog is the bytes known to be unread.
	Backlog int64
	// Lag is how long the directory that is furthest behind has not been read to its end.
	Lag time.Duration
	// Lines and Bytes were read, BadLines skipped, and RefusedLines dropped as the sink would not have them.
	Lines, Bytes, BadLines, RefusedLines int64
	// Holes are runs of NUL bytes that were met, and Rewinds are files that were cut short or replaced.
	Holes, Rewinds int64
	// Calls counts calls to the file system.
	Calls int64
}

type counters struct {
	runs, files, backlog, lines, bytes, bad, refused, holes, rewinds atomic.Int64
}

// Follower follows directories. It is good for one call of Run or Once.
type Follower struct {
	cfg     Config
	fs      disk
	count   counters
	courier *courier
	// bulk limits how many readers hold a large batch. The others go on with
	// small ones, so none waits for a reader that hangs.
	bulk chan struct{}
	// extra limits the readers beyond each directory's first, as each holds a batch.
	extra chan struct{}

	mu      sync.Mutex
	dirs    map[string]*directory
	globbed int // patterns that have been looked at
}

// New returns a follower that has not started.
func New(cfg Config) *Follower {
	cfg.Poll = cmp.Or(cfg.Poll, DefaultPoll)
	cfg.Sweep = cmp.Or(cfg.Sweep, DefaultSweep)
	cfg.BatchBytes = cmp.Or(cfg.BatchBytes, 1<<20)
	cfg.Readers = cmp.Or(cfg.Readers, 16)
	if cfg.Warn == nil {
		cfg.Warn = func(error) {}
	}
	f := &Follower{cfg: cfg, bulk: make(chan struct{}, 3), extra: make(chan struct{}, 2*cfg.Readers), dirs: map[string]*directory{}}
	f.courier = &courier{f: f, parcels: make(chan *parcel)}
	return f
}

// Run follows until ctx ends. It does not wait for a reader that hangs in the
// file system, and nothing reaches the sink or the store after it returns.
func (f *Follower) Run(ctx context.Context) {
	for _, pattern := range f.cfg.Dirs {
		go func() {
			for first := true; ; first = false {
				for _, d := range f.expand(pattern, first) {
					go d.follow(ctx)
				}
				if !f.sleep(ctx, f.cfg.Poll) {
					return
				}
			}
		}()
	}
	f.courier.run(ctx)
}

// Once reads every run to its end, retrying until ctx ends. left tells that
// lines remain; err is then why, unless it is only that Claim said no. A line
// without an end is not counted.
func (f *Follower) Once(ctx context.Context) (left bool, err error) {
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	var dirs []*directory
	finished := make(chan struct{})
	go func() {
		defer cancel()
		defer close(finished)
		for _, pattern := range f.cfg.Dirs {
			dirs = append(dirs, f.expand(pattern, true)...)
		}
		var wg sync.WaitGroup
		for _, d := range dirs {
			wg.Go(func() { d.drain(inner) })
		}
		wg.Wait()
	}()
	f.courier.run(inner)
	if ctx.Err() != nil {
		return true, cmp.Or(f.courier.failure, ctx.Err())
	}
	<-finished
	for _, d := range dirs {
		left = left || d.declined.Load()
		err = errors.Join(err, d.failure)
	}
	return left || err != nil, err
}

// Listed returns a time such that every run that the user had begun by then
// has been found, and given to Observe. The user "" stands for anyone.
func (f *Follower) Listed(user string) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.globbed < len(f.cfg.Dirs) {
		return time.Time{}
	}
	listed := time.Now()
	for _, d := range f.dirs {
		if user == "" || len(f.dirs) == 1 || d.users[user] {
			listed = earlier(listed, d.listed)
		}
	}
	return listed
}

// Stats may be called at any time.
func (f *Follower) Stats() Stats {
	c := &f.count
	s := Stats{
		Runs: c.runs.Load(), Files: c.files.Load(), Backlog: c.backlog.Load(),
		Lines: c.lines.Load(), Bytes: c.bytes.Load(), BadLines: c.bad.Load(), RefusedLines: c.refused.Load(),
		Holes: c.holes.Load(), Rewinds: c.rewinds.Load(), Calls: f.fs.calls.Load(),
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	s.Directories = int64(len(f.dirs))
	for _, d := range f.dirs {
		if !d.busySince.IsZero() {
			s.Lag = max(s.Lag, time.Since(d.busySince))
		}
	}
	return s
}

// sleep waits about d, ending on a multiple of the poll interval so that all
// directories wake together and share a batch.
func (f *Follower) sleep(ctx context.Context, d time.Duration) bool {
	return pause(ctx, time.Until(time.Now().Add(d).Truncate(f.cfg.Poll)))
}

func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return ctx.Err() == nil
	}
}
