package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/internal/view/run"
	"github.com/jobgpumonitor/jgm/schema"
)

// lsRows is how many runs a table has unless told otherwise.
const lsRows = 40

func lsCommand() *cobra.Command {
	var filter runs.Filter
	var all bool
	var since sinceFlag
	var states, causes []string
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List runs, with their state, progress, GPU use and cause",
		Long: fmt.Sprintf(`List runs: those that are running first, and then the newest. The table has %d
at most, unless --all or --limit says otherwise; --json has them all.

GPU is the mean utilisation, MEMORY the peak, and "#2" a job's second attempt.
A job that waits has no run yet: --state pending asks the scheduler for those,
and 'jgm jobs' shows the scheduler's own list.`, lsRows),
		Example: `  jgm ls
  jgm ls --failed --since 2d
  jgm ls --name 'sweep-*' --cause gpu_oom --json`,
		Args: cobra.NoArgs,
	}
	dirs := addDirFlag(cmd)
	flags := addViewFlags(cmd, 5*time.Second)
	f := cmd.Flags()
	f.BoolVarP(&all, "all", "a", false, "list every run")
	f.IntVarP(&filter.Limit, "limit", "n", 0, "list at most this `many` runs")
	f.StringSliceVar(&states, "state", nil, "only runs in these `states`: pending, running, ended")
	f.StringSliceVar(&causes, "cause", nil, "only runs that ended by these `causes`, such as timeout,gpu_oom")
	f.BoolVar(&filter.Failed, "failed", false, "only runs that ended and did not complete")
	f.StringVar(&filter.Name, "name", "", "only runs whose name holds this `text`, or matches it with * and ?")
	f.StringVar(&filter.Cluster, "cluster", "", "only runs on this `cluster`")
	f.Var(&since, "since", "only runs that went on after this `time`: 45h, 2d or a date")
	cmd.MarkFlagsMutuallyExclusive("all", "limit")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if filter.States, err = oneOf("state", states, []string{schema.StatePending, schema.StateRunning, schema.StateEnded}); err != nil {
			return err
		}
		if filter.Causes, err = oneOf("cause", causes, story.Causes()); err != nil {
			return err
		}
		filter.Since = since.at(time.Now())
		filter.Queued = slices.Contains(filter.States, schema.StatePending) && len(*dirs) == 0
		switch chosen := f.Changed("limit"); {
		case filter.Limit < 0:
			return errors.New("--limit must not be negative")
		case !chosen && !all && !flags.json:
			filter.Limit = lsRows
		}
		store, err := dirs.open(cmd, 0, flags.watch != 0)
		if err != nil {
			return err
		}
		// Notes stay out of a pipe, and on a full screen.
		notes := func(w io.Writer) io.Writer {
			if flags.watch != 0 {
				return w
			}
			return cmd.ErrOrStderr()
		}
		return showView(cmd, flags,
			func(ctx context.Context) (runs.Listing, error) { return store.List(ctx, filter) },
			func(w io.Writer, s view.Screen, l runs.Listing) error {
				if len(l.Rows) == 0 {
					_, err := fmt.Fprintln(notes(w), noRuns(store, l))
					return err
				}
				err := run.Table(l.Rows, time.Now(), false).Write(w, s)
				if l.More && err == nil && !f.Changed("limit") {
					_, err = fmt.Fprintf(notes(w), "These are the newest %d; --all lists every run.\n", len(l.Rows))
				}
				return err
			})
	}
	return cmd
}

func noRuns(store *runs.Store, l runs.Listing) string {
	if l.Filtered > 0 {
		return fmt.Sprintf("None of the %d runs passes these filters.", l.Filtered)
	}
	return "No runs in " + view.Safe(store.Dirs[0]) + " yet. Start one with: jgm run -- COMMAND"
}

// oneOf checks a flag's words against the known ones, in any letter case.
func oneOf[T ~string](flag string, words []string, known []T) ([]T, error) {
	var chosen []T
	for _, word := range words {
		value := T(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(word)), "-", "_"))
		if !slices.Contains(known, value) {
			return nil, fmt.Errorf("--%s: %q is none of %s", flag, word, strings.ReplaceAll(strings.Trim(fmt.Sprint(known), "[]"), " ", ", "))
		}
		chosen = append(chosen, value)
	}
	return chosen, nil
}
