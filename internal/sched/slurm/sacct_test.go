package slurm

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
	"github.com/jobgpumonitor/jgm/schema"
)

var endedRow = sched.Fields{
	"JobID": "20", "JobIDRaw": "20", "Cluster": "lab", "User": "alice", "State": "COMPLETED", "ExitCode": "0:0", "NodeList": "n1",
	"Submit": "1700000000", "Start": "1700000060", "End": "1700000660", "AllocTRES": "cpu=2,mem=1G,node=1,gres/gpu=2", "WorkDir": "/w",
}

// step is a step of endedRow's job, between two of its seconds.
func step(id string, from, to int, changes sched.Fields) sched.Fields {
	return with(sched.Fields{
		"JobID": "20." + id, "JobIDRaw": "20." + id, "JobName": "s" + id, "State": "COMPLETED", "ExitCode": "0:0", "NodeList": "n1", "NTasks": "1",
		"Start": strconv.Itoa(1700000060 + from), "End": strconv.Itoa(1700000060 + to),
	}, changes)
}

func history(t require.TestingT, fake *schedtest.Slurm) []sched.Job {
	list, err := New(fake.Run).Accounting(context.Background(), sched.Filter{}, time.Time{})
	require.NoError(t, err)
	require.Zero(t, list.Unreadable)
	return list.Jobs
}

func accountedAs(t *testing.T, rows ...sched.Fields) []sched.Job {
	return history(t, &schedtest.Slurm{Sacct: rows})
}

func TestAccountingLabSample(t *testing.T) {
	jobs := sched.Merge(nil, accountedAs(t, schedtest.Rows(schedtest.Lab(t, "slurm-22.05/sacct.txt"), "|")...))
	assert.Equal(t, []string{
		"Job 2 reached its time limit after 1m4s",
		"Job 5 was cancelled by root after 9s",
		"Job 7 was requeued after 9s",
		"Job 9 was preempted after 30s",
		"Job 10 ran out of memory after 1s",
		"Job 11 ran out of memory after 1s",
		"Job 12 ran out of memory after 1s",
		"Job 13 ran out of memory after 2s: step 0 (hog.py) was killed for memory",
		"Job 14 ran out of memory after 2s: step 0 (hog.py) was killed for memory",
		"Job 15 ran out of memory after 2s: step 0 (sh) was killed for memory",
		"Job 16 failed with exit code 3 after 1s",
		"Job 17 failed on SIGSEGV after 0s",
		"Job 18 failed with exit code 11 after 0s",
		"Job 22_1 completed after 0s",
		"Job 22_2 completed after 0s",
		"Job 22_3 completed after 0s",
		"Job 23 completed after 30s",
		"Job 53 was requeued after 2s",
		"Job 53 completed after 4s",
	}, schedtest.Summaries(jobs))
	require.Len(t, jobs, 19)
	assert.Equal(t, 2, jobs[3].GPUs, "gres/gpu:a100=2 repeats gres/gpu=2")
	assert.Equal(t, sched.Exit{}, jobs[4].Exit, "125 is no signal")
	assert.Equal(t, []sched.Component{{NativeID: "23", NodeList: "n1"}, {NativeID: "24", NodeList: "n2"}}, jobs[16].Components)
	assert.Equal(t, []any{"n[1-2]", 3, 3}, []any{jobs[16].NodeList, jobs[16].CPUs, jobs[16].GPUs})
	assert.Equal(t, []int{0, 1}, []int{jobs[17].Restart, jobs[18].Restart})
}

func TestAccountingPublicSamples(t *testing.T) {
	rows := schedtest.Rows(schedtest.Public(t, "slurm/sacct-2023-multiline-submitline.txt"), "|#")
	assert.Equal(t, []string{
		"Job 201729 failed with exit code 6 after 22h3m16s", "Job 201844 was requeued after 24h15m56s",
	}, schedtest.Summaries(accountedAs(t, rows...)))

	// This one has a step's row alone, with the fields of 20.02.
	row := schedtest.Rows(schedtest.Public(t, "slurm/sacct-2020-all-fields.txt"), "|")[0]
	j := accountedAs(t, with(row, sched.Fields{"JobID": "8012944_24093", "JobIDRaw": "8084960"}), row)[0]
	assert.Equal(t, sched.Array{ID: "8012944", Task: "24093"}, j.Array)
	assert.Equal(t, sched.Usage{CPUSeconds: new(91.654), MemoryPeak: new(int64(77460 << 10))}, j.Usage)
}

func TestAttemptsAreCounted(t *testing.T) {
	attempt := func(submit int, changes sched.Fields) sched.Fields {
		at := func(later int) string { return strconv.Itoa(1700000000 + submit + later) }
		return with(with(endedRow, sched.Fields{"Submit": at(0), "Start": at(1), "End": at(9)}), changes)
	}
	requeued := sched.Fields{"State": "REQUEUED"}
	for name, c := range map[string]struct {
		rows []sched.Fields
		want int
	}{
		"twice requeued":          {[]sched.Fields{attempt(0, requeued), attempt(10, sched.Fields{"State": "NODE_FAIL"}), attempt(20, nil)}, 2},
		"requeued within seconds": {[]sched.Fields{attempt(0, with(requeued, sched.Fields{"Start": "None"})), attempt(10, nil)}, 1},
		"resized":                 {[]sched.Fields{attempt(0, sched.Fields{"State": "RESIZING"}), attempt(10, nil)}, 0},
		"the id has come round":   {[]sched.Fields{attempt(0, nil), attempt(90*86400, nil)}, 0},
		"another user's":          {[]sched.Fields{attempt(0, sched.Fields{"User": "bob"}), attempt(10, nil)}, 0},
	} {
		jobs := accountedAs(t, c.rows...)
		assert.Equal(t, c.want, jobs[len(jobs)-1].Restart, name)
	}
	j := accountedAs(t, with(endedRow, sched.Fields{"State": "REQUEUED", "Start": "None"}), step("batch", 0, 600, nil))[0]
	assert.Equal(t, "Job 20 was requeued after 10m0s", j.Summary())
}

func TestMemoryPeak(t *testing.T) {
	rss := func(size string) sched.Fields { return sched.Fields{"MaxRSS": size} }
	for name, c := range map[string]struct {
		steps []sched.Fields
		want  *int64
	}{
		"one after another": {[]sched.Fields{step("0", 0, 10, rss("300M")), step("1", 10, 20, rss("200M"))}, new(int64(300 << 20))},
		"side by side":      {[]sched.Fields{step("0", 0, 11, rss("300M")), step("1", 10, 20, rss("200M"))}, new(int64(500 << 20))},
		"each task":         {[]sched.Fields{step("0", 0, 10, sched.Fields{"MaxRSS": "100M", "NTasks": "4"})}, new(int64(400 << 20))},
		"the tasks' sum":    {[]sched.Fields{step("0", 0, 10, sched.Fields{"MaxRSS": "100M", "NTasks": "4", "TRESUsageInTot": "mem=130M"})}, new(int64(130 << 20))},
		"never sampled":     {[]sched.Fields{step("batch", 0, 1, rss("0")), step("extern", 0, 1, rss("96K"))}, nil},
		"jgm's own step":    {[]sched.Fields{step("0", 0, 10, sched.Fields{"MaxRSS": "20M", "JobName": sched.MonitorStep})}, nil},
	} {
		assert.Equal(t, c.want, accountedAs(t, append([]sched.Fields{endedRow}, c.steps...)...)[0].Usage.MemoryPeak, name)
	}
}

func TestSteps(t *testing.T) {
	oom := step("0", 0, 10, sched.Fields{"State": "OUT_OF_MEMORY", "ExitCode": "0:125"})
	j := accountedAs(t, endedRow, oom, step("1", 10, 20, sched.Fields{"TRESUsageInTot": "gres/gpuutil=150"}))[0]
	assert.Equal(t, "Job 20 completed after 10m0s: step 0 (s0) was killed for memory", j.Summary(), "it tried again and got through")
	assert.Equal(t, new(0.75), j.Usage.GPUPeak)
	assert.True(t, j.Usage.Partial)

	twoNodes := with(endedRow, sched.Fields{"NodeList": "n[1-2]", "AllocTRES": "node=2"})
	assert.True(t, accountedAs(t, twoNodes, step("batch", 0, 600, nil))[0].Usage.Partial, "n2 ran no step")
	assert.False(t, accountedAs(t, twoNodes, step("batch", 0, 600, nil), step("0", 0, 9, sched.Fields{"NodeList": "n2"}))[0].Usage.Partial)

	justNow := with(endedRow, sched.Fields{"End": strconv.FormatInt(time.Now().Unix(), 10)})
	open := step("0", 0, 0, sched.Fields{"State": "RUNNING", "End": "Unknown"})
	assert.False(t, accountedAs(t, justNow, open)[0].Accounted, "steps outlive the job's end")
	assert.True(t, accountedAs(t, endedRow, open)[0].Accounted, "a step on a dead node never reports")
}

func TestFieldsOfLaterReleases(t *testing.T) {
	rows := []sched.Fields{with(endedRow, sched.Fields{"NodeList": "n[1-2]", "FailedNode": "n2", "StdOut": "%j.log"}), step("batch", 0, 9, nil)}
	for fields, want := range map[string][]string{"": {"", ""}, "FailedNode": {"n2", ""}, "FailedNode StdErr StdOut": {"n2", "/w/20.log"}} {
		j := history(t, &schedtest.Slurm{Sacct: rows, NewFields: fields})[0]
		assert.Equal(t, want, []string{j.FailedNode, j.Stdout}, fields)
	}
}

func TestMeasure(t *testing.T) {
	live := sched.Fields{"State": "RUNNING", "End": "Unknown"}
	fake := &schedtest.Slurm{
		Sacct: []sched.Fields{
			with(endedRow, live), step("batch", 0, 0, live), step("extern", 0, 0, live), step("0", 0, 9, sched.Fields{"TotalCPU": "00:30.500"}),
		},
		Outputs: schedtest.Outputs{"sstat": "20.extern|cpu=213503982334-14:25:51,mem=0\n20.batch|cpu=00:01:00,mem=64M\n"},
	}
	j := &sched.Job{NativeID: "20"}
	require.NoError(t, New(fake.Run).(sched.Meter).Measure(t.Context(), []*sched.Job{j}))
	assert.Equal(t, sched.Usage{CPUSeconds: new(90.5), MemoryPeak: new(int64(64 << 20))}, j.Usage)
}

func TestWithoutAccounting(t *testing.T) {
	fake := &schedtest.Slurm{Squeue: []sched.Fields{runningRow}, Outputs: schedtest.Outputs{"sacct": "!Slurm accounting storage is disabled"}}
	s := New(fake.Run)
	list, err := sched.Since(t.Context(), s, sched.Filter{}, time.Now())
	assert.ErrorIs(t, err, sched.ErrNoAccounting)
	assert.Len(t, list.Jobs, 1)
	found, err := s.Job(t.Context(), "20")
	require.NoError(t, err)
	assert.Equal(t, schema.StateRunning, found[0].State)
}

func TestAPollIsAFixedNumberOfCommands(t *testing.T) {
	for _, jobs := range []int{1, 2000} {
		fake := &schedtest.Slurm{}
		for i := range jobs {
			id := strconv.Itoa(i + 1)
			fake.Sacct = append(fake.Sacct, with(endedRow, sched.Fields{"JobID": id, "JobIDRaw": id}))
		}
		var asked []string
		s := New(func(ctx context.Context, c sched.Command) (string, error) {
			asked = append(asked, c.Name)
			return fake.Run(ctx, c)
		})
		for _, want := range []string{"squeue scontrol sacct sacct sacct", "squeue sacct sacct"} {
			asked = nil
			list, err := sched.Since(t.Context(), s, sched.Filter{}, time.Unix(1700000600, 0))
			require.NoError(t, err)
			assert.Len(t, list.Jobs, jobs)
			assert.Equal(t, want, strings.Join(asked, " "))
		}
	}
}
