package slurm

import (
	"cmp"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// setOutput sets the real paths of a batch job's output. Slurm prints them as
// they were asked for, patterns and all.
func setOutput(j *sched.Job, stdout, stderr, batchHost string) {
	if j.Array.Folded != "" {
		return
	}
	j.Stdout = outputPath(j, stdout, batchHost)
	j.Stderr = j.Stdout
	if text(stderr) != "" && stderr != stdout {
		j.Stderr = outputPath(j, stderr, batchHost)
	}
}

func outputPath(j *sched.Job, pattern, batchHost string) string {
	// For a job that named no file, squeue prints nothing or makes up a name
	// that is wrong in an array.
	if text(pattern) == "" || j.Array.ID != "" && pattern == j.WorkDir+"/slurm-"+j.NativeID+".out" {
		pattern = "slurm-%j.out"
		if j.Array.ID != "" {
			pattern = "slurm-%A_%a.out"
		}
	}
	if pattern == "none" || pattern == "/dev/null" {
		return ""
	}
	return sched.InDir(j.WorkDir, expandPattern(j, pattern, batchHost))
}

// expandPattern follows FILENAME PATTERN in sbatch(1). It returns "" for a
// name that depends on what is not known yet.
func expandPattern(j *sched.Job, pattern, batchHost string) string {
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, "")
	}
	if !strings.Contains(pattern, "%") {
		return pattern
	}
	var name strings.Builder
	for {
		before, rest, found := strings.Cut(pattern, "%")
		name.WriteString(before)
		if !found {
			return name.String()
		}
		after := strings.TrimLeft(rest, "0123456789")
		if after == "" {
			return name.String() + "%" + rest
		}
		digits := rest[:len(rest)-len(after)]
		value, known := patternValue(j, after[0], batchHost)
		switch {
		case !known:
			value = "%" + digits + after[:1]
		case value == "":
			return ""
		case sched.IsNumber(value) && after[0] != 'x':
			name.WriteString(strings.Repeat("0", max(min(sched.Count(digits), 10)-len(value), 0)))
		}
		name.WriteString(value)
		pattern = after[1:]
	}
}

// noTask is what Slurm puts for %a outside an array.
const noTask = "4294967294"

func patternValue(j *sched.Job, letter byte, batchHost string) (value string, known bool) {
	switch letter {
	case '%':
		return "%", true
	case 'A':
		return cmp.Or(j.Array.ID, j.NativeID), true
	case 'a':
		return cmp.Or(j.Array.Task, noTask), true
	case 'b':
		task := cmp.Or(j.Array.Task, noTask)
		return task[len(task)-1:], true
	case 'J', 'j':
		if j.Array.ID == j.NativeID && j.State == schema.StatePending {
			return "", true // a task gets its own number as it starts
		}
		return j.NativeID, true
	case 'N':
		host, _, _ := strings.Cut(cmp.Or(batchHost, sched.FirstHost(j.NodeList)), ".")
		return host, true
	case 'n', 't':
		return "0", true
	case 's':
		return "batch", true
	case 'u':
		return j.User, true
	case 'x':
		return j.Name, true
	}
	return "", false
}
