package runs

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
)

// reader folds the files of one run, and goes on where it stopped.
type reader struct {
	id      schema.RunID
	folders []string

	mu      sync.Mutex
	fold    *story.Fold
	offsets map[string]int64
	bad     atomic.Int64
	// asked tells that the scheduler has been heard on the run, and need not be again.
	asked bool
}

// workers is how many files are read at once. Login nodes are shared.
func workers() int { return min(runtime.GOMAXPROCS(0), 8) }

func newReader(id schema.RunID, opts story.Options) *reader {
	return &reader{id: id, fold: story.New(id, opts), offsets: map[string]int64{}}
}

// read brings a run's reader up to date, but for the signals to skip.
func (s *Store) read(id schema.RunID, skip ...spool.Signal) *reader {
	s.mu.Lock()
	r := s.readers[id]
	s.mu.Unlock()
	if r == nil {
		r = newReader(id, s.Story)
	}
	s.warn(r.catchUp(s.folders(id), skip...))
	return r
}

func (s *Store) folders(id schema.RunID) []string {
	folders := make([]string, len(s.Dirs))
	for i, dir := range s.Dirs {
		folders[i] = spool.RunDir(dir, id)
	}
	return folders
}

func (s *Store) readAll(ids []schema.RunID) []*reader {
	readers := make([]*reader, len(ids))
	inParallel(len(ids), func(i int) { readers[i] = s.read(ids[i]) })
	return readers
}

// inParallel calls do for 0 to n-1.
func inParallel(n int, do func(i int)) {
	var group sync.WaitGroup
	for first := range min(workers(), n) {
		group.Go(func() {
			for i := first; i < n; i += workers() {
				do(i)
			}
		})
	}
	group.Wait()
}

// release keeps a reader while its run goes on, or is costly to read again.
func (s *Store) release(r *reader, state string) {
	const costly = 1 << 20
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == schema.StateEnded && r.size() < costly {
		delete(s.readers, r.id)
		return
	}
	if s.readers == nil {
		s.readers = map[schema.RunID]*reader{}
	}
	s.readers[r.id] = r
}

func (r *reader) size() (bytes int64) {
	for _, offset := range r.offsets {
		bytes += offset
	}
	return bytes
}

// stream is one writer's segments of one signal, in order.
type stream struct {
	signal spool.Signal
	paths  []string
}

// streams lists the files in those of the folders that have any.
func streams(folders []string) (all []stream, found []string, err error) {
	for _, dir := range folders {
		files, listErr := spool.ListFiles(dir)
		if listErr != nil && !errors.Is(listErr, fs.ErrNotExist) {
			err = errors.Join(err, listErr)
		}
		if len(files) > 0 {
			found = append(found, dir)
		}
		for i, file := range files {
			if i == 0 || file.Writer != files[i-1].Writer || file.Signal != files[i-1].Signal {
				all = append(all, stream{signal: file.Signal})
			}
			last := &all[len(all)-1]
			last.paths = append(last.paths, filepath.Join(dir, file.Name()))
		}
	}
	return all, found, err
}

func (r *reader) catchUp(folders []string, skip ...spool.Signal) error {
	all, found, err := streams(folders)
	r.folders = found
	var group errgroup.Group
	group.SetLimit(workers())
	for _, s := range all {
		if !slices.Contains(skip, s.signal) {
			group.Go(func() error { return r.readStream(s) })
		}
	}
	err = errors.Join(err, group.Wait())
	if len(all) > 0 && r.fold.Empty() {
		written, _ := stamp(all[0].paths[0])
		r.fold.Existed(time.Unix(0, written))
	}
	return err
}

func (r *reader) readStream(s stream) error {
	line := r.folding(s.signal)
	for _, path := range s.paths {
		r.mu.Lock()
		offset := r.offsets[path]
		r.mu.Unlock()
		offset, err := spool.ReadLines(path, offset, line)
		r.mu.Lock()
		r.offsets[path] = offset
		r.mu.Unlock()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// folding returns a function that folds the lines of one writer's signal.
func (r *reader) folding(signal spool.Signal) func(line []byte) {
	switch signal {
	case spool.Logs:
		return foldWith(r, new(events).parse, r.fold.AddLogs)
	case spool.Metrics:
		return foldWith(r, new(samples).parse, r.fold.AddMetrics)
	}
	return foldWith(r, parseTraces, r.fold.AddTraces)
}

func foldWith[T any](r *reader, parse func([]byte, func(T)) error, add func(T)) func(line []byte) {
	locked := func(data T) {
		r.mu.Lock()
		defer r.mu.Unlock()
		add(data)
	}
	return func(line []byte) {
		if parse(line, locked) != nil {
			r.bad.Add(1)
		}
	}
}

func parseLogs(line []byte) (plog.Logs, error) { return new(plog.JSONUnmarshaler).UnmarshalLogs(line) }

func parseTraces(line []byte, use func(ptrace.Traces)) error {
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
	if err == nil {
		use(traces)
	}
	return err
}

func (r *reader) run(now time.Time) Run {
	all := r.summaries(now)
	return Run{all[len(all)-1], r.folders, int(r.bad.Load())}
}

// summaries has one for each job that has had the run's id.
func (r *reader) summaries(now time.Time) []*story.Summary {
	all := r.fold.Summaries(now)
	last := all[len(all)-1]
	if last.Scheduler != schema.NoScheduler || last.State != schema.StateRunning {
		return all
	}
	// On its own machine there is no need to wait long for a killed wrapper.
	gone := false
	for _, c := range last.Commands {
		if c.End.IsZero() && c.PID != nil && *c.PID > 0 && isHere(c.Host) && isDead(*c.PID) {
			r.fold.Gone(c.Writer)
			gone = true
		}
	}
	if gone {
		return r.fold.Summaries(now)
	}
	return all
}

// isDead also holds for a process that nobody has waited for.
func isDead(pid int64) bool {
	_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return errors.Is(err, fs.ErrNotExist)
}

func isHere(host string) bool {
	name, _ := os.Hostname()
	return host != "" && (name == host || len(name) > len(host) && name[:len(host)+1] == host+".")
}

// folderReader reads a folder whose path may not say which run it holds.
func folderReader(dir string, opts story.Options) (*reader, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	all, _, err := streams([]string{dir})
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no run: no *.logs.jsonl or *.metrics.jsonl there", dir)
	}
	id := schema.RunID{Cluster: schema.LocalCluster, Job: filepath.Base(dir)}
	if i := slices.IndexFunc(all, func(s stream) bool { return s.signal == spool.Logs }); i >= 0 {
		if logs, err := parseLogs(firstLine(all[i].paths[0])); err == nil && logs.ResourceLogs().Len() > 0 {
			if named, err := schema.ParseRunID(schema.Run.Text(logs.ResourceLogs().At(0).Resource().Attributes())); err == nil {
				id = named
			}
		}
	}
	r := newReader(id, opts)
	return r, r.catchUp([]string{dir})
}

// firstLine returns nil when it cannot be read.
func firstLine(path string) []byte {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, spool.MaxReadLineBytes)
	for lines.Scan() {
		if line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))); len(line) > 0 {
			return line
		}
	}
	return nil
}
