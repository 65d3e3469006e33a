package jgmfilereceiver

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/confmaptest"

	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/story"
)

func load(t *testing.T, name string) *Config {
	conf, err := confmaptest.LoadConf(filepath.Join("testdata", name+".yaml"))
	require.NoError(t, err)
	cfg := defaultConfig().(*Config)
	require.NoError(t, conf.Unmarshal(cfg))
	return cfg
}

func TestEverySetting(t *testing.T) {
	cfg, alerts := load(t, "config"), story.DefaultThresholds()
	alerts.GPUIdle = 30 * time.Minute
	require.NoError(t, confmap.Validate(cfg))
	assert.Equal(t, &Config{
		Dirs: []string{"/shared/jgm/*", "/home/*/.jobgpumonitor"}, Storage: &storageID,
		PollInterval: 5 * time.Second, SweepInterval: 24 * time.Hour, Shard: follow.Shard{Index: 1, Count: 2},
		Scheduler: SchedulerConfig{Type: "Slurm", Interval: time.Minute, Timeout: 20 * time.Second, Cluster: "north", User: "alice", TailOutput: true},
		Alerts:    alerts,
		Node:      NodeConfig{Enabled: true, Interval: time.Minute, Name: "n1", Dir: "/shared/jgm-nodes"},
	}, cfg)
}

func TestWrongSettingsAreNamed(t *testing.T) {
	for name, want := range map[string]string{
		"no_dirs":       "dirs is empty",
		"bad_glob":      "is not a valid glob",
		"deep_glob":     "has **",
		"home_dir":      "write ${env:HOME}",
		"no_unit":       "poll_interval must be at least 10ms, not 2ns; a duration needs its unit",
		"bad_shard":     "not index 2 of 2",
		"bad_scheduler": `scheduler::type is "sge"; choose one of auto, slurm`,
		"bad_alert":     "alerts: memory must be a share from 0 to 1, not 90",
		"bad_node_dir":  "node::dir must be an absolute path",
	} {
		assert.ErrorContains(t, confmap.Validate(load(t, name)), want, name)
	}
}

func TestWhoPollsTheScheduler(t *testing.T) {
	dirs := []string{"/shared/jgm/*"}
	for _, c := range []struct {
		name, want string
		cfg        Config
	}{
		{"a site", "auto", Config{Dirs: dirs}},
		{"a compute node", "none", Config{Node: NodeConfig{Enabled: true}}},
		{"a site without files", "slurm", Config{Scheduler: SchedulerConfig{Type: " Slurm"}}},
		{"a second shard", "none", Config{Dirs: dirs, Shard: follow.Shard{Index: 1, Count: 2}, Scheduler: SchedulerConfig{Type: "slurm"}}},
	} {
		assert.Equal(t, c.want, c.cfg.schedulerType(), c.name)
	}
}
