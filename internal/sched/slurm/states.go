package slurm

import (
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// states maps the JOB STATE CODES of squeue(1) and sacct(1).
var states = []struct{ native, state, outcome, reason string }{
	{"PENDING", schema.StatePending, "", ""},
	{"RUNNING", schema.StateRunning, "", ""},
	{"COMPLETED", schema.StateEnded, schema.OutcomeCompleted, ""},
	{"FAILED", schema.StateEnded, schema.OutcomeFailed, ""},
	{"CANCELLED", schema.StateEnded, schema.OutcomeCancelled, ""},
	{"TIMEOUT", schema.StateEnded, schema.OutcomeTimeout, ""},
	{"OUT_OF_MEMORY", schema.StateEnded, schema.OutcomeOutOfMemory, ""},
	{"PREEMPTED", schema.StateEnded, schema.OutcomePreempted, ""},
	{"NODE_FAIL", schema.StateEnded, schema.OutcomeNodeFailure, ""},
	{"BOOT_FAIL", schema.StateEnded, schema.OutcomeNodeFailure, "a node did not boot"},
	{"DEADLINE", schema.StateEnded, schema.OutcomeTimeout, "it could not finish before its --deadline"},
	{"REVOKED", schema.StateEnded, schema.OutcomeCancelled, "another cluster of the federation runs it"},
	{"LAUNCH_FAILED", schema.StateEnded, schema.OutcomeFailed, "it could not be launched on its nodes"},
	{"RECONFIG_FAIL", schema.StateEnded, schema.OutcomeNodeFailure, "its nodes could not be configured"},
	{"REQUEUED", schema.StatePending, "", ""},
	{"REQUEUE_FED", schema.StatePending, "", ""},
	{"REQUEUE_HOLD", schema.StatePending, "", ""},
	{"RESV_DEL_HOLD", schema.StatePending, "", ""},
	{"SPECIAL_EXIT", schema.StatePending, "", ""},
	{"EXPEDITING", schema.StatePending, "", ""},
	{"CONFIGURING", schema.StateRunning, "", "its nodes are being made ready"},
	{"POWER_UP_NODE", schema.StateRunning, "", "its nodes are being powered up"},
	{"COMPLETING", schema.StateRunning, "", "it is ending"},
	{"STAGE_OUT", schema.StateRunning, "", "its files are being staged out"},
	{"RESIZING", schema.StateRunning, "", ""},
	{"SIGNALING", schema.StateRunning, "", ""},
	{"SUSPENDED", schema.StateRunning, "", ""},
	{"STOPPED", schema.StateRunning, "", ""},
}

// setState reads a state such as RUNNING or "CANCELLED by 1001". A state that
// a later release adds is judged by the job's nodes, which must be set.
func setState(j *sched.Job, native string) bool {
	native, _, _ = strings.Cut(native, " ")
	j.NativeState = native
	j.Suspended = native == "SUSPENDED" || native == "STOPPED"
	for _, s := range states {
		if s.native == native {
			j.State, j.Outcome, j.Reason = s.state, s.outcome, s.reason
			return true
		}
	}
	j.State = schema.StatePending
	if j.NodeList != "" {
		j.State = schema.StateRunning
	}
	return native != "" && strings.Trim(native, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
}

// reasons puts the JOB REASON CODES of squeue(1) into plain words. A code
// matches by its beginning, and the first match wins.
var reasons = []struct{ code, words string }{
	{"Priority", "jobs with a higher priority are ahead of it"},
	{"Resources", "it is next in line, and waits for resources to come free"},
	{"DependencyNeverSatisfied", "a job that it depends on ended the wrong way, so it will never start; cancel it"},
	{"Dependency", "it waits for a job that it depends on"},
	{"JobArrayTaskLimit", "its array already runs as many tasks as it may"},
	{"BeginTime", "its earliest start time has not come"},
	{"JobHeldUser", "its owner holds it; scontrol release lets it go"},
	{"JobHeldAdmin", "an administrator holds it"},
	{"JobHoldMaxRequeue", "it was requeued too often and is held"},
	{"launch failed requeued held", "it could not be launched and is held; scontrol release tries again"},
	{"job requeued in held state", "it was requeued and is held; scontrol release lets it go"},
	{"ReqNodeNotAvail, Reserved for maintenance", "it would not finish before a maintenance; a shorter time limit may let it start"},
	{"ReqNodeNotAvail, May be reserved", "nodes that it needs are reserved or promised to other jobs"},
	{"ReqNodeNotAvail", "nodes that it needs are down, drained or reserved"},
	{"Nodes required for job are", "nodes that it needs are down, drained or kept for partitions of higher priority"},
	{"NodeDown", "a node that it needs is down"},
	{"ReservationDeleted", "its reservation was deleted"},
	{"Reservation", "it waits for its reservation to begin or have room"},
	{"Licenses", "it waits for a licence"},
	{"PartitionTimeLimit", "its time limit is above the partition's, so it will not start until that is lowered"},
	{"PartitionNodeLimit", "the partition cannot give that number of nodes"},
	{"PartitionConfig", "it asks for more than the partition allows"},
	{"PartitionDown", "its partition is down"},
	{"PartitionInactive", "its partition is not starting jobs"},
	{"BadConstraints", "no node fits its constraints"},
	{"InvalidAccount", "its account is not valid"},
	{"InvalidQOS", "its QoS is not valid"},
	{"AccountNotAllowed", "its account may not use the partition"},
	{"QOSNotAllowed", "its QoS may not be used there"},
	{"Cleaning", "its previous attempt is being cleaned up"},
	{"Prolog", "the site's prolog is running"},
	{"BurstBuffer", "it waits for its burst buffer"},
	{"SchedDefer", "the scheduler has not looked at it yet"},
}

// Slurm has some 150 codes for limits, made of who sets one and what it is on.
var (
	limitOwners = []struct{ code, words string }{
		{"QOS", "its QoS"}, {"Assoc", "its account"}, {"Max", "its QoS"},
	}
	limitedThings = []struct{ code, words string }{
		{"Billing", "billing"}, {"GRES", "GPUs or other generic resources"}, {"Cpu", "CPUs"}, {"CPU", "CPUs"},
		{"Mem", "memory"}, {"Node", "nodes"}, {"Wall", "run time"}, {"Time", "run time"}, {"Energy", "energy"},
		{"Submit", "submitted jobs"}, {"Jobs", "running jobs"}, {"JobLimit", "running jobs"},
	}
)

// setReason says why a job waits.
func setReason(j *sched.Job, code string) {
	if code = text(code); code == "" {
		return
	}
	// What follows a comma lists nodes, and changes from poll to poll.
	j.NativeReason, _, _ = strings.Cut(code, ",")
	for _, r := range reasons {
		if strings.HasPrefix(code, r.code) {
			j.Reason = r.words
			return
		}
	}
	j.Reason = limitReason(code)
}

func limitReason(code string) string {
	for _, owner := range limitOwners {
		if !strings.HasPrefix(code, owner.code) {
			continue
		}
		thing := "resources"
		for _, t := range limitedThings {
			if strings.Contains(code, t.code) {
				thing = t.words
				break
			}
		}
		switch {
		case strings.HasPrefix(code, "QOSMin"):
			return "it asks for less than its QoS requires in " + thing + " (" + code + ")"
		case strings.Contains(code, "PerJob"), strings.Contains(code, "PerNode"):
			return "it asks for more than " + owner.words + " allows one job in " + thing + " (" + code + ")"
		case strings.Contains(code, "PerUser"):
			return "its owner has reached the limit of " + owner.words + " on " + thing + " (" + code + ")"
		}
		return owner.words + " has reached its limit on " + thing + " (" + code + ")"
	}
	return code
}
