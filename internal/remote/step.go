package remote

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Step is the route into a running Slurm job: a step on one of its nodes that
// shares the job's resources with its other steps.
type Step struct {
	// Job is the plain numeric id: a task's own in an array, the leader's in a
	// heterogeneous job.
	Job string
	// Component is the offset of the node's part of a heterogeneous job, else empty.
	Component string
	Node      string
	// Name is what squeue and sacct call the step.
	Name string
}

// Command implements Route.
func (s Step) Command(ctx context.Context, argv ...string) *exec.Cmd {
	return s.srun(ctx, argv, "--immediate=30")
}

// Interactive implements Route.
func (s Step) Interactive(ctx context.Context, tty bool, argv ...string) *exec.Cmd {
	if tty {
		return s.srun(ctx, argv, "--pty")
	}
	return s.srun(ctx, argv)
}

func (s Step) srun(ctx context.Context, argv []string, options ...string) *exec.Cmd {
	args := []string{
		"--jobid=" + s.Job, "--nodelist=" + s.Node, "--job-name=" + s.Name,
		// --whole shows the step all that the job has on the node, and --mem=0
		// leaves the job's memory to its own steps.
		"--overlap", "--whole", "--mem=0", "--nodes=1", "--ntasks=1",
		"--mpi=none", "--cpu-bind=none", "--quiet",
		"--chdir=/", // the node may not have the caller's directory
	}
	if s.Component != "" {
		args = append(args, "--het-group="+s.Component)
	}
	// srun reads a lone ":" as the start of another heterogeneous component.
	cmd := exec.CommandContext(ctx, "srun", slices.Concat(args, options, []string{"/bin/sh", "-c", loginLine(argv)})...)
	cmd.Env = slices.DeleteFunc(os.Environ(), belongsToCaller)
	return cmd
}

// belongsToCaller reports whether a variable describes the job that the caller
// itself runs in. srun would read it as an option, or pass it on to the step.
func belongsToCaller(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	switch name {
	case "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT":
		return false
	case "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "JGM_GPUS":
		return true
	}
	return strings.HasPrefix(name, "SLURM") || strings.HasPrefix(name, "SRUN_")
}

// StepsOverlap returns an error unless a Step is harmless here. Before Slurm
// 22.05 --overlap shared only CPUs, so a step that sees the job's GPUs would
// keep them from the job's next step.
func StepsOverlap(ctx context.Context) error {
	out, err := exec.CommandContext(ctx, "srun", "--version").Output()
	if err != nil {
		return fmt.Errorf("cannot run srun: %w", err)
	}
	var name string
	var year, month int
	if _, err := fmt.Sscanf(string(out), "%s %d.%d", &name, &year, &month); err == nil && year < 22 {
		return fmt.Errorf("in Slurm %d.%02d an extra step keeps the job's GPUs from its own steps", year, month)
	}
	return nil
}
