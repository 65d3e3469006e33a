package pbs

import (
	"cmp"
	"errors"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

func readJobs(records []record) (sched.Listing, error) {
	var list sched.Listing
	for _, r := range records {
		// An array's own record repeats its tasks, and a moved job is another server's.
		if strings.Contains(r.name, "[]") || r.fields["job_state"] == "M" {
			continue
		}
		if job, ok := readJob(r); ok {
			list.Jobs = append(list.Jobs, job)
		} else {
			list.Unreadable++
		}
	}
	if len(list.Jobs) == 0 && list.Unreadable > 0 {
		return sched.Listing{}, errors.New("cannot read what qstat printed: none of its records is a job")
	}
	return list, nil
}

func readJob(r record) (j sched.Job, ok bool) {
	f := r.fields
	if !setID(&j, r.name) {
		return j, false
	}
	j.Name, j.NativeState = sched.CleanText(f["Job_Name"]), f["job_state"]
	if j.Array.ID != "" { // Torque appends the index
		j.Name = strings.TrimSuffix(j.Name, "-"+j.Array.Task)
	}
	owner, _, _ := strings.Cut(f["Job_Owner"], "@")
	j.User = cmp.Or(f["euser"], owner)
	j.Partition, j.Account = f["queue"], f.First("Account_Name", "project")
	if j.Account == "_pbs_project_default" {
		j.Account = ""
	}
	j.Submit = parseTime(f.First("ctime", "qtime"))
	j.TimeLimit, _ = sched.ParseClock(f["Resource_List.walltime"])
	setRequest(&j.Allocation, f)
	setPaths(&j, f)

	switch j.NativeState {
	case "Q", "H", "W", "T":
		j.State, j.ExpectedStart = schema.StatePending, parseTime(f["estimated.start_time"])
		j.NativeReason, j.Reason = waitReason(f)
		return j, true
	case "R", "E", "B", "S", "U":
		j.State, j.Suspended = schema.StateRunning, j.NativeState == "S" || j.NativeState == "U"
	case "F", "C", "X":
		j.State, j.Accounted = schema.StateEnded, true
		j.End = parseTime(f.First("obittime", "comp_time", "mtime"))
		setOutcome(&j, f)
	default:
		return j, false
	}
	j.Start = parseTime(f.First("stime", "start_time"))
	j.SetHosts(execHosts(f["exec_host"]))
	if seconds, ok := sched.ParseClockSeconds(f["resources_used.cput"]); ok {
		j.Usage.CPUSeconds = &seconds
	}
	if bytes, _ := sched.ParseSize(f["resources_used.mem"], 1); bytes > 0 {
		j.Usage.MemoryPeak = &bytes
	}
	return j, true
}

// parseTime reads seconds since 1970, or a local time as ctime(3) writes it.
func parseTime(s string) time.Time {
	if seconds, err := strconv.ParseUint(s, 10, 33); err == nil && seconds > 0 {
		return time.Unix(int64(seconds), 0)
	}
	t, _ := time.ParseInLocation(time.ANSIC, s, time.Local)
	return t
}

// execHosts reads a list such as "a/0*16+b/0-1" or "(a:ncpus=2)+(b[0]:ncpus=2)".
func execHosts(list string) []string {
	var hosts []string
	for chunk := range strings.SplitSeq(list, "+") {
		chunk = strings.TrimPrefix(chunk, "(")
		if host := chunk[:strings.IndexAny(chunk+"/", "/:[)")]; host != "" {
			hosts = append(hosts, shortName(host))
		}
	}
	return hosts
}

// setRequest reads PBS's totals, or adds up Torque's "2:ppn=4:gpus=1+n7:ppn=2".
func setRequest(a *sched.Allocation, f sched.Fields) {
	a.Nodes, a.Tasks = sched.Count(f["Resource_List.nodect"]), sched.Count(f["Resource_List.mpiprocs"])
	for chunk := range strings.SplitSeq(f["Resource_List.nodes"], "+") {
		first, _, _ := strings.Cut(chunk, ":")
		nodes, cpus := max(sched.Count(first), 1), 1
		for option := range strings.SplitSeq(chunk, ":") {
			switch name, value, _ := strings.Cut(option, "="); name {
			case "ppn":
				cpus = sched.Count(value)
			case "gpus":
				a.GPUs += nodes * sched.Count(value)
			}
		}
		if chunk != "" {
			a.CPUs += nodes * cpus
		}
	}
	a.CPUs = cmp.Or(sched.Count(f.First("Resource_List.ncpus", "Resource_List.procs")), a.CPUs)
	a.GPUs = cmp.Or(sched.Count(f.First("Resource_List.ngpus", "Resource_List.gpus")), a.GPUs)
	a.Memory, _ = sched.ParseSize(f["Resource_List.mem"], 1)
	if each, _ := sched.ParseSize(f["Resource_List.pmem"], 1); a.Memory == 0 {
		a.Memory = each * int64(a.CPUs)
	}
}

func setPaths(j *sched.Job, f sched.Fields) {
	j.WorkDir = f.First("init_work_dir", "Variable_List.PBS_O_WORKDIR")
	if _, rest, found := strings.Cut(","+f["Variable_List"], ",PBS_O_WORKDIR="); found && j.WorkDir == "" {
		dir, _, _ := strings.Cut(rest, ",")
		j.WorkDir = strings.Clone(dir) // the rest of the list may hold secrets
	}
	file := func(hostAndPath, ending string) string {
		if host, name, found := strings.Cut(hostAndPath, ":"); found && !strings.Contains(host, "/") {
			hostAndPath = name
		}
		if strings.HasSuffix(hostAndPath, "/") {
			hostAndPath = path.Join(hostAndPath, j.NativeID+ending)
		}
		return sched.InDir(j.WorkDir, strings.NewReplacer("^array_index^", j.Array.Task, "$PBS_JOBID", j.NativeID).Replace(hostAndPath))
	}
	if interactive := f["interactive"]; interactive != "" && interactive != "False" {
		return
	}
	j.Stdout, j.Stderr = file(f["Output_Path"], ".OU"), file(f["Error_Path"], ".ER")
	switch f["Join_Path"] {
	case "oe":
		j.Stderr = j.Stdout
	case "eo":
		j.Stdout = j.Stderr
	}
}

func waitReason(f sched.Fields) (code, words string) {
	_, comment, said := strings.Cut(f["comment"], "Not Running: ")
	_, never, hopeless := strings.Cut(f["comment"], "Can Never Run: ")
	switch state := f["job_state"]; {
	case state == "H" && !strings.Contains(f["Hold_Types"], "u") && strings.Contains(f["depend"], "after"):
		return "Dependency", "it waits for a job that it depends on"
	case state == "H" && strings.Contains(f["Hold_Types"], "u"):
		return "Held", "its owner holds it; qrls lets it go"
	case state == "H":
		return "Held", "the system or an operator holds it"
	case state == "W":
		return "BeginTime", "its earliest start time has not come"
	case state == "T":
		return "Transit", "it is being moved to another queue or server"
	case hopeless:
		return "NeverRuns", "it can never run: " + withoutFigures(never)
	case said:
		return "NotRunning", withoutFigures(comment)
	}
	return "", ""
}

// withoutFigures drops the "(R: 8 A: 2 T: 64)" that changes with each scheduling cycle.
func withoutFigures(comment string) string {
	comment, _, _ = strings.Cut(comment, " (R:")
	return strings.TrimSpace(comment)
}

type ending struct{ outcome, reason string }

// The negative exit statuses, by which the two say that they ended a job themselves.
var (
	pbsEndings = map[int]ending{
		-4:  {schema.OutcomeNodeFailure, "its node's daemon restarted"},
		-14: {schema.OutcomeNodeFailure, "one of its other nodes failed"},
		-20: {schema.OutcomeNodeFailure, "its first node failed"},
		-24: {schema.OutcomeFailed, "it used more CPUs than it asked for"},
		-25: {schema.OutcomeFailed, "it used more CPUs than it asked for"},
		-26: {schema.OutcomeOutOfMemory, "it used more virtual memory than it asked for"},
		-27: {schema.OutcomeOutOfMemory, ""},
		-28: {schema.OutcomeTimeout, "it used up its CPU time"},
		-29: {schema.OutcomeTimeout, ""},
	}
	torqueEndings = map[int]ending{
		-4:  {schema.OutcomeNodeFailure, "its node's daemon restarted"},
		-9:  {schema.OutcomeFailed, "its output files could not be opened"},
		-10: {schema.OutcomeOutOfMemory, ""},
		-11: {schema.OutcomeTimeout, ""},
		-12: {schema.OutcomeTimeout, "it used up its CPU time"},
	}
)

const substateDeleted = "91"

func setOutcome(j *sched.Job, f sched.Fields) {
	endings, torque := pbsEndings, j.NativeState == "C"
	if torque {
		endings = torqueEndings
	}
	status, err := strconv.Atoi(f.First("Exit_status", "exit_status"))
	used, _ := sched.ParseClock(f["resources_used.walltime"])
	switch {
	case err != nil && f.First("stime", "start_time") == "" && j.NativeState != "X":
		j.Outcome = schema.OutcomeCancelled
	case err != nil:
		j.Outcome = schema.OutcomeUnknown
	case status < 0:
		e := cmp.Or(endings[status], ending{schema.OutcomeFailed, "it could not be started (exit status " + strconv.Itoa(status) + ")"})
		j.Outcome, j.Reason = e.outcome, e.reason
		return
	case status == 0:
		j.Outcome, j.Exit.Code = schema.OutcomeCompleted, new(0)
	case status < 256:
		j.Outcome, j.Exit.Code = schema.OutcomeFailed, &status
	default:
		j.Outcome, j.Exit = schema.OutcomeFailed, sched.ExitOfSignal(status&0x7f)
	}
	// Both delete a job by TERM and then KILL. On Torque, so does Moab at the time limit.
	stopped := status == 256+15 || status == 256+9
	_, by, named := strings.Cut(f["comment"], "terminated by ")
	switch {
	case stopped && j.TimeLimit > 0 && used >= j.TimeLimit:
		j.Outcome = schema.OutcomeTimeout
	case named || f["substate"] == substateDeleted && !torque || torque && status == 256+15:
		j.Outcome = schema.OutcomeCancelled
		j.CancelledBy, _, _ = strings.Cut(by, "@")
	}
}
