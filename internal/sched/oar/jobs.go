package oar

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

func readJobs(records map[string]json.RawMessage) (sched.Listing, error) {
	var list sched.Listing
	sizes := map[string]int{}
	for _, id := range slices.SortedFunc(maps.Keys(records), sched.CompareNames) {
		if job, ok := readJob(id, records[id]); ok {
			list.Jobs = append(list.Jobs, job)
			sizes[job.Array.ID]++
		} else {
			list.Unreadable++
		}
	}
	if len(list.Jobs) == 0 && list.Unreadable > 0 {
		return sched.Listing{}, errors.New("cannot read what oarstat printed: none of its records is a job")
	}
	for i := range list.Jobs {
		if j := &list.Jobs[i]; sizes[j.ID] > 0 { // the first task, known by the others
			j.Array = sched.Array{ID: j.ID, Task: "1"}
		}
	}
	return list, nil
}

func readJob(id string, record json.RawMessage) (j sched.Job, ok bool) {
	var f sched.Fields
	var history struct{ Events []sched.Fields }
	if json.Unmarshal(record, &f) != nil || json.Unmarshal(record, &history) != nil || !sched.IsNumber(id) || f["state"] == "" {
		return j, false
	}
	j = sched.Job{
		Cluster: Name, ID: id, NativeID: id, Name: f["name"], User: f["owner"], NativeState: f["state"],
		Array:     arrayOf(f["array_id"], f["array_index"]),
		Submit:    epoch(f["submissionTime"]),
		TimeLimit: time.Duration(sched.Count(f["walltime"])) * time.Second,
		WorkDir:   f["launchingDirectory"],
	}
	j.Partition, j.Account = f["queue"], f["project"]
	setWanted(&j, f["wanted_resources"])
	if f["jobType"] != "INTERACTIVE" {
		j.Stdout, j.Stderr = sched.InDir(j.WorkDir, f["stdout_file"]), sched.InDir(j.WorkDir, f["stderr_file"])
	}
	switch j.NativeState {
	case "Waiting", "Hold", "toAckReservation":
		j.State, j.ExpectedStart = schema.StatePending, epoch(f["scheduledStart"])
		j.NativeReason, j.Reason = waitReason(f)
		if f["reservation"] == "Scheduled" {
			j.ExpectedStart = epoch(f["startTime"])
		}
		return j, true
	case "Terminated", "Error":
		j.State, j.End, j.Accounted = schema.StateEnded, epoch(f["stopTime"]), true
		if j.End.IsZero() { // OAR gives no stop time to a job that never started
			j.End = j.Submit
			if n := len(history.Events); n > 0 {
				j.End = epoch(history.Events[n-1]["date"])
			}
		}
		setOutcome(&j, f["exit_code"], history.Events)
	default: // toLaunch, Launching, Running, Suspended, Resuming, Finishing, toError
		j.State, j.Suspended = schema.StateRunning, j.NativeState == "Suspended" || j.NativeState == "Resuming"
	}
	if hosts := f["assigned_network_address"]; hosts != "" {
		j.SetHosts(slices.SortedFunc(strings.SplitSeq(hosts, ","), sched.CompareNames))
		j.Start, j.CPUs = epoch(f["startTime"]), strings.Count(f["assigned_resources"], ",")+1
	}
	if j.Outcome == schema.OutcomeNodeFailure && j.Nodes == 1 {
		j.FailedNode = j.NodeList
	}
	return j, true
}

func epoch(s string) time.Time {
	if seconds, ok := sched.ParseSize(s, 1); ok && seconds > 0 && seconds < 1<<33 {
		return time.Unix(seconds, 0)
	}
	return time.Time{}
}

// setWanted reads the first request in a text such as
// -l "{type = 'default'}/network_address=2/gpu=4,walltime=1:0:0".
// Each level counts within the one before it.
func setWanted(j *sched.Job, wanted string) {
	request, rest, _ := strings.Cut(wanted, ",walltime=")
	if clock, _, _ := strings.Cut(rest, `"`); j.TimeLimit == 0 {
		j.TimeLimit, _ = sched.ParseClock(clock)
	}
	for group := range strings.SplitSeq(request, "+") {
		total := 1
		for level := range strings.SplitSeq(group[strings.LastIndexByte(group, '}')+1:], "/") {
			name, count, found := strings.Cut(level, "=")
			if !found {
				continue
			}
			switch total = min(total*sched.Count(count), 1<<30); name {
			case "network_address", "host", "nodes":
				j.Nodes += total
			case "gpu", "gpunum", "gpudevice", "gpu_id":
				j.GPUs += total
			case "core", "resource_id":
				j.CPUs += total
			}
		}
	}
}

func waitReason(f sched.Fields) (code, words string) {
	switch {
	case f["state"] == "Hold":
		return "Hold", "it is held; oarresume lets it go"
	case f["reservation"] != "None" && f["reservation"] != "":
		return "Reservation", "it is an advance reservation whose time has not come"
	case f["dependencies"] != "":
		return "Dependency", "it waits for a job that it depends on"
	case strings.Contains(f["message"], "quota_exceeded"):
		return "Quota", "a quota is used up"
	case strings.Contains(strings.ToLower(f["message"]), "enough matching resources"):
		return "NoMatchingResources", "too few working resources match its request"
	}
	return "Resources", "it waits for resources to come free"
}

// causes lists the events that explain a job in the state Error, the strongest
// first: OAR also logs a request to delete the jobs that it kills itself.
var causes = []struct{ event, outcome, reason string }{
	{"WALLTIME", schema.OutcomeTimeout, ""},
	{"BESTEFFORT_KILL", schema.OutcomePreempted, "it was a best-effort job, and another needed its resources"},
	{"PING_CHECKER_NODE_SUSPECTED", schema.OutcomeNodeFailure, "a node did not answer"},
	{"EXIT_VALUE_OAREXEC", schema.OutcomeNodeFailure, "OAR lost touch with the job's first node"},
	{"LAUNCHING_OAREXEC_TIMEOUT", schema.OutcomeNodeFailure, "the job could not be launched on its node"},
	{"SSH_TRANSFER_TIMEOUT", schema.OutcomeNodeFailure, "the job could not be launched on its node"},
	{"CPUSET_ERROR", schema.OutcomeNodeFailure, "a node could not set up the job's cpuset"},
	{"CANNOT_WRITE_NODE_FILE", schema.OutcomeNodeFailure, "OAR could not write its files on the node"},
	{"CANNOT_WRITE_PID_FILE", schema.OutcomeNodeFailure, "OAR could not write its files on the node"},
	{"CANNOT_CREATE_TMP_DIRECTORY", schema.OutcomeNodeFailure, "OAR could not write its files on the node"},
	{"USER_SHELL", schema.OutcomeNodeFailure, "the node did not find the user's shell"},
	{"PROLOGUE_ERROR", schema.OutcomeNodeFailure, "the site's prologue failed"},
	{"RESERVATION_NO_NODE", schema.OutcomeNodeFailure, "none of the reserved nodes was working"},
	{"WORKING_DIRECTORY", schema.OutcomeFailed, "its working directory could not be entered"},
	{"OUTPUT_FILES", schema.OutcomeFailed, "its output files could not be written"},
	{"FRAG_JOB_REQUEST", schema.OutcomeCancelled, ""},
}

func setOutcome(j *sched.Job, status string, events []sched.Fields) {
	event := func(kind string) sched.Fields {
		if i := slices.IndexFunc(events, func(e sched.Fields) bool { return e["type"] == kind }); i >= 0 {
			return events[i]
		}
		return nil
	}
	j.Outcome = schema.OutcomeUnknown
	if sched.IsNumber(status) {
		j.Exit, j.Outcome = sched.ExitOfWait(sched.Count(status)), schema.OutcomeFailed
	}
	if j.Exit.OK() {
		j.Outcome = schema.OutcomeCompleted
	}
	if j.NativeState == "Terminated" {
		if event("RESUBMIT_JOB_AUTOMATICALLY") != nil {
			j.Outcome, j.Reason = schema.OutcomeRequeued, "OAR submitted it again under a new id"
		}
		return
	}
	for _, cause := range causes {
		e := event(cause.event)
		if e == nil {
			continue
		}
		j.Outcome, j.Reason = cause.outcome, cause.reason
		if words := strings.Fields(e["description"]); j.Outcome == schema.OutcomeCancelled && len(words) > 1 && words[0] == "User" {
			j.CancelledBy = words[1]
		}
		return
	}
}

// Reservations lists OAR's advance reservations, which are jobs with a set start.
func (s scheduler) Reservations(ctx context.Context) ([]sched.Reservation, error) {
	list, err := s.oarstat(ctx, "--sql=reservation = 'Scheduled' AND state NOT IN ('Terminated', 'Error')")
	var reservations []sched.Reservation
	for _, j := range list.Jobs {
		r := sched.Reservation{
			Name: strings.TrimSpace(j.ID + " " + j.Name), Start: cmp.Or(j.Start, j.ExpectedStart),
			NodeList: j.NodeList, Nodes: j.Nodes, CPUs: j.CPUs, Partition: j.Partition, Users: []string{j.User},
		}
		if !r.Start.IsZero() {
			r.End = r.Start.Add(j.TimeLimit)
		}
		reservations = append(reservations, r)
	}
	return reservations, err
}
