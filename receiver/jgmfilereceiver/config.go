package jgmfilereceiver

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/component"

	"github.com/jobgpumonitor/jgm/internal/node"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/watch"
	"github.com/jobgpumonitor/jgm/schema"
)

// Config is the receiver's settings, which README.md describes.
type Config struct {
	Dirs          []string         `mapstructure:"dirs"`
	Storage       *component.ID    `mapstructure:"storage"`
	PollInterval  time.Duration    `mapstructure:"poll_interval"`
	SweepInterval time.Duration    `mapstructure:"sweep_interval"`
	Shard         follow.Shard     `mapstructure:"shard"`
	Scheduler     SchedulerConfig  `mapstructure:"scheduler"`
	Alerts        story.Thresholds `mapstructure:"alerts"`
	Node          NodeConfig       `mapstructure:"node"`
}

// SchedulerConfig says how the scheduler is asked.
type SchedulerConfig struct {
	// Type is auto where there are directories to follow, unless it is set.
	Type       string        `mapstructure:"type"`
	Interval   time.Duration `mapstructure:"interval"`
	Timeout    time.Duration `mapstructure:"timeout"`
	Cluster    string        `mapstructure:"cluster"`
	User       string        `mapstructure:"user"`
	TailOutput bool          `mapstructure:"tail_output"`
	Metrics    bool          `mapstructure:"metrics"`
	NodeSeries bool          `mapstructure:"node_series"`
}

// NodeConfig says how the jobs on this machine are sampled.
type NodeConfig struct {
	Enabled  bool          `mapstructure:"enabled"`
	Interval time.Duration `mapstructure:"interval"`
	Name     string        `mapstructure:"name"`
	Dir      string        `mapstructure:"dir"`
}

func defaultConfig() component.Config {
	return &Config{
		PollInterval:  follow.DefaultPoll,
		SweepInterval: follow.DefaultSweep,
		Shard:         follow.Shard{Count: 1},
		Scheduler:     SchedulerConfig{Interval: watch.DefaultInterval, Timeout: time.Minute, Metrics: true, NodeSeries: true},
		Alerts:        story.DefaultThresholds(),
		Node:          NodeConfig{Interval: node.DefaultInterval},
	}
}

// schedulerType returns the scheduler that this collector polls.
func (c *Config) schedulerType() string {
	kind := strings.ToLower(strings.TrimSpace(c.Scheduler.Type))
	switch {
	case c.Shard.Index != 0, kind == "" && len(c.Dirs) == 0:
		return schema.NoScheduler
	case kind == "":
		return detect.Auto
	}
	return kind
}

// watches reports whether there are files to follow or a scheduler to poll.
func (c *Config) watches() bool { return len(c.Dirs) > 0 || c.schedulerType() != schema.NoScheduler }

// Validate names every setting that is wrong. The Collector checks alerts by itself.
func (c *Config) Validate() error {
	var errs []error
	wrong := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if !c.watches() && !c.Node.Enabled {
		wrong("dirs is empty; name the directories that hold runs/, such as [/shared/jgm/*], or set node::enabled")
	}
	if c.Node.Dir != "" && !filepath.IsAbs(c.Node.Dir) {
		wrong("node::dir must be an absolute path, not %q", c.Node.Dir)
	}
	for _, dir := range c.Dirs {
		if _, err := filepath.Match(dir, ""); err != nil {
			wrong("dirs: %q is not a valid glob", dir)
		} else if dir == "" || dir[0] == '~' {
			wrong("dirs: %q is not a path; for a home, write ${env:HOME}", dir)
		} else if strings.Contains(dir, "**") {
			wrong("dirs: %q has **, which is not supported; name the directories that hold runs/, with a * for each level", dir)
		}
	}
	for _, d := range []struct {
		name         string
		value, least time.Duration
	}{
		{"poll_interval", c.PollInterval, 10 * time.Millisecond},
		{"sweep_interval", c.SweepInterval, 100 * time.Millisecond},
		{"scheduler::interval", c.Scheduler.Interval, 100 * time.Millisecond},
		{"scheduler::timeout", c.Scheduler.Timeout, 100 * time.Millisecond},
		{"node::interval", c.Node.Interval, 100 * time.Millisecond},
	} {
		if d.value < d.least {
			wrong("%s must be at least %s, not %s; a duration needs its unit, as in 2s", d.name, d.least, d.value)
		}
	}
	if c.Shard.Count < 1 || c.Shard.Index < 0 || c.Shard.Index >= c.Shard.Count {
		wrong("shard needs a count of at least 1 and an index from 0 to count-1, not index %d of %d", c.Shard.Index, c.Shard.Count)
	}
	if kind := strings.ToLower(strings.TrimSpace(c.Scheduler.Type)); kind != "" && !slices.Contains(detect.Kinds(), kind) {
		wrong("scheduler::type is %q; choose one of %s", c.Scheduler.Type, strings.Join(detect.Kinds(), ", "))
	}
	return errors.Join(errs...)
}
