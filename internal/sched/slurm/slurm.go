// Package slurm reads Slurm, from 20.11 on, through the text output of its
// commands. Their JSON changes with each release and is ten times the size.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

type scheduler struct {
	run sched.Runner
	now func() time.Time

	// Asked for once, when first needed.
	cluster     atomic.Pointer[string]
	sacctFields atomic.Pointer[[]string]
}

// New returns the Slurm that run reaches.
func New(run sched.Runner) sched.Scheduler { return &scheduler{run: run, now: time.Now} }

func (*scheduler) Name() string { return Name }

// ask runs a command free of the variables by which users change its output.
func (s *scheduler) ask(ctx context.Context, name string, args ...string) (string, error) {
	return s.run(ctx, sched.Command{
		Name:  name,
		Args:  args,
		Unset: []string{"SQUEUE_", "SACCT_", "SCONTROL_", "SLURM_JSON", "SLURM_YAML"},
		Env:   []string{"SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0"},
	})
}

func (s *scheduler) Cluster(ctx context.Context) (string, error) {
	if name := s.cluster.Load(); name != nil {
		return *name, nil
	}
	out, err := s.ask(ctx, "scontrol", "show", "config")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(out) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "ClusterName" {
			name := strings.Clone(clusterName(text(strings.TrimSpace(value))))
			s.cluster.Store(&name)
			return name, nil
		}
	}
	return "", sched.Rubbish("scontrol", out)
}

func (s *scheduler) Job(ctx context.Context, id string) ([]sched.Job, error) {
	id, _, _ = strings.Cut(id, "+")
	var named sched.Job
	if _, ok := setID(&named, id, "0"); !ok || named.Array.Folded != "" {
		return sched.Found(id, nil)
	}
	// Tasks that wait, or were cancelled waiting, go by their array's id alone.
	selection := "--jobs=" + cmp.Or(named.Array.ID, id)
	queue, errQueue := s.squeue(ctx, selection)
	if sched.Said(errQueue, "Invalid job id") {
		errQueue = nil
	}
	ended, errEnded := s.sacct(ctx, "--jobs="+id)
	if errEnded == nil && len(ended.Jobs) == 0 && named.Array.ID != "" {
		ended, errEnded = s.sacct(ctx, "--allocations", selection)
	}
	numberAttempts(ended.Jobs, nil)
	jobs := sched.Merge(queue.Jobs, latestUse(ended.Jobs, queue.Jobs))
	if queue.Unreadable+ended.Unreadable > 0 {
		errQueue = errors.Join(errQueue, errors.New("cannot read Slurm's record of job "+id))
	}
	return sched.Found(id, jobs, errQueue, errEnded)
}
