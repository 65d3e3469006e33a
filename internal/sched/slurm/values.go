package slurm

import (
	"strconv"
	"strings"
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

// parseLimit reads a time limit. UNLIMITED and Partition_Limit are zero.
func parseLimit(s string) time.Duration {
	limit, _ := sched.ParseClock(s)
	return limit
}

// parseExit reads "code:signal", or the wait status that squeue prints before 23.02.
func parseExit(s string) sched.Exit {
	code, signal, found := strings.Cut(s, ":")
	switch {
	case !sched.IsNumber(code):
		return sched.Exit{}
	case !found:
		return sched.ExitOfWait(sched.Count(code))
	case signal != "0":
		return sched.ExitOfSignal(sched.Count(signal))
	}
	return sched.Exit{Code: new(sched.Count(code))}
}

// text turns Slurm's words for nothing into "".
func text(s string) string {
	switch s {
	case "(null)", "N/A", "n/a", "None", "None assigned", "Unknown":
		return ""
	}
	return s
}

// words splits a list at its commas.
func words(s string) []string {
	return strings.FieldsFunc(text(s), func(r rune) bool { return r == ',' })
}

// setID reads an id such as 12, 12_3, 12_[4-9%2] or 12+1. It returns the
// offset in a heterogeneous job, or -1 outside one.
func setID(j *sched.Job, id, raw string) (offset int, ok bool) {
	j.ID, j.NativeID = id, raw
	if array, tasks, found := strings.Cut(id, "_"); found {
		j.SetTask(array, tasks)
		return -1, sched.IsNumber(array) && tasks != "" && strings.Trim(tasks, "0123456789[],-:%.") == "" && sched.IsNumber(raw)
	}
	if leader, part, found := strings.Cut(id, "+"); found {
		j.ID = leader
		return sched.Count(part), sched.IsNumber(leader) && sched.IsNumber(part) && sched.IsNumber(raw)
	}
	return -1, sched.IsNumber(id) && sched.IsNumber(raw)
}

// setTRES reads a list such as "cpu=2,mem=500M,node=1,gres/gpu=2,gres/gpu:a100=2".
func setTRES(a *sched.Allocation, tres string) {
	typed := 0
	for item := range strings.SplitSeq(tres, ",") {
		switch name, value, _ := strings.Cut(item, "="); name {
		case "cpu":
			a.CPUs = int(quantity(value))
		case "node":
			a.Nodes = int(quantity(value))
		case "mem":
			a.Memory, _ = sched.ParseSize(value, 1<<20)
		case "billing":
			a.Billing = float64(quantity(value))
		case "gres/gpu":
			a.GPUs = int(quantity(value))
		default:
			if model, found := strings.CutPrefix(name, "gres/gpu:"); found {
				typed += int(quantity(value))
				a.GPUModel = strings.TrimPrefix(a.GPUModel+","+model, ",")
			}
		}
	}
	if a.GPUs == 0 { // the typed counts repeat the untyped one, where there is one
		a.GPUs = typed
	}
}

// quantity reads a count, which Slurm may shorten as in 2K.
func quantity(s string) int64 {
	n, _ := sched.ParseSize(s, 1)
	return n
}

// tresValue returns one item of a list such as "cpu=00:00:57,mem=77460K".
func tresValue(tres, name string) string {
	for item := range strings.SplitSeq(tres, ",") {
		if key, value, _ := strings.Cut(item, "="); key == name {
			return value
		}
	}
	return ""
}
