package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/version"
	"github.com/jobgpumonitor/jgm/schema"
)

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version of jgm and of its file format",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				return printJSON(cmd.OutOrStdout(), map[string]string{"version": version.Version, "format": schema.FormatVersion})
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "jgm %s (format %s, %s/%s)\n", version.Version, schema.FormatVersion, runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
