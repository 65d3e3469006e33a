package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/view"
)

func watchCommand() *cobra.Command {
	interval := seconds(2 * time.Second)
	cmd := &cobra.Command{
		Use:   "watch [-n SECONDS] -- COMMAND [ARG...]",
		Short: "Show any command full screen, in colour, refreshed",
		Long: `Run a command again and again and show its output full screen, with its colours.
The place you scroll to stays across refreshes.

  Up, Down, j, k, wheel   scroll           Left, Right   scroll sideways
  PgUp, PgDn, Space       a screen         Home, End     top, bottom
  r                       refresh now      q             quit

A command given as one word is run by the shell, so it may hold pipes; otherwise
the arguments arrive exactly as written. Up to 16 MiB of output is shown.`,
		Example: `  jgm watch -n 10 -- squeue --me
  jgm watch -- 'nvidia-smi | tail -n 20'`,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return errors.New("no command to watch; try 'jgm watch -- squeue --me'")
			}
			title := "every " + interval.String() + "s: " + strings.Join(argv, " ")
			if len(argv) == 1 {
				argv = []string{"/bin/sh", "-c", argv[0]}
			}
			out := cmd.OutOrStdout()
			return view.Watch(cmd.Context(), out, view.CommandPage(out, title, argv, time.Duration(interval)))
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().VarP(&interval, "interval", "n", "pause between runs")
	return cmd
}
