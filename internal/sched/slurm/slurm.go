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
	config      atomic.Pointer[config]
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

// config is what matters here of slurm.conf.
type config struct {
	cluster     string
	privateJobs bool
}

func (s *scheduler) readConfig(ctx context.Context) (config, error) {
	if c := s.config.Load(); c != nil {
		return *c, nil
	}
	out, err := s.ask(ctx, "scontrol", "show", "config")
	if err != nil {
		return config{}, err
	}
	var c config
	for line := range strings.Lines(out) {
		switch key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) {
		case "ClusterName":
			c.cluster = strings.Clone(clusterName(text(strings.TrimSpace(value))))
		case "PrivateData":
			c.privateJobs = strings.Contains(value, "jobs")
		}
	}
	if c.cluster == "" {
		return config{}, sched.Rubbish("scontrol", out)
	}
	s.config.Store(&c)
	return c, nil
}

func (s *scheduler) Cluster(ctx context.Context) (string, error) {
	c, err := s.readConfig(ctx)
	return c.cluster, err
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
