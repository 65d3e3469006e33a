package cli

import "github.com/spf13/cobra"

func outsideCommands() []*cobra.Command { return nil }
