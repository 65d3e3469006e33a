// Package oar reads OAR 2 through the JSON output of its commands.
package oar

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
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

func (s scheduler) Accounting(ctx context.Context, f sched.Filter, since time.Time) (sched.Listing, error) {
	if err := f.Check(); err != nil {
		return sched.Listing{}, err
	}
	where := fmt.Sprintf("stop_time >= %d", max(since.Unix(), 1))
	// Check has refused quotes. A backslash is one to MySQL.
	if f.User != "" && !strings.Contains(f.User, `\`) {
		where += " AND job_user = '" + f.User + "'"
	}
	list, err := s.oarstat(ctx, "--sql="+where)
	return list.Keep(f).Ended(since), err
}

func (s scheduler) Job(ctx context.Context, id string) ([]sched.Job, error) {
	if sched.Count(id) == 0 {
		return sched.Found(id, nil)
	}
	list, err := s.oarstat(ctx, "--sql=job_id = "+id+" OR array_id = "+id)
	return sched.Found(id, list.Jobs, err)
}

func (scheduler) Partitions(context.Context) ([]sched.Partition, error) {
	return nil, sched.Unsupported("OAR lists its queues to administrators only")
}
