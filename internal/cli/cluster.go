package cli

import (
	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/view/cluster"
)

func clusterCommand() *cobra.Command {
	return schedulerView(&cobra.Command{
		Use:   "cluster",
		Short: "Show what the cluster has, uses and has free now",
		Long: `Group the nodes that are alike in partitions, state and size, with used/total
for CPUs, memory and every generic resource (GRES), such as GPUs by model.

FREE is what a new job could get now. It leaves out nodes that are down, drained
or reserved, and GPUs on a node that has no CPU or memory left. The figures come
from the nodes' own counters, so they hold where others' jobs are hidden.`,
		Example: `  jgm cluster
  jgm cluster --json | jq '.total.resources'`,
	}, cluster.WriteGroups, cluster.LoadGroups)
}
