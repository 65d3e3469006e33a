package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/internal/view/run"
	"github.com/jobgpumonitor/jgm/schema"
)

func logsCommand() *cobra.Command {
	var opts runs.LogOptions
	var rank int64
	var asJSON, times bool
	cmd := &cobra.Command{
		Use:   "logs [JOB]",
		Short: "Print or follow a job's output",
		Long: `Print a job's output: the lines of all its wrapped commands, merged by time and
with secrets masked. For a job that did not run under 'jgm run', print the
scheduler's output file. With -f, wait while the job is queued, and follow it to
its end. JOB is as for 'jgm show'; without it, the newest job.

Ranks are told apart when each has its own wrapper (srun jgm run -- ...), and by
PyTorch's "[rank1]:" prefix; other lines count as rank 0's. When the job sent
stdout and stderr to one file, all its lines are stdout.`,
		Example: `  jgm logs -f 4242
  jgm logs 4242 --rank 3 --stream stderr -n 50`,
	}
	dirs := addDirFlag(cmd)
	job := addJobFlag(cmd, dirs)
	f := cmd.Flags()
	f.BoolVarP(&opts.Follow, "follow", "f", false, "go on until the job has ended")
	f.Int64Var(&rank, "rank", 0, "only the lines of this `rank`")
	f.StringVar(&opts.Stream, "stream", "", "only this `stream`: stdout or stderr")
	f.IntVarP(&opts.Tail, "lines", "n", 0, "begin with only the last so `many` lines")
	f.BoolVarP(&times, "timestamps", "t", false, "put its time before each line")
	f.BoolVar(&asJSON, "json", false, "print a JSON object for each line")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := job(args)
		if err != nil {
			return err
		}
		if opts.Stream != "" {
			streams, err := oneOf("stream", []string{opts.Stream}, []string{schema.StreamStdout, schema.StreamStderr})
			if err != nil {
				return err
			}
			opts.Stream = streams[0]
		}
		if rank < 0 || opts.Tail < 0 {
			return errors.New("--rank and --lines must not be negative")
		}
		if f.Changed("rank") {
			opts.Rank = &rank
		}
		if !f.Changed("lines") {
			opts.Tail = -1
		}
		store, err := dirs.open(cmd, 0, false)
		if err != nil {
			return err
		}
		opts.Note = func(text string) { cmd.PrintErrln("jgm:", view.Safe(text)) }
		ctx := cmd.Context()
		if opts.Follow {
			following, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
			defer stop()
			ctx = following
		}
		console := run.NewConsole(cmd.OutOrStdout())
		console.JSON, console.Times = asJSON, times
		return errors.Join(store.Logs(ctx, name, opts, console), console.Close())
	}
	return cmd
}
