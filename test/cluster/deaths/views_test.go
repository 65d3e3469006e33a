//go:build cluster

package deaths

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	matrix "github.com/jobgpumonitor/jgm/test/deaths"
	"github.com/jobgpumonitor/jgm/test/lab"
)

func TestArrayIsOneDigest(t *testing.T) {
	u := onSlurm(t)
	id := u.Submit(`case $SLURM_ARRAY_TASK_ID in
1|2) exec jgm run -- python3 die.py exception;;
3) exit 9;;
*) exec jgm run -- true;;
esac`, "--array=0-4%2", "--mem=100", "-Jsweep")
	s := u.ended(id)
	assert.Equal(t, "exception", s.Verdict.Cause)
	out := u.Run("jgm", "show", id)
	for _, group := range []string{`5 tasks`, `exception +2 .* 1-2\n`, `exit_code +1 .* 3\n`, `completed +2 .* 0,4\n`} {
		assert.Regexp(t, group, out)
	}
	assert.Equal(t, 2, strings.Count(u.Run("jgm", "ls", "--cause", "exception"), "sweep"))
}

// follow starts `jgm logs -f`, and returns its first note and a way to get all its output.
func (u user) follow(id string) (note string, output func() string) {
	var out strings.Builder
	cmd := u.Command("jgm", "logs", "-f", id)
	cmd.Stdout = &out
	stderr, err := cmd.StderrPipe()
	require.NoError(u.t, err)
	require.NoError(u.t, cmd.Start())
	note, _ = bufio.NewReader(stderr).ReadString('\n')
	return note, func() string {
		_, _ = io.Copy(io.Discard, stderr)
		require.NoError(u.t, cmd.Wait())
		return out.String()
	}
}

func TestFollowingAnUnwrappedJob(t *testing.T) {
	u := onSlurm(t)
	id := u.Submit(`echo one; sleep 1; printf 'a\rtwo'`, "--hold", "--mem=100", "-o", "out-%j-%N.txt")
	waiting := u.Submit(`true`, "--hold", "--array=1-500")
	note, output := u.follow(id)
	assert.Contains(t, note, "in the queue")
	assert.Contains(t, u.Run("jgm", "ls", "--state", "pending"), waiting+"_[1-500]")
	assert.Contains(t, u.Run("jgm", "show", waiting+"_[1-500]"), "500 tasks")
	u.Run("scontrol", "release", id)
	assert.Equal(t, "one\ntwo\n", output())
}

func TestARunningUnwrappedJobHasTheSchedulersFigures(t *testing.T) {
	u := onSlurm(t)
	id := u.Submit(`exec python3 -c "import time; a = bytearray(40 << 20); time.sleep(300)"`, "--mem=100")
	s := u.until(id, "its memory", func(s matrix.Story) bool { return s.Memory.PeakBytes > 40<<20 })
	assert.Equal(t, "running", s.State)
	assert.EqualValues(t, 100<<20, s.Memory.LimitBytes)
}

func TestRequeuesAreOneStory(t *testing.T) {
	u := onSlurm(t)
	id := u.Submit(`exec jgm run -- bash -c 'echo attempt ${SLURM_RESTART_COUNT:-0}; ((SLURM_RESTART_COUNT)) || exec sleep 300'`, "--hold", "--requeue", "--mem=100")
	_, output := u.follow(id)
	u.Run("scontrol", "release", id)
	u.started(id)
	lab.Until(t, "its output", func() (string, bool) {
		out := u.Run("jgm", "logs", id)
		return out, out != ""
	})
	u.Run("scontrol", "requeue", id)
	u.Wait(id, "PENDING")
	assert.Equal(t, "attempt 0\n", u.Run("jgm", "logs", id))
	// Slurm would hold it back for two minutes.
	u.Run("scontrol", "update", "jobid="+id, "starttime=now")

	assert.Equal(t, "attempt 0\nattempt 1\n", output())
	s := u.ended(id)
	assert.Equal(t, "lab/"+id+"/1", s.RunID)
	assert.Equal(t, "completed", s.Verdict.Cause)
	assert.Regexp(t, `Earlier attempts\n +1 .*preempted`, u.Run("jgm", "show", id))
}
