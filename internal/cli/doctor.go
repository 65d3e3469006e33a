package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/doctor"
	"github.com/jobgpumonitor/jgm/internal/view"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Tell what jgm detects here, and how to fix what it does not",
		Long: `Tell what jgm detects here, and how to fix what it does not. Run it inside a job
to see what that job would record. The exit status is 1 if there is a problem;
a note is none.`,
		Example: "  jgm doctor\n  srun --gres=gpu:1 jgm doctor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			report := doctor.Examine(cmd.Context())
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), report)
			} else {
				err = printChecks(cmd.OutOrStdout(), report.Checks)
			}
			if err == nil && !report.OK {
				return exitStatus(1)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printChecks(w io.Writer, checks []doctor.Check) error {
	const margin = 19
	screen, indent := view.Detect(w), strings.Repeat(" ", margin)
	styles := map[doctor.Status]view.Style{doctor.OK: view.Green, doctor.Note: view.Yellow, doctor.Problem: view.Red}
	wrap := func(text string) string { return strings.Join(screen.Wrap(view.Safe(text), margin), "\n"+indent) }
	var b strings.Builder
	for _, c := range checks {
		fmt.Fprintf(&b, "%s %-10s %s\n", screen.Paint(styles[c.Status], view.Pad(string(c.Status), 7)), c.Name, wrap(c.Detail))
		if c.Fix != "" {
			b.WriteString(indent + wrap("fix: "+c.Fix) + "\n")
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}
