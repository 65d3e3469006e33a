package remote

import (
	"context"
	"os"
	"os/exec"
)

// OARShell is the route into a running OAR job. OAR closes its nodes to plain
// ssh, and oarsh puts the login into the job's cgroup.
type OARShell struct {
	Job  string
	Node string
}

// Command implements Route. oarsh has its own key and drops ssh's -o options.
func (o OARShell) Command(ctx context.Context, argv ...string) *exec.Cmd {
	return o.Interactive(ctx, false, argv...)
}

// Interactive implements Route.
func (o OARShell) Interactive(ctx context.Context, tty bool, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "oarsh", terminalOption(tty), o.Node, loginLine(argv))
	cmd.Env = append(os.Environ(), "OAR_JOB_ID="+o.Job)
	return cmd
}
