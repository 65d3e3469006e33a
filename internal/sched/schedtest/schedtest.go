// Package schedtest stands in for schedulers' commands, and holds the checks
// that every scheduler has to pass.
package schedtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
)

// Outputs answers each command by the longest key that its command line begins
// with. A text that begins with "!" is what the command says as it fails.
type Outputs map[string]string

// Run is a sched.Runner.
func (o Outputs) Run(_ context.Context, c sched.Command) (string, error) {
	line := strings.Join(append([]string{c.Name}, c.Args...), " ")
	for end := len(line); end >= 0; end-- {
		out, found := o[line[:end]]
		if said, fails := strings.CutPrefix(out, "!"); fails {
			return "", &sched.ExitError{Name: c.Name, Status: 1, Stderr: said}
		} else if found {
			return out, nil
		}
	}
	return "", fmt.Errorf("%s: %w", line, exec.ErrNotFound)
}

// Public returns one of the public samples, and skips the test without them.
func Public(t testing.TB, name string) string { return read(t, build.Samples(t, name)) }

// Lab returns a file of test/samples.
func Lab(t testing.TB, name string) string {
	return read(t, filepath.Join(build.Root(t), "test/samples", name))
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// Env reads lines of NAME=value. A later line wins.
func Env(lines ...string) sched.Env {
	env := map[string]string{}
	for line := range strings.Lines(strings.Join(lines, "\n")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		env[name] = value
	}
	return func(name string) string { return env[name] }
}

// Local reads a time such as 2026-12-25T16:00:00 in the local zone, as schedulers mean it.
func Local(text string) time.Time {
	t, err := time.ParseInLocation("2006-01-02T15:04:05", text, time.Local)
	if err != nil {
		panic(err)
	}
	return t
}

// Queue returns the scheduler's queue, all of which must be readable.
func Queue(t require.TestingT, s sched.Scheduler) []sched.Job {
	list, err := s.Queue(context.Background(), sched.Filter{})
	require.NoError(t, err)
	require.Zero(t, list.Unreadable)
	return list.Jobs
}

// Summaries returns a sentence for each job.
func Summaries(jobs []sched.Job) []string {
	var sentences []string
	for i := range jobs {
		sentences = append(sentences, jobs[i].Summary())
	}
	return sentences
}

// Names generates what users call their jobs, and worse.
func Names() *rapid.Generator[string] {
	piece := rapid.OneOf(rapid.StringN(1, 4, -1), rapid.SampledFrom([]string{
		"|", "\n", "\r\n", "\t", "\x1f", "\xff", `"`, `\`, "'", ",", ":", " = ", "}", "<", "&", "%j", "12", "模型",
	}))
	return rapid.Map(rapid.SliceOfN(piece, 1, 8), func(pieces []string) string { return strings.Join(pieces, "") })
}

// Sound asks the scheduler everything, and checks what must hold of any answer
// that is no error, whatever the commands printed.
func Sound(t require.TestingT, s sched.Scheduler) {
	ctx := context.Background()
	list, _ := s.Queue(ctx, sched.Filter{})
	ended, _ := s.Accounting(ctx, sched.Filter{}, time.Time{})
	one, _ := s.Job(ctx, "1")
	for _, j := range sched.Merge(list.Jobs, append(ended.Jobs, one...)) {
		require.NotEmpty(t, j.ID)
		require.Contains(t, []string{schema.StatePending, schema.StateRunning, schema.StateEnded}, j.State)
		require.Equal(t, j.State == schema.StateEnded, j.Outcome != "", "%+v", j)
		require.True(t, utf8.ValidString(j.Name), "%q", j.Name)
		require.True(t, j.Stdout == "" || path.IsAbs(j.Stdout), "%q", j.Stdout)
		require.GreaterOrEqual(t, j.TimeLimit, time.Duration(0))
		require.Positive(t, j.Count())
	}
	nodes, _ := s.Nodes(ctx)
	partitions, _ := s.Partitions(ctx)
	reservations, _ := s.Reservations(ctx)
	var c sched.Capacity
	for i := range nodes {
		require.NotEmpty(t, nodes[i].Name)
		c.Add(&nodes[i], true)
	}
	require.LessOrEqual(t, c.CPUs.Used+c.CPUs.Free, c.CPUs.Total)
	for _, r := range c.Resources {
		require.LessOrEqual(t, r.Used+r.Free, r.Total)
	}
	(&sched.Snapshot{Jobs: list.Jobs, Nodes: nodes, Partitions: partitions, Reservations: reservations}).Metrics()
}

// Damaged generates an output that is cut short, or has a stretch replaced.
func Damaged(outputs ...string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		out := rapid.SampledFrom(outputs).Draw(t, "output")
		// The generator prefers small numbers; the product spreads them over the text.
		from := rapid.IntRange(0, 1<<20).Draw(t, "from") * 7919 % len(out)
		to := rapid.SampledFrom([]int{from, from + 1, from + 20, len(out)}).Draw(t, "to")
		return out[:from] + Names().Draw(t, "rubbish") + out[min(to, len(out)):]
	})
}

// RefusesRubbish checks that no answer is made of what is none. An empty list
// would say that every job has ended. The outputs in working stay as they are.
func RefusesRubbish(t *testing.T, open func(sched.Runner) sched.Scheduler, working Outputs) {
	for _, rubbish := range []string{"<html>502 Bad Gateway</html>\n", "\x00\xff\x00", `{"a": [1, 2`, `{"error": "try later"}`, "!Connection refused"} {
		working[""] = rubbish
		s := open(working.Run)
		_, err := s.Queue(t.Context(), sched.Filter{})
		require.Error(t, err, "queue from %q", rubbish)
		_, err = s.Accounting(t.Context(), sched.Filter{}, time.Now())
		require.Error(t, err, "accounting from %q", rubbish)
		_, err = s.Nodes(t.Context())
		require.Error(t, err, "nodes from %q", rubbish)
		_, err = s.Job(t.Context(), "1")
		require.Error(t, err, "job from %q", rubbish)
		require.NotErrorIs(t, err, sched.ErrNoSuchJob, "job from %q", rubbish)
	}
}
