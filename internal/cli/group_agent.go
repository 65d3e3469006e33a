package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func agentCommands() []*cobra.Command {
	return []*cobra.Command{setupCommand(), agentCommand(), forwardCommand(), schedulerCommand(), gcCommand()}
}

// untilStopped returns a context that Ctrl-C or SIGTERM ends.
func untilStopped(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
}
