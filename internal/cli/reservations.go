package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/view/cluster"
)

func reservationsCommand() *cobra.Command {
	return schedulerView(&cobra.Command{
		Use:   "reservations",
		Short: "List reservations, and which of my waiting jobs they block",
		Long: `List the present and coming reservations, and your waiting jobs that each one
blocks, with the time limit that would fit before it.

A job is blocked when, even on an empty cluster, too few nodes that could hold
it stay clear of reservations for its whole time limit.`,
		Example: `  jgm reservations`,
	}, cluster.WriteReservations, func(ctx context.Context, s sched.Scheduler, now time.Time) (*cluster.Reservations, error) {
		return cluster.LoadReservations(ctx, s, host.UserName(os.Getuid()), now)
	})
}
