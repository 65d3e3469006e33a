//go:build cluster

package agent

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/collector"
	"github.com/jobgpumonitor/jgm/test/inbox"
	"github.com/jobgpumonitor/jgm/test/lab"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
)

func TestASiteTellsEachUser(t *testing.T) {
	t.Parallel()
	slurm, sink, box := lab.Slurm(t), otlpsink.Start(t), inbox.Start(t)
	alice, bob := login(t, slurm, "alice"), login(t, slurm, "bob")
	c := collector.Site(t, alice.Path("jgm"), sink.URL).Set("scheduler::interval=2s")
	c.Args = append(c.Args, "--config", collector.Shipped(t, "notify.yaml"))
	c.Env = append(c.Env, "PATH="+os.Getenv("PATH"), "JGM_NOTIFY_CHANNEL="+box.URL+"/{user}#verdict")
	c.Env = append(c.Env, slurm.Env...)
	box.Failing.Store(true)
	c.Start().Until("the first poll", func() bool { return sink.Tally().Points > 0 })

	wrapped, plain := alice.Submit("jgm run -- sh -c 'sleep 1; kill -SEGV $$'", "--mem=100"), bob.Submit("sleep 1; exit 3", "--mem=100")
	c.Until("the verdicts are shipped while the channel fails", func() bool {
		jobs := map[string]bool{}
		for _, e := range sink.Events(schema.EventVerdict) {
			jobs[schema.JobID.Text(e.Resource)] = schema.Final.Is(e.Attributes())
		}
		return jobs[wrapped] && jobs[plain] && box.Refused.Load() > 0
	})
	c.Stop()
	box.Failing.Store(false)
	c.Start()
	told(t, box, wrapped, "failed: crash")
	told(t, box, plain, "failed: exit_code")
	c.Stop()
	c.Start()
	told(t, box, bob.Submit("true", "--mem=100"), "completed")

	for job, path := range map[string]string{wrapped: "/alice", plain: "/bob"} {
		messages := told(t, box, job, "failed")
		require.Len(t, messages, 1)
		assert.Equal(t, path, messages[0].Path)
	}
}
