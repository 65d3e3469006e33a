package cli

import "github.com/spf13/cobra"

func outsideCommands() []*cobra.Command {
	return []*cobra.Command{monitorCommand(), attachCommand(), poolCommand(), serveCommand()}
}
