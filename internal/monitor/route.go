package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jobgpumonitor/jgm/internal/remote"
	"github.com/jobgpumonitor/jgm/internal/sched"
)

// Via is a way to reach a job's nodes. As a flag it takes auto, srun or ssh.
type Via string

// The ways.
const (
	Auto Via = "auto"
	Srun Via = "srun"
	SSH  Via = "ssh"
)

func (v *Via) String() string { return string(*v) }

// Type names the flag's values in help.
func (*Via) Type() string { return "auto|srun|ssh" }

// Set reads the flag.
func (v *Via) Set(text string) error {
	if !slices.Contains([]Via{Auto, Srun, SSH}, Via(text)) {
		return errors.New("want auto, srun or ssh")
	}
	*v = Via(text)
	return nil
}

// Resolve turns Auto into Srun where that does the job no harm, else into SSH.
func (v Via) Resolve(ctx context.Context, scheduler string) (Via, error) {
	if v == SSH {
		return SSH, nil
	}
	err := fmt.Errorf("this cluster runs %s", scheduler)
	if scheduler == "slurm" {
		err = remote.StepsOverlap(ctx)
	}
	switch {
	case err == nil:
		return Srun, nil
	case v == Auto:
		return SSH, nil
	}
	return "", fmt.Errorf("cannot use srun: %w; use --via ssh", err)
}

// post is one node of a running job.
type post struct {
	node string
	// native is the scheduler's own id for the part of the job that has the node.
	native string
}

func posts(job *sched.Job) ([]post, error) {
	parts := job.Components
	if len(parts) == 0 {
		parts = []sched.Component{{NativeID: job.NativeID, NodeList: job.NodeList}}
	}
	var all []post
	for _, part := range parts {
		nodes, err := sched.ExpandHosts(part.NodeList)
		if err != nil {
			return nil, fmt.Errorf("job %s: %w", job.ID, err)
		}
		for _, node := range nodes {
			all = append(all, post{node, part.NativeID})
		}
	}
	return all, nil
}

func (v Via) route(p post, step string) remote.Route {
	if v == Srun {
		return remote.Step{Job: p.native, Node: p.node, Name: step}
	}
	return remote.SSH(p.node)
}
