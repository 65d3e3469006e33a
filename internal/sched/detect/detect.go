// Package detect finds the scheduler: from outside a job by its commands, from
// inside by the environment.
package detect

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/lsf"
	"github.com/jobgpumonitor/jgm/internal/sched/oar"
	"github.com/jobgpumonitor/jgm/internal/sched/pbs"
	"github.com/jobgpumonitor/jgm/internal/sched/slurm"
	"github.com/jobgpumonitor/jgm/schema"
)

// Auto picks the scheduler that Variable names, or else the first whose commands are on PATH.
const Auto = "auto"

// Variable settles the choice on a machine that has the commands of several.
const Variable = "JGM_SCHEDULER"

// kinds has a row for each scheduler. Slurm comes first, since it ships a
// qstat and a bjobs of its own, and sets PBS_JOBID for scripts that want it.
var kinds = []struct {
	name    string
	command string
	fromEnv func(sched.Env) (sched.Placement, bool)
	open    func(sched.Runner) sched.Scheduler
}{
	{slurm.Name, "squeue", slurm.FromEnv, slurm.New},
	{oar.Name, "oarstat", oar.FromEnv, oar.New},
	{lsf.Name, "bjobs", lsf.FromEnv, lsf.New},
	{pbs.Name, "pbsnodes", pbs.FromEnv, pbs.New},
}

// Kinds lists the names that Open takes.
func Kinds() []string {
	names := []string{Auto}
	for _, kind := range kinds {
		names = append(names, kind.name)
	}
	return append(names, schema.NoScheduler)
}

// Options tune a scheduler. The zero value is fine.
type Options struct {
	// Cluster replaces the scheduler's name for the cluster in all answers.
	Cluster string
	// Timeout limits each command. Zero is sched.DefaultTimeout.
	Timeout time.Duration
}

// Open returns the scheduler of that kind; "" is Auto. It runs no command. For
// "none", and for Auto when it finds none, the error matches sched.ErrNoScheduler.
func Open(name string, opts Options) (sched.Scheduler, error) {
	if name = tidy(name); name == Auto {
		name = tidy(os.Getenv(Variable))
	}
	if !slices.Contains(Kinds(), name) {
		return nil, fmt.Errorf("unknown scheduler %q; choose one of %s", name, strings.Join(Kinds(), ", "))
	}
	if name == schema.NoScheduler {
		return nil, sched.ErrNoScheduler
	}
	var missing []string
	for _, kind := range kinds {
		if name != Auto && name != kind.name {
			continue
		}
		if _, err := exec.LookPath(kind.command); err == nil {
			return renamed(kind.open(sched.Exec(opts.Timeout)), opts.Cluster), nil
		}
		missing = append(missing, kind.command)
	}
	if name != Auto {
		return nil, fmt.Errorf("cannot ask %s: %s is not on PATH", name, strings.Join(missing, ""))
	}
	return nil, fmt.Errorf("%w here: none of %s is on PATH", sched.ErrNoScheduler, strings.Join(missing, ", "))
}

func tidy(name string) string { return cmp.Or(strings.ToLower(strings.TrimSpace(name)), Auto) }
