package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/monitor"
	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/view"
	monitorview "github.com/jobgpumonitor/jgm/internal/view/monitor"
	"github.com/jobgpumonitor/jgm/schema"
)

type monitorFlags struct {
	monitor.Options
	interval, duration seconds
	json               bool
	report             *reportFlags
}

func monitorCommand() *cobra.Command {
	f := &monitorFlags{Options: monitor.Options{Via: monitor.Auto}, interval: seconds(5 * time.Second)}
	cmd := &cobra.Command{
		Use:   "monitor [--job ID...]",
		Short: "Sample running jobs that nobody wrapped, with a live table and a report",
		Long: `Sample the GPUs, CPUs and memory of your running jobs on all their nodes, and take up
those that start later. The samples go into the jobs' runs as they come, for 'jgm show'
and the rest. At the end, or on Ctrl-C, it writes the report.

It ends when the jobs that it has seen are over and none waits. With --duration it ends
after that time, or sooner only if the jobs named by --job are over.`,
		Example: `  jgm monitor
  jgm monitor --job 4242 4243 --interval 2
  sbatch --time=4:05:00 --wrap 'exec jgm monitor --duration 4h'`,
		RunE: func(cmd *cobra.Command, more []string) error {
			f.Jobs = append(f.Jobs, more...)
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.User, "user", "u", "", "whose jobs to sample, by `NAME` (default: yours); also --username")
	flags.StringSliceVarP(&f.Jobs, "job", "j", nil, "only the jobs, arrays or tasks with these `ID`s")
	flags.StringVarP(&f.Partition, "partition", "p", "", "only the jobs in the partition of this `NAME`")
	flags.VarP(&f.interval, "interval", "i", "time between samples")
	flags.VarP(&f.duration, "duration", "d", "stop after this time, such as 600 or 2h")
	flags.Var(&f.Via, "via", "how to reach the nodes; auto is srun for your own jobs on Slurm 22.05 and later, else ssh")
	flags.BoolVar(&f.json, "json", false, "print a line of JSON at each interval in place of the table")
	f.report = addReportFlags(cmd)
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "username" {
			return "user"
		}
		return pflag.NormalizedName(name)
	})
	return cmd
}

func (f *monitorFlags) run(cmd *cobra.Command) error {
	scheduler, err := localScheduler()
	if err != nil {
		return err
	}
	f.Me, f.Own, f.Root = host.UserName(os.Getuid()), detect.FromEnv(os.Getenv).NativeID, spool.Root()
	f.Interval, f.Duration = time.Duration(f.interval), time.Duration(f.duration)
	if f.User == "" && len(f.Jobs) == 0 {
		f.User = f.Me
	}
	fullScreen := !f.json && view.IsTerminal(cmd.OutOrStdout())
	f.Notify = func(problem string) {
		if !fullScreen {
			cmd.PrintErrln("jgm:", view.Safe(problem))
		}
	}
	m, err := monitor.New(cmd.Context(), scheduler, f.Options)
	if err != nil {
		return err
	}
	// Better to hear of it now than after hours of sampling.
	if err := os.MkdirAll(f.report.Dir, 0o777); err != nil {
		return fmt.Errorf("cannot write the report: %w; give another --output-dir", err)
	}

	// The handler stays until the report is written: Slurm repeats its SIGTERM.
	signalled, restore := signal.NotifyContext(cmd.Context(), stopSignals()...)
	defer restore()
	ctx, stop := context.WithCancel(signalled)
	ran := make(chan error, 1)
	go func() {
		defer stop()
		ran <- m.Run(ctx)
	}()
	if fullScreen {
		err = view.Watch(ctx, cmd.OutOrStdout(), view.Page{Title: "jgm monitor", Interval: min(f.Interval, time.Second), Load: func(context.Context) (view.Draw, error) {
			status := m.Status()
			return func(s view.Screen) view.Frame { return monitorview.Frame(s, status) }, nil
		}})
	} else {
		f.print(ctx, cmd, m)
	}
	last := m.Status()
	stop()
	if err := errors.Join(err, <-ran); err != nil {
		return err
	}
	if !f.json && len(last.Rows) > 0 {
		printMonitorTable(cmd, last)
	}
	return f.writeReport(cmd, m.Runs())
}

// stopSignals leaves SIGHUP alone under nohup.
func stopSignals() []os.Signal {
	return slices.DeleteFunc([]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}, func(s os.Signal) bool {
		return s == syscall.SIGHUP && signal.Ignored(s)
	})
}

// print is the live view for a pipe or a batch job's log, which gets a table a minute.
func (f *monitorFlags) print(ctx context.Context, cmd *cobra.Command, m *monitor.Monitor) {
	for pause := f.Interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if f.json {
			_ = json.NewEncoder(cmd.OutOrStdout()).Encode(m.Status()) // sampling matters more than a reader
		} else {
			printMonitorTable(cmd, m.Status())
			pause = max(pause, time.Minute)
		}
	}
}

func printMonitorTable(cmd *cobra.Command, status monitor.Status) {
	frame := monitorview.Frame(view.Detect(cmd.OutOrStdout()), status)
	fmt.Fprint(cmd.OutOrStdout(), strings.Join(slices.Concat(frame.Header, frame.Lines), "\n"), "\n\n")
}

func (f *monitorFlags) writeReport(cmd *cobra.Command, sampled []schema.RunID) error {
	if len(sampled) == 0 {
		_ = os.Remove(f.report.Dir) // only if it is still empty
		return errors.New("no job was sampled, so there is no report")
	}
	// An array is looked up once, not task by task.
	var names []string
	wanted := map[schema.RunID]bool{}
	for _, run := range sampled {
		name, _, _ := strings.Cut(run.Job, "_")
		names, wanted[run] = append(names, name), true
	}
	found, err := runsToReport(cmd.Context(), reportStore(cmd), slices.Compact(names))
	if err != nil {
		return err
	}
	return f.report.writeRuns(cmd, slices.DeleteFunc(found, func(r runs.Run) bool { return !wanted[r.ID()] }), f.json)
}
