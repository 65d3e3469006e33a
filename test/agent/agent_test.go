package agent

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/agent"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/account"
	"github.com/jobgpumonitor/jgm/test/inbox"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

func status(t *testing.T, a *account.Account) (s agent.Status) {
	out, _ := a.Try("agent", "status", "--json")
	require.NoError(t, json.Unmarshal([]byte(out), &s), out)
	return s
}

// install has the agent stopped when the test ends.
func install(t *testing.T, a *account.Account, flags ...string) string {
	t.Cleanup(func() { a.Try("agent", "stop") })
	return a.Run(append([]string{"agent", "install"}, flags...)...)
}

func readHome(t *testing.T, a *account.Account, name string) string {
	text, err := os.ReadFile(filepath.Join(a.Home, name))
	require.NoError(t, err)
	return string(text)
}

func TestAgentNeedsNoEndpointAndTakesUpNewSettings(t *testing.T) {
	a, sink := begin(t)
	p := a.Start("agent", "run")
	a.UntilStatus("from the files alone")
	assert.Contains(t, a.Fail("agent", "run"), "runs already")
	a.Fail("run", "--", "/bin/sh", "-c", "exit 3")
	a.Until("the verdict is written", func() bool { return len(recorded.Events(t, a.Dir, schema.EventVerdict)) > 0 })

	a.Run("setup", "--url", sink.URL, "--token", "old")
	a.Until("the spans arrive", func() bool { return sink.Tally().Spans >= len(recorded.Spans(t, a.Dir)) })
	sink.Wait(t, len(recorded.Events(t, a.Dir)))

	sink.RequireToken("new")
	otlpsink.NewSource(a.Dir, "2", "w").Write(t, 1, 5)
	a.UntilStatus("the token is wrong")
	a.Run("setup", "--token", "new")
	assert.Zero(t, sink.Wait(t, len(recorded.Events(t, a.Dir))).Repeated)

	require.NoError(t, os.WriteFile(settingsFile(a), []byte(`{"url": `), 0o600))
	a.UntilStatus("mend the file")
	assert.Equal(t, sink.URL, status(t, a).Endpoint, "a half-edited file changes nothing")
	p.Stop()
	_, code := a.Try("agent", "status")
	assert.Equal(t, 3, code)
}

func TestMessagesAndTelemetryDoNotWaitForEachOther(t *testing.T) {
	a, sink := begin(t)
	box := inbox.Start(t)
	a.Run("setup", "--url", sink.URL, "--notify", box.URL+"#verdict")
	box.Failing.Store(true)
	p := a.Start("agent", "run")
	a.UntilWatching()
	a.Fail("run", "--no-push", "--", "/bin/sh", "-c", "exit 3")
	a.UntilStatus("(1 waiting)")
	a.Until("the verdict is shipped", func() bool { return len(sink.Events(schema.EventVerdict)) > 0 })
	p.Stop()

	box.Failing.Store(false)
	sink.Set(otlpsink.Reply{Status: http.StatusServiceUnavailable})
	p = a.Start("agent", "run")
	box.Wait(t, 1)
	p.Stop()

	a.Start("agent", "run")
	a.Run("run", "--no-push", "--", "/bin/true")
	got := box.Wait(t, 2)
	require.Len(t, got, 2, "a restart sends nothing again")
	assert.Equal(t, []string{"exit_code", "completed"}, []string{got[0].Cause, got[1].Cause})
}

const fakeCrontab = `if [ "$1" = - ]; then cat >"$HOME/table"; else cat "$HOME/table"; fi`

func TestInstallKeepsTheUsersOwnCrontab(t *testing.T) {
	a, _ := begin(t)
	const own = "MAILTO=me\n0 3 * * * backup\n"
	require.NoError(t, os.WriteFile(filepath.Join(a.Home, "table"), []byte(own), 0o600))
	a.Program("crontab", fakeCrontab)
	a.Env = append(a.Env, "XDG_CONFIG_HOME="+filepath.Join(a.Home, "it's 100% $mine"))
	install(t, a)
	first := status(t, a)
	require.True(t, first.Running)
	a.Run("agent", "install")
	assert.Equal(t, first.PID, status(t, a).PID)

	line, kept := strings.CutPrefix(readHome(t, a, "table"), own)
	require.True(t, kept)
	require.Equal(t, 1, strings.Count(line, "\n"))
	require.Equal(t, strings.Count(line, `\%`), strings.Count(line, "%"))
	minute := func() {
		cmd := exec.Command("/bin/sh", "-c", strings.ReplaceAll(strings.TrimPrefix(line, "* * * * * "), `\%`, "%"))
		cmd.Env = a.Env[:2]
		require.NoError(t, cmd.Run())
	}
	minute()
	assert.Equal(t, first.PID, status(t, a).PID)
	require.NoError(t, syscall.Kill(first.PID, syscall.SIGKILL))
	a.UntilStatus("installed but not running")
	minute()
	a.UntilStatus("running on")

	second := status(t, a)
	a.Run("agent", "install", "--interval", "60")
	assert.NotEqual(t, second.PID, status(t, a).PID, "other flags need another agent")

	assert.Contains(t, a.Run("agent", "stop"), "Stopped the agent")
	assert.Equal(t, own, readHome(t, a, "table"))

	// Another login node still has the line.
	require.NoError(t, os.WriteFile(filepath.Join(a.Home, "table"), []byte(own+line), 0o600))
	minute()
	assert.Equal(t, own, readHome(t, a, "table"))
	assert.False(t, status(t, a).Running)
}

func TestInstallWhereCronIsForbidden(t *testing.T) {
	a, _ := begin(t)
	a.Program("crontab", `[ "$1" = - ] && touch "$HOME/wiped"; echo "You (me) are not allowed to use this program" >&2; exit 1`)
	assert.Contains(t, a.Fail("agent", "install", "--keepalive", "cron"), "not allowed")
	assert.Contains(t, a.Fail("agent", "install", "--keepalive", "upstart"), "use auto, cron")
	assert.False(t, status(t, a).Installed)
	assert.Contains(t, install(t, a), "nothing will restart the agent")
	assert.True(t, status(t, a).Running)
	a.Run("agent", "stop")
	assert.NoFileExists(t, filepath.Join(a.Home, "wiped"))
}
