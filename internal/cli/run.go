package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/wrapper"
	"github.com/jobgpumonitor/jgm/wrapper/child"
	"github.com/jobgpumonitor/jgm/wrapper/console"
)

func runCommand() *cobra.Command {
	var opts wrapper.Options
	var forward string
	var summary bool
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command, and record how it goes",
		Long: `Run a command, and record its output, its use of GPUs, CPUs and memory, what
its Pythons report, and how it ends. The command runs as it would without jgm,
with the same input, output, signals and exit status. When jgm cannot record, it
says so once and the command runs on.

Records go to $JGM_DIR, else ~/.jobgpumonitor. 'jgm show' reads them, and
'jgm doctor' tells what can be measured here.`,
		Example: `  jgm run -- python train.py --epochs 10
  srun jgm run --name resnet -- python train.py
  exec jgm run -- bash -c "python prep.py && torchrun train.py"`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return errors.New("run needs a command, as in: jgm run -- python train.py")
			}
			if opts.Forward, err = child.ParseForwarding(forward); err != nil {
				return fmt.Errorf("--forward-signals: %w", err)
			}
			if summary || !cmd.Flags().Changed("summary") && view.IsTerminal(os.Stderr) {
				opts.Summary = closingSummary
			}
			opts.Args = args
			wrapper.Run(opts)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command's name is the command's
	flags.StringVar(&opts.Name, "name", "", "the run's `NAME` (default: the job's, or the script's)")
	flags.StringVar(&forward, "forward-signals", string(child.Auto), "`WHEN` to pass a signal on: auto (if the command has not got it too), always or never")
	flags.BoolVar(&summary, "summary", false, "close with three lines on stderr (default: when that is a terminal)")
	flags.BoolVar(&opts.NoConsole, "no-console", false, "give the command stdout and stderr themselves, and record no output")
	flags.BoolVar(&opts.NoAuto, "no-auto", false, "leave alone Pythons that do not import jobgpumonitor")
	flags.BoolVar(&opts.KeepBuffering, "keep-buffering", false, "let Python buffer its stdout, as it does on a pipe")
	flags.BoolVar(&opts.NoPush, "no-push", false, "do not ship the records to the endpoint that 'jgm setup' saved")
	return cmd
}

// besideCommand is what jobgpumonitor.watch() starts.
func besideCommand() *cobra.Command {
	var pid int
	var name string
	cmd := &cobra.Command{
		Use:    "beside --pid PID",
		Short:  "Record a process that runs already",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return wrapper.Beside(pid, name) },
	}
	cmd.Flags().IntVar(&pid, "pid", os.Getppid(), "the process")
	cmd.Flags().StringVar(&name, "name", "", "the run's name")
	return cmd
}

func relayCommand() *cobra.Command {
	return &cobra.Command{
		Use:    console.RelayCommand,
		Short:  "Pass on the output of what a wrapped command left running",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return console.Relay() },
	}
}
