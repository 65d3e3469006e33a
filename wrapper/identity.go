package wrapper

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/schema"
)

// lookupLimit is the longest that the command's start waits for the few files
// that say what job this is: saved settings, the node file, .git/HEAD.
const lookupLimit = time.Second

// Job is what a process can find out about the job that it is in.
type Job struct {
	record.Identity
	Placement sched.Placement
	Git       Git
	WorkDir   string
	// Stdout and Stderr are the real paths of the output, where that is a file.
	Stdout, Stderr string
}

// FindJob describes the job that this process is in. Its name is the one given,
// else the scheduler's, else taken from the command.
func FindJob(name string, args []string) Job {
	workDir, _ := unix.Getwd() // os.Getwd would stat it
	placed := lookUp(func() sched.Placement { return detect.FromEnv(os.Getenv) })
	saved := lookUp(func() config.Config { c, _ := config.Load(); return c })
	git := lookUp(func() Git { return findGit(workDir) })
	deadline := time.Now().Add(lookupLimit)

	p, ok := placed(deadline)
	if !ok {
		p = detect.FromEnv(func(name string) string {
			if strings.Contains(name, "FILE") {
				return ""
			}
			return os.Getenv(name)
		})
	}
	j := Job{Placement: p, WorkDir: workDir, Stdout: pathOf(os.Getpid(), 1), Stderr: pathOf(os.Getpid(), 2)}
	j.Git, _ = git(deadline)
	j.Host, _ = os.Hostname()
	j.Name = cmp.Or(name, p.Name, nameOf(args))
	j.User = p.User
	if j.User == "" {
		j.User = userName()
	}
	j.Scheduler, j.Rank, j.Run = p.Scheduler, p.Rank, p.RunID()

	var settings config.Config
	if p.Scheduler == schema.NoScheduler {
		j.Run.Job = cmp.Or(strings.TrimSpace(os.Getenv("JGM_JOB_ID")), newJobID(p.Rank != nil))
	} else {
		settings, _ = saved(deadline)
	}
	j.Run.Cluster = settings.ClusterName(p.Cluster)
	return j
}

// lookUp starts work that may hang on storage, and returns a way to wait for it.
func lookUp[T any](work func() T) func(deadline time.Time) (T, bool) {
	done := make(chan T, 1)
	go guard(func() { done <- work() })
	return func(deadline time.Time) (result T, ok bool) {
		select {
		case result = <-done:
			return result, true
		case <-time.After(max(time.Until(deadline), time.Millisecond)):
			return result, false
		}
	}
}

// pathOf returns the file that a process has open under a descriptor, or "".
// It asks no file system, as that one might hang.
func pathOf(pid, fd int) string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd))
	device := strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/")
	if !filepath.IsAbs(path) || device || strings.HasSuffix(path, " (deleted)") {
		return ""
	}
	return path
}

// newJobID names a run without a scheduler by its time. The ranks of one
// launcher, such as mpirun, arrive at one id through their parent.
func newJobID(ranked bool) string {
	const layout = "20060102-150405"
	if parent, err := procfs.NewProc(os.Getppid()); ranked && err == nil {
		if stat, err := parent.Stat(); err == nil {
			if started, err := stat.StartTime(); err == nil {
				return fmt.Sprintf("%s-%d", time.Unix(int64(started), 0).Format(layout), parent.PID)
			}
		}
	}
	return time.Now().Format(layout) + "-" + strings.ToLower(rand.Text()[:5])
}

// userName asks the environment too: a static program cannot ask LDAP or SSSD.
func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"), strconv.Itoa(os.Getuid()))
}

// nameOf is the script that a command runs, or else the program.
func nameOf(args []string) string {
	if len(args) == 0 {
		return "job"
	}
	for i, arg := range args {
		switch filepath.Ext(arg) {
		case ".py", ".sh", ".R", ".jl":
			if !strings.ContainsAny(arg, " =\n") {
				return filepath.Base(arg)
			}
		}
		if arg == "-m" && i == 1 && len(args) > 2 && strings.HasPrefix(filepath.Base(args[0]), "python") {
			return args[2]
		}
	}
	return cmp.Or(filepath.Base(args[0]), "job")
}

// wrapperVariable tells a `jgm run` further down that this one records already.
const wrapperVariable = "JGM_WRAPPER"

// place tells this spot from one that the environment was merely copied to, by
// srun, ssh or sbatch. A command there is not under this wrapper.
func (j Job) place() string {
	return strings.Join([]string{j.Host, j.Placement.ID, strconv.Itoa(j.Placement.Restart), j.Placement.Step, os.Getenv("JGM_JOB_ID")}, "/")
}

func (j Job) wrapperEntry() string {
	return fmt.Sprintf("%s=%d@%s", wrapperVariable, os.Getpid(), j.place())
}

// nested reports whether a living wrapper records this process already.
func (j Job) nested() bool {
	text, place, _ := strings.Cut(os.Getenv(wrapperVariable), "@")
	pid, err := strconv.Atoi(text)
	return err == nil && pid > 0 && pid != os.Getpid() && place == j.place() && unix.Kill(pid, 0) == nil
}
