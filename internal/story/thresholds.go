package story

import (
	"errors"
	"fmt"
	"time"
)

// Thresholds decide when an alert is raised. Start from DefaultThresholds.
type Thresholds struct {
	// GPUIdle is how long a GPU may stay at or under GPUIdleUtilization (0 to 1).
	GPUIdle            time.Duration `mapstructure:"gpu_idle"`
	GPUIdleUtilization float64       `mapstructure:"gpu_idle_utilization"`
	// Memory is the share of the limit that may be in use.
	Memory float64 `mapstructure:"memory"`
	// MemoryHorizon is how far ahead steady growth is followed toward the limit.
	MemoryHorizon time.Duration `mapstructure:"memory_horizon"`
	// Overrun is how long the ETA must stay past the deadline.
	Overrun time.Duration `mapstructure:"overrun"`
	// Silent is how long heartbeats may be missing, and at least three of them.
	Silent time.Duration `mapstructure:"silent"`
	// A disk is nearly full with less than both DiskFree (a share) and DiskFreeBytes left.
	DiskFree      float64 `mapstructure:"disk_free"`
	DiskFreeBytes int64   `mapstructure:"disk_free_bytes"`
}

// DefaultThresholds returns the thresholds that hold unless a setting says otherwise.
func DefaultThresholds() Thresholds {
	return Thresholds{
		GPUIdle:            15 * time.Minute,
		GPUIdleUtilization: 0.02,
		Memory:             0.9,
		MemoryHorizon:      2 * time.Hour,
		Overrun:            time.Minute,
		Silent:             2 * time.Minute,
		DiskFree:           0.05,
		DiskFreeBytes:      10 << 30,
	}
}

// Validate names every threshold that is out of range.
func (t Thresholds) Validate() error {
	var errs []error
	positive := func(name string, d time.Duration) {
		if d <= 0 {
			errs = append(errs, fmt.Errorf("%s must be a positive duration, not %s", name, d))
		}
	}
	share := func(name string, v float64) {
		if !(v >= 0 && v <= 1) {
			errs = append(errs, fmt.Errorf("%s must be a share from 0 to 1, not %g", name, v))
		}
	}
	positive("gpu_idle", t.GPUIdle)
	share("gpu_idle_utilization", t.GPUIdleUtilization)
	share("memory", t.Memory)
	positive("memory_horizon", t.MemoryHorizon)
	positive("overrun", t.Overrun)
	positive("silent", t.Silent)
	share("disk_free", t.DiskFree)
	if t.DiskFreeBytes < 0 {
		errs = append(errs, fmt.Errorf("disk_free_bytes must not be negative, but is %d", t.DiskFreeBytes))
	}
	return errors.Join(errs...)
}
