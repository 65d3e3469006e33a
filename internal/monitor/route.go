package monitor

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"

	"github.com/jobgpumonitor/jgm/internal/remote"
	"github.com/jobgpumonitor/jgm/internal/sched"
)

// Via is a way to reach a job's nodes, and a flag that names one.
type Via string

// The ways. Srun and OARSH lead into the job, and SSH only to its node.
const (
	Auto  Via = "auto"
	Srun  Via = "srun"
	OARSH Via = "oarsh"
	SSH   Via = "ssh"
)

func (v *Via) String() string { return string(*v) }

// Type names the flag's values in help.
func (*Via) Type() string { return "WAY" }

// Set reads the flag.
func (v *Via) Set(text string) error {
	if !slices.Contains([]Via{Auto, Srun, OARSH, SSH}, Via(text)) {
		return errors.New("want auto, srun, oarsh or ssh")
	}
	*v = Via(text)
	return nil
}

// Resolve turns Auto into the scheduler's own way where that does the job no
// harm, else into SSH.
func (v Via) Resolve(ctx context.Context, scheduler string) (Via, error) {
	err := fmt.Errorf("this cluster runs %s", scheduler)
	way := SSH
	switch {
	case v == SSH:
		return SSH, nil
	case scheduler == "slurm" && v != OARSH:
		way, err = Srun, remote.StepsOverlap(ctx)
	case scheduler == "oar" && v != Srun:
		way = OARSH
		_, err = exec.LookPath("oarsh")
	}
	switch {
	case err == nil:
		return way, nil
	case v == Auto:
		return SSH, nil
	}
	return "", fmt.Errorf("cannot use %s: %w; use --via ssh", v, err)
}

// post is one node of a running job.
type post struct {
	node string
	// job is the scheduler's own id for the job, and native that for the part of
	// it that has the node. They differ only in a heterogeneous job, where
	// component is that part's offset.
	job, native, component string
}

func posts(job *sched.Job) ([]post, error) {
	parts := job.Components
	if len(parts) == 0 {
		parts = []sched.Component{{NativeID: job.NativeID, NodeList: job.NodeList}}
	}
	var all []post
	for i, part := range parts {
		nodes, err := sched.ExpandHosts(part.NodeList)
		if err != nil {
			return nil, fmt.Errorf("job %s: %w", job.ID, err)
		}
		p := post{job: job.NativeID, native: part.NativeID}
		if job.Components != nil {
			p.component = strconv.Itoa(i)
		}
		for _, p.node = range nodes {
			all = append(all, p)
		}
	}
	return all, nil
}

func (v Via) route(p post, step string) remote.Route {
	switch v {
	case Srun:
		return remote.Step{Job: p.job, Component: p.component, Node: p.node, Name: step}
	case OARSH:
		return remote.OARShell{Job: p.job, Node: p.node}
	default:
		return remote.SSH(p.node)
	}
}
