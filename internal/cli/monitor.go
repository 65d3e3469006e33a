package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/monitor"
	"github.com/jobgpumonitor/jgm/internal/report"
	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/view"
	monitorview "github.com/jobgpumonitor/jgm/internal/view/monitor"
	"github.com/jobgpumonitor/jgm/internal/view/run"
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
	flags.Var(&f.Via, "via", "srun, oarsh or ssh; auto is the scheduler's own for your jobs, else ssh")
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
	// A full screen shows the problems that last. All are printed once it is gone.
	var held strings.Builder
	messages := cmd.ErrOrStderr()
	if fullScreen {
		messages = &held
	}
	f.Notify = func(problem string) {
		fmt.Fprintf(messages, "jgm: %s (%s)\n", view.Safe(problem), time.Now().Format(time.TimeOnly))
	}
	m, err := monitor.New(cmd.Context(), scheduler, f.Options)
	if err != nil {
		return err
	}
	// Better to hear of it now than after hours of sampling.
	if err := makeWritable(f.report.Dir); err != nil {
		return fmt.Errorf("cannot write the report in %s: %w; give another --output-dir", f.report.Dir, err)
	}
	if file := f.report.CSVFile; file != "" && unix.Access(file, unix.W_OK) != nil {
		if err := makeWritable(filepath.Dir(file)); err != nil {
			return fmt.Errorf("cannot write %s: %w; give another --csv-file", file, err)
		}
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
	stop()
	if err := <-ran; err != nil {
		return err
	}
	cmd.PrintErr(held.String())
	// A terminal that has hung up does not cost the report.
	return errors.Join(f.writeReport(cmd, m.Runs()), err)
}

func makeWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return unix.Access(dir, unix.W_OK)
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
		status := m.Status()
		if f.json {
			_ = json.NewEncoder(cmd.OutOrStdout()).Encode(status) // a full disk here is no reason to stop sampling
		} else if pause > f.Interval || !slices.ContainsFunc(status.Rows, monitor.Row.Connecting) {
			frame := monitorview.Frame(view.Detect(cmd.OutOrStdout()), status)
			fmt.Fprint(cmd.OutOrStdout(), strings.Join(slices.Concat(frame.Header, frame.Lines), "\n"), "\n\n")
			pause = max(pause, time.Minute)
		}
	}
}

func (f *monitorFlags) writeReport(cmd *cobra.Command, sampled []schema.RunID) error {
	if len(sampled) == 0 {
		_ = os.Remove(f.report.Dir) // only if it is still empty
		return errors.New("no job was sampled, so there is no report")
	}
	// An array is looked up once, not task by task.
	var names []string
	wanted := map[schema.RunID]bool{}
	for _, id := range sampled {
		name, _, _ := strings.Cut(id.Job, "_")
		names, wanted[id] = append(names, name), true
	}
	found, err := runsToReport(cmd.Context(), reportStore(cmd), slices.Compact(names))
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(r runs.Run) bool { return !wanted[r.ID()] })
	if out := cmd.OutOrStdout(); !f.json {
		var rows []runs.Row
		for _, r := range found {
			rows = append(rows, runs.RowOf(r.Summary))
		}
		fmt.Fprint(out, strings.Join(run.Table(rows, time.Now(), false).Lines(view.Detect(out)), "\n"), "\n\n")
		return f.report.writeRuns(cmd, found, false)
	}
	f.report.Now = time.Now()
	paths, err := report.Write(found, f.report.Options)
	if err != nil {
		return err
	}
	return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string][]string{"files": paths}) // on one line, like all before it
}
