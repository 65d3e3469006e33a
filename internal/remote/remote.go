// Package remote runs a command on another node, by the system's ssh, by oarsh
// or as a step of a Slurm job, and holds conversations with the jgm there.
package remote

import (
	"context"
	"os/exec"
)

// Route is a way to a node.
type Route interface {
	// Command returns a process that runs argv on the node, with no terminal
	// and no questions asked. The arguments arrive exactly as they are given.
	Command(ctx context.Context, argv ...string) *exec.Cmd
	// Interactive is Command for a person, who may be asked for a password.
	// With tty the command gets a terminal.
	Interactive(ctx context.Context, tty bool, argv ...string) *exec.Cmd
}
