// Package sched is one model of jobs, nodes and reservations for every
// scheduler. Each sub-package fills it from one scheduler's commands, and
// package detect picks among them.
package sched

import (
	"context"
	"errors"
	"time"
)

// Scheduler asks a scheduler through its own commands, as the calling user.
// Each method runs a small number of commands, however many jobs there are,
// each under a time-out. Methods may be called concurrently. What a scheduler
// has no notion of is an error that matches errors.ErrUnsupported.
type Scheduler interface {
	// Name returns the value of jgm.scheduler: slurm, oar, pbs or lsf.
	Name() string

	// Cluster returns the name that the cluster has in run ids.
	Cluster(ctx context.Context) (string, error)

	// Queue lists the jobs that wait or run, and any ended ones that the
	// scheduler still shows beside them. Those have an outcome, but no steps
	// and no usage until they come from Accounting.
	Queue(ctx context.Context, f Filter) (Listing, error)

	// Accounting lists the attempts that ended at or after since, with their
	// steps and usage. Records reach accounting late, so a caller that keeps a
	// watermark asks with an overlap. Where the site keeps no history the
	// error matches ErrNoAccounting.
	Accounting(ctx context.Context, f Filter, since time.Time) (Listing, error)

	// Job returns all that the queue and accounting know of one id: every
	// attempt, oldest first, and for an array's id every task. When neither
	// knows it, the error matches ErrNoSuchJob.
	Job(ctx context.Context, id string) ([]Job, error)

	// Nodes lists every node once.
	Nodes(ctx context.Context) ([]Node, error)

	// Partitions lists the partitions or queues.
	Partitions(ctx context.Context) ([]Partition, error)

	// Reservations lists the present and coming reservations.
	Reservations(ctx context.Context) ([]Reservation, error)
}

// Filter narrows a listing. The zero value asks for every job that the caller may see.
type Filter struct {
	User string
}

// Listing is a scheduler's answer about many jobs.
type Listing struct {
	Jobs []Job
	// Unreadable counts the records that could not be parsed. While it is not
	// zero, a job that is missing from Jobs may still exist. An answer with
	// nothing readable in it is an error, never an empty Listing.
	Unreadable int
	// Private says that the site hides other users' jobs from ordinary users,
	// so that a listing of all users may not be one.
	Private bool
}

// Meter is a Scheduler whose Queue lacks the usage of running jobs, but that
// can ask the nodes for it. That is too dear for a poll.
type Meter interface {
	// Measure sets the Usage so far of the caller's own running jobs.
	Measure(ctx context.Context, jobs []*Job) error
}

// Errors that callers tell apart with errors.Is.
var (
	ErrNoScheduler  = errors.New("no scheduler")
	ErrNoAccounting = errors.New("the scheduler keeps no history of ended jobs")
	ErrNoSuchJob    = errors.New("the scheduler knows no such job")
)

// Unsupported is an error that matches errors.ErrUnsupported, and tells the
// user what is missing.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// Is reports whether target is errors.ErrUnsupported.
func (Unsupported) Is(target error) bool { return target == errors.ErrUnsupported }
