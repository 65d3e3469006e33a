package sched

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func shell(script string, args ...string) Command {
	return Command{Name: "sh", Args: append([]string{"-c", script}, args...)}
}

func TestExecControlsTheEnvironment(t *testing.T) {
	t.Setenv("SQUEUE_FORMAT", "%i")
	t.Setenv("SLURM_TIME_FORMAT", "relative")
	t.Setenv("LC_ALL", "C.UTF-8")
	c := shell(`echo "$SQUEUE_FORMAT,$SLURM_TIME_FORMAT,$LC_ALL"`)
	c.Unset, c.Env = []string{"SQUEUE_"}, []string{"SLURM_TIME_FORMAT=%s"}
	out, err := Exec(0)(t.Context(), c)
	require.NoError(t, err)
	assert.Equal(t, ",%s,C\n", out)
}

func TestExecReportsFailure(t *testing.T) {
	out, err := Exec(0)(t.Context(), shell(`echo some; echo "Invalid  job id" >&2; exit 1`))
	assert.Equal(t, "some\n", out)
	assert.EqualError(t, err, `sh failed: "Invalid job id"`)
	assert.True(t, Said(err, "JOB ID"))

	_, err = Exec(0)(t.Context(), Command{Name: "no-such-scheduler"})
	assert.ErrorIs(t, err, exec.ErrNotFound)
}

func TestExecGivesUpOnACommandThatHangs(t *testing.T) {
	out, err := Exec(50*time.Millisecond)(t.Context(), shell("echo half an answer; sleep 600"))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "sh: no answer within 50ms")
	assert.Empty(t, out)
}

func TestExecKillsTheChildrenOfAWrapper(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pid")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() {
		_, err := Exec(time.Hour)(ctx, shell(`sleep 600 & echo $! >"$0"; wait`, file))
		done <- err
	}()
	var pid []byte
	require.Eventually(t, func() bool {
		pid, _ = os.ReadFile(file)
		return len(pid) > 0
	}, time.Minute, 10*time.Millisecond)
	cancel()
	assert.ErrorIs(t, <-done, context.Canceled)
	assert.Eventually(t, func() bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	}, time.Minute, 10*time.Millisecond)
}

func TestExecStopsEndlessOutput(t *testing.T) {
	_, err := bounded(time.Hour, 2<<20)(t.Context(), Command{Name: "cat", Args: []string{"/dev/zero"}})
	assert.EqualError(t, err, "cat: more than 2 MiB of output")
}
