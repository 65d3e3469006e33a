package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/agent"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/retain"
	"github.com/jobgpumonitor/jgm/internal/view"
)

func gcCommand() *cobra.Command {
	var (
		o      agent.CollectOptions
		age    string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Remove old, finished runs",
		Long: `Remove the runs that have finished and were last written to long ago.

A run is kept while an endpoint that you saved, or shipped to, has yet to get
some of it. What a site's collector has read cannot be seen from here.`,
		Example: `  jgm gc --dry-run
  jgm gc --older-than 7d`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.OlderThan, err = parseAge(age); err != nil {
				return err
			}
			report, err := agent.Collect(cmd.Context(), spool.Root(), o)
			if report.Removed == nil {
				return err
			}
			if asJSON {
				return cmp.Or(printJSON(cmd.OutOrStdout(), report), err)
			}
			return cmp.Or(writeCollected(cmd.OutOrStdout(), report, age), err)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&age, "older-than", "30d", "the `AGE` of a run's last write, such as 12h, 7d or 2w")
	flags.BoolVarP(&o.DryRun, "dry-run", "n", false, "list what would be removed, and remove nothing")
	flags.BoolVar(&o.Unshipped, "unshipped", false, "also remove what has not been shipped")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func parseAge(text string) (time.Duration, error) {
	typed := strings.ToLower(strings.TrimSpace(text))
	for unit, days := range map[string]float64{"d": 1, "w": 7} {
		number, ok := strings.CutSuffix(typed, unit)
		if n, err := strconv.ParseFloat(number, 64); ok && err == nil && n >= 0 {
			return time.Duration(math.Min(n*days, 1e5) * float64(24*time.Hour)), nil
		}
	}
	if d, err := time.ParseDuration(typed); err == nil && d >= 0 {
		return d, nil
	}
	return 0, fmt.Errorf("--older-than: %q is not an age with a unit, such as 12h, 7d or 2w", text)
}

func writeCollected(w io.Writer, r retain.Report, age string) error {
	table := view.NewTable(view.Column{Title: "RUN"}, view.Column{Title: "SIZE", Right: true}, view.Column{Title: "WRITTEN"}, view.Column{Title: "ACTION"})
	verb, unshipped, bytes := "Removed", false, int64(0)
	for _, run := range r.Removed {
		if bytes += run.Bytes; r.DryRun {
			table.AddText(run.ID, view.Bytes(run.Bytes), view.Time(run.Written, time.Now()), "remove")
		}
	}
	for _, run := range r.Kept {
		table.AddText(run.ID, view.Bytes(run.Bytes), view.Time(run.Written, time.Now()), "keep: "+run.Reason)
		unshipped = unshipped || strings.Contains(run.Reason, "not shipped")
	}
	if table.Len() > 0 {
		if err := table.Write(w, view.Detect(w)); err != nil {
			return err
		}
	}
	if r.DryRun {
		verb = "Would remove"
	}
	_, err := fmt.Fprintf(w, "%s %d of %d runs, %s. Newer than %s: %d.\n", verb, len(r.Removed), len(r.Removed)+len(r.Kept)+r.Recent, view.Bytes(bytes), age, r.Recent)
	if unshipped {
		_, err = fmt.Fprintln(w, "Ship the rest with 'jgm forward --once', or give it up with --unshipped.\n"+
			"For an endpoint that you no longer use: jgm forward --forget --url URL")
	}
	return err
}
