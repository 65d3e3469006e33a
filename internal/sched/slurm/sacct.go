package slurm

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// The columns of sacct's rows.
const (
	aID = iota
	aRawID
	aCluster
	aUser
	aUID
	aAccount
	aPartition
	aQoS
	aState
	aExit
	aSubmit
	aStart
	aEnd
	aLimit
	aNodeList
	aTasks
	aTRES
	aAsked
	aReservation
	aCPUTime
	aMaxRSS
	aUsed
	aWorkDir
	aName
	aFailedNode // since 23.02
	aStdout     // since 24.05
	aStderr
)

var sacctFields = [...]string{
	aID: "JobID", aRawID: "JobIDRaw", aCluster: "Cluster", aUser: "User", aUID: "UID", aAccount: "Account",
	aPartition: "Partition", aQoS: "QOS", aState: "State", aExit: "ExitCode", aSubmit: "Submit", aStart: "Start",
	aEnd: "End", aLimit: "Timelimit", aNodeList: "NodeList", aTasks: "NTasks", aTRES: "AllocTRES", aAsked: "ReqTRES",
	aReservation: "Reservation", aCPUTime: "TotalCPU", aMaxRSS: "MaxRSS", aUsed: "TRESUsageInTot", aWorkDir: "WorkDir",
	aName: "JobName", aFailedNode: "FailedNode", aStdout: "StdOut", aStderr: "StdErr",
}

// With states, sacct selects the jobs that came into one of them within the window.
const endStates = "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,RV,TO"

func (s *scheduler) Accounting(ctx context.Context, f sched.Filter, since time.Time) (sched.Listing, error) {
	if err := f.Check(); err != nil {
		return sched.Listing{}, err
	}
	// A relative time knows no zones and no summer time. The extra minute
	// allows for a slow start of sacct.
	now := s.now()
	back := min(max(now.Sub(since), 0), now.Sub(time.Unix(86400, 0))) + time.Minute
	args := []string{endStates, fmt.Sprintf("--starttime=now-%d", int64(back.Seconds())), "--endtime=now"}
	if f.User != "" {
		args = append(args, "--user="+f.User)
	}
	list, err := s.sacct(ctx, args...)
	if err != nil {
		return sched.Listing{}, err
	}
	earlier, err := s.earlierAttempts(ctx, list.Jobs, since)
	if err != nil {
		return sched.Listing{}, err
	}
	numberAttempts(list.Jobs, earlier)
	return list.Ended(since), nil
}

func (s *scheduler) sacct(ctx context.Context, selection ...string) (sched.Listing, error) {
	fields, err := s.knownFields(ctx)
	if err != nil {
		return sched.Listing{}, err
	}
	delimiter := newDelimiter()
	args := []string{
		"--noheader", "--parsable", "--noconvert", "--duplicates",
		"--delimiter=" + delimiter, "--format=" + strings.Join(fields, ","),
	}
	if !slices.ContainsFunc(selection, func(arg string) bool { return strings.HasPrefix(arg, "--user=") }) {
		args = append(args, "--allusers")
	}
	out, err := s.ask(ctx, "sacct", append(args, selection...)...)
	if err != nil {
		return sched.Listing{}, accountingError(err)
	}
	return parseSacct(out, delimiter, len(fields), s.now())
}

func accountingError(err error) error {
	if errors.Is(err, exec.ErrNotFound) || sched.Said(err, "accounting storage is disabled") {
		return fmt.Errorf("%w: %w", sched.ErrNoAccounting, err)
	}
	return err
}

// knownFields returns as many of sacctFields as this release has, since one
// unknown field is fatal.
func (s *scheduler) knownFields(ctx context.Context) ([]string, error) {
	if fields := s.sacctFields.Load(); fields != nil {
		return *fields, nil
	}
	out, err := s.ask(ctx, "sacct", "--helpformat")
	if err != nil {
		return nil, accountingError(err)
	}
	known := strings.Fields(out)
	if !slices.Contains(known, sacctFields[aID]) {
		return nil, sched.Rubbish("sacct", out)
	}
	n := aFailedNode
	for n < len(sacctFields) && slices.Contains(known, sacctFields[n]) {
		n++
	}
	s.sacctFields.Store(new(sacctFields[:n]))
	return sacctFields[:n], nil
}

// parseSacct reads rows in which each job is followed by its steps.
func parseSacct(out, delimiter string, width int, now time.Time) (sched.Listing, error) {
	var (
		jobs    jobList
		current accounted
		full    [len(sacctFields)]string
	)
	finish := func() {
		// A job that changes its size gets a new record, and goes on.
		if current.ID != "" && current.NativeState != "RESIZING" {
			current.sumUp(now)
			jobs.add(&current.Job, current.offset)
		}
		current = accounted{}
	}
	unreadable, err := readTable("sacct", out, delimiter, width, func(row []string) bool {
		copy(full[:], row)
		if raw, step, isStep := strings.Cut(row[aRawID], "."); isStep {
			if current.ID != "" && raw == current.NativeID {
				current.addStep(step, full[:])
			}
			return sched.IsNumber(raw)
		}
		finish()
		if !current.read(full[:], width > aStderr) {
			current = accounted{}
		}
		return current.ID != ""
	})
	finish()
	return sched.Listing{Jobs: jobs.joined(), Unreadable: unreadable}, err
}

// accounted is a job whose steps are still being read.
type accounted struct {
	sched.Job
	offset         int
	cpuSeconds     float64
	stdout, stderr string
	hasOutput      bool
}

func (a *accounted) read(row []string, hasOutput bool) bool {
	j := &a.Job
	offset, ok := setID(j, row[aID], row[aRawID])
	j.NodeList = text(row[aNodeList])
	if !ok || !setState(j, row[aState]) {
		return false
	}
	a.offset, a.stdout, a.stderr, a.hasOutput = offset, row[aStdout], row[aStderr], hasOutput
	a.cpuSeconds, _ = sched.ParseClockSeconds(row[aCPUTime])
	j.Cluster, j.Name, j.User = clusterName(row[aCluster]), sched.CleanText(row[aName]), row[aUser]
	j.Partition, j.Account, j.QoS = row[aPartition], row[aAccount], row[aQoS]
	j.Reservation, j.WorkDir, j.FailedNode = row[aReservation], row[aWorkDir], text(row[aFailedNode])
	j.Submit, j.End, j.TimeLimit = parseTime(row[aSubmit]), parseTime(row[aEnd]), parseLimit(row[aLimit])

	switch {
	case j.NativeState == "REQUEUED": // here it closes an attempt; in the queue it opens the next
		j.State, j.Outcome = schema.StateEnded, schema.OutcomeRequeued
	case j.State != schema.StateEnded && !j.End.IsZero():
		j.State, j.Outcome, j.Reason = schema.StateEnded, schema.OutcomeUnknown, ""
	}
	if j.NodeList == "" { // it never started, whatever its start time says
		setTRES(&j.Allocation, row[aAsked])
	} else {
		setTRES(&j.Allocation, row[aTRES])
		j.Start = parseTime(row[aStart])
		if j.State == schema.StateEnded {
			j.Exit = parseExit(row[aExit])
			dropEmptyExit(j)
		}
	}
	if j.Outcome == schema.OutcomeNodeFailure && j.FailedNode == "" && j.Nodes == 1 {
		j.FailedNode = j.NodeList
	}
	switch _, uid, _ := strings.Cut(row[aState], " by "); uid {
	case "":
	case row[aUID]:
		j.CancelledBy = j.User
	case "0":
		j.CancelledBy = "root"
	default:
		j.CancelledBy = "uid " + uid
	}
	return true
}
