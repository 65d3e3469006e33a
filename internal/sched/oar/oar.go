// Package oar reads OAR 2 through the JSON output of its commands.
package oar

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

type scheduler struct{ run sched.Runner }

// New returns the OAR that run reaches.
func New(run sched.Runner) sched.Scheduler { return scheduler{run} }

func (scheduler) Name() string { return Name }

func (scheduler) Cluster(context.Context) (string, error) { return Name, nil }

// ask returns a command's records by id. OAR prints nothing when there are none.
func (s scheduler) ask(ctx context.Context, name string, args ...string) (map[string]json.RawMessage, error) {
	out, err := s.run(ctx, sched.Command{Name: name, Args: append([]string{"--json"}, args...)})
	if err != nil || strings.TrimSpace(out) == "" {
		return nil, err
	}
	var records map[string]json.RawMessage
	if json.Unmarshal(sched.RepairJSON(out), &records) != nil {
		return nil, sched.Rubbish(name, out)
	}
	return records, nil
}

func (s scheduler) oarstat(ctx context.Context, selection ...string) (sched.Listing, error) {
	records, err := s.ask(ctx, "oarstat", append([]string{"--full"}, selection...)...)
	if err != nil {
		return sched.Listing{}, err
	}
	return readJobs(records)
}

func (s scheduler) Queue(ctx context.Context, f sched.Filter) (sched.Listing, error) {
	if err := f.Check(); err != nil {
		return sched.Listing{}, err
	}
	if f.User != "" {
		return s.oarstat(ctx, "--user="+f.User)
	}
	return s.oarstat(ctx)
}

// Conditions on OAR's table of jobs, for oarstat --sql.
const (
	// A job that is deleted while it waits has no stop time, only an event.
	endedSince = "(stop_time >= %d OR state = 'Error' AND stop_time = 0 AND (submission_time >= %[1]d OR " +
		"EXISTS (SELECT 1 FROM event_logs e WHERE e.job_id = jobs.job_id AND e.date >= %[1]d)))"
	lostResource = "EXISTS (SELECT 1 FROM assigned_resources a JOIN resource_logs l ON l.resource_id = a.resource_id " +
		"WHERE a.moldable_job_id = jobs.assigned_moldable_job AND l.attribute = 'state' AND l.value IN ('Dead', 'Absent') " +
		"AND l.date_start BETWEEN jobs.start_time AND jobs.stop_time)"
)

// history lists jobs that may have ended. When a node is declared dead or
// absent, OAR deletes its jobs just as an administrator would, and only the
// resources' log tells the two apart.
func (s scheduler) history(ctx context.Context, where string) (sched.Listing, error) {
	list, err := s.oarstat(ctx, "--sql="+where)
	suspect := func(j sched.Job) bool { return (j.CancelledBy == "root" || j.CancelledBy == "oar") && j.NodeList != "" }
	if !slices.ContainsFunc(list.Jobs, suspect) {
		return list, err
	}
	lost, _ := s.ask(ctx, "oarstat", "--sql=("+where+") AND "+lostResource) // without it they stay cancelled
	for i := range list.Jobs {
		if j := &list.Jobs[i]; suspect(*j) && lost[j.ID] != nil {
			j.Outcome, j.Reason, j.CancelledBy = schema.OutcomeNodeFailure, "the node was declared dead or absent", ""
			if j.Nodes == 1 {
				j.FailedNode = j.NodeList
			}
		}
	}
	return list, nil
}

func (s scheduler) Accounting(ctx context.Context, f sched.Filter, since time.Time) (sched.Listing, error) {
	if err := f.Check(); err != nil {
		return sched.Listing{}, err
	}
	where := fmt.Sprintf(endedSince, max(since.Unix(), 1))
	// Check has refused quotes. A backslash is one to MySQL.
	if f.User != "" && !strings.Contains(f.User, `\`) {
		where += " AND job_user = '" + f.User + "'"
	}
	list, err := s.history(ctx, where)
	return list.Keep(f).Ended(since), err
}

func (s scheduler) Job(ctx context.Context, id string) ([]sched.Job, error) {
	if sched.Count(id) == 0 {
		return sched.Found(id, nil)
	}
	list, err := s.history(ctx, "job_id = "+id+" OR array_id = "+id)
	return sched.Found(id, list.Jobs, err)
}

func (scheduler) Partitions(context.Context) ([]sched.Partition, error) {
	return nil, sched.Unsupported("OAR lists its queues to administrators only")
}
