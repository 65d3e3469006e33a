package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/view"
)

func storyCommands() []*cobra.Command {
	return []*cobra.Command{showCommand(), lsCommand(), logsCommand(), topCommand()}
}

// dirFlag is --dir, which replaces JGM_DIR for the commands that read runs.
type dirFlag []string

func addDirFlag(cmd *cobra.Command) *dirFlag {
	var dirs dirFlag
	cmd.Flags().StringArrayVar((*[]string)(&dirs), "dir", nil, "read this `directory` instead of $JGM_DIR; may be repeated")
	_ = cmd.MarkFlagDirname("dir")
	return &dirs
}

// open returns the store, with timelines of that many points. Its warnings go
// to stderr, unless quiet says that they would land on a full-screen view.
func (d dirFlag) open(cmd *cobra.Command, points int, quiet bool) (*runs.Store, error) {
	for _, dir := range d {
		info, err := os.Stat(dir)
		if err == nil && !info.IsDir() {
			err = fmt.Errorf("%s is not a directory", dir)
		}
		if err != nil {
			return nil, fmt.Errorf("--dir: %w", err)
		}
	}
	store := runs.Open(points, func(err error) { cmd.PrintErrln("jgm:", view.Safe(err.Error())) }, d...)
	if quiet && view.IsTerminal(cmd.OutOrStdout()) {
		store.Warn = nil
	}
	return store, nil
}

// addJobFlag lets a command take its job as an argument or with -j, as Slurm's commands do.
func addJobFlag(cmd *cobra.Command, dirs *dirFlag) func(args []string) (string, error) {
	job := cmd.Flags().StringP("job", "j", "", "the `job`, as an alternative to the argument")
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var jobs []cobra.Completion
		if len(args) == 0 {
			store := runs.Open(0, nil, *dirs...)
			store.Scheduler = nil
			listing, _ := store.List(cmd.Context(), runs.Filter{Limit: lsRows})
			for _, row := range listing.Rows {
				jobs = append(jobs, cobra.CompletionWithDesc(view.Safe(row.JobID), view.Safe(row.Name)))
			}
		}
		return jobs, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
	return func(args []string) (string, error) {
		switch {
		case len(args) == 0:
			return *job, nil
		case *job != "":
			return "", errors.New("name the job once: as the argument or with -j")
		}
		return args[0], nil
	}
}
