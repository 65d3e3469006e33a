package lsf

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
)

var february = time.Date(2026, 2, 2, 15, 0, 0, 0, time.UTC)

func printing(out string) sched.Scheduler {
	return &scheduler{run: schedtest.Outputs{"": out}.Run, now: func() time.Time { return february }}
}

// document lays records out as LSF does, and like LSF escapes nothing.
func document(records ...sched.Fields) string {
	var list []string
	for _, f := range records {
		var members []string
		for _, name := range slices.Sorted(maps.Keys(f)) {
			members = append(members, `      "`+name+`":"`+f[name]+`"`)
		}
		list = append(list, "    {\n"+strings.Join(members, ",\n")+"\n    }")
	}
	return "{\n  \"COMMAND\":\"bjobs\",\n  \"RECORDS\":[\n" + strings.Join(list, ",\n") + "\n  ]\n}\n"
}

func TestPublicSamples(t *testing.T) {
	started := time.Date(2025, 12, 28, 19, 56, 0, 0, time.UTC)
	assert.Equal(t, []sched.Job{{
		Cluster: "lsf", ID: "22005", NativeID: "22005", Name: "ls -l", User: "otptest", WorkDir: "/some/test",
		Allocation: sched.Allocation{Partition: "short-dmg", Account: "default", NodeList: "exec-host", Nodes: 1, CPUs: 2},
		State:      "ended", Outcome: "completed", NativeState: "DONE", Exit: sched.Exit{Code: new(0)}, Accounted: true,
		Submit: started, Start: started, End: started.Add(time.Second), TimeLimit: 10 * time.Minute,
		Usage: sched.Usage{CPUSeconds: new(1.0), MemoryPeak: new(int64(5583457484))},
	}}, schedtest.Queue(t, printing(schedtest.Public(t, "lsf/bjobs-done-many-fields.json"))))

	jobs := schedtest.Queue(t, printing(schedtest.Public(t, "lsf/bjobs-run-pend.json")))
	require.Len(t, jobs, 7)
	assert.Equal(t, "Job 226 is waiting: There are no suitable hosts for the job", jobs[6].Summary())
	assert.Equal(t, 2, jobs[6].CPUs)

	list, err := printing(schedtest.Public(t, "lsf/bjobs-finish-times.json")).Accounting(t.Context(), sched.Filter{}, time.Date(2026, 1, 8, 14, 20, 30, 0, time.UTC))
	require.NoError(t, err)
	assert.Len(t, list.Jobs, 2, "14:20 may mean 14:20:59")

	rows := schedtest.Rows(schedtest.Public(t, "lsf/bjobs-delimited.txt"), "|",
		strings.Fields("JOBID STAT EXIT_REASON EXEC_HOST USER a b c QUEUE FINISH_TIME START_TIME d SUBMIT_TIME JOB_NAME")...)
	jobs = schedtest.Queue(t, printing(document(rows...)))
	assert.Equal(t, "Job 764213236 reached its time limit after 1m0s", jobs[0].Summary())
	assert.Equal(t, time.Date(2025, 12, 31, 23, 48, 0, 0, time.UTC), jobs[5].Start)

	nodes, err := printing(schedtest.Public(t, "lsf/bhosts.json")).Nodes(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []sched.Node{{Name: "ip-10-30-9-105", State: "allocated", CPUs: 4, CPUsUsed: 4}}, nodes)
}

var task = sched.Fields{
	"JOBID": "1", "JOBINDEX": "3", "JOB_NAME": "sweep[3]", "STAT": "RUN", "EXEC_HOST": "4*a1:2*a2", "GPU_NUM": "2", "START_TIME": "Feb  2 14:00",
	"RUNTIMELIMIT": "90.0/a1", "CPU_USED": "12.5 second(s)", "EXEC_CWD": "/w", "OUTPUT_FILE": "%J.%I.out", "ERROR_FILE": "-",
}

func TestArrayTask(t *testing.T) {
	found, err := printing(document(task)).Job(t.Context(), "1[3]")
	require.NoError(t, err)
	j := found[0]
	assert.Equal(t, sched.Allocation{NodeList: "a[1-2]", Nodes: 2, CPUs: 6, GPUs: 4}, j.Allocation)
	assert.Equal(t, []any{"sweep", "/w/1.3.out", "/w/1.3.out", 90 * time.Minute, 12.5}, []any{j.Name, j.Stdout, j.Stderr, j.TimeLimit, *j.Usage.CPUSeconds})

	p, _ := FromEnv(schedtest.Env("LSB_JOBID=1", "LSB_JOBINDEX=3", "LSB_JOBNAME=sweep[3]", "LSB_MCPU_HOSTS=a1 4 a2 2"))
	assert.Equal(t, []any{j.RunID(), j.Name, j.NodeList, j.CPUs}, []any{p.RunID(), p.Name, p.NodeList, p.CPUs})
}

func TestEndings(t *testing.T) {
	ended := func(reason string) sched.Job {
		return schedtest.Queue(t, printing(document(sched.Fields{"JOBID": "1", "USER": "alice", "STAT": "EXIT", "EXIT_CODE": "130", "EXIT_REASON": reason})))[0]
	}
	for _, e := range endings {
		assert.Equal(t, e.outcome, ended(e.code).Outcome, e.code)
		assert.Equal(t, e.outcome, ended(e.sentence).Outcome, e.sentence)
	}
	assert.Equal(t, "alice", ended("TERM_FORCE_OWNER: job killed by owner without time for cleanup").CancelledBy)
	assert.Equal(t, "requeued", ended("TERM_REQUEUE_OWNER: job killed and requeued by owner").Outcome)
	assert.Equal(t, "failed", ended("").Outcome, "SIGINT need not be a user")
}

func TestTheYearIsInferred(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		then := february.Add(-time.Duration(rapid.IntRange(0, 360*24*60).Draw(t, "minutes")) * time.Minute)
		require.Equal(t, then, parseTime(then.Format("Jan _2 15:04 L"), february, past))
	})
	assert.Equal(t, 2024, parseTime("Feb 29 10:00", february, past).Year())
	assert.Equal(t, 2026, parseTime("Mar  1 10:00 E", february, coming).Year())
	assert.Equal(t, 2019, parseTime("Mar  1 10:00:05 2019", february, past).Year())
}

func TestNoNameHidesAnotherJob(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		job := func(id, name string) sched.Fields { return sched.Fields{"JOBID": id, "STAT": "RUN", "JOB_NAME": name} }
		list, err := printing(document(job("1", "a"), job("2", schedtest.Names().Draw(t, "name")), job("3", "c"))).Queue(t.Context(), sched.Filter{})
		require.NoError(t, err)
		require.Subset(t, schedtest.Summaries(list.Jobs), []string{"Job 1 is running", "Job 3 is running"})
		require.GreaterOrEqual(t, len(list.Jobs)+list.Unreadable, 3)
	})
}

func TestWhatLSFLacks(t *testing.T) {
	assert.Empty(t, schedtest.Queue(t, printing("!No unfinished job found")))
	_, err := printing(document(sched.Fields{"JOBID": "7", "ERROR": "Job <7> is not found"})).Job(t.Context(), "7")
	assert.ErrorIs(t, err, sched.ErrNoSuchJob)
	_, err = printing("").Reservations(t.Context())
	assert.ErrorIs(t, err, errors.ErrUnsupported)

	old := schedtest.Outputs{"bjobs": document(task), fmt.Sprintf("bjobs -o %s gpu_num", jobFields): "!<gpu_num> in the format string is not a valid field name."}
	assert.Len(t, schedtest.Queue(t, New(old.Run)), 1)
}

func TestRubbishIsRefused(t *testing.T) { schedtest.RefusesRubbish(t, New, schedtest.Outputs{}) }

var seeds = []string{document(task, task), document(sched.Fields{"HOST_NAME": "a", "STATUS": "closed_Adm", "MAX": "4", "QUEUE_NAME": "q"})}

func TestDamagedOutput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { schedtest.Sound(t, printing(schedtest.Damaged(seeds...).Draw(t, "out"))) })
}

func FuzzOutput(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, out string) { schedtest.Sound(t, printing(out)) })
}
