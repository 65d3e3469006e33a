//go:build cluster

// Package agent uses setup, scheduler, forward, agent and gc as an ordinary
// user of the labs, and a site's collector for messages.
package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/spool/retain"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/inbox"
	"github.com/jobgpumonitor/jgm/test/lab"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// untilGo is a job's script that waits for the test.
const untilGo = "until [ -e go ]; do sleep 0.2; done"

func login(t *testing.T, c *lab.Cluster, user string) *lab.Login {
	l := c.Login(t, user)
	l.Install(build.Jgm(t))
	return l
}

// startAgent leaves the crontab alone, which every test of this user shares.
func startAgent(t *testing.T, l *lab.Login) {
	cmd := l.Command("jgm", "agent", "run", "--interval", "2")
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it is killed
	lab.Until(t, "the agent's first poll", func() (string, bool) {
		_, err := os.Stat(l.Path("jgm/state/watch/user+" + l.User + "/watch/all"))
		return fmt.Sprint(err), err == nil
	})
	time.Sleep(time.Second) // Schedulers give whole seconds, and what ends in the one of the first start is no news.
}

// verdicts gives the final cause of each job that has one.
func verdicts(t *testing.T, l *lab.Login) map[string]string {
	causes := map[string]string{}
	for _, e := range recorded.Events(t, l.Path("jgm"), schema.EventVerdict) {
		if schema.Final.Is(e.Attributes()) {
			causes[schema.JobID.Text(e.Resource)] = schema.Cause.Text(e.Attributes())
		}
	}
	return causes
}

// told waits for a message whose title holds some text, and returns all those of the job.
func told(t *testing.T, box *inbox.Inbox, job, title string) (messages []inbox.Received) {
	lab.Until(t, "a message that job "+job+" "+title, func() (string, bool) {
		messages = slices.DeleteFunc(box.All(), func(m inbox.Received) bool { return m.JobID != job })
		return fmt.Sprint(messages), slices.ContainsFunc(messages, func(m inbox.Received) bool { return strings.Contains(m.Title, title) })
	})
	return messages
}

func output(sink *otlpsink.Sink, job string) (text string) {
	for _, e := range sink.Events(schema.EventConsole) {
		if schema.JobID.Text(e.Resource) == job {
			text += e.Body().Str() + "\n"
		}
	}
	return text
}

func TestJobsShipThemselvesAndTheAgentTheRest(t *testing.T) {
	t.Parallel()
	bob, sink := login(t, lab.Slurm(t), "bob"), otlpsink.Start(t)
	sink.RequireToken("open-sesame")
	bob.Run("jgm", "setup", "--url", sink.URL, "--token", "open-sesame")
	quiet := bob.Submit("jgm run --no-push -- echo quiet job", "--mem=100")
	bob.Wait(quiet, "COMPLETED")
	pushing := bob.Submit(`srun jgm run -- sh -c 'echo rank $SLURM_PROCID; `+untilGo+`; echo last words'`, "-N2", "--mem=100")
	lab.Until(t, "both nodes' output, with no agent", func() (string, bool) {
		text := output(sink, pushing)
		return text, strings.Contains(text, "rank 0") && strings.Contains(text, "rank 1")
	})
	assert.Empty(t, output(sink, quiet))

	startAgent(t, bob)
	unwrapped := bob.Submit("echo plain job; exit 3", "--mem=100")
	bob.Write("go", "")
	want := map[string]string{quiet: "completed", pushing: "completed", unwrapped: "exit_code"}
	lab.Until(t, "the verdicts and the output", func() (string, bool) {
		got, text := verdicts(t, bob), output(sink, unwrapped)
		maps.DeleteFunc(got, func(job, _ string) bool { return want[job] == "" })
		return fmt.Sprint(got, text), maps.Equal(got, want) && strings.Contains(text, "plain job")
	})
	bob.Run("jgm", "agent", "stop")
	bob.Run("jgm", "forward", "--once")

	// Other tests' jobs are bob's too, and the agent writes of them as well.
	tally, dir := sink.Tally(), bob.Path("jgm")
	assert.Equal(t, otlpsink.Count{Unique: len(recorded.Events(t, dir))}, tally.Count)
	assert.Equal(t, len(recorded.Spans(t, dir)), tally.Spans)
	assert.Positive(t, tally.Points)
	assert.Equal(t, 2, strings.Count(output(sink, pushing), "last words"))
	assert.Contains(t, output(sink, quiet), "quiet job")
}

func TestTheAgentTakesOverFromAKilledJob(t *testing.T) {
	t.Parallel()
	bob, sink, box := login(t, lab.Slurm(t), "bob"), otlpsink.Start(t), inbox.Start(t)
	bob.Run("jgm", "setup", "--url", sink.URL, "--notify", box.URL+"#start,verdict")
	startAgent(t, bob)
	job := bob.Submit("exec jgm run -- sh -c 'echo alive; "+untilGo+"'", "--mem=100", "-J", "doomed")
	told(t, box, job, "doomed (job "+job+") started")
	bob.Run("scancel", "--signal=KILL", job)
	assert.Len(t, told(t, box, job, "was cancelled"), 2)
	lab.Until(t, "the verdict at the endpoint", func() (string, bool) {
		return "", slices.ContainsFunc(sink.Events(schema.EventVerdict), func(e otlpsink.Event) bool { return schema.JobID.Text(e.Resource) == job })
	})
	assert.Zero(t, sink.Tally().Lost)
}

func TestAnArrayIsADigest(t *testing.T) {
	t.Parallel()
	bob, box := login(t, lab.Slurm(t), "bob"), inbox.Start(t)
	bob.Run("jgm", "setup", "--notify", box.URL+"#start,verdict")
	startAgent(t, bob)
	array := bob.Submit(`jgm run -- test $SLURM_ARRAY_TASK_ID != 3`, "--array=1-6", "--mem=100")
	messages := told(t, box, array, "all 6 tasks ended, 1 failed")
	assert.Less(t, len(messages), 6)
	assert.Equal(t, map[string]int{"completed": 5, "exit_code": 1}, messages[len(messages)-1].Causes)
}

func TestPollsByHandAndGC(t *testing.T) {
	t.Parallel()
	alice, bob := login(t, lab.Slurm(t), "alice"), login(t, lab.Slurm(t), "bob")
	bob.Run("jgm", "scheduler", "--once")
	waiting, others := bob.Submit("true", "--hold"), alice.Submit("true", "--hold")
	brief := bob.Submit("sleep 1; exit 3", "--mem=100")
	bob.WaitAccounted(brief)
	lab.Until(t, "the verdict of a job between two polls", func() (string, bool) {
		bob.Run("jgm", "scheduler", "--once")
		return fmt.Sprint(verdicts(t, bob)), verdicts(t, bob)[brief] == "exit_code"
	})
	run := func(job string) string { return bob.Path("jgm/runs/lab", job, "0") }
	assert.NoDirExists(t, run(others))
	bob.Run("jgm", "scheduler", "--once", "--user", "alice")
	assert.DirExists(t, run(others))

	var report retain.Report
	require.NoError(t, json.Unmarshal([]byte(bob.Run("jgm", "gc", "--older-than", "0s", "--json")), &report))
	assert.NoDirExists(t, run(brief), "%+v", report)
	assert.DirExists(t, run(waiting))
	bob.Run("jgm", "scheduler", "--once")
	assert.NoDirExists(t, run(brief), "accounting still has the job, and it is no news")

	alice.Run("jgm", "scheduler", "--once", "--all-users")
	assert.DirExists(t, alice.Path("jgm/runs/lab", waiting, "0"))
}

func TestTheAgentOnOAR(t *testing.T) {
	t.Parallel()
	alice := login(t, lab.OAR(t), "alice")
	startAgent(t, alice)
	job := alice.Submit("jgm run -- sh -c 'exit 3'")
	lab.Until(t, "the verdict", func() (string, bool) {
		return fmt.Sprint(verdicts(t, alice)), verdicts(t, alice)[job] == "exit_code"
	})
	alice.Run("jgm", "agent", "stop")
}
