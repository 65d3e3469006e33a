package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/jobgpumonitor/jgm/internal/story"
)

// Thresholds returns the default thresholds with the saved ones in their place.
// Beside an error it returns the defaults.
func (c Config) Thresholds() (story.Thresholds, error) {
	t := story.DefaultThresholds()
	setters := map[string]func(string) error{
		"gpu_idle":             into(&t.GPUIdle, duration),
		"gpu_idle_utilization": into(&t.GPUIdleUtilization, share),
		"memory":               into(&t.Memory, share),
		"memory_horizon":       into(&t.MemoryHorizon, duration),
		"overrun":              into(&t.Overrun, duration),
		"silent":               into(&t.Silent, duration),
		"disk_free":            into(&t.DiskFree, share),
		"disk_free_bytes":      into(&t.DiskFreeBytes, size),
	}
	for _, name := range slices.Sorted(maps.Keys(c.Alerts)) {
		set, known := setters[AlertName(name)]
		if !known {
			return story.DefaultThresholds(), fmt.Errorf("no alert threshold is called %q; there are %s", name, strings.Join(slices.Sorted(maps.Keys(setters)), ", "))
		}
		if err := set(strings.TrimSpace(c.Alerts[name])); err != nil {
			return story.DefaultThresholds(), fmt.Errorf("alert threshold %s: %w", name, err)
		}
	}
	if err := t.Validate(); err != nil {
		return story.DefaultThresholds(), fmt.Errorf("alert threshold %w", err)
	}
	return t, nil
}

// AlertName returns the saved spelling of a threshold's name.
func AlertName(typed string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(typed)), "-", "_")
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func duration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil {
		return 0, fmt.Errorf("%q is not a length of time, such as 90s, 30m or 2h", text)
	}
	return d, nil
}

func share(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	v, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a share, such as 0.9 or 90%%", text)
	}
	if percent {
		v /= 100
	}
	return v, nil
}

func size(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size, such as 500MB or 10GiB", text)
	}
	return int64(n), nil
}
