package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/backends"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/workload"
)

// runJob records a short command, without a scheduler.
func runJob(t *testing.T, dir, name string, env ...string) {
	t.Helper()
	cmd := exec.Command(build.Jgm(t), "run", "--name", name, "--", "/bin/sh", "-c", "echo hello from "+name+"; /bin/sleep 1.2")
	cmd.Env = append([]string{"JGM_DIR=" + dir, "HOME=" + t.TempDir(), "JGM_SAMPLE_S=1"}, env...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestShippedConfigurationsAreValid(t *testing.T) {
	t.Parallel()
	env := []string{"JGM_OTLP_ENDPOINT=https://otlp.example.com", "JGM_OTLP_TOKEN=1234", "JGM_GATEWAY_TOKEN=5678", "JGM_NOTIFY_CHANNEL=https://hooks.example.com/jgm"}
	var checked []string
	for _, stack := range []string{
		"site.yaml",
		"site.yaml only.yaml victoria.yaml",
		"site.yaml only.yaml prometheus.yaml",
		"site.yaml only.yaml jaeger.yaml",
		"site.yaml vendor.yaml notify.yaml",
		"site.yaml victoria.yaml jaeger.yaml fewer-series.yaml",
		"node.yaml vendor.yaml fewer-series.yaml",
		"gateway.yaml victoria.yaml jaeger.yaml",
	} {
		files := strings.Fields(stack)
		out, err := backends.Site{Base: files[0], Overlays: files[1:], Env: env}.Command(t, "validate").CombinedOutput()
		assert.NoError(t, err, "%s: %s", stack, out)
		checked = append(checked, files...)
	}
	shipped, err := fs.Glob(os.DirFS(filepath.Join(build.Root(t), "deploy/collector")), "*.yaml")
	require.NoError(t, err)
	assert.Subset(t, checked, shipped)

	out, err := backends.Site{Overlays: []string{"vendor.yaml"}}.Command(t, "validate").CombinedOutput()
	assert.Error(t, err, "a vendor has no default address")
	assert.Contains(t, string(out), "endpoint")
}

func TestAVendorGetsEverythingOnceItsTokenHolds(t *testing.T) {
	t.Parallel()
	dir, vendor := t.TempDir(), otlpsink.Start(t)
	runJob(t, dir, "train")
	vendor.RequireToken("another")
	backends.Site{Overlays: []string{"vendor.yaml"}, Env: []string{"JGM_DIRS=" + dir, "JGM_OTLP_ENDPOINT=" + vendor.URL, "JGM_OTLP_TOKEN=0123"}}.Start(t)
	workload.Eventually(t, func(t *assert.CollectT) { assert.NotEmpty(t, vendor.Requests()) })
	require.Empty(t, vendor.Logs())

	vendor.RequireToken("0123")
	workload.Eventually(t, func(t *assert.CollectT) {
		assert.NotEmpty(t, vendor.Events(schema.EventCommandEnd))
		assert.NotEmpty(t, vendor.Metrics())
		assert.NotEmpty(t, vendor.Traces())
	})
	assert.Zero(t, vendor.Tally().Lost)
}
