package backends

import (
	"cmp"
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jobgpumonitor/jgm/test/build"
)

// Site describes a jgm-collector on the shipped site.yaml.
type Site struct {
	// Base replaces site.yaml.
	Base string
	// Overlays are more files of deploy/collector, in order.
	Overlays []string
	// Env is all of its environment, but for its state and its port.
	Env []string
	// Address is where it serves its own metrics; any free one when empty.
	Address string
}

// Command returns the collector's command line, with args before the flags.
func (s Site) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	for _, file := range append([]string{cmp.Or(s.Base, "site.yaml")}, s.Overlays...) {
		args = append(args, "--config", filepath.Join(build.Root(t), "deploy/collector", file))
	}
	cmd := exec.Command(build.Collector(t), args...)
	cmd.Env = append([]string{"JGM_STATE_DIR=" + t.TempDir(), "HOME=" + t.TempDir()}, s.Env...)
	return cmd
}

// Start starts the collector, polling faster than a site would.
func (s Site) Start(t testing.TB) *Server {
	t.Helper()
	cmd := s.Command(t, "--set", "receivers::jgm_file::poll_interval=250ms", "--set", "receivers::jgm_file::scheduler::interval=1s")
	if s.Address == "" {
		s.Address = FreeAddress(t)
	}
	_, port, _ := net.SplitHostPort(s.Address)
	cmd.Env = append(cmd.Env, "JGM_METRICS_PORT="+port)
	return start(t, cmd, s.Address, "/metrics")
}
