//go:build cluster

package agent

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/agent"
	"github.com/jobgpumonitor/jgm/test/lab"
)

// node is a login node: a host name, processes, /run and crontabs of its own, and the lab's homes.
type node struct {
	t     *testing.T
	user  *lab.Login
	init  string
	crash func()
}

const boot = `set -e
hostname "$0"
for dir in /run /etc/cron.d /var/spool/cron/crontabs; do mount -t tmpfs -o mode=755 none $dir; done
mount --bind /dev/null /etc/crontab
chgrp crontab /var/spool/cron/crontabs
chmod 1730 /var/spool/cron/crontabs
cron
echo up
while :; do sleep 1000; done # As process 1, the shell reaps.`

func newNode(t *testing.T, user *lab.Login, name string) *node {
	if _, err := exec.LookPath("/usr/sbin/cron"); err != nil {
		t.Skip("cron is not installed")
	}
	cmd := exec.Command("unshare", "--uts", "--pid", "--mount-proc", "--kill-child", "bash", "-c", boot, name)
	cmd.Env, cmd.Stderr = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, t.Output()
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	n := &node{t: t, user: user, crash: sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })}
	t.Cleanup(n.crash)
	require.True(t, bufio.NewScanner(out).Scan(), "%s does not boot", name)
	child, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", cmd.Process.Pid))
	require.NoError(t, err)
	n.init = strings.TrimSpace(string(child))
	return n
}

func (n *node) try(name string, args ...string) (string, error) {
	cmd := n.user.Command(name, args...)
	cmd.Path = "/usr/bin/nsenter"
	cmd.Args = slices.Concat([]string{cmd.Path, "-t", n.init, "-u", "-p", "-m", "--wdns=" + n.user.Home}, cmd.Args)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (n *node) run(name string, args ...string) string {
	n.t.Helper()
	out, err := n.try(name, args...)
	require.NoError(n.t, err, out)
	return out
}

func (n *node) status() (s agent.Status) {
	out, _ := n.try("jgm", "agent", "status", "--json")
	require.NoError(n.t, json.Unmarshal([]byte(out), &s), out)
	return s
}

// untilAnother waits for an agent other than the old one, at work with the user's scheduler.
func (n *node) untilAnother(old agent.Status) (s agent.Status) {
	lab.Until(n.t, "another agent", func() (string, bool) {
		s = n.status()
		return fmt.Sprintf("%+v", s), s.Running && s.Since.After(old.Since) && s.Scheduler == "slurm"
	})
	return s
}

// twoNodes installs the agent on one login node and then on another.
func twoNodes(t *testing.T) (first, second *node) {
	t.Parallel()
	bob := login(t, lab.Slurm(t), "bob")
	first, second = newNode(t, bob, "login1"), newNode(t, bob, "login2")
	for _, n := range []*node{first, second} {
		out := n.run("jgm", "agent", "install")
		assert.Contains(t, out, "running on login1")
		assert.NotContains(t, out, "warning")
	}
	assert.Equal(t, map[string]agent.Keepalive{"login1": agent.Cron, "login2": agent.Cron}, second.status().Keepalive)
	return first, second
}

func TestCronRestartsAKilledAgentAndOnlyOne(t *testing.T) {
	first, second := twoNodes(t)
	old := first.status()
	first.run("sh", "-c", "kill -KILL "+strconv.Itoa(old.PID))
	assert.Equal(t, "login1", second.untilAnother(old).Host)
	log, err := os.ReadFile(old.Log)
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(string(log), "started as the agent"), "%s", log)
}

func TestASecondNodeTakesOverFromOneThatCrashed(t *testing.T) {
	first, second := twoNodes(t)
	old := second.status()
	first.crash()
	// In place of waiting two minutes for it to lapse.
	require.NoError(t, os.Chtimes(second.user.Path("jgm/state/agent/lease"), time.Time{}, time.Now().Add(-3*time.Minute)))
	assert.Equal(t, "login2", second.untilAnother(old).Host)
}

func TestAStopOnOneNodeHoldsOnAll(t *testing.T) {
	first, second := twoNodes(t)
	assert.Contains(t, second.run("jgm", "agent", "stop"), "Stopped the agent on login1")
	lab.Until(t, "the other node's crontab to empty", func() (string, bool) {
		table := first.run("crontab", "-l") + second.run("crontab", "-l")
		return table, table == ""
	})
	assert.False(t, first.status().Running)
}
