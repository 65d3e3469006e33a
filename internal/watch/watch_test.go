package watch

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

const (
	pending, running, ended = schema.StatePending, schema.StateRunning, schema.StateEnded
	state, verdict, alert   = "jgm.scheduler.state", "jgm.verdict", "jgm.alert"
)

func TestEachChangeIsReportedOnceAcrossRestarts(t *testing.T) {
	s := newScene(t)
	s.cfg.Metrics = true
	s.start()
	job := s.job("1", pending)
	job.Reason, job.ExpectedStart = "others come first", time.Now().Add(time.Hour)
	s.list(job)
	s.expect(state, schema.JobState, pending)
	job.ExpectedStart = job.ExpectedStart.Add(time.Minute)
	s.list(job)
	s.pass(2)
	s.restart()
	job.State, job.Start, job.Reason, job.ExpectedStart = running, time.Now(), "", time.Time{}
	for i := range 3 {
		job.Suspended = i == 1
		s.list(job)
		s.until(func() bool { return len(s.events(state)) == i+2 })
	}
	s.restart()
	s.end(job, schema.OutcomeTimeout)
	trace := s.trace()
	s.restart()
	s.pass(5)

	uids := map[string]bool{}
	for _, e := range s.expect(state, schema.JobState, pending, running, running, running, ended) {
		uids[schema.RecordUID.Text(e.Attributes())] = true
		assert.False(t, schema.Backfill.Is(e.Attributes()))
		assert.Equal(t, me, schema.User.Text(e.resource))
	}
	assert.Len(t, uids, 5)
	s.expect(verdict, schema.Cause, "timeout")
	assert.Len(t, s.trace(), 2)
	assert.Equal(t, trace["job"].SpanID(), trace["queue"].ParentSpanID())
	assert.Equal(t, "others come first", schema.JobReason.Text(trace["queue"].Attributes()))
	assert.Empty(t, s.w.snapshot(), "a job that is done with is forgotten")
	s.with(func() { assert.Contains(t, s.metrics, schema.MetricClusterCPUs.Name) })
}

func TestAJobThatCameAndWentWhileTheWatcherWasDown(t *testing.T) {
	s := newScene(t)
	s.start()
	s.pass(1)
	s.stop()
	job := s.job("1", running)
	s.wrap(job.RunID(), time.Now()).exit(3, time.Now())
	s.end(job, schema.OutcomeFailed)
	s.start()
	s.trace()
	told := s.expect(verdict, schema.Cause, "exit_code")[0]
	assert.True(t, schema.Final.Is(told.Attributes()))
	assert.False(t, schema.Backfill.Is(told.Attributes()))
}

func TestAnUnknownEndIsCorrected(t *testing.T) {
	s := newScene(t)
	s.start()
	job := s.job("1", running)
	s.list(job)
	s.expect(state, schema.JobOutcome, "")

	// Neither a failed listing nor an unreadable record proves that a job has gone.
	s.with(func() { s.queue, s.queueErr, s.accountingErr = nil, errors.New("down"), errors.New("down") })
	s.pass(3)
	s.with(func() { s.queueErr, s.unreadable = nil, 1 })
	s.pass(3)
	s.expect(state, schema.JobOutcome, "")

	s.with(func() { s.unreadable = 0 })
	s.expect(verdict, schema.Cause, "unknown")
	s.restart()
	s.end(job, schema.OutcomeNodeFailure)
	s.with(func() { s.accountingErr = nil })
	s.expect(state, schema.JobOutcome, "", "unknown", "node_failure")
	s.expect(verdict, schema.Cause, "unknown", "node_failure")
}

func TestWithoutAccountingARequeueIsStillKnown(t *testing.T) {
	s := newScene(t)
	s.accountingErr = sched.ErrNoAccounting
	s.start()
	s.list(s.job("1", running))
	s.expect(state, schema.JobOutcome, "")
	again := s.job("1", pending)
	again.Restart = 1
	s.list(again)
	s.until(func() bool { return len(s.events(state)) == 3 })
	assert.True(t, slices.ContainsFunc(s.events(state), func(e event) bool { return schema.JobOutcome.Text(e.Attributes()) == "requeued" }))
}

func TestAnIDThatIsUsedAgainIsANewJob(t *testing.T) {
	s := newScene(t)
	s.start()
	s.end(s.job("1", running), schema.OutcomeTimeout)
	s.expect(verdict, schema.Cause, "timeout")
	second := s.job("1", running)
	s.list(second)
	s.expect(state, schema.JobState, ended, running)
	s.end(second, schema.OutcomeTimeout)
	s.expect(verdict, schema.Cause, "timeout", "timeout")
	s.pass(3)
	s.expect(state, schema.JobState, ended, running, ended)
}

func TestTheTraceIsClosedAfterASIGKILL(t *testing.T) {
	s := newScene(t)
	s.start()
	job := s.job("1", running)
	s.list(job)
	c := s.wrap(job.RunID(), time.Now())
	c.StartSpan(c.span, schema.SpanStage, "eval", time.Now())
	c.emit(schema.EventHeartbeat, time.Now(), c.OpenSpans())
	s.expect(schema.EventHeartbeat, "", "")
	s.restart()
	s.end(job, schema.OutcomeOutOfMemory)

	trace := s.trace()
	require.Len(t, trace, 4)
	root := trace["job"]
	for child, parent := range map[string]string{"queue": "job", "command": "job", "stage": "command"} {
		assert.Equal(t, trace[parent].SpanID(), trace[child].ParentSpanID(), child)
		assert.EqualValues(t, job.RunID().TraceID(me), trace[child].TraceID())
		assert.LessOrEqual(t, trace[child].EndTimestamp(), root.EndTimestamp())
		assert.Equal(t, child != "queue", schema.Unfinished.Is(trace[child].Attributes()))
	}
	assert.Equal(t, ptrace.StatusCodeError, root.Status().Code())
	assert.Equal(t, "host_oom", schema.Cause.Text(root.Attributes()))
	s.expect(verdict, schema.Cause, "host_oom")
}

func TestARunWithoutASchedulerThatWasKilled(t *testing.T) {
	s := newScene(t)
	s.cfg.Thresholds = story.DefaultThresholds()
	s.cfg.Thresholds.Silent = 100 * time.Millisecond
	s.start()
	s.wrap(schema.RunID{Cluster: schema.LocalCluster, Job: "a"}, time.Now())
	assert.Len(t, s.trace(), 2)
	s.expect(verdict, schema.Cause, "unknown")
}

func TestAFirstStartAnnouncesNothingOld(t *testing.T) {
	s := newScene(t)
	past := func(id string, ago time.Duration) sched.Job {
		job := s.job(id, running)
		job.Submit, job.Start, job.End = time.Now().Add(-ago-time.Minute), time.Now().Add(-ago-time.Minute), time.Now().Add(-ago)
		return job
	}
	s.end(past("unwrapped", time.Second), schema.OutcomeFailed)
	for id, ago := range map[string]time.Duration{"recent": time.Hour, "ancient": 48 * time.Hour} {
		job := past(id, ago)
		s.wrap(job.RunID(), job.Start).exit(1, job.End)
		s.end(job, schema.OutcomeFailed)
	}
	long := past("long", time.Hour)
	long.End = time.Time{}
	s.list(long)
	s.start()
	s.expect(verdict, schema.Cause, "exit_code")
	s.pass(5)

	var jobs []string
	for _, e := range slices.Concat(s.events(state), s.expect(verdict, schema.Cause, "exit_code")) {
		jobs = append(jobs, schema.JobID.Text(e.resource))
		assert.True(t, schema.Backfill.Is(e.Attributes()))
	}
	assert.ElementsMatch(t, []string{"long", "recent", "recent"}, jobs)
	assert.Len(t, s.events(schema.EventCommandEnd), 2, "the files themselves are sent, however old")

	s.end(long, schema.OutcomeCompleted)
	assert.False(t, schema.Backfill.Is(s.expect(verdict, schema.Cause, "exit_code", "completed")[1].Attributes()))
}

func TestAlertsComeOnceAcrossRestartsAndOutages(t *testing.T) {
	s := newScene(t)
	s.start()
	job := s.job("1", running)
	s.list(job)
	c := s.wrap(job.RunID(), time.Now())
	loss := func(v float64) {
		c.emit(schema.EventValues, time.Now(), schema.Values.Of(attribute.Float64("loss", v)))
	}
	s.with(func() { s.sinkErr = errors.New("down") })
	loss(math.NaN())
	time.Sleep(10 * s.cfg.Follow.Poll)
	s.stop()
	s.with(func() { s.sinkErr = nil })
	s.start()
	s.expect(alert, schema.AlertKind, "nan")

	s.cfg.Thresholds = story.DefaultThresholds()
	s.cfg.Thresholds.Silent = time.Millisecond
	s.restart()
	s.expect(alert, schema.AlertKind, "nan", "silent")
	s.restart()
	s.pass(5)
	s.expect(alert, schema.AlertKind, "nan", "silent")
}

func TestAFailureIsToldWhileTheScriptGoesOn(t *testing.T) {
	s := newScene(t)
	s.start()
	job := s.job("1", running)
	s.list(job)
	s.wrap(job.RunID(), time.Now()).exit(3, time.Now())
	assert.False(t, schema.Final.Is(s.expect(verdict, schema.Cause, "exit_code")[0].Attributes()))
	s.end(job, schema.OutcomeTimeout)
	assert.True(t, schema.Final.Is(s.expect(verdict, schema.Cause, "exit_code", "timeout")[1].Attributes()))
}

func TestFilesDoNotSpeakForAnotherUsersJob(t *testing.T) {
	s := newScene(t)
	s.start()
	job := s.job("1", running)
	job.User = "somebody-else"
	s.wrap(job.RunID(), time.Now()).exit(3, time.Now())
	s.end(job, schema.OutcomeCompleted)
	s.until(func() bool { return len(s.events(verdict)) == 2 })
	causes := map[string]string{}
	for _, e := range s.events(verdict) {
		causes[schema.User.Text(e.resource)] = schema.Cause.Text(e.Attributes())
	}
	assert.Equal(t, map[string]string{me: "exit_code", "somebody-else": "completed"}, causes)
}

func TestAWaitingArrayIsUnfoldedWithinALimit(t *testing.T) {
	s := newScene(t)
	s.start()
	array := s.job("", pending)
	array.SetTask("7", "1-1000000")
	s.list(array)
	s.pass(3)
	assert.Len(t, s.events(state), mostWaitingTasks)
}

func TestAWaitingTaskThatVanishesWasCancelled(t *testing.T) {
	s := newScene(t)
	s.start()
	array := s.job("", pending)
	array.SetTask("7", "1-3")
	s.list(array)
	s.expect(state, schema.JobState, pending, pending, pending)
	array.SetTask("7", "1,3")
	s.list(array)
	assert.Equal(t, "7_2", schema.JobID.Text(s.expect(verdict, schema.Cause, "cancelled")[0].resource))
}

func appendTo(t *testing.T, path, text string) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	require.NoError(t, err)
	defer f.Close()
	_, err = f.WriteString(text)
	require.NoError(t, err)
}

func TestAnUnwrappedJobsOutputIsTailed(t *testing.T) {
	s := newScene(t)
	s.cfg.Tail = true
	s.start()
	job := s.job("1", running)
	job.Stdout = filepath.Join(t.TempDir(), "out")
	job.Stderr = job.Stdout
	s.list(job)
	appendTo(t, job.Stdout, "10%\r100%\r\nfetching https://me:hunter22@example.org/\xff\ntorch.OutOfMemoryError: CUDA out")
	s.until(func() bool { return len(s.events(schema.EventConsole)) == 2 })
	const oom = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
	appendTo(t, job.Stdout, " of memory. Tried to allocate 2.00 GiB\n")
	s.until(func() bool { return len(s.events(schema.EventConsole)) == 3 })
	s.restart()
	appendTo(t, job.Stdout, "no newline")
	job.Exit.Code = new(1)
	s.end(job, schema.OutcomeFailed)
	s.expect(verdict, schema.Cause, "gpu_oom")
	masked := s.events(schema.EventConsole)[1].Body().Str()
	assert.NotContains(t, masked, "hunter22")
	s.expect(schema.EventConsole, "", "100%", masked, oom, "no newline")
}

func TestAFloodOfOutputKeepsItsLastLines(t *testing.T) {
	s := newScene(t)
	s.cfg.Tail, s.cfg.WriteTo = true, s.dir
	s.start()
	job := s.job("1", running)
	job.Stdout = filepath.Join(t.TempDir(), "out")
	appendTo(t, job.Stdout, strings.Repeat("\x01\x02 and so on\n", 100_000)+strings.Repeat("\x01", 60_000)+"\nlast\n")
	s.list(job)
	s.until(func() bool { return len(s.events(schema.EventConsole)) == tailLines+1 })
	lines := s.events(schema.EventConsole)
	assert.Contains(t, lines[0].Body().Str(), "left out")
	assert.Equal(t, "last", lines[tailLines].Body().Str())
	conform.Dir(t, s.dir)
}

func TestOnlyTheJobsOwnOutputIsTailed(t *testing.T) {
	s := newScene(t)
	s.cfg.Tail = true
	s.start()
	dir := t.TempDir()
	appendTo(t, dir+"/file", "text\n")
	require.NoError(t, os.Symlink(dir+"/file", dir+"/link"))
	require.NoError(t, unix.Mkfifo(dir+"/fifo", 0o600))
	var jobs []sched.Job
	for i, name := range []string{"link", "fifo", "missing", "file", "file"} {
		jobs = append(jobs, s.job(fmt.Sprint(i), running))
		jobs[i].Stdout = filepath.Join(dir, name)
	}
	jobs[3].User = "somebody-else"
	s.wrap(jobs[4].RunID(), time.Now())
	s.list(jobs...)
	s.pass(3)
	for _, job := range jobs {
		s.end(job, schema.OutcomeCompleted)
	}
	s.until(func() bool { return len(s.events(verdict)) == len(jobs) })
	assert.Empty(t, s.events(schema.EventConsole))
}

func TestWhatIsInTheFilesIsNotDerivedAgain(t *testing.T) {
	s := newScene(t)
	site := s.cfg
	s.cfg.WriteTo, s.cfg.Follow.Sink, s.cfg.Follow.UserName = s.dir, nil, nil
	job := s.job("1", running)
	s.list(job)
	s.wrap(job.RunID(), time.Now())
	require.NoError(t, New(s.cfg).Once(t.Context()))
	assert.Len(t, recorded.Events(t, s.dir, state), 1)
	s.end(job, schema.OutcomeCancelled)
	for range 2 {
		require.NoError(t, New(s.cfg).Once(t.Context()))
		assert.Len(t, recorded.Events(t, s.dir, state), 2)
		assert.Len(t, recorded.Events(t, s.dir, verdict), 1)
		assert.Len(t, recorded.Spans(t, s.dir), 3)
		s.cfg.Follow.Store = new(follow.Memory)
	}
	conform.Dir(t, s.dir)

	s.cfg = site
	s.cfg.Follow.Store = new(follow.Memory)
	s.start()
	s.trace()
	s.pass(10)
	assert.Len(t, s.trace(), 3)
	s.expect(verdict, schema.Cause, "cancelled")
	assert.Len(t, s.events(state), 2)
}

func TestOnceReportsASchedulerThatFails(t *testing.T) {
	s := newScene(t)
	s.queueErr = errors.New("down")
	require.ErrorIs(t, New(s.cfg).Once(t.Context()), s.queueErr)
}

func TestTwoShardsSendEachRunOnceAndTheFirstJudgesAll(t *testing.T) {
	s := newScene(t)
	s.cfg.Follow.Shard = follow.Shard{Index: 0, Count: 2}
	s.start()
	s.cfg.Follow.Shard.Index, s.cfg.Follow.Store = 1, new(follow.Memory)
	s.start()
	const jobs = 8
	for i := range jobs {
		job := s.job(fmt.Sprint(i), running)
		s.wrap(job.RunID(), time.Now()).exit(42, time.Now())
		s.end(job, schema.OutcomeFailed)
	}
	final := func() []event {
		return slices.DeleteFunc(s.events(verdict), func(e event) bool { return !schema.Final.Is(e.Attributes()) })
	}
	s.until(func() bool { return len(final()) >= jobs && len(s.events(schema.EventCommandEnd)) >= jobs })
	s.pass(10)
	assert.Len(t, s.events(schema.EventCommandEnd), jobs)
	assert.Len(t, s.events(state), jobs)
	require.Len(t, final(), jobs)
	for _, e := range final() {
		assert.Contains(t, e.Body().Str(), "42", "the verdict rests on the files")
	}
}

func TestExpired(t *testing.T) {
	now := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	assert.True(t, Expired([]byte(`{"time":"2026-01-01T00:00:00Z","closed":true}`), now))
	assert.False(t, Expired([]byte(`{"time":"2026-05-20T00:00:00Z","closed":true}`), now))
	assert.False(t, Expired([]byte(`{"time":"2026-01-01T00:00:00Z"}`), now), "a run that goes on")
}
