package pool_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/pool"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/sshd"
)

// site is a user's machine, and GPU machines behind a real sshd.
type site struct {
	*testing.T
	net  *sshd.Network
	home string
	env  []string
}

type machine struct {
	*sshd.Host
	*nvml.Driver
	cards []nvml.Card
	env   []string
}

// gated runs until the test opens its gate, and leaves a line in ~/ran.
const gated = `echo "$JGM_JOB_ID $QG_NODE_ID $QG_GPU_ID" >>~/ran; until [ -e ~/gate ] || [ ! -d ~ ]; do sleep 0.2; done`

func newSite(t *testing.T) *site {
	t.Parallel()
	build.NVML(t)
	return &site{t, sshd.New(t), t.TempDir(), nil}
}

// add starts a machine that shares the user's home and has jgm installed.
func (s *site) add(name string, cards int, change ...func(*sshd.Options)) *machine {
	m := &machine{cards: nvml.Cards(cards)}
	m.Driver = nvml.Start(s, m.cards...)
	o := sshd.Options{Home: s.home, Env: append(m.Env(), "JGM_SCHEDULER=none", "PATH="+filepath.Dir(build.Jgm(s))+":/usr/bin:/bin")}
	for _, c := range change {
		c(&o)
	}
	m.Host = s.net.Start(name, o)
	m.env = append(o.Env, "HOME="+m.Home)
	s.append(".qgpu_node_config.json", fmt.Sprintf("{\"name\": %q}\n", name))
	s.Cleanup(func() {
		m.Up()
		_ = s.command("pool", "cancel", "--all", "--grace", "0.1").Run()
	})
	return m
}

func (s *site) append(name, text string) string {
	path := filepath.Join(s.home, name)
	require.NoError(s, os.MkdirAll(filepath.Dir(path), 0o755))
	// A file that this process held open during a fork could not be run.
	cmd := exec.Command("sh", "-c", `cat >>"$0" && chmod +x "$0"`, path)
	cmd.Stdin = strings.NewReader(text)
	require.NoError(s, cmd.Run())
	return path
}

func (s *site) jobFile(name string, jobs ...pool.Job) string {
	text, err := json.Marshal(jobs)
	require.NoError(s, err)
	return s.append(name, string(text))
}

func (s *site) lines(name string) []string {
	text, _ := os.ReadFile(filepath.Join(s.home, name))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command(build.Jgm(s), args...)
	cmd.Dir, cmd.Env = s.home, append([]string{s.net.Path(), "HOME=" + s.home, "JGM_SCHEDULER=none"}, s.env...)
	return cmd
}

func (s *site) jgm(args ...string) string {
	s.Helper()
	out, err := s.command(args...).CombinedOutput()
	require.NoError(s, err, "%s", out)
	return string(out)
}

func (s *site) json(into any, args ...string) {
	s.Helper()
	require.NoError(s, json.Unmarshal([]byte(s.jgm(append(args, "--json")...)), into))
}

// sub starts `jgm pool sub`, with its output in ~/sub.log.
func (s *site) sub(args ...string) *exec.Cmd {
	cmd := s.command(append([]string{"pool", "sub", "--interval", "0.3"}, args...)...)
	log, err := os.OpenFile(filepath.Join(s.home, "sub.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(s, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(s, cmd.Start())
	overdue := time.AfterFunc(3*time.Minute, func() { _ = cmd.Process.Kill() })
	s.Cleanup(func() {
		overdue.Stop()
		_, _ = cmd.Process.Kill(), cmd.Wait()
		if s.Failed() {
			s.Log(strings.Join(s.lines("sub.log"), "\n"))
		}
	})
	return cmd
}

func (s *site) until(check func(c *assert.CollectT)) {
	s.Helper()
	require.EventuallyWithT(s, check, time.Minute, 200*time.Millisecond)
}

func (s *site) untilLines(name string, n int) {
	s.Helper()
	s.until(func(c *assert.CollectT) { assert.Len(c, s.lines(name), n) })
}

func (s *site) untilSaid(text string) {
	s.Helper()
	s.until(func(c *assert.CollectT) { assert.Contains(c, strings.Join(s.lines("sub.log"), "\n"), text) })
}

// untilStates waits until `jgm pool ls` shows these states, and returns the jobs.
func (s *site) untilStates(want ...pool.State) []pool.Task {
	s.Helper()
	var listing struct{ Jobs []pool.Task }
	s.until(func(c *assert.CollectT) {
		out, err := s.command("pool", "ls", "--json").Output()
		require.NoError(c, err)
		listing.Jobs = nil
		require.NoError(c, json.Unmarshal(out, &listing))
		var states []pool.State
		for _, job := range listing.Jobs {
			states = append(states, job.State)
		}
		assert.Equal(c, want, states)
	})
	return listing.Jobs
}
