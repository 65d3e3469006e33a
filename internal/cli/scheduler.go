package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/agent"
	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/internal/watch"
)

func schedulerCommand() *cobra.Command {
	var (
		o        agent.WatchOptions
		once     bool
		interval = seconds(watch.DefaultInterval)
	)
	cmd := &cobra.Command{
		Use:   "scheduler",
		Short: "Write what the scheduler knows of your jobs into their run directories",
		Long: `Poll the scheduler and write its records into the run directories, for wrapped
and unwrapped jobs alike: each change of state, alerts, the verdict, the spans
that complete the trace, and the output of your own unwrapped jobs.

Jobs that began and ended since the last poll come from accounting. The agent
does all this in the background.`,
		Example: `  jgm scheduler --once
  jgm scheduler --all-users --interval 60`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if _, err := localScheduler(); err != nil {
				return err
			}
			if o.Saved, err = config.Load(); err != nil {
				return err
			}
			log := agent.Log{Out: cmd.ErrOrStderr()}
			o.Root, o.Interval, o.Warn = spool.Root(), time.Duration(interval), log.Warn
			w, err := agent.NewWatch(o)
			if err != nil {
				return err
			}
			agent.Thrift()
			ctx, stop := untilStopped(cmd)
			defer stop()
			if !once {
				log.Say(fmt.Sprintf("polling %s every %ss, into %s", w.Scheduler(), &interval, o.Root))
				return w.Run(ctx)
			}
			ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Minute, errors.New("gave up after five minutes"))
			defer cancel()
			err = w.Once(ctx)
			if held, ok := errors.AsType[*state.HeldError](err); ok {
				fmt.Fprintf(cmd.ErrOrStderr(), "Process %d on %s polls the scheduler for these jobs already.\n", held.PID, held.Host)
				return nil
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&once, "once", false, "poll once and exit")
	flags.StringVarP(&o.User, "user", "u", "", "whose jobs (default yours)")
	flags.BoolVar(&o.AllUsers, "all-users", false, "every job that the scheduler shows you")
	flags.Var(&interval, "interval", "time between polls")
	cmd.MarkFlagsMutuallyExclusive("user", "all-users")
	return cmd
}
