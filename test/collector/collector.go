// Package collector runs jgm-collector on a shipped configuration, so that
// tests can kill it, start it again and measure it.
package collector

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/backends"
	"github.com/jobgpumonitor/jgm/test/build"
)

// Collector is one installation, whose state outlives its processes.
type Collector struct {
	// Program and Args make the command line, and Env is added to the environment.
	Program   string
	Args, Env []string
	// State is the directory of the storage extension, and Dir the working directory.
	State, Dir string
	// Command prepares the process. By default it has no PATH, and so no scheduler.
	Command func(name string, args ...string) *exec.Cmd

	t      testing.TB
	log    string
	own    backends.Server
	cmd    *exec.Cmd
	exited chan struct{}
}

// Shipped returns the path of a file in deploy/collector.
func Shipped(t testing.TB, name string) string {
	return filepath.Join(build.Root(t), "deploy/collector", name)
}

// New returns a collector that has not started, on a configuration file.
func New(t testing.TB, config string, env ...string) *Collector {
	c := &Collector{
		Program: build.Collector(t), Args: []string{"--config", config}, Env: env, State: t.TempDir(),
		t: t, log: filepath.Join(t.TempDir(), "log"),
		Command: func(name string, args ...string) *exec.Cmd {
			cmd := exec.Command(name, args...)
			cmd.Env = []string{}
			return cmd
		},
	}
	t.Cleanup(func() {
		c.Kill()
		if text := c.Log(); t.Failed() {
			t.Logf("the collector's log ends:\n%s", text[max(len(text)-4000, 0):])
		}
	})
	return c
}

// Site returns a collector on site.yaml.
func Site(t testing.TB, dirs, endpoint string) *Collector {
	return New(t, Shipped(t, "site.yaml"), "JGM_DIRS="+dirs, "JGM_OTLP_ENDPOINT="+endpoint)
}

// Set changes settings of the receiver, each given as in shard::count=2.
func (c *Collector) Set(settings ...string) *Collector {
	for _, setting := range settings {
		c.Args = append(c.Args, "--set", "receivers::jgm_file::"+setting)
	}
	return c
}

// Quick shortens the receiver's intervals, and nothing else.
func (c *Collector) Quick() *Collector {
	return c.Set("poll_interval=100ms", "scheduler::interval=500ms")
}

// Start starts the process, and does not wait for it to be ready.
func (c *Collector) Start() *Collector {
	c.t.Helper()
	address := backends.FreeAddress(c.t)
	_, port, _ := net.SplitHostPort(address)
	c.own.URL = "http://" + address
	log, err := os.OpenFile(c.log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	require.NoError(c.t, err)
	defer log.Close()
	cmd, exited := c.Command(c.Program, c.Args...), make(chan struct{})
	cmd.Env = slices.Concat(cmd.Env, []string{"JGM_STATE_DIR=" + c.State, "JGM_METRICS_PORT=" + port}, c.Env)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, log, log
	require.NoError(c.t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Stop looks at the status.
		close(exited)
	}()
	c.cmd, c.exited = cmd, exited
	return c
}

// Kill ends the process with SIGKILL, if there is one.
func (c *Collector) Kill() {
	if c.cmd != nil {
		_ = c.cmd.Process.Kill() // It may have ended.
		<-c.exited
	}
}

// Stop sends SIGTERM, and requires a clean exit.
func (c *Collector) Stop() {
	c.t.Helper()
	require.NoError(c.t, c.cmd.Process.Signal(syscall.SIGTERM))
	select {
	case <-c.exited:
		require.True(c.t, c.cmd.ProcessState.Success(), "the collector ended with %s", c.cmd.ProcessState)
	case <-time.After(30 * time.Second):
		c.t.Fatal("the collector does not stop")
	}
}

// Log returns what all its processes have written.
func (c *Collector) Log() string {
	text, _ := os.ReadFile(c.log)
	return string(text)
}

// Until waits for a condition, while the process lives.
func (c *Collector) Until(what string, holds func() bool) {
	c.t.Helper()
	c.Within(backends.Patience, what, holds)
}

// Within is Until with a time limit of its own.
func (c *Collector) Within(limit time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.After(limit); !holds(); {
		select {
		case <-c.exited:
			c.t.Fatalf("the collector ended with %s before %s", c.cmd.ProcessState, what)
		case <-deadline:
			c.t.Fatalf("waited in vain until %s", what)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Metric returns one of the receiver's own metrics, such as bad_lines, or -1 while there is none.
func (c *Collector) Metric(name string) float64 {
	page, _ := c.own.Get("/metrics", nil)
	match := regexp.MustCompile(`(?m)^otelcol_jgm_file_` + name + `(?:_[a-z_]+)?\{.*\} (\S+)$`).FindSubmatch(page)
	if match == nil {
		return -1
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(c.t, err)
	return value
}

// Usage returns the process's CPU seconds so far, and its resident bytes now.
func (c *Collector) Usage() (cpu float64, resident int) {
	proc, err := procfs.NewProc(c.cmd.Process.Pid)
	require.NoError(c.t, err)
	stat, err := proc.Stat()
	require.NoError(c.t, err)
	return stat.CPUTime(), stat.ResidentMemory()
}

// Anonymous returns the resident bytes that are not mapped files, such as the program and the database.
func (c *Collector) Anonymous() uint64 {
	proc, err := procfs.NewProc(c.cmd.Process.Pid)
	require.NoError(c.t, err)
	status, err := proc.NewStatus()
	require.NoError(c.t, err)
	return status.RssAnon
}

// Stock returns a collector that reads the same files with file_log and otlp_json.
func Stock(t testing.TB, dirs, endpoint string) *Collector {
	return New(t, filepath.Join(build.Root(t), "test/collector/stock.yaml"), "JGM_DIRS="+dirs, "JGM_OTLP_ENDPOINT="+endpoint)
}
