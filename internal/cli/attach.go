package cli

import (
	"errors"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/jobgpumonitor/jgm/internal/monitor"
)

func attachCommand() *cobra.Command {
	a := monitor.Attachment{Via: monitor.Auto}
	cmd := &cobra.Command{
		Use:   "attach JOB [-- CMD...]",
		Short: "Open a shell, or run a command, inside a running job",
		Long: `Open a shell, or run a command, in the working directory of a running job. On Slurm
it is a step of the job: it sees the job's GPUs, and its memory counts against the
job's limit. The exit status is the command's.`,
		Example: `  jgm attach 4242
  jgm attach 4242_7 --node n2 -- nvidia-smi`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); len(args) == 0 || dash == 0 || dash > 1 {
				return errors.New("name one job, and put a command after --; see 'jgm attach --help'")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			scheduler, err := localScheduler()
			if err != nil {
				return err
			}
			a.Job, a.Command = args[0], args[1:]
			// A terminal would turn newlines into CRLF and mix in stderr.
			a.TTY = term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
			process, err := monitor.Attach(cmd.Context(), scheduler, a)
			if err != nil {
				return err
			}
			if process.Err != nil {
				return process.Err
			}
			// Signals, the terminal and the exit status are then srun's or ssh's own.
			return syscall.Exec(process.Path, process.Args, process.Environ())
		},
	}
	cmd.Flags().StringVar(&a.Node, "node", "", "the `NODE` to go to (default: the job's first)")
	cmd.Flags().Var(&a.Via, "via", "srun, oarsh or ssh; auto is srun on Slurm 22.05 and later, oarsh on OAR, else ssh")
	return cmd
}
