package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/view/cluster"
)

func jobsCommand() *cobra.Command {
	var (
		query = cluster.JobsQuery{GPUMeans: recordedGPUMeans}
		since sinceFlag
		mine  bool
	)
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "List the scheduler's jobs, with efficiency and totals",
		Long: `List the jobs that wait or run and, with --since, those that have ended. Totals
by state, partition and user follow. A narrow terminal leaves out some columns;
a pipe gets them all.

CPU% is CPU time over elapsed time and CPUs, and MEM% the peak over the request.
GPU% is the mean utilisation of a job that jgm recorded. Of running jobs, Slurm
measures only your own. A requeued job has a row for each attempt: 123, 123/1.`,
		Example: `  jgm jobs --mine --since 45h
  jgm jobs --user bob --since 12/25/26-20:44 --json
  jgm jobs --watch=10`,
	}
	cmd.Flags().VarP(&since, "since", "S", "add the jobs that ended since then: 45h, 3d, 2026-12-25, 12/25/26-20:44")
	cmd.Flags().BoolVarP(&mine, "mine", "m", false, "only my jobs")
	cmd.Flags().StringVarP(&query.User, "user", "u", "", "only this user's jobs")
	cmd.MarkFlagsMutuallyExclusive("mine", "user")
	return schedulerView(cmd, cluster.WriteJobs, func(ctx context.Context, s sched.Scheduler, now time.Time) (*cluster.Jobs, error) {
		query.Me, query.Since = host.UserName(os.Getuid()), since.at(now)
		if mine {
			query.User = query.Me
		}
		return cluster.LoadJobs(ctx, s, query, now)
	})
}

func recordedGPUMeans(ctx context.Context, jobs int) map[string]float64 {
	// Newer runs that the view leaves out, such as those outside any job, come first in the listing.
	const others = 200
	store := runs.Open(0, nil)
	store.Scheduler = nil
	listing, _ := store.List(ctx, runs.Filter{Limit: jobs + others}) // without files the column is empty
	means := map[string]float64{}
	for _, row := range listing.Rows {
		if row.GPUUtilizationMean != nil {
			means[row.RunID] = *row.GPUUtilizationMean
		}
	}
	return means
}
