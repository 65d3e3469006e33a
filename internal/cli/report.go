package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/report"
	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// recentRuns is how many runs a report holds when none is named.
const recentRuns = 10

func reportCommand() *cobra.Command {
	var dirs []string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "report [JOB...]",
		Short: "Write a web page, plots and CSV files about jobs",
		Long: `Write a report about the jobs that are named, or else about the ten newest runs.
A JOB is an id, an array's id, a run, a job's name or a run's folder.

  report.html               verdicts, advice, and timelines of GPUs, memory and values,
                            marked with stages and alerts; it needs no other file
  report.txt                the same as text
  gpu_monitoring_plots.png  the first eight runs compared
  job_<ID>_monitoring.png   one job's timelines
  job_summary.csv           a row for each job and GPU, with gpujob-viewer's columns
  samples.csv               every sample of GPUs and nodes, in percent and MiB
  values.csv                every value that the program logged

In the CSV files memory_utilization is the share of time in which GPU memory was
busy, and what was not measured is empty.`,
		Example: `  jgm report
  jgm report 4242 4243 --output-dir results --csv-file results/raw.csv`,
	}
	flags := addReportFlags(cmd)
	cmd.Flags().StringArrayVar(&dirs, "dir", nil, "read this `directory` in place of JGM_DIR; may be repeated")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the paths of the files as JSON")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		found, err := runsToReport(cmd.Context(), reportStore(cmd, dirs...), names)
		if err != nil {
			return err
		}
		return flags.writeRuns(cmd, found, asJSON)
	}
	return cmd
}

func reportStore(cmd *cobra.Command, dirs ...string) *runs.Store {
	return runs.Open(report.Points, func(err error) { cmd.PrintErrln("jgm:", view.Safe(err.Error())) }, dirs...)
}

func runsToReport(ctx context.Context, store *runs.Store, names []string) ([]runs.Run, error) {
	if len(names) == 0 {
		if recent, err := store.Recent(ctx, runs.Filter{Limit: recentRuns}); len(recent) > 0 || err != nil {
			return recent, err
		}
		return store.Find(ctx, "") // which says where it looked
	}
	var all []runs.Run
	seen := map[string]bool{}
	for _, name := range names {
		found, err := store.Find(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, r := range found {
			if !seen[r.RunID] {
				all, seen[r.RunID] = append(all, r), true
			}
		}
	}
	return all, nil
}

// reportFlags say where a command's report goes.
type reportFlags struct{ report.Options }

func addReportFlags(cmd *cobra.Command) *reportFlags {
	f := &reportFlags{}
	cmd.Flags().StringVarP(&f.Dir, "output-dir", "o", report.DefaultDir, "write the report into this `directory`")
	cmd.Flags().StringVarP(&f.CSVFile, "csv-file", "c", "", "write the raw samples to this `file` (default samples.csv in the report)")
	return f
}

func (f *reportFlags) writeRuns(cmd *cobra.Command, found []runs.Run, asJSON bool) error {
	f.Now = time.Now()
	paths, err := report.Write(found, f.Options)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), map[string][]string{"files": paths})
	}
	const enough = 16
	if len(paths) > enough && view.IsTerminal(cmd.OutOrStdout()) {
		paths = append(paths[:enough-1], fmt.Sprintf("and %d more", len(paths)-enough+1))
	}
	for _, path := range paths {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), path); err != nil {
			return err
		}
	}
	return nil
}
