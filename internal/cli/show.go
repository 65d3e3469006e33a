package cli

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/internal/view/run"
)

func showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show [JOB]",
		Short: "Tell how a job is doing, or why it ended",
		Long: `Tell how a job is doing, or why it ended: the verdict with its evidence, alerts,
progress, what it used against what it asked for, and what to ask for next time.

JOB is a job id, an array's id, a job's name, a run id (cluster/job/restart) or
a folder of a run's files. Without it, the newest job is shown. An array is one
digest, and a requeued job one story. What the files lack is asked of the
scheduler, so this also works for jobs that did not run under 'jgm run'.`,
		Example: `  jgm show
  jgm show 4242 -a
  jgm show 4242 --json | jq -r .verdict.cause`,
	}
	dirs := addDirFlag(cmd)
	job := addJobFlag(cmd, dirs)
	detail := cmd.Flags().BoolP("all", "a", false, "also show each node, GPU, stage, command or task, and whole tracebacks")
	flags := addViewFlags(cmd, 2*time.Second)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := job(args)
		if err != nil {
			return err
		}
		store, err := dirs.open(cmd, run.Points, flags.watch != 0)
		if err != nil {
			return err
		}
		return showView(cmd, flags,
			func(ctx context.Context) (run.Shown, error) { return loadShown(ctx, store, name) },
			func(w io.Writer, s view.Screen, shown run.Shown) error { return shown.Write(w, s, time.Now(), *detail) })
	}
	return cmd
}

func loadShown(ctx context.Context, store *runs.Store, name string) (run.Shown, error) {
	found, err := store.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	return run.Show(found), nil
}
