package cli

import "github.com/spf13/cobra"

func programCommands() []*cobra.Command { return []*cobra.Command{emitCommand()} }
