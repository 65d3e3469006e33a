//go:build cluster

package cluster

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/collector"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/lab"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/sshd"
)

// untilGate keeps a job running until the test writes the file "gate".
const untilGate = "until [ -e gate ]; do sleep 0.3; done\n"

// observer is a user who watches jobs from outside, on nodes whose four cards
// show 10%, 20%, 30% and 40% and have no process.
type observer struct {
	*lab.Login
	t       *testing.T
	cluster *lab.Cluster
	cards   map[string][]nvml.Card // by node
}

func newObserver(t *testing.T, cluster *lab.Cluster) observer {
	o := observer{cluster.Login(t, "alice"), t, cluster, map[string][]nvml.Card{}}
	o.Install(build.Jgm(t), build.NVML(t))
	i := slices.IndexFunc(cluster.Env, func(v string) bool { return strings.HasPrefix(v, "SLURM_CONF=") })
	driver := nvml.Start(t)
	for _, node := range []string{"n1", "n2"} {
		cards := nvml.LabCards(strings.TrimPrefix(cluster.Env[i], "SLURM_CONF="))
		for i := range cards {
			cards[i].Utilization = 10 * (i + 1)
		}
		o.cards[node] = cards
		driver.UpdateHost(node, func(m *nvml.Machine) { m.Cards = cards })
	}
	o.Env = append(o.Env, driver.Env()...)
	return o
}

// withSSH lets the user reach n1 and n2 through a real sshd.
func (o observer) withSSH() map[string]*sshd.Host {
	network := sshd.NewAs(o.t, o.User)
	require.NoError(o.t, os.Symlink(filepath.Join(network.Bin, "ssh"), o.Path("bin", "ssh")))
	hosts := map[string]*sshd.Host{}
	for node, cards := range o.cards {
		hosts[node] = network.Start(node, sshd.Options{Env: slices.Concat(nvml.Start(o.t, cards...).Env(), o.cluster.Env)})
	}
	return hosts
}

// monitor starts jgm monitor with its output in the file "monitor.log".
func (o observer) monitor(args ...string) *exec.Cmd {
	cmd := o.Command("sh", append([]string{"-c", `exec jgm monitor -i 1 "$@" >monitor.log 2>&1`, "sh"}, args...)...)
	require.NoError(o.t, cmd.Start())
	return cmd
}

func (o observer) text(name string) string {
	text, _ := os.ReadFile(o.Path(name))
	return string(text)
}

func (o observer) untilText(name, want string) {
	lab.Until(o.t, want+" in "+name, func() (string, bool) { return o.text(name), strings.Contains(o.text(name), want) })
}

// untilSampled waits until a job's run has three samples from each of so many nodes.
func (o observer) untilSampled(job string, nodes int) {
	lab.Until(o.t, "samples of "+job, func() (string, bool) {
		files, _ := filepath.Glob(o.Path("jgm", "runs", "*", job, "0", "*.metrics.jsonl"))
		files = slices.DeleteFunc(files, func(path string) bool {
			text, _ := os.ReadFile(path)
			return strings.Count(string(text), "\n") < 3
		})
		return o.text("monitor.log"), len(files) >= nodes
	})
}

func (o observer) story(job string) (s story.Summary) {
	require.NoError(o.t, json.Unmarshal([]byte(o.Run("jgm", "show", job, "--json")), &s))
	return s
}

// requireCards checks that a job has exactly the cards it was given, each with its own figure.
func (o observer) requireCards(job string, n int) story.Summary {
	s := o.story(job)
	require.Len(o.t, s.GPUs, n, job)
	for _, card := range s.GPUs {
		require.InDelta(o.t, 0.1*float64(*card.Index+1), *card.UtilizationMean, 0.001)
	}
	return s
}

func (o observer) accounting(job, fields string) []string {
	o.WaitAccounted(job)
	return strings.Fields(o.Run("sacct", "-nP", "-j", job, "-o", fields))
}

func TestMonitorFollowsAUsersJobs(t *testing.T) {
	t.Parallel()
	cluster := lab.PrivateSlurm(t)
	o := newObserver(t, cluster)
	bob := cluster.Login(t, "bob")
	bob.Submit("sleep 300", "--mem=100")
	elsewhere := o.Submit("sleep 300", "--mem=100", "--partition=urgent")
	wide := o.Submit(untilGate, "--job-name=wide", "--nodes=2", "--nodelist=n1,n2", "--gres=gpu:1", "--mem=200")
	o.Wait(wide, "RUNNING")

	// As a batch job, whose own variables must not reach srun.
	watcher := o.Submit("exec jgm monitor --username alice --partition GPU -i 1 -o out --csv-file raw.csv >monitor.log 2>&1",
		"--ntasks=2", "--nodelist=n1", "--mem=300")
	o.untilSampled(wide, 2)
	array := o.Submit(untilGate+"exit $SLURM_ARRAY_TASK_ID", "--job-name=sweep", "--array=0-1", "--gres=gpu:1", "--mem=200")
	het := o.Submit(untilGate, "--nodelist=n1", "--mem=200", ":", "--nodelist=n2", "--gres=gpu:1", "--mem=200")
	for job, nodes := range map[string]int{array + "_0": 1, array + "_1": 1, het: 2} {
		o.untilSampled(job, nodes)
	}
	require.Equal(t, "running", o.requireCards(wide, 2).State)
	o.Write("gate", "")
	o.Wait(watcher, "COMPLETED")

	s := o.requireCards(wide, 2)
	require.Equal(t, "wide", s.Name)
	require.Equal(t, story.Completed, s.Verdict.Cause)
	require.Len(t, s.Nodes, 2)
	require.EqualValues(t, 200<<20, *s.Memory.LimitBytes)
	require.Equal(t, story.ExitCode, o.requireCards(array+"_1", 1).Verdict.Cause)
	o.requireCards(het, 1)
	conform.Dir(t, o.Path("jgm"))
	runs, _ := filepath.Glob(o.Path("jgm", "runs", "*", "*"))
	require.Len(t, runs, 4, "not bob's, %s or its own", elsewhere)
	require.NotContains(t, o.text("monitor.log"), "jgm:")
	require.Equal(t, []string{"wide", "batch", "extern", "jgm-monitor", "jgm-monitor"}, o.accounting(wide, "JobName"))

	summary, err := csv.NewReader(strings.NewReader(o.text("out/job_summary.csv"))).ReadAll()
	require.NoError(t, err)
	require.Len(t, summary, 1+5)
	require.Contains(t, o.text("out/report.txt"), "sweep")
	require.Contains(t, o.text("raw.csv"), array+"_1")
	require.FileExists(t, o.Path("out", "job_"+wide+"_monitoring.png"))
}

func TestMonitorReportsADeadNodeAndGoesOn(t *testing.T) {
	t.Parallel()
	cluster := lab.PrivateSlurm(t)
	o := newObserver(t, cluster)
	job := o.Submit(untilGate, "--nodes=2", "--nodelist=n1,n2", "--gres=gpu:1", "--mem=200")
	o.Wait(job, "RUNNING")
	o.Run("srun", "--jobid", job, "--overlap", "true") // both nodes have set the job up
	require.NoError(t, syscall.Kill(cluster.Pid(t, "slurmd-n2"), syscall.SIGKILL))

	monitor := o.monitor()
	o.untilSampled(job, 1)
	o.untilText("monitor.log", "jgm: job "+job+" on n2: ")
	o.untilText("monitor.log", "not sampled")
	require.NoError(t, syscall.Kill(-monitor.Process.Pid, syscall.SIGINT))
	require.NoError(t, monitor.Wait(), o.text("monitor.log"))
	require.FileExists(t, o.Path("jgm-report", "report.html"))
	require.Equal(t, "n1", o.requireCards(job, 1).GPUs[0].Host)
	require.Equal(t, "RUNNING", o.State(job))
	cluster.Login(t, "root").Run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
}

func TestMonitorLeavesEveryEndAsItIs(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		script string
		end    func(o observer, job string, monitor *exec.Cmd)
		want   string // State, ExitCode and DerivedExitCode
		cause  story.Cause
	}{
		"a later step takes all that the job has": {
			script: "srun --immediate=20 --exact --mem=200 --gres=gpu:1 true", want: "COMPLETED|0:0|0:0", cause: story.Completed,
		},
		"failure": {script: "exit 3", want: "FAILED|3:0|0:0", cause: story.ExitCode},
		"out of memory": {
			// The kernel may take the sampler first, which then sets DerivedExitCode.
			script: "head -c 500M /dev/zero | tail", want: "OUT_OF_MEMORY|0:125|", cause: story.HostOOM,
		},
		"cancelled": {
			end:  func(o observer, job string, _ *exec.Cmd) { o.Run("scancel", job) },
			want: "CANCELLED", cause: story.Cancelled,
		},
		"warning signals": {
			end: func(o observer, job string, _ *exec.Cmd) {
				for _, signal := range []string{"USR1", "USR2", "INT", "QUIT", "TERM"} {
					o.Run("scancel", "--signal", signal, job)
				}
			},
			want: "COMPLETED|0:0|0:0", cause: story.Completed,
		},
		"the monitor is killed": {
			end: func(o observer, job string, monitor *exec.Cmd) {
				require.NoError(o.t, monitor.Process.Kill())
				lab.Until(o.t, "the step to leave", func() (string, bool) {
					steps := o.Run("squeue", "--steps", "--jobs", job)
					return steps, !strings.Contains(steps, "jgm-mon")
				})
			},
			want: "COMPLETED|0:0|0:0", cause: story.Completed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newObserver(t, lab.Slurm(t))
			o.withSSH()
			flags := []string{"--mem=200", "--output=job.log"}
			if strings.Contains(row.script, "gres") {
				flags = append(flags, "--gres=gpu:1")
			}
			job := o.Submit(untilGate+row.script, flags...)
			monitor := o.monitor("--job", job)
			o.untilSampled(job, 1)
			if row.end != nil {
				row.end(o, job, monitor)
			}
			o.Write("gate", "")
			o.Wait(job)
			_ = monitor.Wait() // one row has killed it
			require.Contains(t, o.accounting(job, "State,ExitCode,DerivedExitCode")[0], row.want)
			require.Equal(t, row.cause, o.story(job).Verdict.Cause)
			require.NotRegexp(t, `jgm[: ]|jgm-monitor|srun`, o.text("job.log"))
		})
	}
}

func TestMonitorStepsOutOfAJobThatNeedsItsMemory(t *testing.T) {
	t.Parallel()
	o := newObserver(t, lab.Slurm(t))
	hosts := o.withSSH()
	job := o.Submit("until [ -e grow ]; do sleep 0.3; done\n{ head -c 170M /dev/zero; "+untilGate+"} | tail >/dev/null", "--mem=200", "--nodelist=n1")
	monitor := o.monitor("--job", job)
	o.untilSampled(job, 1)
	require.Zero(t, hosts["n1"].Connections())
	o.Write("grow", "")
	o.untilText("monitor.log", "stepped out")
	o.untilSampled(job, 2) // a second writer, by ssh
	require.NotContains(t, o.Run("squeue", "--steps", "--jobs", job), "jgm-mon")
	o.Write("gate", "")
	require.NoError(t, monitor.Wait())
	require.Equal(t, "COMPLETED|0:0", o.accounting(job, "State,DerivedExitCode")[0])
	require.Greater(t, *o.story(job).Memory.PeakBytes, int64(165<<20))
}

func TestMonitorBySSH(t *testing.T) {
	t.Parallel()
	o := newObserver(t, lab.Slurm(t))
	hosts := o.withSSH()
	hosts["n2"].Down()
	wrapped := o.Submit("JGM_SAMPLE_S=1 exec jgm run -- sh -c '"+untilGate+"'", "--nodelist=n1", "--mem=100")
	o.Wait(wrapped, "RUNNING")
	wide := o.Submit(untilGate, "--nodes=2", "--nodelist=n1,n2", "--gres=gpu:1", "--mem=100")
	monitor := o.monitor("--via", "ssh", "--job", wide, wrapped, "--json")
	o.untilSampled(wide, 1)
	o.untilText("monitor.log", "jgm: job "+wide+" on n2: ")
	hosts["n2"].Up()
	o.untilSampled(wide, 2)
	o.untilText("monitor.log", `"elected":false`)
	o.Write("gate", "")
	require.NoError(t, monitor.Wait(), o.text("monitor.log"))

	require.Equal(t, 1, hosts["n1"].Connections(), "one for both jobs")
	o.requireCards(wide, 2)
	require.Contains(t, o.text("jgm-report/report.txt"), wrapped)
	require.NotContains(t, o.accounting(wide, "JobName"), "jgm-monitor")
	for line := range strings.Lines(o.text("monitor.log")) {
		require.True(t, strings.HasPrefix(line, "jgm: ") || json.Valid([]byte(line)), line)
	}

	// The site's receiver takes these runs like any other.
	sink := otlpsink.Start(t)
	collector.Site(t, o.Path("jgm"), sink.URL).Quick().Start()
	lab.Until(t, "the samples at the backend", func() (string, bool) {
		hosts := map[string]bool{}
		for _, batch := range sink.Metrics() {
			for _, metrics := range batch.ResourceMetrics().All() {
				if who := metrics.Resource().Attributes().AsRaw(); who["jgm.job.id"] == wide && who["user.name"] == "alice" {
					hosts[fmt.Sprint(who["host.name"])] = true
				}
			}
		}
		return fmt.Sprint(hosts), hosts["n1"] && hosts["n2"]
	})
}

func TestMonitorReachesAnothersJobBySSH(t *testing.T) {
	t.Parallel()
	o := newObserver(t, lab.Slurm(t))
	o.withSSH()
	job := o.cluster.Login(t, "bob").Submit("sleep 600", "--gres=gpu:1", "--mem=100")
	monitor := o.monitor("--user", "bob", "--job", job)
	o.untilSampled(job, 1)
	require.NoError(t, monitor.Process.Signal(syscall.SIGTERM))
	require.NoError(t, monitor.Wait(), o.text("monitor.log"))
	o.requireCards(job, 1)
	require.Contains(t, o.text("jgm-report/report.txt"), "bob")
}

// onTerminal starts jgm on a terminal, whose output goes to the file "screen".
func (o observer) onTerminal(args ...string) (*exec.Cmd, *os.File) {
	cmd := o.Command("jgm", args...)
	cmd.Env, cmd.SysProcAttr.Setpgid = append(cmd.Env, "TERM=xterm", "NO_COLOR=1"), false
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 120})
	require.NoError(o.t, err)
	screen, err := os.Create(o.Path("screen"))
	require.NoError(o.t, err)
	o.t.Cleanup(func() { _, _ = terminal.Close(), screen.Close() })
	go func() { _, _ = io.Copy(screen, terminal) }() // it ends in EIO
	return cmd, terminal
}

func TestMonitorShowsALiveTableAndWritesTheReportOnCtrlC(t *testing.T) {
	t.Parallel()
	cluster := lab.Slurm(t)
	o := newObserver(t, cluster)
	job := o.Submit(untilGate, "--gres=gpu:1", "--mem=200")
	monitor, terminal := o.onTerminal("monitor", "-i", "1", "--job", job)
	o.untilText("screen", "/ 200 MiB")
	o.untilText("screen", "0 B / 80 GiB")

	admin := cluster.Login(t, "root")
	admin.Run("scontrol", "suspend", job)
	o.untilText("screen", "suspended")
	admin.Run("scontrol", "resume", job)
	admin.Run("scontrol", "requeuehold", job)
	o.untilText("screen", "Waiting for a job to start")
	o.Wait(job, "PENDING")
	o.Run("scontrol", "update", "JobId="+job, "StartTime=now")
	admin.Run("scontrol", "release", job)
	lab.Until(t, "samples of the second attempt", func() (string, bool) {
		files, _ := filepath.Glob(o.Path("jgm", "runs", "lab", job, "1", "*.metrics.jsonl"))
		return o.State(job), files != nil
	})

	_, err := terminal.WriteString("\x03")
	require.NoError(t, err)
	require.NoError(t, monitor.Wait(), o.text("screen"))
	o.untilText("screen", "jgm-report/report.html")
	require.Contains(t, o.text("jgm-report/report.txt"), "lab/"+job+"/0")
	require.Contains(t, o.text("jgm-report/report.txt"), "lab/"+job+"/1")
	require.Equal(t, "RUNNING", o.State(job))
}

func TestAttach(t *testing.T) {
	t.Parallel()
	o := newObserver(t, lab.Slurm(t))
	o.withSSH()
	job := o.Submit(untilGate, "--nodes=2", "--nodelist=n1,n2", "--gres=gpu:1", "--mem=100")
	held := o.Submit("true", "--hold")
	o.Wait(job, "RUNNING")

	const where = `echo $(hostname) $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES $PWD`
	require.Equal(t, "n1 "+job+" 0 "+o.Home+"\n", o.Run("jgm", "attach", job, "--", "sh", "-c", where))
	require.Equal(t, "n2 "+job+" 0 "+o.Home+"\n", o.Run("jgm", "attach", job, "--node", "n2", "--", "sh", "-c", where))
	for _, via := range []string{"srun", "ssh"} {
		cmd := o.Command("jgm", "attach", job, "--via", via, "--", "sh", "-c", `printf '[%s]' "$@"; cat; exit 7`, "sh", ":", "a b", `'$x"`, "")
		cmd.Stdin = strings.NewReader("input")
		out, err := cmd.Output()
		require.EqualError(t, err, "exit status 7")
		require.Equal(t, `[:][a b]['$x"][]input`, string(out))
	}

	shell, terminal := o.onTerminal("attach", job)
	_, err := terminal.WriteString("[ -t 0 ] && echo on-$(hostname); exit\n")
	require.NoError(t, err)
	require.NoError(t, shell.Wait())
	o.untilText("screen", "on-n1")

	for want, args := range map[string][]string{
		`runs on n[1-2], not on "n4"`: {"attach", job, "--node", "n4"},
		"nothing is running":          {"attach", held},
		"no such job":                 {"attach", "99999999"},
		"give another --csv-file":     {"monitor", "--job", job, "-c", "/nope/raw.csv"},
		"no partition":                {"monitor", "--partition", "nope"},
		"belongs to alice":            {"monitor", "--user", "bob", "--job", job},
	} {
		out, err := o.Command("jgm", args...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), want)
	}

	o.Write("gate", "")
	o.Wait(job, "COMPLETED")
	o.WaitAccounted(job)
	require.Equal(t, story.Completed, o.story(job).Verdict.Cause, "a command that failed in it is not the job's")
}
