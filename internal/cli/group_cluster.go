package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"runtime/debug"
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
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 && flags.watch != 0 && new(seconds).Set(args[0]) == nil {
			return fmt.Errorf("write --watch=%s, with the equals sign", args[0])
		}
		return cobra.NoArgs(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := localScheduler()
		if err != nil {
			return err
		}
		if flags.watch == 0 {
			debug.SetGCPercent(400) // nearly all that one view allocates is in use until it is printed
		}
		if out := cmd.OutOrStdout(); flags.json && flags.watch == 0 && !view.IsTerminal(out) {
			// Indenting a large cluster's jobs takes longer than reading them.
			data, err := load(cmd.Context(), s, time.Now())
			if err != nil {
				return err
			}
			return json.NewEncoder(out).Encode(data)
		}
		return showView(cmd, flags, func(ctx context.Context) (T, error) { return load(ctx, s, time.Now()) }, write)
	}
	return cmd
}
