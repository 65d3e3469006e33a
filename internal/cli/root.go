// Package cli holds jgm's commands: flags in, one call, text out.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/version"
)

// Root returns the jgm command with all its subcommands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "jgm",
		Short: "Make a job report on itself, and ask how it is doing",
		Long: `jgm makes any job on Slurm, OAR, PBS, LSF or a bare machine report on itself,
as OTLP-JSON files. It needs no root and no network.

  jgm run -- python train.py     in the job script
  jgm show                       at any time, on the login node`,
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Record a job:", slices.Concat(recordCommands(), programCommands())},
		{"Ask about a job:", slices.Concat(storyCommands(), reportCommands())},
		{"Watch from outside:", outsideCommands()},
		{"See the cluster:", clusterCommands()},
		{"Ship and notify:", agentCommands()},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(versionCommand())
	return root
}

// Main runs the command line and returns the exit status.
func Main() int {
	err := Root().Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "jgm:", err)
		return 1
	}
	return 0
}

// exitStatus ends jgm with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func printJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}
