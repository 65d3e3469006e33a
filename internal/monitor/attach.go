package monitor

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// Attachment asks for a shell or a command inside a running job.
type Attachment struct {
	Job     string
	Node    string   // the job's first if empty
	Command []string // a shell if empty
	Via     Via
	TTY     bool
}

// Attach returns the process that gives the attachment, not yet started.
func Attach(ctx context.Context, scheduler sched.Scheduler, a Attachment) (*exec.Cmd, error) {
	via, err := a.Via.Resolve(ctx, scheduler.Name())
	if err != nil {
		return nil, err
	}
	job, err := runningJob(ctx, scheduler, a.Job)
	if err != nil {
		return nil, err
	}
	all, err := posts(job)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(p post) bool { return a.Node == "" || p.node == a.Node })
	if i < 0 {
		return nil, fmt.Errorf("job %s runs on %s, not on %q", job.ID, job.NodeList, a.Node)
	}
	const script = `cd -- "$1" 2>/dev/null || cd; shift; [ $# -gt 0 ] || set -- "${SHELL:-/bin/sh}"; exec "$@"`
	argv := slices.Concat([]string{"/bin/sh", "-c", script, "jgm attach", job.WorkDir}, a.Command)
	return via.route(all[i], sched.AttachStep).Interactive(ctx, a.TTY, argv...), nil
}

func runningJob(ctx context.Context, scheduler sched.Scheduler, id string) (*sched.Job, error) {
	all, err := scheduler.Job(ctx, id)
	if err != nil {
		return nil, err
	}
	running := slices.DeleteFunc(slices.Clone(all), func(j sched.Job) bool { return j.State != schema.StateRunning })
	switch {
	case len(running) == 0:
		return nil, fmt.Errorf("nothing is running to attach to: %s", all[len(all)-1].Summary())
	case len(running) > 1:
		return nil, fmt.Errorf("%d tasks of array %s are running; name one, such as %s", len(running), id, running[0].ID)
	case running[0].Suspended:
		return nil, fmt.Errorf("job %s is suspended", id)
	}
	return &running[0], nil
}
