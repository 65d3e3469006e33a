package agent

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/retain"
	"github.com/jobgpumonitor/jgm/test/account"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
)

func gc(t *testing.T, a *account.Account, flags ...string) (r retain.Report) {
	out := a.Run(append([]string{"gc", "--json"}, flags...)...)
	require.NoError(t, json.Unmarshal([]byte(out), &r), out)
	return r
}

func TestGCKeepsWhatIsUnshipped(t *testing.T) {
	a, sink := begin(t)
	a.Run("setup", "--url", sink.URL)
	a.Run("run", "--no-push", "--", "/bin/true")
	assert.Equal(t, 1, gc(t, a).Recent)
	assert.Contains(t, a.Run("gc", "--older-than", "0s"), "not shipped to "+sink.URL)
	assert.Len(t, gc(t, a, "--older-than", "0s", "--unshipped", "--dry-run").Removed, 1)

	a.Run("forward", "--once")
	other := otlpsink.Start(t)
	other.RequireToken("none has it")
	a.Fail("forward", "--once", "--url", other.URL)
	assert.Contains(t, a.Run("gc", "--older-than", "0s"), "not shipped to "+other.URL)
	a.Run("forward", "--forget", "--url", other.URL)
	assert.Len(t, gc(t, a, "--older-than", "0s").Removed, 1)
	left, err := filepath.Glob(filepath.Join(a.Dir, "state/forward/*/cursors/*"))
	require.NoError(t, err)
	assert.Empty(t, left)

	a.Run("run", "--no-push", "--", "/bin/true")
	a.Run("setup", "--forget", "url")
	assert.Len(t, gc(t, a, "--older-than", "0s").Removed, 1)
}

func TestGCKeepsARunningJob(t *testing.T) {
	a, _ := begin(t)
	job := a.Start("run", "--", "/bin/sh", "-c", "until [ -e go ]; do /bin/sleep 0.1; done")
	a.Until("the run is seen", func() bool {
		r := gc(t, a, "--older-than", "0s", "--unshipped")
		require.Empty(t, r.Removed)
		return len(r.Kept) == 1 && r.Kept[0].Reason == "not finished"
	})
	require.NoError(t, os.WriteFile(filepath.Join(a.Home, "go"), nil, 0o600))
	require.Zero(t, job.Wait())
	assert.Len(t, gc(t, a, "--older-than", "0s").Removed, 1)
}

func TestGCAges(t *testing.T) {
	a, _ := begin(t)
	source := otlpsink.NewSource(a.Dir, "1", "w")
	source.Write(t, 1, 1)
	require.NoError(t, os.Chtimes(source.Path(spool.Logs), time.Time{}, time.Now().AddDate(0, 0, -10)))
	for age, removed := range map[string]int{"9d": 1, " 1W ": 1, "239h": 1, "1.5w": 0, "11D": 0, "1e30d": 0} {
		assert.Len(t, gc(t, a, "-n", "--older-than", age).Removed, removed, age)
	}
	for _, age := range []string{"7", "-1d", "NaNd", "", "week"} {
		assert.Contains(t, a.Fail("gc", "--older-than="+age), "such as 12h", age)
	}
	assert.FileExists(t, source.Path(spool.Logs))
}
