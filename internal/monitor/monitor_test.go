package monitor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/recorded"
	"github.com/jobgpumonitor/jgm/test/sshd"
)

// queue is a scheduler whose jobs a test sets.
type queue struct {
	sched.Scheduler

	mu   sync.Mutex
	jobs []sched.Job
	err  error
}

func (q *queue) set(err error, jobs ...sched.Job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs, q.err = jobs, err
}

func (*queue) Name() string { return "pbs" }

func (q *queue) Queue(context.Context, sched.Filter) (sched.Listing, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return sched.Listing{Jobs: slices.Clone(q.jobs)}, q.err
}

func (q *queue) Job(_ context.Context, id string) ([]sched.Job, error) {
	id, _, _ = strings.Cut(id, "+")
	return sched.Found(id, q.jobs)
}

func (*queue) Partitions(context.Context) ([]sched.Partition, error) {
	return []sched.Partition{{Name: "gpu"}, {Name: "cpu"}}, nil
}

func running(id, nodes string) sched.Job {
	return sched.Job{
		Cluster: "head", ID: id, NativeID: id + ".head", Name: "train", User: "ann", State: schema.StateRunning,
		Allocation: sched.Allocation{NodeList: nodes, Partition: "gpu"},
	}
}

// process starts one that has the variables of a PBS job.
func process(t *testing.T, job sched.Job, card nvml.Card) {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	cmd.Env = []string{"PBS_JOBID=" + job.NativeID, "CUDA_VISIBLE_DEVICES=" + card.UUID}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
}

func TestJobsOnANodeShareOneConnectionAndOutlastFailures(t *testing.T) {
	build.NVML(t)
	cards := nvml.Cards(3)
	cards[2].Utilization = 80
	network := sshd.New(t)
	host := network.Start("n1", sshd.Options{Env: append(nvml.Start(t, cards...).Env(), "PATH="+filepath.Dir(build.Jgm(t))+":/usr/bin:/bin")})
	network.Start("n2", sshd.Options{}).Down()
	t.Setenv("PATH", strings.TrimPrefix(network.Path(), "PATH="))

	// Other tests may have such jobs on this machine.
	first, late := running(fmt.Sprint(os.Getpid(), "01"), "n[1-2]"), running(fmt.Sprint(os.Getpid(), "02"), "n1")
	process(t, first, cards[2])
	process(t, late, cards[0])
	booting := first
	booting.NativeState = "CONFIGURING"
	q, root := &queue{jobs: []sched.Job{booting}}, t.TempDir()
	var told []string
	m, err := New(t.Context(), q, Options{Via: Auto, Interval: 200 * time.Millisecond, Root: root, Notify: func(s string) { told = append(told, s) }})
	require.NoError(t, err)
	ended := make(chan error, 1)
	go func() { ended <- m.Run(t.Context()) }()
	until := func(want ...string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.Regexp(c, "^"+strings.Join(want, "\n")+"$", describe(m.Status()))
		}, 2*time.Minute, 100*time.Millisecond)
	}
	until(first.ID+" n1 starting", first.ID+" n2 starting")
	require.Zero(t, host.Connections())
	q.set(nil, first)
	rows := []string{first.ID + " n1 GPU 2 at 0.8", first.ID + " n2 .*Connection.*"}
	until(rows...)

	q.set(errors.New("qstat hangs"))
	until(append(rows, "the scheduler does not answer.*qstat hangs")...)
	q.set(nil, late, first)
	until(append(rows, late.ID+" n1 GPU 0 at 0")...)
	q.set(nil)
	require.NoError(t, <-ended)

	require.Equal(t, 1, host.Connections())
	require.Equal(t, []schema.RunID{first.RunID(), late.RunID()}, m.Runs())
	require.Equal(t, 2, m.Status().Ended)
	require.Equal(t, 1, strings.Count(strings.Join(told, "\n"), " on n2: "), told)
	conform.Dir(t, root)
	require.NotEmpty(t, recorded.Metrics(t, root)["hw.gpu.utilization"])
}

func describe(s Status) string {
	var lines []string
	for _, r := range s.Rows {
		what := r.Problem
		if r.Sample != nil {
			for _, card := range r.Sample.GPUs {
				if card.Utilization != nil {
					what += fmt.Sprint("GPU ", card.Index, " at ", *card.Utilization)
				}
			}
		}
		lines = append(lines, r.JobID+" "+r.Node+" "+what)
	}
	return strings.Join(append(lines, s.Problems...), "\n")
}

func TestWhenAMonitorEnds(t *testing.T) {
	waiting := running("7", "")
	waiting.State = schema.StatePending
	q := &queue{jobs: []sched.Job{waiting}}
	run := func(opts Options, then error) error {
		opts.Via = SSH
		m, err := New(t.Context(), q, opts)
		require.NoError(t, err)
		q.set(then)
		return m.Run(t.Context())
	}
	require.NoError(t, run(Options{Selection: Selection{Jobs: []string{"7"}}}, nil), "the named job has left")
	require.NoError(t, run(Options{Duration: time.Millisecond}, nil))
	require.EqualError(t, run(Options{}, errors.New("no server")), "no server")
}
