//go:build cluster

package agent

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/lab"
)

// userManager does what logind would: it gives the user a runtime directory and cgroups, and starts systemd there.
const userManager = `set -e
mkdir -p /run/systemd/system
install -d -m 700 -o "$USER" "$XDG_RUNTIME_DIR"
for cgroup; do chown -R "$USER" "$cgroup"; echo $$ >"$cgroup/cgroup.procs"; done
setpriv --reuid "$USER" --regid "$USER" --init-groups /lib/systemd/systemd --user </dev/null >"$HOME/systemd.log" 2>&1 &`

func nodeWithSystemd(t *testing.T, user *lab.Login) *node {
	if _, err := os.Stat("/lib/systemd/systemd"); err != nil {
		t.Skip("systemd is not installed")
	}
	var cgroups []string
	for _, hierarchy := range []string{"/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"} {
		dir, err := os.MkdirTemp(hierarchy, "jgm-test-")
		if err != nil {
			t.Skipf("no cgroup for systemd: %v", err)
		}
		cgroups = append(cgroups, dir)
		t.Cleanup(func() {
			lab.Until(t, "the cgroup to empty", func() (string, bool) {
				out, err := exec.Command("find", dir, "-depth", "-type", "d", "-delete").CombinedOutput()
				return string(out), err == nil
			})
		})
	}
	n := newNode(t, user, "login1")
	user.Env = append(user.Env, fmt.Sprint("XDG_RUNTIME_DIR=/run/user/", user.UID))
	cmd := exec.Command("nsenter", append([]string{"-t", n.init, "-u", "-p", "-m", "sh", "-c", userManager, "sh"}, cgroups...)...)
	// The manager has none of the shell's variables, as after a boot.
	cmd.Env = []string{"PATH=/usr/bin:/bin", "USER=" + user.User, "HOME=" + user.Home, user.Env[len(user.Env)-1]}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	lab.Until(t, "systemd to answer", func() (string, bool) {
		out, err := n.try("systemctl", "--user", "show-environment")
		return out, err == nil
	})
	return n
}

func TestSystemdRestartsAKilledAgent(t *testing.T) {
	t.Parallel()
	bob := login(t, lab.Slurm(t), "bob")
	bob.Env = append(bob.Env, "JGM_CONFIG="+bob.Path(`it's "100%" $mine/config.json`))
	n := nodeWithSystemd(t, bob)
	out := n.run("jgm", "agent", "install", "--keepalive", "systemd")
	assert.Contains(t, out, "systemd on login1")
	assert.Contains(t, out, "enable-linger")

	old := n.status()
	n.run("sh", "-c", "kill -KILL "+strconv.Itoa(old.PID))
	n.untilAnother(old)
	n.run("jgm", "agent", "install", "--keepalive", "systemd", "--interval", "60")

	// Without lingering cron is the better choice, and takes the agent over.
	assert.Contains(t, n.run("jgm", "agent", "install", "--interval", "60"), "cron on login1")
	n.run("jgm", "agent", "install", "--keepalive", "systemd", "--interval", "60")
	assert.Empty(t, n.run("crontab", "-l"))

	n.run("jgm", "agent", "stop")
	assert.False(t, n.status().Running)
	units, _ := filepath.Glob(bob.Path(".config/systemd/user/*.service"))
	assert.Empty(t, units)
	assert.NotContains(t, n.run("systemctl", "--user", "list-units", "--all"), "jgm-agent")
}
