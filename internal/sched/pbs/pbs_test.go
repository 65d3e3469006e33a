package pbs

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
)

const proVersion = "pbs_version = 23.06.06"

func pro(out string) sched.Scheduler {
	return New(schedtest.Outputs{"qstat --version": proVersion, "": out}.Run)
}

func torque(out string) sched.Scheduler {
	return New(schedtest.Outputs{"qstat --version": "", "": out}.Run)
}

const jobJSON = `{
    "pbs_version":"23.06.06",
    "Jobs":{
        "1[].srv.site":{
            "job_state":"B"
        },
        "1[3].srv.site":{
            "Job_Name":"sweep",
            "Job_Owner":"alice@login",
            "job_state":"R",
            "exec_host":"a1/0*4+a2.site/0*4",
            "Output_Path":"login:/w/sweep.o1.^array_index^",
            "Error_Path":"login:/w/logs/",
            "Resource_List":{
                "ncpus":8,
                "ngpus":2,
                "mem":"4gb"
            },
            "Variable_List":{
                "X":"x"
            }
        }
    }
}
`

const jobText = "Job Id: 1.srv\n    Job_Name = a\n    job_state = C\n    exit_status = 0\n    Resource_List.nodes = 2:ppn=4:gpus=1\n" +
	"    Variable_List = A=two\nlines,PBS_O_WORK\n\tDIR=/w,B=b\n    Output_Path = out\n\nJob Id: what\n    job_state = R\n"

const dataXML = "<Data><Job><Job_Id>1-2.srv</Job_Id><job_state>Q</job_state><Resource_List><nodes>2</nodes></Resource_List></Job>" +
	"<Node><name>a</name><state>free</state><np>8</np><jobs>0-2/1.srv,5/2.srv</jobs><gpus>2</gpus></Node></Data>"

func TestArrayTask(t *testing.T) {
	found, err := pro(jobJSON).Job(t.Context(), "1_3")
	require.NoError(t, err)
	require.Len(t, found, 1)
	j := found[0]
	assert.Equal(t, sched.Allocation{NodeList: "a[1-2]", Nodes: 2, CPUs: 8, GPUs: 2, Memory: 4 << 30}, j.Allocation)
	assert.Equal(t, []string{"/w/sweep.o1.3", "/w/logs/1[3].srv.site.ER"}, []string{j.Stdout, j.Stderr})

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nodes"), []byte("a1.site\na2.site\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gpus"), []byte("a1-gpu1\na2-gpu0\n"), 0o600))
	p, _ := FromEnv(schedtest.Env("PBS_JOBID=1[3].srv.site", "PBS_NODEFILE="+dir+"/nodes", "PBS_GPUFILE="+dir+"/gpus"))
	assert.Equal(t, []any{j.RunID(), j.NodeList, 2, []int{1}}, []any{p.RunID(), p.NodeList, p.GPUs, p.GPUIndices})
}

func TestOneBadRecordHidesNoOther(t *testing.T) {
	list, err := torque(jobText).Queue(t.Context(), sched.Filter{})
	require.NoError(t, err)
	require.Len(t, list.Jobs, 1)
	assert.Equal(t, 1, list.Unreadable)
	assert.Equal(t, []any{"/w/out", 8, 2}, []any{list.Jobs[0].Stdout, list.Jobs[0].CPUs, list.Jobs[0].GPUs})
}

func TestNoVariableHidesAJob(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := schedtest.Names().Draw(t, "value")
		s := New(schedtest.Outputs{
			"qstat --version": proVersion,
			"qstat -f -t -F":  strings.Replace(jobJSON, `"x"`, `"`+value+`"`, 1),
			"qstat":           "Job Id: 1[3].srv.site\n    Variable_List = X=" + value + "\n    job_state = R\n",
		}.Run)
		jobs := schedtest.Queue(t, s)
		require.Len(t, jobs, 1)
		require.Equal(t, "running", jobs[0].State)
	})
}

func TestEndings(t *testing.T) {
	ended := func(state, status string, more ...string) sched.Job {
		out := "Job Id: 1\n    job_state = " + state + "\n    Resource_List.walltime = 01:00:00\n    " + strings.Join(more, "\n    ")
		if status != "" {
			out += "\n    Exit_status = " + status
		}
		return schedtest.Queue(t, pro(out))[0]
	}
	for want, j := range map[string]sched.Job{
		"failed with exit code 3": ended("F", "3"),
		"failed on SIGSEGV":       ended("F", "267"),
		"ran out of memory":       ended("F", "-27"),
		"was cancelled":           ended("F", ""),
		"was cancelled by bob":    ended("F", "271", "comment = Job run at noon and terminated by bob@login"),
		"reached its time limit":  ended("C", "271", "resources_used.walltime = 01:00:20"),

		"failed: it could not be started (exit status -2)": ended("F", "-2"),
		"ended, and the scheduler does not say how":        ended("X", ""),
	} {
		assert.Equal(t, "Job 1 "+want, j.Summary())
	}
	for state, endings := range map[string]map[int]ending{"F": pbsEndings, "C": torqueEndings} {
		for status, e := range endings {
			assert.Equal(t, e.outcome, ended(state, strconv.Itoa(status)).Outcome)
		}
	}
}

func TestHistory(t *testing.T) {
	since := schedtest.Local("2026-01-10T12:00:00")
	outputs := schedtest.Outputs{
		"qstat --version": proVersion,
		"qselect -H -T -tm.ge.202601101200.00 -u alice": "1[3].srv.site\n",
		"qstat -f -t -x -F json 1[3].srv.site":          strings.Replace(jobJSON, `"R"`, `"F","Exit_status":0,"obittime":"Sat Jan 10 12:00:00 2026"`, 1),
	}
	list, err := New(outputs.Run).Accounting(t.Context(), sched.Filter{User: "alice"}, since)
	require.NoError(t, err)
	require.Len(t, list.Jobs, 1)
	assert.Equal(t, since, list.Jobs[0].End)

	const off = "!qstat: PBS is not configured to maintain job history"
	s := New(schedtest.Outputs{"qstat --version": proVersion, "qselect": off, "qstat -f -t -x": off, "qstat": jobJSON}.Run)
	_, err = s.Accounting(t.Context(), sched.Filter{}, since)
	assert.ErrorIs(t, err, sched.ErrNoAccounting)
	found, err := s.Job(t.Context(), "1")
	require.NoError(t, err)
	assert.Len(t, found, 1)
}

const reservationText = "Resv ID: R12.srv\nReserve_Name = NULL\nreserve_start = Sat Jan 10 12:00:00 2026\nreserve_end = Sat Jan 10 14:00:00 2026\n" +
	"Resource_List.ncpus = 4\nresv_nodes = (a1:ncpus=2)+(a2[0]:ncpus=2)\nAuthorized_Users = alice@login,bob\n"

func TestReservations(t *testing.T) {
	list, err := pro(reservationText).Reservations(t.Context())
	require.NoError(t, err)
	start := schedtest.Local("2026-01-10T12:00:00")
	assert.Equal(t, []sched.Reservation{{
		Name: "R12", Start: start, End: start.Add(2 * time.Hour), NodeList: "a[1-2]", Nodes: 2, CPUs: 4, Users: []string{"alice", "bob"},
	}}, list)
	_, err = torque("").Reservations(t.Context())
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestRubbishIsRefused(t *testing.T) {
	for _, working := range []schedtest.Outputs{{}, {"qstat --version": proVersion}, {"qstat --version": ""}} {
		schedtest.RefusesRubbish(t, New, working)
	}
}

var seeds = []string{jobJSON, jobText, dataXML, reservationText, "a1\n     state = free\n     resources_available.ncpus = 4\n"}

func sound(t require.TestingT, out string) {
	schedtest.Sound(t, pro(out))
	schedtest.Sound(t, torque(out))
}

func TestDamagedOutput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { sound(t, schedtest.Damaged(seeds...).Draw(t, "out")) })
}

func FuzzOutput(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, out string) { sound(t, out) })
}
