// Package lab lets tests use the real clusters that the scripts beside it
// start, as an ordinary user. The tests themselves run as root.
//
//	alice := lab.Slurm(t).Login(t, "alice")
//	alice.Install(build.Jgm(t))
//	id := alice.Submit("jgm run -- hostname", "--mem=100")
//	alice.Wait(id, "COMPLETED")
//	out := alice.Run("jgm", "show", id)
package lab

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

// Cluster is a running lab.
type Cluster struct {
	// Env points the scheduler's commands at this lab. Login includes it.
	Env []string

	kind string // the name of its script
	dir  string // the script's state
}

func labDir() string { return cmp.Or(os.Getenv("LAB_DIR"), "/tmp/jgm-lab") }

// Slurm returns the Slurm lab that all tests share. Leave its nodes and daemons alone.
func Slurm(t testing.TB) *Cluster { return running(t, "slurm", labDir()) }

// OAR returns the OAR lab that all tests share. Its commands, and all that a
// Login runs there, see a private loopback network.
func OAR(t testing.TB) *Cluster { return running(t, "oar", labDir()) }

// signs are the files that each lab has while it is up.
var signs = map[string]string{"slurm": "run/slurmctld.lab", "oar": "run/ready"}

func running(t testing.TB, kind, dir string) *Cluster {
	t.Helper()
	require.Zero(t, os.Geteuid(), "the lab tests need root, to act as the lab's users")
	c := &Cluster{kind: kind, dir: filepath.Join(dir, kind)}
	require.FileExists(t, filepath.Join(c.dir, signs[kind]), "start the lab with: test/lab/%s up", kind)
	if kind == "slurm" {
		c.Env = []string{"SLURM_CONF=" + filepath.Join(c.dir, "etc/slurm.conf")}
	} else { // Slurm's commands are installed too, and with no configuration they ask DNS for one
		c.Env = []string{"JGM_SCHEDULER=oar", "SLURM_CONF=/dev/null"}
	}
	return c
}

// PrivateSlurm starts a Slurm lab for this test alone, with extra lines for
// slurm.conf, and stops it afterwards. It takes about ten seconds.
func PrivateSlurm(t testing.TB, conf ...string) *Cluster {
	t.Helper()
	port := freePorts()
	// All labs' nodes are one machine, where a sampler would take another lab's job for its own of that id.
	conf = append([]string{"FirstJobId=" + strconv.Itoa(100*port)}, conf...)
	return private(t, "slurm", "LAB_PORT="+strconv.Itoa(port),
		"LAB_CGROUP="+os.Getenv("LAB_CGROUP"), "LAB_SLURM_CONF="+strings.Join(conf, "\n"))
}

// PrivateOAR starts an OAR lab for this test alone, and stops it afterwards.
func PrivateOAR(t testing.TB) *Cluster {
	t.Helper()
	return private(t, "oar")
}

func private(t testing.TB, kind string, env ...string) *Cluster {
	t.Helper()
	// Socket paths are short, and the users have to reach it: not t.TempDir.
	dir, err := os.MkdirTemp("/tmp", "jgm-lab-")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755))
	script := filepath.Join(build.Root(t), "test/lab", kind)
	env = append(env, "PATH="+systemPath, "LAB_DIR="+dir)
	run := func(verb string) {
		cmd := exec.Command(script, verb)
		cmd.Env = env
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	t.Cleanup(func() {
		run("down")
		if !t.Failed() {
			require.NoError(t, os.RemoveAll(dir))
		}
	})
	run("up")
	return running(t, kind, dir)
}

var portsTaken atomic.Int32

// freePorts returns the first of six free ports, below those that the kernel hands out.
func freePorts() int {
search:
	for {
		first := 20000 + (os.Getpid()*7+int(portsTaken.Add(1)))%1200*10
		for port := first; port < first+6; port++ {
			l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
			if err != nil {
				continue search
			}
			l.Close()
		}
		return first
	}
}

// Pid returns the process of one of a Slurm lab's daemons: slurmctld,
// slurmdbd, slurmd-n1... Signal it only in a private lab.
func (c *Cluster) Pid(t testing.TB, daemon string) int {
	t.Helper()
	return firstNumber(t, filepath.Join(c.dir, "run", daemon+".lab"))
}

func firstNumber(t testing.TB, path string) int {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var n int
	_, err = fmt.Sscan(string(text), &n)
	require.NoError(t, err, path)
	return n
}

// Patience is how long Until and Wait keep trying.
const Patience = 4 * time.Minute

// Until waits for a condition, which also says what it saw.
func Until(t testing.TB, what string, holds func() (seen string, ok bool)) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 100 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		seen, ok := holds()
		if ok {
			return
		}
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s; last saw: %s", what, seen)
		time.Sleep(pause)
	}
}
