package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/view/cluster"
)

func nodesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the nodes, with their state and what is in use",
		Long: `List each node with its state, why it is drained or down, its load, and
used/total for CPUs, memory and generic resources (GRES).

MEMORY is what the scheduler has given to jobs. OS FREE is what the node's
kernel calls free.`,
		Example: `  jgm nodes --gpu
  jgm nodes --json | jq -r '.nodes[] | select(.reason) | .name'`,
	}
	gpuOnly := cmd.Flags().BoolP("gpu", "g", false, "only the nodes with GPUs")
	return schedulerView(cmd, cluster.WriteNodes, func(ctx context.Context, s sched.Scheduler, now time.Time) (*cluster.Nodes, error) {
		return cluster.LoadNodes(ctx, s, *gpuOnly, now)
	})
}
