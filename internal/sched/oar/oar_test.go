package oar

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
)

func printing(out string) sched.Scheduler { return New(schedtest.Outputs{"": out}.Run) }

func TestLabSample(t *testing.T) {
	list, err := printing(schedtest.Lab(t, "oar-2.5.9/oarstat-finished.json")).Accounting(t.Context(), sched.Filter{User: "alice"}, time.Time{})
	require.NoError(t, err)
	require.Len(t, list.Jobs, 6)
	for i, want := range []string{
		"Job 1 was cancelled by alice after 48s", "Job 2 failed with exit code 3", "Job 3 failed on SIGSEGV", "Job 5 completed", "Job 6 completed",
		"Job 7 reached its time limit",
	} {
		assert.Contains(t, list.Jobs[i].Summary(), want)
	}
	assert.Equal(t, "/scratch/lab/OAR.del.1.stdout", list.Jobs[0].Stdout)
	assert.Equal(t, sched.Array{ID: "4", Task: "2"}, list.Jobs[3].Array)
	assert.Equal(t, "a|b é", list.Jobs[4].Name)

	assert.Empty(t, schedtest.Queue(t, printing("")), "OAR prints nothing for an empty queue")
}

func TestPublicSample(t *testing.T) {
	jobs := schedtest.Queue(t, printing(schedtest.Public(t, "oar/oarstat-fJ-gpu-2023.json")))
	require.Len(t, jobs, 5)
	assert.Equal(t, "Job 13056638 is waiting: it waits for resources to come free", jobs[1].Summary())
	assert.Equal(t, time.Unix(1689242435, 0), jobs[1].ExpectedStart)
	assert.Equal(t, 72*time.Hour, jobs[1].TimeLimit)
	assert.Equal(t, "/home/user08/repos/oartui/logs/random_model_en_rdataset_50k_split_2048_13056638.log", jobs[1].Stdout)
	assert.Equal(t, sched.Allocation{Partition: "besteffort", Account: "default", NodeList: "jefgpu48.rorg.fr", Nodes: 1, CPUs: 26, GPUs: 1}, jobs[2].Allocation)
	assert.Equal(t, []sched.Array{{}, {ID: "13056640", Task: "1"}, {ID: "13056640", Task: "2"}}, []sched.Array{jobs[2].Array, jobs[3].Array, jobs[4].Array})
}

func TestCauses(t *testing.T) {
	outcome := func(events ...sched.Fields) string {
		record, err := json.Marshal(map[string]any{"state": "Error", "assigned_network_address": []string{"n1"}, "events": events})
		require.NoError(t, err)
		return schedtest.Queue(t, printing(`{"1":`+string(record)+`}`))[0].Outcome
	}
	byOAR := sched.Fields{"type": "FRAG_JOB_REQUEST", "description": "User oar requested to frag the job 1"}
	for _, cause := range causes {
		assert.Equal(t, cause.outcome, outcome(sched.Fields{"type": cause.event}, byOAR), cause.event)
	}
	assert.Equal(t, "cancelled", outcome(byOAR))
	assert.Equal(t, "unknown", outcome())
}

func TestHistory(t *testing.T) {
	const deleted = `"state": "Error", "submissionTime": 100, "events": [{"type": "FRAG_JOB_REQUEST", "date": 160, "description": "User root requested"}]`
	const ran = `{` + deleted + `, "startTime": 110, "stopTime": 170, "assigned_network_address": ["n1"]}`
	s := New(schedtest.Outputs{
		"oarstat --json --full": `{"1": {` + deleted + `, "stopTime": 0}, "2": ` + ran + `, "3": ` + ran + `}`,
		"oarstat --json --sql":  `{"3": {}}`,
	}.Run)
	list, err := s.Accounting(t.Context(), sched.Filter{}, time.Unix(150, 0))
	require.NoError(t, err)
	assert.Equal(t, []string{
		"Job 1 was cancelled by root before it started",
		"Job 2 was cancelled by root after 1m0s",
		"Job 3 lost a node (n1) after 1m0s: the node was declared dead or absent",
	}, schedtest.Summaries(list.Jobs))
}

func TestAResubmittedJobIsNoArray(t *testing.T) {
	const record = `{"state": "Running", "array_id": 17, "array_index": 1}`
	for _, j := range schedtest.Queue(t, printing(`{"17": `+record+`, "25": `+record+`}`)) {
		assert.Zero(t, j.Array)
	}
}

func TestOneBadRecordHidesNoOther(t *testing.T) {
	list, err := printing(`{"1": {"state": "Running"}, "2": [7], "x": {"state": "Running"}, "4": {"state": "Hold"}}`).Queue(t.Context(), sched.Filter{})
	require.NoError(t, err)
	assert.Equal(t, []string{"Job 1 is running", "Job 4 is waiting: it is held; oarresume lets it go"}, schedtest.Summaries(list.Jobs))
	assert.Equal(t, 2, list.Unreadable)
}

func TestNodes(t *testing.T) {
	var records []string
	for i, r := range []string{"a Alive 0 7", "a Alive 0 ", "a Alive 1 ", "b Dead YES ", "c Alive - ", "c Suspected - "} {
		f := strings.Split(r, " ")
		records = append(records, fmt.Sprintf(`"%d": {"type": "default", "network_address": %q, "state": %q, "gpu": %q, "jobs": %q}`, i, f[0], f[1], f[2], f[3]))
	}
	nodes, err := printing(`{"9": {"type": "licence"},` + strings.Join(records, ",") + "}").Nodes(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []sched.Node{
		{Name: "a", State: "mixed", CPUs: 3, CPUsUsed: 1, Resources: []sched.Resource{{Kind: "gpu", Total: 2, Used: 1}}},
		{Name: "b", State: "down", Reason: "Dead", CPUs: 1},
		{Name: "c", State: "idle", Reason: "some of its resources are Suspected", CPUs: 1},
	}, nodes)
}

func TestFromEnv(t *testing.T) {
	env, files, _ := strings.Cut(schedtest.Lab(t, "oar-2.5.9/env.txt"), "# OAR_NODEFILE\n")
	hosts, resources, _ := strings.Cut(files, "# OAR_RESOURCE_PROPERTIES_FILE\n")
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "hosts"), []byte(hosts), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "resources"), []byte(resources), 0o600))
	p, _ := FromEnv(schedtest.Env(env, "OAR_NODEFILE="+dir+"/hosts", "OAR_RESOURCE_PROPERTIES_FILE="+dir+"/resources"))
	assert.Equal(t, "oar/5/0", p.RunID().String())
	assert.Equal(t, sched.Allocation{Account: "default", NodeList: "n1", Nodes: 1, CPUs: 1, GPUs: 1}, p.Allocation)
	assert.Equal(t, []int{2}, p.GPUIndices)
	assert.Equal(t, time.Minute, p.Deadline.Sub(p.Start))

	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	p, _ = FromEnv(schedtest.Env(env, "OAR_NODEFILE="+dir+"/fifo"))
	assert.Equal(t, []any{"5", 0}, []any{p.ID, p.Nodes}, "only a regular file is opened")
}

func TestRubbishIsRefused(t *testing.T) { schedtest.RefusesRubbish(t, New, schedtest.Outputs{}) }

func seeds(t testing.TB) []string {
	return []string{schedtest.Lab(t, "oar-2.5.9/oarstat-running.json"), schedtest.Lab(t, "oar-2.5.9/oarstat-finished.json"), schedtest.Lab(t, "oar-2.5.9/oarnodes.json")}
}

func TestDamagedOutput(t *testing.T) {
	damaged := schedtest.Damaged(seeds(t)...)
	rapid.Check(t, func(t *rapid.T) { schedtest.Sound(t, printing(damaged.Draw(t, "out"))) })
}

func FuzzOutput(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, out string) { schedtest.Sound(t, printing(out)) })
}
