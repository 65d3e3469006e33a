package lsf

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

func readJob(f sched.Fields, now time.Time) (j sched.Job, ok bool) {
	for name, value := range f {
		if f[name] = strings.TrimSpace(value); f[name] == "-" {
			f[name] = ""
		}
	}
	if !setID(&j, f["JOBID"], f["JOBINDEX"]) {
		return j, false
	}
	j.Name, j.User, j.NativeState = nameOf(&j, f["JOB_NAME"]), f["USER"], f["STAT"]
	j.Partition, j.Account, j.CPUs = f["QUEUE"], f["PROJ_NAME"], sched.Count(f["NREQ_SLOT"])
	j.Submit, j.TimeLimit = parseTime(f["SUBMIT_TIME"], now, past), parseLength(f["RUNTIMELIMIT"], time.Minute)
	j.Memory, _ = sched.ParseSize(f["MEMLIMIT"], 1<<20)
	j.GPUs = sched.Count(f["GPU_NUM"])
	setPaths(&j, f)

	switch j.NativeState {
	case "PEND", "WAIT", "PROV", "PSUSP":
		j.State, j.ExpectedStart = schema.StatePending, parseTime(f["ESTIMATED_START_TIME"], now, coming)
		j.NativeReason, j.Reason = waitReason(f)
		return j, true
	case "RUN", "USUSP", "SSUSP":
		j.State, j.Suspended = schema.StateRunning, j.NativeState != "RUN"
	case "UNKWN", "ZOMBI":
		j.State, j.Reason = schema.StateRunning, "LSF has lost touch with its node"
	case "DONE", "EXIT":
		j.State, j.Accounted, j.End = schema.StateEnded, true, parseTime(f["FINISH_TIME"], now, past)
		setOutcome(&j, f)
	default:
		return j, false
	}
	if j.Start = parseTime(f["START_TIME"], now, past); j.Start.IsZero() {
		return j, true
	}
	setHosts(&j, f["EXEC_HOST"])
	// The run time has the seconds that the times lack.
	if end := j.Start.Add(parseLength(f["RUN_TIME"], time.Second)); f["RUN_TIME"] != "" && end.Sub(j.End).Abs() < time.Minute {
		j.End = end
	}
	if f["CPU_USED"] != "" {
		j.Usage.CPUSeconds = new(parseLength(f["CPU_USED"], time.Second).Seconds())
	}
	if bytes, _ := sched.ParseSize(f["MAX_MEM"], 1<<20); bytes > 0 {
		j.Usage.MemoryPeak = &bytes
	}
	return j, true
}

// setHosts reads the job's slots, as "a:a:b" or "2*a:b".
func setHosts(j *sched.Job, list string) {
	var hosts []string
	slots := 0
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ':' }) {
		times, host, repeated := strings.Cut(item, "*")
		if !repeated {
			times, host = "1", item
		}
		hosts, slots = append(hosts, host), slots+sched.Count(times)
	}
	j.SetHosts(hosts)
	j.CPUs = cmp.Or(slots, j.CPUs)
	j.GPUs *= max(j.Nodes, 1) // bsub -gpu num= counts for each host
}

func setPaths(j *sched.Job, f sched.Fields) {
	if dir := f.First("EXEC_CWD", "SUB_CWD"); path.IsAbs(dir) { // the second may begin with $HOME
		j.WorkDir = dir
	}
	patterns := strings.NewReplacer("%J", f["JOBID"], "%I", cmp.Or(j.Array.Task, "0"))
	file := func(name string) string {
		if name == "/dev/null" {
			return ""
		}
		return sched.InDir(j.WorkDir, patterns.Replace(name))
	}
	j.Stdout, j.Stderr = file(f["OUTPUT_FILE"]), file(f.First("ERROR_FILE", "OUTPUT_FILE"))
}

// How far ahead of now a time without a year may lie.
const (
	past   = 24 * time.Hour
	coming = 300 * 24 * time.Hour
)

// parseTime reads a local time such as "Dec 28 19:56 L". Unless the site shows
// years, the year is the latest that fits.
func parseTime(s string, now time.Time, ahead time.Duration) time.Time {
	s = strings.Join(strings.Fields(strings.TrimRight(s, " LEX")), " ")
	for _, layout := range []string{"Jan 2 15:04", "Jan 2 15:04:05", "Jan 2 15:04 2006", "Jan 2 15:04:05 2006"} {
		t, err := time.ParseInLocation(layout, s, now.Location())
		if err != nil {
			continue
		}
		if t.Year() != 0 {
			return t
		}
		for year := now.Year() + 1; ; year-- {
			dated := time.Date(year, t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, now.Location())
			if dated.Day() == t.Day() && !dated.After(now.Add(ahead)) {
				return dated
			}
		}
	}
	return time.Time{}
}

// parseLength reads "00:10:00", "16038 second(s)" or "1440.0/host". A number counts in the unit.
func parseLength(s string, unit time.Duration) time.Duration {
	s = s[:strings.IndexAny(s+" ", " /")]
	if length, ok := sched.ParseClock(s); ok {
		return length
	}
	milliseconds, _ := sched.ParseSize(s, unit.Milliseconds())
	return time.Duration(min(milliseconds, 1<<42)) * time.Millisecond
}

func waitReason(f sched.Fields) (code, words string) {
	// Further reasons count hosts, and change with each scheduling cycle.
	words = f["PEND_REASON"]
	words = strings.TrimSpace(words[:strings.IndexAny(words+";", ";:")])
	switch {
	case f["STAT"] == "PSUSP":
		return "Held", "it is held; bresume lets it go"
	case strings.Contains(words, "ependency"):
		return "Dependency", words
	case strings.Contains(words, "limit"):
		return "Limit", words
	case words != "":
		return "Resources", words
	}
	return "", ""
}

// endings maps the termination reasons of bacct(1). Some releases print only the sentence.
var endings = []struct{ code, sentence, outcome, reason string }{
	{"TERM_RUNLIMIT", "run time limit", schema.OutcomeTimeout, ""},
	{"TERM_CPULIMIT", "CPU usage limit", schema.OutcomeTimeout, "it used up its CPU time"},
	{"TERM_DEADLINE", "deadline", schema.OutcomeTimeout, "its deadline passed"},
	{"TERM_WINDOW", "run window", schema.OutcomeTimeout, "its queue's run window closed"},
	{"TERM_MEMLIMIT", "memory usage limit", schema.OutcomeOutOfMemory, ""},
	{"TERM_SWAP", "swap usage limit", schema.OutcomeOutOfMemory, "it reached its limit on swap"},
	{"TERM_PREEMPT", "preemption", schema.OutcomePreempted, ""},
	{"TERM_RC_RECLAIM", "reclaimed", schema.OutcomePreempted, "the cloud took its node back"},
	{"TERM_REQUEUE", "requeued", schema.OutcomeRequeued, ""},
	{"TERM_ZOMBIE", "LSF is not available", schema.OutcomeNodeFailure, "LSF lost touch with its node"},
	{"TERM_CWD_NOTEXIST", "working directory", schema.OutcomeFailed, "its working directory could not be entered"},
	{"TERM_PRE_EXEC_FAIL", "pre-execution", schema.OutcomeFailed, "its pre-execution command failed"},
	{"TERM_ORPHAN_SYSTEM", "orphan", schema.OutcomeCancelled, "a job that it depends on ended the wrong way"},
	{"_OWNER", "by owner", schema.OutcomeCancelled, ""},
	{"_ADMIN", "administrator", schema.OutcomeCancelled, ""},
}

func setOutcome(j *sched.Job, f sched.Fields) {
	if j.NativeState == "DONE" {
		j.Outcome, j.Exit.Code = schema.OutcomeCompleted, new(0)
		return
	}
	reason := f["EXIT_REASON"]
	j.Outcome, j.Reason = schema.OutcomeFailed, reason
	if code := sched.Count(f["EXIT_CODE"]); code > 0 {
		j.Exit.Code = &code
	}
	for _, e := range endings {
		if !strings.Contains(reason, e.code) && !strings.Contains(reason, e.sentence) {
			continue
		}
		j.Outcome, j.Reason = e.outcome, e.reason
		switch e.code {
		case "_OWNER":
			j.CancelledBy = j.User
		case "_ADMIN":
			j.CancelledBy = "an administrator"
		}
		return
	}
}
