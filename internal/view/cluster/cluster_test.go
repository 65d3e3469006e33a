package cluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// site is a scheduler with fixed answers.
type site struct {
	sched.Scheduler
	name         string
	queue        sched.Listing
	ended        []sched.Job
	nodes        []sched.Node
	reservations []sched.Reservation
	lacks        error // of accounting and reservations
}

func (s *site) Name() string                          { return s.name }
func (*site) Cluster(context.Context) (string, error) { return "lab", nil }

func (s *site) Queue(_ context.Context, f sched.Filter) (sched.Listing, error) {
	list := s.queue
	list.Jobs = append([]sched.Job{}, list.Jobs...)
	return list.Keep(f), nil
}

func (s *site) Accounting(context.Context, sched.Filter, time.Time) (sched.Listing, error) {
	return sched.Listing{Jobs: s.ended}, s.lacks
}

func (s *site) Nodes(context.Context) ([]sched.Node, error) { return s.nodes, nil }

func (*site) Partitions(context.Context) ([]sched.Partition, error) {
	return []sched.Partition{{Name: "gpu", Up: true}, {Name: "cpu", Up: true}, {Name: "old"}}, nil
}

func (s *site) Reservations(context.Context) ([]sched.Reservation, error) {
	return s.reservations, s.lacks
}

func node(name, partition string, cpusUsed int, resources ...sched.Resource) sched.Node {
	n := sched.Node{
		Name: name, Partitions: []string{partition}, CPUs: 32, CPUsUsed: cpusUsed, Memory: 256 << 30, MemoryUsed: int64(cpusUsed) << 32, Resources: resources,
	}
	n.State = n.StateByUse()
	return n
}

func a100(used int64) sched.Resource {
	return sched.Resource{Kind: sched.GPU, Model: "a100", Total: 4, Used: used}
}

func job(id, user, name, state string, gpus int) sched.Job {
	j := sched.Job{
		Cluster: "lab", ID: id, User: user, Name: name, State: state, TimeLimit: 4 * time.Hour,
		Allocation: sched.Allocation{
			Partition: "gpu", Account: "vision", QoS: "normal", Nodes: 1, Tasks: 1, CPUs: 8, GPUs: gpus, Memory: 32 << 30, Billing: float64(8 + 10*gpus),
		},
	}
	if state != schema.StatePending {
		j.Start, j.NodeList = noon.Add(-2*time.Hour), "g1"
	}
	return j
}

func example() *site {
	sweep, done := job("", "alice", "sweep", schema.StatePending, 1), job("9", "bob", "eval", schema.StateEnded, 1)
	sweep.SetTask("11", "1-10")
	sweep.NativeReason, sweep.ExpectedStart = "Priority", noon.Add(time.Hour)
	done.Outcome, done.End = schema.OutcomeOutOfMemory, noon.Add(-time.Hour)
	done.Usage = sched.Usage{CPUSeconds: new(4 * 3600.0), MemoryPeak: new(int64(31 << 30)), GPUPeak: new(0.4), Partial: true}
	s := &site{
		name:  "slurm",
		queue: sched.Listing{Jobs: []sched.Job{sweep, job("10", "alice", "train", schema.StateRunning, 2)}},
		ended: []sched.Job{done},
		nodes: []sched.Node{
			node("g10", "gpu", 0, a100(0)), node("g1", "gpu", 8, a100(2)), node("g2", "gpu", 32, a100(1)), node("g3", "gpu", 0, a100(0)),
			node("m1", "gpu", 4, sched.Resource{Kind: "fpga", Total: 2, Drained: 1}, sched.Resource{Kind: sched.MIG, Model: "1g.5gb", Total: 7, Used: 3}),
			node("c1", "cpu", 0), node("o1", "old", 0),
		},
		reservations: []sched.Reservation{
			{Name: "works", Start: noon.Add(3 * time.Hour), End: noon.Add(9 * time.Hour), NodeList: "g[1-3,10],m1", Nodes: 5, Users: []string{"root"}, Flags: []string{"maint"}},
			{Name: "course", Start: noon.Add(-time.Hour), End: noon.Add(time.Hour), NodeList: "c1", Nodes: 1, Accounts: []string{"teaching"}},
			{Name: "over", Start: noon.Add(-2 * time.Hour), End: noon},
		},
	}
	s.nodes[1].Load, s.nodes[1].MemoryFree = new(7.9), new(int64(200<<30))
	s.nodes[2].Memory -= 3 << 20
	s.nodes[3].Flags, s.nodes[3].Reason = []string{schema.NodeDrain}, "Xid 79"
	return s
}

// drawer takes what a Load function returns.
func drawer[T any](t require.TestingT, screen view.Screen, write func(io.Writer, view.Screen, T) error) func(T, error) string {
	return func(v T, err error) string {
		require.NoError(t, err)
		var out strings.Builder
		require.NoError(t, write(&out, screen, v))
		return out.String()
	}
}

func drawAll(t require.TestingT, s *site, screen view.Screen) map[string]string {
	ctx := context.Background()
	means := func(context.Context, int) map[string]float64 { return map[string]float64{"lab/10/0": 0.87} }
	return map[string]string{
		"jobs":         drawer(t, screen, WriteJobs)(LoadJobs(ctx, s, JobsQuery{Since: noon.AddDate(0, 0, -1), Me: "alice", GPUMeans: means}, noon)),
		"cluster":      drawer(t, screen, WriteGroups)(LoadGroups(ctx, s, noon)),
		"nodes":        drawer(t, screen, WriteNodes)(LoadNodes(ctx, s, false, noon)),
		"reservations": drawer(t, screen, WriteReservations)(LoadReservations(ctx, s, "alice", noon)),
	}
}

func TestViews(t *testing.T) {
	for name, got := range drawAll(t, example(), view.Screen{}) {
		file := "testdata/" + name + ".txt"
		if *update {
			require.NoError(t, os.WriteFile(file, []byte(got), 0o644))
		}
		want, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, string(want), got)
	}
}

func TestViewsFitAndKeepUsersTextHarmless(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, width := example(), rapid.IntRange(20, 200).Draw(t, "width")
		text := schedtest.Names().Draw(t, "text") + "\x1b[2J"
		s.queue.Jobs[0].Name, s.queue.Jobs[1].User, s.nodes[0].Reason, s.reservations[0].Name = text, text, text, text
		for name, out := range drawAll(t, s, view.Screen{Width: width}) {
			require.NotRegexp(t, `[\x00-\x09\x0b-\x1f]`, out, name)
			for line := range strings.SplitSeq(out, "\n") {
				require.LessOrEqual(t, view.Width(line), width, line)
			}
		}
	})
}

func TestViewsSayWhatTheyLack(t *testing.T) {
	s := example()
	s.name, s.ended, s.reservations, s.lacks = "lsf", nil, nil, sched.Unsupported("not here")
	s.queue.Private, s.queue.Unreadable = true, 2
	out := drawAll(t, s, view.Screen{})
	for _, note := range []string{"Most ended jobs are missing: not here.", "(PrivateData)", "2 records", "LSF does not report"} {
		assert.Contains(t, out["jobs"], note)
	}
	assert.Contains(t, out["cluster"], "CPUs are job slots")
	assert.Equal(t, "No reservations to show.\n\nnot here.\n", out["reservations"])

	s.lacks = errors.New("connection refused")
	_, err := LoadReservations(t.Context(), s, "alice", noon)
	assert.ErrorIs(t, err, s.lacks)
}

func TestNodesWithGPUs(t *testing.T) {
	v, err := LoadNodes(t.Context(), example(), true, noon)
	require.NoError(t, err)
	var names []string
	for _, n := range v.Nodes {
		names = append(names, n.Name)
	}
	assert.Equal(t, []string{"g1", "g2", "g3", "g10", "m1"}, names)
}

func TestWhatAReservationBlocks(t *testing.T) {
	at := func(hours float64, nodes string) sched.Reservation {
		return sched.Reservation{Name: nodes, Start: noon.Add(time.Duration(hours * float64(time.Hour))), NodeList: nodes}
	}
	type list = []sched.Reservation
	for name, c := range map[string]struct {
		reservations list
		change       func(*sched.Job)
		want         string
	}{
		"it ends just in time":     {list{at(4, "g[1-2,10]")}, nil, ""},
		"another node is clear":    {list{at(1, "g[1-2]")}, nil, ""},
		"a drained node is no use": {list{at(1, "g[1-2,10]")}, nil, "g[1-2,10] 55m0s"},
		"the last node to go":      {list{at(1, "g[1-2]"), at(3, "g10")}, nil, "g10 2h55m0s"},
		"it needs two nodes":       {list{at(1, "g[1-2]")}, func(j *sched.Job) { j.Nodes = 2 }, "g[1-2] 55m0s"},
		"it insists on a node":     {list{at(2, "g1")}, func(j *sched.Job) { j.Required = "g1" }, "g1 1h55m0s"},
		"it has no limit":          {list{at(99, "g[1-2,10]")}, func(j *sched.Job) { j.TimeLimit = 0 }, "g[1-2,10] 98h55m0s"},
		"it has begun":             {list{at(-1, "g[1-2,10]")}, nil, "g[1-2,10] 0s"},
		"it runs in it":            {list{at(1, "g[1-2,10]")}, func(j *sched.Job) { j.Reservation = "mine" }, ""},
		"it could never run":       {list{at(1, "g[1-2,10]")}, func(j *sched.Job) { j.GPUs = 99 }, ""},
		"another partition":        {list{at(1, "g[1-2,10]")}, func(j *sched.Job) { j.Partition, j.GPUs = "cpu", 0 }, ""},
	} {
		s := example()
		s.nodes, s.reservations = slices.Delete(s.nodes, 4, 5), c.reservations
		if c.change != nil {
			c.change(&s.queue.Jobs[0])
		}
		v, err := LoadReservations(t.Context(), s, "alice", noon)
		require.NoError(t, err)
		got := ""
		for _, r := range v.Reservations {
			for _, b := range r.Blocks {
				got += fmt.Sprint(r.Name, " ", time.Duration(b.Fits)*time.Second)
			}
		}
		assert.Equal(t, c.want, got, name)
	}
}
