// Package slurm reads Slurm, from 20.11 on, through the text output of its commands.
package slurm

import (
	"strconv"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// parseTime reads seconds since 1970, which we ask for, or Slurm's default
// form. Words such as Unknown, None and N/A are the zero time.
func parseTime(s string) time.Time {
	if sched.IsNumber(s) {
		if seconds, err := strconv.ParseInt(s, 10, 34); err == nil && seconds > 0 {
			return time.Unix(seconds, 0)
		}
	} else if len(s) == len("2006-01-02T15:04:05") {
		if t, err := time.ParseInLocation("2006-01-02T15:04:05", s, time.Local); err == nil {
			return t
		}
	}
	return time.Time{}
}
