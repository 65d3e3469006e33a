// Package pbs reads PBS Professional and OpenPBS through their JSON, Torque
// through its XML, and either through its text when that cannot be read.
package pbs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

type scheduler struct {
	run    sched.Runner
	torque atomic.Pointer[bool]
}

// New returns the PBS or Torque that run reaches.
func New(run sched.Runner) sched.Scheduler { return &scheduler{run: run} }

func (*scheduler) Name() string { return Name }

func (s *scheduler) ask(ctx context.Context, name string, args ...string) (string, error) {
	return s.run(ctx, sched.Command{Name: name, Args: args, Unset: []string{"PBS_QSTAT_"}})
}

// isTorque tells the two apart, which matters: qstat -x is history to one and XML to the other.
func (s *scheduler) isTorque(ctx context.Context) (bool, error) {
	if torque := s.torque.Load(); torque != nil {
		return *torque, nil
	}
	out, err := s.ask(ctx, "qstat", "--version")
	if err != nil {
		return false, err
	}
	torque := !strings.Contains(out, "pbs_version")
	// Torque prints its version on standard error.
	if said := strings.TrimSpace(out); torque && said != "" && !strings.Contains(strings.ToLower(said), "version") {
		return false, sched.Rubbish("qstat", out)
	}
	s.torque.Store(&torque)
	return torque, nil
}

// query is one question in each of the forms that it takes.
type query struct {
	command string
	flags   []string
	names   []string
	member  string // of the JSON document
	element string // of the XML document, if Torque has one
	heading string // of a record in text
}

func (s *scheduler) records(ctx context.Context, q query) ([]record, error) {
	torque, err := s.isTorque(ctx)
	if err != nil {
		return nil, err
	}
	ask := func(format ...string) (string, error) {
		out, err := s.ask(ctx, q.command, slices.Concat(q.flags, format, q.names)...)
		// One id that has been purged fails the command, which answers for the rest.
		if sched.Said(err, "Unknown Job Id", "Job has finished", "Server has no node list", "node list is empty") {
			err = nil
		}
		return out, err
	}
	var format []string
	var parse func(string) ([]record, bool)
	switch {
	case !torque:
		format, parse = []string{"-F", "json"}, func(out string) ([]record, bool) { return parseJSON(out, q.member) }
	case q.element != "":
		format, parse = []string{"-x"}, func(out string) ([]record, bool) { return parseXML(out, q.element) }
	}
	if parse != nil {
		out, err := ask(format...)
		if err != nil && !sched.Said(err, "usage:", "invalid option", "illegal option") { // JSON came with release 18
			return nil, err
		}
		if records, ok := parse(out); err == nil && (ok || strings.TrimSpace(out) == "") {
			return records, nil
		}
	}
	out, err := ask()
	if err != nil {
		return nil, err
	}
	records := parseText(out, q.heading)
	if len(records) == 0 && strings.TrimSpace(out) != "" {
		return nil, sched.Rubbish(q.command, out)
	}
	return records, nil
}

// qstat lists jobs, with each task of an array by itself.
func (s *scheduler) qstat(ctx context.Context, history bool, ids ...string) (sched.Listing, error) {
	q := query{command: "qstat", flags: []string{"-f", "-t"}, names: ids, member: "Jobs", element: "Job", heading: "Job Id:"}
	if history {
		q.flags = append(q.flags, "-x")
	}
	records, err := s.records(ctx, q)
	if err != nil {
		return sched.Listing{}, historyError(err)
	}
	return readJobs(records)
}

func historyError(err error) error {
	if sched.Said(err, "not configured to maintain job history") {
		return fmt.Errorf("%w: job_history_enable is off", sched.ErrNoAccounting)
	}
	return err
}

func (s *scheduler) Cluster(ctx context.Context) (string, error) {
	records, err := s.records(ctx, query{command: "qstat", flags: []string{"-B", "-f"}, member: "Server", heading: "Server:"})
	if err != nil {
		return "", err
	}
	if len(records) == 0 {
		return Name, nil
	}
	return clusterName(records[0].name), nil
}

// Queue asks for every job, since qstat -u would switch to a table.
func (s *scheduler) Queue(ctx context.Context, f sched.Filter) (sched.Listing, error) {
	list, err := s.qstat(ctx, false)
	return list.Keep(f), err
}

// maxIDs keeps qstat's command line within bounds.
const maxIDs = 5000

func (s *scheduler) Accounting(ctx context.Context, f sched.Filter, since time.Time) (sched.Listing, error) {
	if err := f.Check(); err != nil {
		return sched.Listing{}, err
	}
	torque, err := s.isTorque(ctx)
	if err != nil {
		return sched.Listing{}, err
	}
	var ids []string
	if !torque { // Torque's only history is the ended jobs that it keeps in the queue
		if ids, err = s.finishedSince(ctx, f, since); len(ids) == 0 {
			return sched.Listing{}, err
		}
	}
	if len(ids) > maxIDs {
		ids = nil
	}
	list, err := s.qstat(ctx, !torque, ids...)
	return list.Keep(f).Ended(since), err
}

// finishedSince spares the server from sending weeks of history for each poll.
func (s *scheduler) finishedSince(ctx context.Context, f sched.Filter, since time.Time) ([]string, error) {
	args := []string{"-H", "-T"}
	if since.Unix() > 86400 {
		// The time is local, so it is not exact in the hour that autumn repeats.
		_, offset := since.Local().Zone()
		if _, before := since.Add(-time.Hour).Local().Zone(); before != offset {
			since = since.Add(-time.Hour)
		}
		args = append(args, "-tm.ge."+since.Local().Format("200601021504.05"))
	}
	if f.User != "" {
		args = append(args, "-u", f.User)
	}
	out, err := s.ask(ctx, "qselect", args...)
	if err != nil {
		return nil, historyError(err)
	}
	ids := slices.DeleteFunc(strings.Fields(out), func(id string) bool { return !setID(new(sched.Job), id) })
	if len(ids) == 0 && strings.TrimSpace(out) != "" {
		return nil, sched.Rubbish("qselect", out)
	}
	return ids, nil
}

func (s *scheduler) Job(ctx context.Context, id string) ([]sched.Job, error) {
	native := id
	if array, task, found := strings.Cut(id, "_"); found && sched.IsNumber(array) {
		native = array + "[" + task + "]"
	}
	var named sched.Job
	if sched.CheckWord("job id", native) != nil || !setID(&named, native) {
		return sched.Found(id, nil)
	}
	torque, err := s.isTorque(ctx)
	if err != nil {
		return nil, err
	}
	ids := []string{native}
	if sched.IsNumber(native) { // it may be an array's
		ids = append(ids, native+"[]")
	}
	for _, one := range ids {
		list, err := s.qstat(ctx, !torque, one)
		if errors.Is(err, sched.ErrNoAccounting) {
			list, err = s.qstat(ctx, false, one)
		}
		if err != nil || len(list.Jobs) > 0 {
			return sched.Found(named.ID, list.Jobs, err)
		}
	}
	return sched.Found(named.ID, nil)
}
