// Package node watches the jobs on this node from outside. It finds them by
// their cgroups or their processes, and samples each as a wrapper would, except
// for what a wrapper there already samples.
package node

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/internal/sample"
	"github.com/jobgpumonitor/jgm/schema"
)

// DefaultInterval is how often a site samples.
const DefaultInterval = 15 * time.Second

// Options configure a Watcher. The zero value samples every job for a site,
// and writes no files.
type Options struct {
	// Monitor says that a user watches. A site's watcher on the
	// same node then stands back, as both do for a wrapper.
	Monitor bool
	// Jobs, if set, is called at each Sample for the ids or native ids of the
	// only jobs to watch.
	Jobs func() []string
	// Node is the scheduler's name for this node. It is needed only where
	// several nodes share a kernel.
	Node string
	// Cluster replaces the name that the jobs have for their cluster.
	Cluster string
	// Interval is the time between samples; DefaultInterval if zero.
	Interval time.Duration

	// SiteDir, if set, gets a folder of run directories for each user, which
	// only that user may read.
	SiteDir string
	// Warn, if set, is told of problems, from any goroutine and not again and again.
	Warn func(error)
}

// Reading is one sample of one job.
type Reading struct {
	record.Identity
	// Snapshot has all figures, also those that a wrapper records.
	Snapshot sample.Snapshot
	// Metrics has only what no one else records, and so may have no points.
	Metrics pmetric.Metrics
}

// Watcher samples the jobs on this node. It is not safe for concurrent use.
type Watcher struct {
	opts      Options
	finder    *finder
	machine   gpu.Machine
	reader    *gpu.Reader
	cards     []gpu.Card
	gpuErr    string
	numbering numbering
	watched   map[*job]*watched
	closing   sync.WaitGroup

	making    chan error // a folder that has not been made yet
	dirWarned time.Time
}

type watched struct {
	run      schema.RunID
	recorder *record.Recorder
	sampler  *sample.Sampler
	view     chan sample.View
}

// New returns a watcher. It reads nothing before the first Sample.
func New(opts Options) *Watcher { return newWatcher(host.System, opts) }

func newWatcher(root host.Root, opts Options) *Watcher {
	opts.Interval = cmp.Or(opts.Interval, DefaultInterval)
	if opts.Warn == nil {
		opts.Warn = func(error) {}
	}
	machine := gpu.Here(os.Environ())
	return &Watcher{opts: opts, finder: newFinder(root, opts, machine.Present), machine: machine, watched: map[*job]*watched{}}
}

// Run samples at once and then at each interval, and hands each round to use,
// also one without jobs. It closes the watcher when ctx ends.
func (w *Watcher) Run(ctx context.Context, use func([]Reading)) {
	defer w.Close()
	ticker := time.NewTicker(w.opts.Interval)
	defer ticker.Stop()
	for {
		if readings := w.Sample(ctx); ctx.Err() == nil {
			use(readings)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// Sample returns a reading of each job that runs here now, ordered by run. The
// watcher's own processes count for no job, and keep none alive.
func (w *Watcher) Sample(ctx context.Context) []Reading {
	jobs := w.finder.scan(ctx)
	for j, old := range w.watched {
		if !slices.Contains(jobs, j) || old.run != j.placement.RunID() { // it has ended, or its name was a guess
			delete(w.watched, j)
			w.retire(old)
		}
	}
	w.readCards(ctx, len(jobs) > 0)
	w.numbering.learn(jobs, w.cards)
	var readings []Reading
	for _, j := range jobs {
		if w.watched[j] == nil {
			w.watched[j] = w.watch(j)
		}
		if reading, ok := w.sample(ctx, j, w.watched[j]); ok {
			readings = append(readings, reading)
		}
	}
	slices.SortFunc(readings, func(a, b Reading) int {
		return cmp.Or(cmp.Compare(a.Run.String(), b.Run.String()), cmp.Compare(a.Host, b.Host))
	})
	return readings
}

// readCards reads all cards once for all jobs. An idle node is left alone, as
// an admin cannot reset a card that NVML has open.
func (w *Watcher) readCards(ctx context.Context, needed bool) {
	w.cards = nil
	if w.reader != nil && !needed {
		w.reader.Close()
		w.reader = nil
	}
	if !needed || w.reader == nil && !w.machine.Present() {
		return
	}
	if w.reader == nil {
		w.reader = w.machine.NewReader(w.opts.Interval)
	}
	limited, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	var err error
	if w.cards, err = w.reader.Read(limited, gpu.Query{Patience: 2 * time.Second}); err == nil {
		w.gpuErr = ""
	} else if limited.Err() == nil && err.Error() != w.gpuErr {
		w.gpuErr = err.Error()
		w.opts.Warn(err)
	}
}

func (w *Watcher) watch(j *job) *watched {
	hostname, _ := os.Hostname()
	who := record.Identity{
		Run: j.placement.RunID(), Name: cmp.Or(j.placement.Name, j.placement.ID), User: host.UserName(j.uid),
		Host: cmp.Or(w.opts.Node, hostname), Scheduler: j.placement.Scheduler,
	}
	who.Run.Cluster = cmp.Or(w.opts.Cluster, who.Run.Cluster)
	dir := ""
	if w.opts.SiteDir != "" {
		dir = w.userDir(j.uid, who.User)
	}
	role := sample.Site
	if w.opts.Monitor {
		role = sample.Monitor
	}
	recorder := record.Open(record.Options{Identity: who, Root: dir, NoFiles: dir == "", Warn: w.opts.Warn})
	// A monitor may be told of a job long after it began.
	unseen := j.new && (j.scans <= 3 || w.opts.Jobs == nil)
	view := make(chan sample.View, 1)
	return &watched{j.placement.RunID(), recorder, sample.New(recorder.Meter(), sample.Target{
		Run: who.Run, Job: j.placement, Interval: w.opts.Interval,
		Outside: &sample.Outside{Role: role, UID: j.uid, Group: j.group, New: unseen, Look: func() sample.View { return <-view }},
	}), view}
}

func (w *Watcher) sample(ctx context.Context, j *job, it *watched) (Reading, bool) {
	select {
	case <-it.view: // the last reading never began
	default:
	}
	it.view <- sample.View{PIDs: j.pids, Cards: w.cards, Allocated: w.numbering.allocated(j, w.cards)}
	// One job whose processes are stuck in the kernel must not hold up the others.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	snap := it.sampler.Sample(ctx)
	it.recorder.Collect()
	return Reading{it.recorder.Identity(), snap, it.recorder.Collected()}, !snap.Time.IsZero()
}

func (w *Watcher) retire(it *watched) {
	it.sampler.Close()
	w.closing.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = it.recorder.Close(ctx) // it warns by itself
	})
}

// Close stops sampling, and waits at most 5 s for the files.
func (w *Watcher) Close() {
	for it := range maps.Values(w.watched) {
		w.retire(it)
	}
	clear(w.watched)
	w.readCards(context.Background(), false)
	w.finder.stop()
	w.closing.Wait()
}
