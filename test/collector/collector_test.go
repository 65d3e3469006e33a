package collector

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/backends"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

func TestAStockCollectorReadsWhatAJobWrites(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Twice the same, as file_log takes files that begin alike for one.
	for range 2 {
		job := exec.Command(build.Jgm(t), "run", "--", "/bin/sh", "-c", `printf 'plain\n"quoted" \377\n'; /bin/sleep 0.3`)
		job.Env = []string{"JGM_DIR=" + dir, "HOME=" + t.TempDir()}
		require.NoError(t, job.Run())
	}
	events, spans, metrics := recorded.Events(t, dir), recorded.Spans(t, dir), recorded.Metrics(t, dir)
	require.NotEmpty(t, metrics)

	for name, reader := range map[string]func(testing.TB, string, string) *Collector{"file_log": Stock, "jgm_file": Site} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sink := otlpsink.Start(t)
			c := reader(t, dir, sink.URL).Start()
			c.Until("all has arrived", func() bool {
				return len(sink.Events(schema.EventCommandEnd)) == 2 && sink.Tally().Spans >= len(spans) && sink.Tally().Points > 0
			})
			c.Stop()
			var bodies []string
			for _, e := range sink.Events(schema.EventConsole) {
				bodies = append(bodies, e.Body().Str())
			}
			assert.ElementsMatch(t, recorded.Bodies(t, dir, schema.EventConsole), bodies)
			tally := sink.Tally()
			assert.Equal(t, len(events), tally.Events-len(sink.Events(schema.EventVerdict)))
			assert.Len(t, spans, tally.Spans)
			assert.Zero(t, tally.Lost+tally.Repeated)
		})
	}
}

func TestTwoShardsBehindAGateway(t *testing.T) {
	t.Parallel()
	dir, backend, address := t.TempDir(), otlpsink.Start(t), backends.FreeAddress(t)
	gateway := New(t, Shipped(t, "gateway.yaml"), "JGM_GATEWAY_ADDRESS="+address, "JGM_GATEWAY_TOKEN=0123", "JGM_OTLP_ENDPOINT="+backend.URL)
	gateway.Start().Until("a sender without the token is turned away", func() bool {
		resp, err := http.Post("http://"+address+"/v1/logs", "application/json", strings.NewReader("{}"))
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusUnauthorized
	})
	const runs, events = 40, 5
	for i := range runs {
		otlpsink.NewSource(filepath.Join(dir, "user"+strconv.Itoa(i%3)), strconv.Itoa(i), "w").Write(t, 1, events)
	}
	shard := func(index int) *Collector {
		c := Site(t, dir+"/*", "http://"+address)
		c.Args, c.Env = append(c.Args, "--config", Shipped(t, "vendor.yaml")), append(c.Env, "JGM_OTLP_TOKEN=0123")
		return c.Quick().Set("shard::count=2", "shard::index="+strconv.Itoa(index)).Start()
	}

	// The backend's refusal of the gateway must reach the shard, which has the data.
	backend.Set(otlpsink.Reply{Status: http.StatusUnauthorized})
	second := shard(1)
	second.Until("the backend is asked", func() bool { return len(backend.Requests()) > 0 })
	backend.Set(otlpsink.Reply{})
	second.Until("its share is sent", func() bool {
		lines := second.Metric("lines")
		return lines > 0 && second.Metric("lag") == 0 && backend.Tally().Unique == int(lines)*events
	})
	assert.Less(t, len(backend.Tally().Writers), runs)

	first := shard(0)
	backend.Wait(t, runs*events)
	first.Stop()
	second.Stop()
	assert.Equal(t, otlpsink.Count{Unique: runs * events}, backend.Tally().Count)
}

func TestANodeKeepsItsSamplesThroughAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	// With a name that no lab's node has, only this job is sampled.
	const name = "collector-test"
	job := exec.CommandContext(t.Context(), "sleep", "600")
	job.Env = []string{"SLURM_JOB_ID=78", "SLURMD_NODENAME=" + name}
	require.NoError(t, job.Start())
	backend := otlpsink.Start(t)
	backend.Set(otlpsink.Reply{Down: true})
	c := New(t, Shipped(t, "node.yaml"), "JGM_OTLP_ENDPOINT="+backend.URL).Set("node::name="+name, "node::interval=100ms").Start()
	c.Until("the backend is asked", func() bool { return len(backend.Requests()) > 0 })
	c.Stop()
	require.NoError(t, job.Process.Kill())
	require.Error(t, job.Wait())

	backend.Set(otlpsink.Reply{})
	c.Start().Until("the samples arrive", func() bool { return backend.Tally().Points > 0 })
	assert.Equal(t, "78", schema.JobID.Text(backend.Metrics()[0].ResourceMetrics().At(0).Resource().Attributes()))
}

// testdata/v1 is never written again: every release must open it. Its store was
// left by a collector that had let go of job 41, and sent all but the last line of 42.
func TestAStoreOfFormatVersion1IsResumed(t *testing.T) {
	t.Parallel()
	dir, sink := t.TempDir(), otlpsink.Start(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	// Cursors are kept under the directory's path, which is relative there.
	c := Site(t, "jgm", sink.URL).Quick()
	c.State, c.Dir = filepath.Join(dir, "state"), dir
	c.Start().Until("the run is read", func() bool { return len(sink.Events(schema.EventCommandEnd)) > 0 && c.Metric("lag") == 0 })
	c.Stop()
	assert.EqualValues(t, 0, sink.Tally().Points+len(sink.Events(schema.EventCommandStart))+len(sink.Events(schema.EventConsole)))
	assert.Len(t, sink.Events(schema.EventCommandEnd), 1)
	assert.NotContains(t, c.Log(), "\twarn\t")
}
