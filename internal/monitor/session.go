package monitor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/internal/remote"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	dialTime = time.Minute
	// Each new attempt by srun is one more step in the job's accounting, so the
	// pauses between them double.
	firstRetry = 5 * time.Second
	lastRetry  = 10 * time.Minute
)

// target is one job on one node.
type target struct {
	post
	run  schema.RunID
	name string
	// pause, if set, is why the job's nodes will not answer just now.
	pause error
}

func pauseOf(job *sched.Job) error {
	switch {
	case job.Suspended:
		return errSuspended // a step is stopped with its job, and none can start
	case job.NativeState == "CONFIGURING", job.NativeState == "POWER_UP_NODE":
		return errStarting
	case job.NativeState == "COMPLETING", job.NativeState == "STAGE_OUT":
		return errLeft // a site's epilog can take minutes
	}
	return nil
}

// sessionKey names a connection: by ssh one for each node, else one for each
// job and node.
type sessionKey struct {
	via Via
	post
}

// session keeps one connection alive and stores what comes through it.
type session struct {
	*Monitor
	key     sessionKey
	stop    context.CancelFunc
	changed chan struct{}
	writers map[schema.RunID]*spool.Writer

	mu      sync.Mutex
	targets []target
}

func (m *Monitor) startSession(ctx context.Context, key sessionKey, targets []target) *session {
	ctx, stop := context.WithCancel(ctx)
	s := &session{Monitor: m, key: key, stop: stop, changed: make(chan struct{}, 1), writers: map[schema.RunID]*spool.Writer{}, targets: targets}
	m.running.Go(func() { s.keepUp(ctx) })
	return s
}

func (s *session) want(targets []target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(targets, s.targets) {
		s.targets = targets
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

func (s *session) wanted() []target {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.targets
}

func (s *session) keepUp(ctx context.Context) {
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		for !slices.ContainsFunc(s.wanted(), func(t target) bool { return t.pause == nil }) {
			select {
			case <-ctx.Done():
				return
			case <-s.changed:
			}
		}
		began := time.Now()
		err := s.converse(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > 2*dialTime {
			wait = firstRetry
		}
		retry := time.After(wait)
		if errors.Is(err, errCrowded) {
			retry = nil // coming back would take the memory again
		}
		s.board.lose(s.wanted(), err)
		select {
		case <-ctx.Done():
			return
		case <-retry:
		case <-s.changed:
		}
	}
}

func (s *session) dial(ctx context.Context) (*remote.Conn, error) {
	select {
	case s.dialing <- struct{}{}:
		defer func() { <-s.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, dialTime, errors.New("no answer in "+dialTime.String()))
	defer cancel()
	return remote.Dial(ctx, s.key.via.route(s.key.post, sched.MonitorStep), Service)
}

// converse lasts as long as one connection, and always returns why it ended.
func (s *session) converse(ctx context.Context) error {
	conn, err := s.dial(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var sending sync.WaitGroup
	defer sending.Wait()
	defer conn.Close()
	defer cancel()
	sending.Go(func() {
		defer conn.Hangup()
		for conn.Send(s.watchList()) == nil {
			select {
			case <-ctx.Done():
				return
			case <-s.changed:
			}
		}
	})
	for {
		var r report
		switch err := conn.Receive(&r); {
		case errors.Is(err, io.EOF):
			return errLeft
		case err != nil:
			return err
		case r.Crowded:
			return errCrowded
		case r.Warning != "":
			s.board.setProblem(s.key.node, s.key.node+": "+r.Warning)
		default:
			s.take(r.Samples)
		}
	}
}

func (s *session) watchList() watchList {
	list := watchList{Node: s.key.node, Interval: s.opts.Interval}
	for _, t := range s.wanted() {
		list.Jobs = append(list.Jobs, t.native)
	}
	return list
}

// take shows and stores a round of samples.
func (s *session) take(samples []jobSample) {
	targets := s.wanted()
	maps.DeleteFunc(s.writers, func(run schema.RunID, _ *spool.Writer) bool {
		return !slices.ContainsFunc(targets, func(t target) bool { return t.run == run })
	})
	for _, t := range targets {
		i := slices.IndexFunc(samples, func(got jobSample) bool { return got.Job == t.run.Job || got.Job == t.native })
		if i < 0 {
			s.board.lose([]target{t}, errAbsent)
			continue
		}
		s.board.update(t, samples[i].Snapshot)
		if samples[i].Metrics != nil {
			problem := ""
			if err := s.store(t, samples[i].Metrics); err != nil {
				problem = fmt.Sprintf("samples are being lost: %v", err)
			}
			s.board.setProblem("storage", problem)
		}
		samples = slices.Delete(samples, i, i+1)
	}
}

// store appends a sample to its run. The caller writes, not the node, so the
// job is charged no page cache and the node need not see the directory.
func (s *session) store(t target, line []byte) error {
	metrics, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(line)
	if err != nil || metrics.ResourceMetrics().Len() != 1 {
		return fmt.Errorf("%s sent something that is no sample", t.node)
	}
	// Where none of a job's own processes runs, the node knows neither its name
	// nor its place in an array. The scheduler does.
	resource := metrics.ResourceMetrics().At(0).Resource().Attributes()
	schema.Run.Put(resource, t.run.String())
	schema.Cluster.Put(resource, t.run.Cluster)
	schema.JobID.Put(resource, t.run.Job)
	schema.ServiceName.Put(resource, t.name)
	if line, err = new(pmetric.JSONMarshaler).MarshalMetrics(metrics); err != nil {
		return err
	}
	id := schema.Escape(schema.Writer.Text(resource))
	if id == "" || len(line) >= schema.MaxLineBytes || !utf8.Valid(line) {
		return fmt.Errorf("%s sent a sample that names no writer, is not UTF-8 or is over %d KiB", t.node, schema.MaxLineBytes>>10)
	}
	if w := s.writers[t.run]; w == nil || w.ID != id {
		s.writers[t.run] = &spool.Writer{Root: s.opts.Root, Run: t.run, ID: id}
	}
	return s.writers[t.run].Append(spool.Metrics, append(line, '\n'))
}
