package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/internal/view/run"
)

func topCommand() *cobra.Command {
	const rows = 200
	interval := seconds(2 * time.Second)
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch your jobs live, full screen",
		Long: `Watch your jobs live, full screen: those that run, those that wait, and the
newest that have ended. GPU and MEMORY are what a running job uses now.

Pick a job with the arrow keys. Enter opens its story; q goes back, or quits.
The scheduler is asked at most every 10 seconds. When the output is not a
terminal, one picture is printed.`,
		Example: `  jgm top
  jgm top --json | jq '.[] | select(.alerts)'`,
		Args: cobra.NoArgs,
	}
	dirs := addDirFlag(cmd)
	cmd.Flags().VarP(&interval, "interval", "n", "refresh every so many seconds")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the rows once, as JSON")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		store, err := dirs.open(cmd, run.Points, !asJSON)
		if err != nil {
			return err
		}
		list := func(ctx context.Context) (runs.Listing, error) {
			return store.List(ctx, runs.Filter{Limit: rows, Queued: len(*dirs) == 0})
		}
		if out := cmd.OutOrStdout(); asJSON || !view.IsTerminal(out) {
			l, err := list(cmd.Context())
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(out, l)
			}
			return run.Table(l.Rows, time.Now(), true).Write(out, view.Screen{})
		}
		return view.Watch(cmd.Context(), cmd.OutOrStdout(), view.Page{
			Title:    "jgm top",
			Interval: time.Duration(interval),
			Load: func(ctx context.Context) (view.Draw, error) {
				l, err := list(ctx)
				if err != nil {
					return nil, err
				}
				return func(s view.Screen) view.Frame { return run.Top(l.Rows, s, time.Now()) }, store.Trouble()
			},
			Open: func(id string) view.Page { return storyPage(store, id, time.Duration(interval)) },
		})
	}
	return cmd
}

func storyPage(store *runs.Store, id string, interval time.Duration) view.Page {
	return view.Page{
		Title:    "jgm show " + id,
		Interval: interval,
		Load: func(ctx context.Context) (view.Draw, error) {
			shown, err := loadShown(ctx, store, id)
			if err != nil {
				return nil, err
			}
			return func(s view.Screen) view.Frame {
				var text strings.Builder
				_ = shown.Write(&text, s, time.Now(), true) // a Builder takes all
				return view.TextFrame(text.String())
			}, store.Trouble()
		},
	}
}
