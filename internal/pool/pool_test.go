package pool_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/pool"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/sshd"
)

func TestStatShowsEveryCardAndEveryFailure(t *testing.T) {
	s := newSite(t)
	s.add("a", 4).Update(func(m *nvml.Machine) {
		m.Cards[0].Utilization, m.Cards[0].MemoryUsed = 5, m.Cards[0].MemoryTotal/20
		m.Cards[1].Utilization, m.Cards[1].Processes = 7, []nvml.Process{{PID: os.Getpid(), Memory: 1 << 20}}
		m.Cards[2].MemoryUsed = m.Cards[2].MemoryTotal / 2
		m.Cards[3].Lost = true
	})
	s.add("b", 1).Down()

	out := s.jgm("pool", "stat")
	for _, row := range []string{
		`a +0 .*A100.* 95% +95% .* available`,
		`a +1 .* 93% .* busy +` + host.UserName(os.Getuid()) + ` \(pool.test\)`,
		`a +2 .* 100% +50% .* busy`, `a +3 .* lost`, `b +- .* unreachable`, `1 of 4 cards available`, `b: .*Connection`,
	} {
		require.Regexp(t, "(?m)^"+row, out)
	}
	var status struct{ Nodes []pool.NodeStatus }
	s.json(&status, "pool", "stat", "--node_config", "~/.qgpu_node_config.json", "--free_usage", "93", "-F", "51")
	var available []bool
	for _, card := range status.Nodes[0].Cards {
		available = append(available, card.Available)
	}
	require.Equal(t, []bool{true, true, false, false}, available)
	require.False(t, status.Nodes[1].Reachable)

	plan := s.jgm("pool", "sub", "-d", "-f", "50", "-F", "50", "-j", s.jobFile("jobs.json", pool.Job{Command: gated, Times: 4}))
	require.Regexp(t, `0 +a +1 .*\n1 +a +0 .*\n2 +a +2 .*\n3 +\(waits\)`, plan)
	require.NoDirExists(t, filepath.Join(s.home, ".jobgpumonitor", "pool"))
}

func TestAJobGetsItsArgumentsVariablesAndRecord(t *testing.T) {
	s := newSite(t)
	s.add("full", 1).Update(func(m *nvml.Machine) { m.Cards[0].Utilization = 100 })
	m := s.add("a", 2)
	m.Update(func(m *nvml.Machine) { m.Cards[0].Utilization = 100 })
	nodes := s.append("nodes.json", `[{"name": "full"}, {"name": "a", "env": "of-node"}]`)
	s.append(".bashrc", "export FROM_RC=yes CUDA_VISIBLE_DEVICES=7; set -- rubbish\n")
	s.append("miniconda3/bin/conda", "#!/bin/sh\necho 'conda() { [ \"$2\" != absent ] && export CONDA_DEFAULT_ENV=$2; }'\n")
	s.append("my work/job.sh", `printf '%s\0' "$@" >args
echo "$QG_NODE_ID $QG_GPU_ID $QG_LOG_PATH $CUDA_DEVICE_ORDER ${CUDA_VISIBLE_DEVICES-unset} $CONDA_DEFAULT_ENV $FROM_RC" >>env
echo hello from the job; sleep 1`)
	args := []string{"", "two words", `it's "so"`, "$HOME", "`id`", `a\b`, "x\ny", "*", "--name"}
	job := pool.Job{Command: "bash job.sh", Args: args, RelativePath: "~/my work/", Times: 1}
	require.NoError(t, s.sub("-i", nodes, "-j", s.jobFile("1.json", job)).Wait())
	id := s.untilStates(pool.Completed)[0].ID
	require.Equal(t, strings.Join(args, "\x00")+"\x00", strings.Join(s.lines("my work/args"), "\n"))

	var story struct {
		Name    string
		Verdict struct{ Cause string }
		GPUs    []struct{ UUID string }
	}
	s.json(&story, "show", id)
	require.Equal(t, "job.sh", story.Name)
	require.Equal(t, "completed", story.Verdict.Cause)
	require.Equal(t, []struct{ UUID string }{{m.cards[1].UUID}}, story.GPUs)
	require.Contains(t, s.jgm("logs", id), "hello from the job")
	require.Contains(t, s.jgm("ls"), id)

	job.Command, job.RelativePath, job.Env = "true && bash job.sh", "my work", "of-job"
	require.NoError(t, s.sub("-i", nodes, "--isolate", "-j", s.jobFile("2.json", job,
		pool.Job{Command: "true", Env: "absent", Times: 1}, pool.Job{Command: "true", RelativePath: "nowhere", Times: 1})).Wait())
	jobs := s.untilStates(pool.Completed, pool.Completed, pool.Failed, pool.Failed)
	require.Equal(t, strings.Join(args, "\x00")+"\x00", strings.Join(s.lines("my work/args"), "\n"))
	require.Equal(t, []string{
		"1 1 node1_gpu1.log.txt PCI_BUS_ID unset of-node yes",
		"1 1 node1_gpu1.log.txt PCI_BUS_ID 1 of-job yes",
	}, s.lines("my work/env"))
	require.Contains(t, s.jgm("logs", jobs[2].ID), "cannot activate the conda environment absent")
	require.Contains(t, s.jgm("logs", jobs[3].ID), "cannot enter "+s.home+"/nowhere")
}

func requireEachRanOnce(s *site, jobs []pool.Task) {
	s.Helper()
	var want, ran []string
	for _, job := range jobs {
		want = append(want, job.ID)
	}
	for _, line := range s.lines("ran") {
		ran = append(ran, strings.Fields(line)[0])
	}
	require.ElementsMatch(s, want, ran)
}

func TestAnInterruptedSubResumesAndJobsOutliveIt(t *testing.T) {
	s := newSite(t)
	a := s.add("a", 2)
	file := s.jobFile("jobs.json", pool.Job{Command: gated, Times: 5})
	first := s.sub("-j", file)
	s.untilSaid("3 waiting, 2 running")
	require.NoError(t, first.Process.Signal(os.Interrupt))
	require.EqualError(t, first.Wait(), "exit status 130")
	s.untilSaid("the same command resumes")

	second := s.sub("-j", file)
	s.untilSaid("3 of 5 still to start")
	require.NoError(t, second.Process.Kill())
	a.Down()
	a.Up()
	s.untilStates(pool.Running, pool.Running, pool.Waiting, pool.Waiting, pool.Waiting)

	s.append("jobs.json", `{"command": "true"}`)
	out, err := s.command("pool", "sub", "-j", file).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "jobs.json has changed since")

	// Two at once, as from two terminals.
	id, _, _ := strings.Cut(s.lines("ran")[0], "_")
	third, fourth := s.sub("--resume", id), s.sub("--resume", id)
	s.append("gate", "")
	require.NoError(t, third.Wait())
	require.NoError(t, fourth.Wait())
	requireEachRanOnce(s, s.untilStates(slices.Repeat([]pool.State{pool.Completed}, 5)...))
}

// filtered gives a machine a login shell that runs its first command as
// pipeline says, with CMD standing for the command.
func filtered(s *site, pipeline string) func(*sshd.Options) {
	shell := s.append("shell", "#!/bin/sh\nmkdir ~/once 2>/dev/null || exec /bin/sh \"$@\"\n"+strings.Replace(pipeline, "CMD", `/bin/sh "$@"`, 1))
	return func(o *sshd.Options) { o.Shell = shell }
}

func TestAJobWhoseAnswerWasLostStartsNowhereElse(t *testing.T) {
	s := newSite(t)
	a := s.add("a", 1, filtered(s, `CMD | grep --line-buffered -v '"running"'`))
	s.add("b", 2)
	sub := s.sub("-j", s.jobFile("jobs.json", pool.Job{Command: gated, Times: 2}))
	s.untilLines("ran", 1)
	a.Down()
	s.untilSaid("1 starting, 1 running")
	s.untilStates(pool.Starting, pool.Running)

	a.Up()
	require.NoError(t, sub.Wait())
	s.append("gate", "")
	jobs := s.untilStates(pool.Completed, pool.Completed)
	requireEachRanOnce(s, jobs)
	require.Equal(t, "a", jobs[0].Node)
}

func TestAnOfferThatArrivesLateIsRefused(t *testing.T) {
	s := newSite(t)
	a := s.add("a", 1, filtered(s, `sed -u -e "/\"start\"/{w $HOME/late" -e 'd}' | CMD`))
	s.add("b", 1)
	file := s.jobFile("jobs.json", pool.Job{Command: gated, Times: 1})
	first := s.sub("-j", file)
	s.untilLines("late", 1)
	require.NoError(t, first.Process.Kill())

	a.Update(func(m *nvml.Machine) { m.Cards[0].Utilization = 100 })
	require.NoError(t, s.sub("-j", file).Wait())
	late := exec.Command(build.Jgm(t), "serve", pool.NodeService)
	late.Env, late.Stdin = a.env, strings.NewReader(s.lines("late")[0])
	out, err := late.Output()
	require.NoError(t, err)
	require.NotContains(t, string(out), "running")

	s.append("gate", "")
	jobs := s.untilStates(pool.Completed)
	requireEachRanOnce(s, jobs)
	require.Equal(t, "b", jobs[0].Node)
}

func TestTwoSubsNeverShareALoadingCard(t *testing.T) {
	s := newSite(t)
	s.add("a", 3)
	// mkdir fails for a job that meets another on its card.
	job := pool.Job{Command: "mkdir ~/card$QG_GPU_ID && { " + gated + "; rmdir ~/card$QG_GPU_ID; }", Times: 3}
	file := s.jobFile("jobs.json", job)
	one, two := s.sub("--new", "-j", file), s.sub("--new", "-j", file, "-f", "0", "-F", "0")
	s.untilLines("ran", 3)
	require.Regexp(t, `(?s)(loading +\S+ \(pool-\w+_\d\).*){3}0 of 3 cards available`, s.jgm("pool", "stat"))

	s.append("gate", "")
	require.NoError(t, one.Wait())
	require.NoError(t, two.Wait())
	requireEachRanOnce(s, s.untilStates(slices.Repeat([]pool.State{pool.Completed}, 6)...))
}

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestCancelStopsWaitingAndRunningJobs(t *testing.T) {
	s := newSite(t)
	a := s.add("a", 3)
	sub := s.sub("-j", s.jobFile("jobs.json",
		pool.Job{Command: `trap 'echo saved >>~/checkpoint; exit 3' TERM; ` + gated, Times: 1},
		pool.Job{Command: `trap '' TERM; (setsid sleep 300 & echo $! >~/orphan); ` + gated, Times: 1},
		pool.Job{Command: `echo $PPID >~/wrapper; ` + gated, Times: 1},
		pool.Job{Command: gated, Times: 1}))
	s.untilLines("ran", 3)
	jobs := s.untilStates(pool.Running, pool.Running, pool.Running, pool.Waiting)

	s.jgm("pool", "cancel", jobs[0].ID, jobs[3].ID)
	require.Equal(t, []string{"saved"}, s.lines("checkpoint"))
	require.Contains(t, s.jgm("show", jobs[0].ID), "was cancelled by "+host.UserName(os.Getuid()))
	conform.Dir(t, filepath.Join(s.home, ".jobgpumonitor", "runs", "local", jobs[0].ID))
	require.NoError(t, sub.Wait())

	a.Down()
	out, err := s.command("pool", "cancel", jobs[1].ID).CombinedOutput()
	require.Error(t, err)
	require.Regexp(t, `(?s)running\?.*could not stop 1 of the jobs`, string(out))
	a.Up()
	s.jgm("pool", "cancel", "--grace", "0.5", jobs[1].ID)
	require.False(t, alive(s.lines("orphan")[0]))

	// As in a reboot, the supervisor goes without a word.
	stat, err := os.ReadFile("/proc/" + s.lines("wrapper")[0] + "/stat")
	require.NoError(t, err)
	supervisor, err := strconv.Atoi(strings.Fields(string(stat))[3])
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGKILL))
	s.untilStates(pool.Cancelled, pool.Cancelled, pool.Lost, pool.Cancelled)
	require.Len(t, s.lines("ran"), 3)
	s.append("gate", "")
	s.until(func(c *assert.CollectT) { assert.False(c, alive(s.lines("wrapper")[0])) })
}

func TestANodeWithItsOwnHomeAndNoJgm(t *testing.T) {
	s := newSite(t)
	s.env = []string{"JGM_DIR=/proc/self/cwd/jgm"} // a path that leads elsewhere on the node
	m := s.add("bare", 1, func(o *sshd.Options) { o.Home, o.Env = "", o.Env[:len(o.Env)-1] })
	require.NoError(t, s.sub("-j", s.jobFile("jobs.json", pool.Job{Command: "exit 3;", Times: 1})).Wait())
	s.untilSaid("bare does not share your jgm directory")
	job := s.untilStates(pool.Failed)[0]
	require.Equal(t, 3, *job.ExitCode)
	require.True(t, strings.HasPrefix(job.NodeJgm, m.Home+"/.cache/jgm/"), job.NodeJgm)

	out, err := exec.Command(filepath.Join(s.net.Bin, "ssh"), "bare", job.NodeJgm, "show", job.ID, "--json").Output()
	require.NoError(t, err)
	var story struct{ Verdict struct{ Cause string } }
	require.NoError(t, json.Unmarshal(out, &story))
	require.Equal(t, "exit_code", story.Verdict.Cause)
}

func TestNothingStartsAfterAMistake(t *testing.T) {
	s := newSite(t)
	m := s.add("a", 1)
	m.Down()
	good := s.jobFile("good.json", pool.Job{Command: "true", Times: 1})
	for want, args := range map[string][]string{
		`bad.json: line 2, field "arg"`: {"sub", "-j", s.append("bad.json", "{\"command\": \"true\"}\n{\"arg\": []}")},
		"no node has a GPU to offer":    {"sub", "-j", good},
		"percentage from 0 to 100":      {"sub", "-j", good, "-f", "101"},
		"name the job file":             {"sub"},
		`no submission "x"`:             {"sub", "--resume", "x"},
		`no pool job or submission "x"`: {"cancel", "x"},
		"or else give --all":            {"cancel"},
	} {
		out, err := s.command(append([]string{"pool"}, args...)...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), want)
	}
	require.Equal(t, "No pool jobs.\n", s.jgm("pool", "ls"))
}

func TestANodeThatFailsEveryJobDoesNotUseThemUp(t *testing.T) {
	s := newSite(t)
	s.add("good", 1)
	s.add("broken", 1)
	sub := s.sub("-j", s.jobFile("jobs.json", pool.Job{Command: `[ $QG_NODE_ID = 0 ] || exit 1; ` + gated, Times: 6}))
	s.untilSaid("jgm: broken: 3 jobs failed at once there")
	s.append("gate", "")
	require.NoError(t, sub.Wait())
	s.untilStates(pool.Completed, pool.Failed, pool.Failed, pool.Failed, pool.Completed, pool.Completed)
}
