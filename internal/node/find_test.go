package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sched"
)

// firstPID lies above the kernel's numbers, so that no fake is this process.
const firstPID = 1 << 23

// fakeNode is a /proc and a cgroup v2 tree that a test writes, and a scheduler
// that notes its questions.
type fakeNode struct {
	*finder
	t *testing.T

	mu        sync.Mutex
	questions []question
	reply     answer
	warnings  []error
}

func newFakeNode(t *testing.T, opts Options) *fakeNode {
	n := &fakeNode{t: t}
	opts.Warn = func(err error) { n.warnings = append(n.warnings, err) }
	n.finder = newFinder(host.Root(t.TempDir()), opts, func() bool { return true })
	t.Cleanup(n.stop)
	n.ask = func(_ context.Context, q question) answer {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.questions = append(n.questions, q)
		return n.reply
	}
	n.write("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n")
	return n
}

func (n *fakeNode) write(name, text string) {
	path := filepath.Join(string(n.root), name)
	require.NoError(n.t, os.MkdirAll(filepath.Dir(path), 0o755))
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(n.t, err)
	defer f.Close()
	_, err = f.WriteString(text)
	require.NoError(n.t, err)
}

// start adds a process, whose environment is given as words.
func (n *fakeNode) start(pid, parent int, cgroup, env string) {
	dir := fmt.Sprint("proc/", firstPID+pid)
	n.write(dir+"/stat", fmt.Sprintf("%d (x) S %d%s", firstPID+pid, firstPID+parent, strings.Repeat(" 0", 48)))
	n.write(dir+"/cgroup", "0::"+cgroup+"\n")
	n.write(dir+"/environ", strings.Join(strings.Fields(env), "\x00")+"\x00")
	n.write("sys/fs/cgroup"+cgroup+"/cgroup.procs", fmt.Sprintln(firstPID+pid))
}

func (n *fakeNode) remove(names ...string) {
	for _, name := range names {
		require.NoError(n.t, os.RemoveAll(filepath.Join(string(n.root), name)))
	}
}

// found scans, and describes each job as "run [processes] [cards]".
func (n *fakeNode) found() (list []string) {
	for _, j := range n.scan(n.t.Context()) {
		var pids []int
		for _, pid := range j.pids {
			pids = append(pids, pid-firstPID)
		}
		list = append(list, fmt.Sprint(j.placement.RunID(), " ", slices.Sorted(slices.Values(pids)), " ", j.indices))
	}
	return slices.Sorted(slices.Values(list))
}

const (
	stepd   = "/system.slice/slurmstepd.scope/"
	session = "/user.slice/session-1.scope"
	onN1    = "SLURM_CLUSTER_NAME=lab SLURMD_NODENAME=n1 "
)

func TestJobsAreFoundByTheirCgroups(t *testing.T) {
	n := newFakeNode(t, Options{})
	n.start(1, 0, "/system.slice/slurmd.service", "")
	n.start(2, 1, stepd+"job_7/step_batch/slurm", "")
	n.start(3, 2, stepd+"job_7/step_batch/user/task_0", onN1+"SLURM_JOB_ID=7 SLURM_JOB_GPUS=1,3 SLURM_RESTART_COUNT=1")
	n.start(4, 3, stepd+"job_7/step_batch/user/task_0", onN1+"SLURM_JOB_ID=7 SLURM_JOB_GPUS=0,1,2,3")
	n.start(5, 1, stepd+"s5K1KKYAYG5D00/step_batch/user/task_0", onN1+"SLURM_JOB_ID=9 SLURM_ARRAY_JOB_ID=8 SLURM_ARRAY_TASK_ID=2")
	n.start(6, 1, session, "SLURM_JOB_ID=11") // salloc's shell
	n.start(7, 1, session, onN1+"SLURM_JOB_ID=7 SLURM_RESTART_COUNT=1")
	assert.Equal(t, []string{"lab/7/1 [2 3 4] [1 3]", "lab/8_2/0 [5] []"}, n.found())
	assert.Empty(t, n.questions, "the batch script's environment says all")

	n.remove("sys/fs/cgroup"+stepd+"s5K1KKYAYG5D00", fmt.Sprint("proc/", firstPID+5))
	assert.Equal(t, []string{"lab/7/1 [2 3 4] [1 3]"}, n.found())
}

func TestWithoutCgroupsJobsAreFoundByTheirProcesses(t *testing.T) {
	n := newFakeNode(t, Options{})
	n.start(1, 0, session, "PBS_JOBID=12.head PBS_ENVIRONMENT=PBS_BATCH")
	n.start(3, 0, session, onN1+"SLURM_JOB_ID=5 SLURM_JOB_GPUS=2")
	n.start(4, 0, session, "HOME=/")
	n.found()
	n.start(2, 1, session, "") // under env -i
	assert.Equal(t, []string{"head/12/0 [1 2] []", "lab/5/0 [3] [2]"}, n.found())

	n.remove(fmt.Sprint("proc/", firstPID+1), fmt.Sprint("proc/", firstPID+3))
	assert.Equal(t, []string{"head/12/0 [2] []"}, n.found(), "an orphan stays its job's")
}

func TestAPrologIsNoJobOfRoots(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the fake processes are their writer's, who has to be root")
	}
	n := newFakeNode(t, Options{})
	n.start(1, 0, "/system.slice/slurmd.service", onN1+"SLURM_JOB_ID=7 SLURM_JOB_USER=alice")
	n.start(2, 0, session, onN1+"SLURM_JOB_ID=8 SLURM_JOB_USER=root")
	assert.Equal(t, []string{"lab/8/0 [2] []"}, n.found())
}

func TestAnEnvironmentCannotRenameACgroup(t *testing.T) {
	n := newFakeNode(t, Options{})
	n.reply.placement = sched.Placement{Scheduler: "slurm", Cluster: "lab", ID: "7", NativeID: "7", User: host.UserName(os.Geteuid())}
	n.start(1, 0, stepd+"job_7/step_0/user/task_0", onN1+"SLURM_JOB_ID=8 SLURM_JOB_GPUS=0")
	assert.Equal(t, []string{"lab/7/0 [1] []"}, n.found())
}

func TestTheSchedulerIsAskedOnceForWhatProcessesDoNotTell(t *testing.T) {
	n := newFakeNode(t, Options{Node: "n1"})
	n.found()
	n.reply = answer{
		placement: sched.Placement{Scheduler: "slurm", Cluster: "lab", ID: "7", NativeID: "7"}, indices: []int{2, 3},
		err: errors.New("slow"),
	}
	n.start(1, 0, "/slurm/uid_1001/job_7/step_extern", "")
	assert.Empty(t, n.found(), "its script may be about to start")
	assert.Equal(t, []string{"lab/7/0 [1] [2 3]"}, n.found())

	n.start(2, 0, "/slurm/uid_1001/job_8/step_0", onN1+"SLURM_JOB_ID=8 SLURM_STEP_ID=0 SLURM_STEP_GPUS=3")
	assert.Contains(t, n.found(), "lab/8/0 [2] [3]")
	assert.Contains(t, n.found(), "lab/8/0 [2] [3 2]", "a step has only some of its job's cards")
	n.found()
	assert.Equal(t, []question{{"slurm", "7", "n1", true, true}, {"slurm", "8", "n1", false, true}}, n.questions)
	assert.Len(t, n.warnings, 1)
}

func TestAGuessGivesWayToALaterAnswerOrAStep(t *testing.T) {
	n := newFakeNode(t, Options{})
	placed := func(cluster string) sched.Placement {
		return sched.Placement{Scheduler: "slurm", Cluster: cluster, ID: "7", NativeID: "7"}
	}
	n.reply = answer{placement: placed("slurm"), guessed: true, err: errors.New("the controller is down")}
	n.start(1, 0, "/slurm/uid_1001/job_7/step_extern", "")
	for range askAgainAfter {
		require.Equal(t, []string{"slurm/7/0 [1] []"}, n.found())
	}
	require.Len(t, n.questions, 1)
	n.reply = answer{placement: placed("lab"), indices: []int{2}}
	assert.Equal(t, []string{"lab/7/0 [1] [2]"}, n.found())

	n.reply = answer{placement: placed("slurm"), guessed: true, err: errors.New("it stays down")}
	n.start(2, 0, "/slurm/uid_1001/job_8/step_extern", "")
	for range (maxAsks + 2) * askAgainAfter {
		n.found()
	}
	assert.Len(t, n.questions, 2+maxAsks)
	n.start(3, 0, "/slurm/uid_1001/job_8/step_0", onN1+"SLURM_JOB_ID=8 SLURM_STEP_ID=0")
	assert.Contains(t, n.found(), "lab/8/0 [2 3] []")
}

func TestAProcessThatIsStuckHoldsUpNoOtherJob(t *testing.T) {
	t.Parallel()
	n := newFakeNode(t, Options{})
	n.start(1, 0, session, "")
	n.start(2, 0, session, onN1+"SLURM_JOB_ID=8")
	environ := fmt.Sprint("proc/", firstPID+1, "/environ")
	n.remove(environ)
	require.NoError(t, syscall.Mkfifo(filepath.Join(string(n.root), environ), 0o600))
	assert.Equal(t, []string{"lab/8/0 [2] []"}, n.found())
	assert.Equal(t, looks, n.seen[firstPID+1].looks, "it is not read again")
}

func TestASchedulerThatHangsHoldsUpNoOtherJob(t *testing.T) {
	n := newFakeNode(t, Options{})
	n.ask = func(ctx context.Context, _ question) answer {
		<-ctx.Done()
		return answer{}
	}
	n.start(1, 0, "/slurm/uid_1001/job_7/step_extern", "")
	n.start(2, 0, "/slurm/uid_1001/job_8/step_batch", onN1+"SLURM_JOB_ID=8")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.Len(t, n.scan(ended), 1)
	assert.Equal(t, []string{"lab/8/0 [2] []"}, n.found(), "nor is it waited for a second time")
}

func TestOptionsChooseJobs(t *testing.T) {
	wanted := []string{"8_2", "10"}
	n := newFakeNode(t, Options{Node: "n1", Jobs: func() []string { return wanted }})
	n.start(1, 0, "/slurm_n1/uid_1/job_7/step_batch", onN1+"SLURM_JOB_ID=7")
	n.start(2, 0, "/slurm_n1/uid_1/job_9/step_batch", onN1+"SLURM_JOB_ID=9 SLURM_ARRAY_JOB_ID=8 SLURM_ARRAY_TASK_ID=2")
	n.start(3, 0, "/slurm_n2/uid_1/job_10/step_extern", "")
	n.start(4, 0, "/slurm_n1/uid_1/job_11/step_extern", "")
	assert.Equal(t, []string{"lab/8_2/0 [2] []"}, n.found())
	wanted = []string{"7", "9"}
	assert.Equal(t, []string{"lab/7/0 [1] []", "lab/8_2/0 [2] []"}, n.found())
	assert.Empty(t, n.questions)
}

func TestMadeUpJobsAreBounded(t *testing.T) {
	n := newFakeNode(t, Options{})
	for i := range maxJobs + 5 {
		n.start(i+1, 0, session, fmt.Sprint(onN1, "SLURM_JOB_ID=", i+1))
	}
	n.start(maxJobs+6, 0, "/slurm/uid_1/job_99999/step_batch", onN1+"SLURM_JOB_ID=99999")
	found := n.found()
	assert.LessOrEqual(t, len(found), maxJobs+1)
	assert.Contains(t, found, fmt.Sprintf("lab/99999/0 [%d] []", maxJobs+6), "a real job always has room")
}
