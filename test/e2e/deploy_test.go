//go:build backends

package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobgpumonitor/jgm/test/build"
)

func succeeds(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = filepath.Join(build.Root(t), dir)
	out, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s", out)
}

func TestPromtoolAcceptsTheRules(t *testing.T) {
	promtool := build.Make(t, "_build/promtool")
	succeeds(t, "deploy/prometheus", promtool, "check", "config", "--lint-fatal", "prometheus.yml")
	succeeds(t, "deploy/prometheus", promtool, "test", "rules", "alerts_test.yml")
}

func TestDashboardsAreWhatTheGeneratorWrites(t *testing.T) {
	fresh := t.TempDir()
	succeeds(t, "tools/dashboards", "go", "run", ".", fresh)
	succeeds(t, "deploy/grafana", "diff", "-ru", "dashboards", fresh)
}
