package slurm

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
	"github.com/jobgpumonitor/jgm/schema"
)

func with(row sched.Fields, changes sched.Fields) sched.Fields {
	row = maps.Clone(row)
	maps.Copy(row, changes)
	return row
}

var runningRow = sched.Fields{
	"JobArrayID": "20", "JobID": "20", "Cluster": "Lab", "RestartCnt": "0", "UserName": "alice", "Name": "holder", "State": "RUNNING",
	"SubmitTime": "1800000000", "StartTime": "1800000060", "EndTime": "1800000660", "TimeLimit": "10:00", "NodeList": "n[4-5]",
	"tres-alloc": "cpu=2,mem=500M,node=2,gres/gpu=2", "BatchFlag": "1", "BatchHost": "n4", "WorkDir": "/scratch/lab",
}

func queue(t require.TestingT, rows ...sched.Fields) []sched.Job {
	return schedtest.Queue(t, New((&schedtest.Slurm{Squeue: rows}).Run))
}

func TestQueuePublicSamples(t *testing.T) {
	columns := strings.Split("a,b,JobArrayID,JobID,Name,TimeLimit,c,d,e,State,UserName,f,g,h,i,NodeList,j,k,StartTime,SubmitTime,"+
		"l,m,n,o,Partition,Account,QOS,Reason,tres-alloc", ",")
	jobs := queue(t, schedtest.Rows(schedtest.Public(t, "slurm/squeue-2025-custom-delimiter.txt"), "|#", columns...)...)
	require.Len(t, jobs, 5)
	assert.Equal(t, 14*24*time.Hour, jobs[0].TimeLimit)
	assert.Equal(t, schedtest.Local("2025-04-10T13:44:41"), jobs[0].Start)
	assert.Equal(t, []string{"42953390_320", "42953598"}, []string{jobs[1].ID, jobs[1].NativeID})
	assert.Equal(t, []int{32, 2560, 256}, []int{jobs[2].Nodes, jobs[2].CPUs, jobs[2].GPUs})
	assert.Contains(t, jobs[3].Reason, "it will never start")
	assert.Equal(t, 2, jobs[4].Count())
	assert.EqualValues(t, 1280.5*(1<<30), jobs[4].Memory)

	rows := schedtest.Rows(schedtest.Public(t, "slurm/squeue-all-states-25.11.txt"), "|", "Partition", "State", "CPUs", "Reason", "UserName")
	for i, row := range rows {
		row["JobArrayID"], row["JobID"] = strconv.Itoa(i), strconv.Itoa(i)
	}
	seen := map[string]int{}
	for _, j := range queue(t, rows...) {
		seen[j.State+" "+j.Outcome]++
		if j.State == schema.StatePending {
			assert.NotContains(t, j.Reason, j.NativeReason, "every reason is put into words")
		}
	}
	assert.Equal(t, map[string]int{
		"pending ": 10, "running ": 16, "ended cancelled": 24, "ended completed": 2, "ended node_failure": 1, "ended timeout": 1, "ended failed": 1,
	}, seen)
}

func TestQueueStates(t *testing.T) {
	for want, changes := range map[string]sched.Fields{
		"is running on n[4-5]":                  {"State": "OF_A_LATER_RELEASE"},
		"is suspended":                          {"State": "SUSPENDED"},
		"failed with exit code 139 after 10m0s": {"State": "FAILED", "exit_code": "35584"},
		"failed with exit code 3 after 10m0s":   {"State": "FAILED", "exit_code": "3:0"},
		"failed on SIGSEGV after 10m0s":         {"State": "FAILED", "exit_code": "0:11"},
		"was cancelled before it started":       {"State": "CANCELLED", "NodeList": ""},

		"is waiting: its previous attempt is being cleaned up": {"State": "COMPLETING", "RestartCnt": "1", "EndTime": "N/A"},
	} {
		assert.Equal(t, "Job 20 "+want, queue(t, with(runningRow, changes))[0].Summary())
	}
}

func TestPendingReasons(t *testing.T) {
	for code, want := range map[string]string{
		"None":                                 "",
		"Priority":                             "jobs with a higher priority are ahead of it",
		"QOSMaxGRESPerUser":                    "its owner has reached the limit of its QoS on GPUs or other generic resources (QOSMaxGRESPerUser)",
		"AssocMaxWallDurationPerJobLimit":      "it asks for more than its account allows one job in run time (AssocMaxWallDurationPerJobLimit)",
		"AssocGrpBillingMinutes":               "its account has reached its limit on billing (AssocGrpBillingMinutes)",
		"QOSMinGRES":                           "it asks for less than its QoS requires in GPUs or other generic resources (QOSMinGRES)",
		"OfALaterRelease":                      "OfALaterRelease",
		"ReqNodeNotAvail, UnavailableNodes:n3": "nodes that it needs are down, drained or reserved",
	} {
		assert.Equal(t, want, queue(t, with(runningRow, sched.Fields{"State": "PENDING", "Reason": code}))[0].Reason)
	}
	for _, r := range reasons {
		var j sched.Job
		setReason(&j, r.code)
		assert.Equal(t, r.words, j.Reason, "an earlier row hides %s", r.code)
	}
}

// The first rows are those of test/samples/slurm-22.05/stdout-patterns.txt.
func TestOutputPaths(t *testing.T) {
	task := sched.Fields{"JobArrayID": "25_2", "JobID": "35"}
	for _, c := range []struct {
		pattern, want string
		changes       sched.Fields
	}{
		{"/scratch/lab/slurm-%x-%j-%u-%N.out", "/scratch/lab/slurm-holder-20-alice-n4.out", nil},
		{"/scratch/lab/err-%J-%5j.txt", "/scratch/lab/err-20-00020.txt", nil},
		{"/scratch/lab/sweep-%A_%a-%j.out", "/scratch/lab/sweep-25_2-35.out", task},
		{"", "/scratch/lab/slurm-20.out", nil},
		{"/scratch/lab/slurm-35.out", "/scratch/lab/slurm-25_2.out", task},
		{"logs/100%%-%q%", "/scratch/lab/logs/100%-%q%", nil},
		{`\%j`, "/scratch/lab/%j", nil},
		{"/dev/null", "", nil},
		{"%N.out", "", sched.Fields{"State": "PENDING", "BatchHost": "n/a"}},
		{"", "", sched.Fields{"BatchFlag": "0"}},
	} {
		j := queue(t, with(with(runningRow, c.changes), sched.Fields{"STDOUT": c.pattern}))[0]
		assert.Equal(t, c.want, j.Stdout, c.pattern)
		assert.Equal(t, c.want, j.Stderr, c.pattern)
	}
}

func TestAnyNameIsSafe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(schedtest.Names(), 1, 4).Draw(t, "names")
		fake := &schedtest.Slurm{}
		for i, name := range names {
			id := strconv.Itoa(i + 1)
			fake.Squeue = append(fake.Squeue, with(runningRow, sched.Fields{"JobArrayID": id, "JobID": id, "Name": name, "WorkDir": "/" + name}))
			fake.Sacct = append(fake.Sacct, with(endedRow, sched.Fields{"JobID": id, "JobIDRaw": id, "JobName": name, "WorkDir": "/" + name}))
		}
		for _, jobs := range [][]sched.Job{schedtest.Queue(t, New(fake.Run)), history(t, fake)} {
			require.Len(t, jobs, len(names))
			for i, j := range jobs {
				require.Equal(t, []string{sched.CleanText(names[i]), "/" + names[i], "alice"}, []string{j.Name, j.WorkDir, j.User})
			}
		}
	})
}

// sep stands for the random delimiter where a test prints the rows itself.
const sep = "\x1fS"

func line(row sched.Fields, columns []string) (text string) {
	for _, column := range columns {
		text += row[column] + sep
	}
	return text + "\n"
}

func TestOneBadRowHidesNoOther(t *testing.T) {
	row := func(id string) string { return line(with(runningRow, sched.Fields{"JobArrayID": id}), squeueFields[:]) }
	rapid.Check(t, func(t *rapid.T) {
		fields := rapid.IntRange(1, 3*len(squeueFields)).Draw(t, "fields")
		out := "Welcome to the cluster\n" + row("1") + strings.Repeat("x"+sep, fields) + "\n" + row("2") + row("3") + "Goodbye\n"
		list, err := parseSqueue(out, sep, time.Now())
		require.NoError(t, err)
		require.Equal(t, "[1 2 3] 1", fmt.Sprint(ids(list.Jobs), " ", list.Unreadable))
	})
	list, err := parseSqueue(row("1")+row("2")[:40], sep, time.Now())
	require.NoError(t, err)
	assert.Equal(t, 1, list.Unreadable, "an answer that is cut short is not whole")
}

func ids(jobs []sched.Job) (list []string) {
	for _, j := range jobs {
		list = append(list, j.ID)
	}
	return list
}
