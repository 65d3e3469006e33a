package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/pool"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/view"
	poolview "github.com/jobgpumonitor/jgm/internal/view/pool"
)

type poolJobs struct {
	Jobs []*pool.Task `json:"jobs"`
}

func selectPoolJobs(ids []string) ([]pool.Selection, error) {
	all, err := pool.Submissions(spool.Root(), false)
	if err != nil {
		return nil, err
	}
	return pool.Select(all, ids)
}

func poolTasks(selected []pool.Selection) []*pool.Task {
	tasks := []*pool.Task{}
	for _, sel := range selected {
		tasks = append(tasks, sel.Tasks...)
	}
	return tasks
}

func poolLsCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "ls [JOB|SUBMISSION...]",
		Short: "List the jobs of the pool",
		Long: `List your pool jobs that wait, run, or ended in the last day, as their nodes
report them now. A job's id is that of its submission, an underscore and its number.`,
		Example: `  jgm pool ls
  jgm pool ls pool-k3x9qa2 --watch`,
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "also list jobs that ended over a day ago")
	flags := addViewFlags(cmd, 5*time.Second)
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		p := pool.New()
		defer p.Close()
		load := func(ctx context.Context) (poolJobs, error) {
			selected, err := selectPoolJobs(ids)
			if err == nil {
				err = p.Refresh(ctx, selected)
			}
			return poolJobs{slices.DeleteFunc(poolTasks(selected), func(t *pool.Task) bool {
				return !all && len(ids) == 0 && t.State.Ended() && time.Since(t.End) > 24*time.Hour
			})}, err
		}
		return showView(cmd, flags, load, func(w io.Writer, s view.Screen, data poolJobs) error {
			return poolview.Jobs(w, s, data.Jobs, time.Now())
		})
	}
	return cmd
}

func poolCancelCommand() *cobra.Command {
	var all, asJSON bool
	grace := seconds(pool.DefaultGrace)
	cmd := &cobra.Command{
		Use:   "cancel JOB|SUBMISSION...",
		Short: "Stop jobs of the pool, running or waiting",
		Long: `Stop pool jobs. One that waits will never start. One that runs gets SIGTERM, and
what is left of it after the grace time gets SIGKILL. It returns when they have ended.`,
		Example: `  jgm pool cancel pool-k3x9qa2_3
  jgm pool cancel pool-k3x9qa2
  jgm pool cancel --all`,
		RunE: func(cmd *cobra.Command, ids []string) error {
			if all == (len(ids) > 0) {
				return errors.New("name jobs or submissions as 'jgm pool ls' shows them, or else give --all")
			}
			selected, err := selectPoolJobs(ids)
			if err != nil {
				return err
			}
			tasks := slices.DeleteFunc(poolTasks(selected), func(t *pool.Task) bool { return all && t.State.Ended() })
			p := pool.New()
			defer p.Close()
			if err := p.Cancel(cmd.Context(), selected, time.Duration(grace)); err != nil {
				return err
			}
			// Some had ended by themselves, unknown to us.
			tasks = slices.DeleteFunc(tasks, func(t *pool.Task) bool { return all && t.State.Ended() && t.State != pool.Cancelled })
			if out := cmd.OutOrStdout(); asJSON {
				err = printJSON(out, poolJobs{tasks})
			} else {
				err = poolview.Jobs(out, view.Detect(out), tasks, time.Now())
			}
			if left := slices.DeleteFunc(tasks, func(t *pool.Task) bool { return t.State.Ended() }); len(left) > 0 {
				return fmt.Errorf("could not stop %d of the jobs, the first on %s; try again", len(left), left[0].Node)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "stop all your pool jobs")
	cmd.Flags().Var(&grace, "grace", "time between SIGTERM and SIGKILL")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
