package cli

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/view"
)

func clusterCommands() []*cobra.Command {
	return []*cobra.Command{jobsCommand(), clusterCommand(), nodesCommand(), reservationsCommand(), watchCommand()}
}

// schedulerView makes cmd show a view of this machine's scheduler.
func schedulerView[T any](cmd *cobra.Command, write func(io.Writer, view.Screen, T) error, load func(context.Context, sched.Scheduler, time.Time) (T, error)) *cobra.Command {
	// Frequent questions hurt a large cluster's controller.
	flags := addViewFlags(cmd, 10*time.Second)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := localScheduler()
		if err != nil {
			return err
		}
		return showView(cmd, flags, func(ctx context.Context) (T, error) { return load(ctx, s, time.Now()) }, write)
	}
	return cmd
}
