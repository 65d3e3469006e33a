package slurm

import (
	"context"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// The columns of squeue's rows.
const (
	qID = iota
	qRawID
	qCluster
	qRestarts
	qUser
	qAccount
	qPartition
	qQoS
	qState
	qReason
	qSubmit
	qStart
	qEnd
	qLimit
	qNodeList
	qRequired
	qTasks
	qTRES
	qExit
	qReservation
	qBatch
	qBatchHost
	qWorkDir
	qStdout
	qStderr
	qName
)

var squeueFields = [...]string{
	qID: "JobArrayID", qRawID: "JobID", qCluster: "Cluster", qRestarts: "RestartCnt", qUser: "UserName",
	qAccount: "Account", qPartition: "Partition", qQoS: "QOS", qState: "State", qReason: "Reason",
	qSubmit: "SubmitTime", qStart: "StartTime", qEnd: "EndTime", qLimit: "TimeLimit", qNodeList: "NodeList",
	qRequired: "ReqNodes", qTasks: "NumTasks", qTRES: "tres-alloc", qExit: "exit_code", qReservation: "Reservation",
	qBatch: "BatchFlag", qBatchHost: "BatchHost", qWorkDir: "WorkDir", qStdout: "STDOUT", qStderr: "STDERR", qName: "Name",
}

func (s *scheduler) Queue(ctx context.Context, f sched.Filter) (sched.Listing, error) {
	if err := f.Check(); err != nil {
		return sched.Listing{}, err
	}
	var selection []string
	if f.User != "" {
		selection = []string{"--user=" + f.User}
	}
	list, err := s.squeue(ctx, selection...)
	if err != nil {
		return list, err
	}
	c, _ := s.readConfig(ctx) // the jobs are worth having without it
	list.Private = c.privateJobs
	return list, nil
}

func (s *scheduler) squeue(ctx context.Context, selection ...string) (sched.Listing, error) {
	delimiter := newDelimiter()
	// Without a width of 0, squeue cuts each field at 20 characters.
	format := strings.Join(squeueFields[:], ":0"+delimiter+",") + ":0" + delimiter
	args := append([]string{"--noheader", "--all", "--noconvert", "--states=all", "--Format=" + format}, selection...)
	out, err := s.ask(ctx, "squeue", args...)
	if err != nil {
		return sched.Listing{}, err
	}
	return parseSqueue(out, delimiter, s.now())
}

func parseSqueue(out, delimiter string, now time.Time) (sched.Listing, error) {
	jobs := jobList{jobs: make([]sched.Job, 0, min(strings.Count(out, "\n"), len(out)/len(squeueFields)/len(delimiter))+1)}
	unreadable, err := readTable("squeue", out, delimiter, len(squeueFields), func(row []string) bool {
		var j sched.Job
		offset, ok := queuedJob(&j, row, now)
		if ok {
			jobs.add(&j, offset)
		}
		return ok
	})
	return sched.Listing{Jobs: jobs.joined(), Unreadable: unreadable}, err
}

func queuedJob(j *sched.Job, row []string, now time.Time) (offset int, ok bool) {
	offset, ok = setID(j, row[qID], row[qRawID])
	j.NodeList = text(row[qNodeList])
	if !ok || !setState(j, row[qState]) {
		return 0, false
	}
	j.Cluster, j.Restart = clusterName(text(row[qCluster])), sched.Count(row[qRestarts])
	j.Name, j.User, j.WorkDir = sched.CleanText(row[qName]), row[qUser], text(row[qWorkDir])
	j.Partition, j.Account, j.QoS = text(row[qPartition]), text(row[qAccount]), text(row[qQoS])
	j.Reservation, j.Tasks = text(row[qReservation]), sched.Count(row[qTasks])
	j.Submit, j.TimeLimit = parseTime(row[qSubmit]), parseLimit(row[qLimit])
	setTRES(&j.Allocation, row[qTRES])

	start, end := parseTime(row[qStart]), parseTime(row[qEnd])
	switch {
	case j.NativeState == "COMPLETING" && j.Restart > 0 && (end.IsZero() || end.After(now.Add(30*time.Second))):
		// A requeue raises the count at once, while the old attempt's nodes
		// are still being cleared. The end is then a forecast for the new one.
		j.State, j.NodeList, j.Submit = schema.StatePending, "", time.Time{}
		setReason(j, "Cleaning")
	case j.State == schema.StatePending:
		j.ExpectedStart, j.NodeList, j.Required = start, "", text(row[qRequired])
		setReason(j, row[qReason])
	case j.State == schema.StateRunning:
		j.Start = start
	case j.NodeList == "": // it never started, whatever its start time says
		j.End = end
	default:
		j.Start, j.End, j.Exit = start, end, parseExit(row[qExit])
		dropEmptyExit(j)
	}
	if row[qBatch] != "0" {
		setOutput(j, row[qStdout], row[qStderr], text(row[qBatchHost]))
	}
	return offset, true
}

// dropEmptyExit forgets the status 0 that Slurm gives to the jobs that it ends itself.
func dropEmptyExit(j *sched.Job) {
	if j.Exit.OK() && j.Outcome != schema.OutcomeCompleted {
		j.Exit = sched.Exit{}
	}
}
