package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/monitor"
	"github.com/jobgpumonitor/jgm/internal/pool"
	"github.com/jobgpumonitor/jgm/internal/remote"
)

func serveCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:    "serve SERVICE",
		Short:  "Answer jgm pool or jgm monitor on standard input and output",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			in, out := cmd.InOrStdin(), cmd.OutOrStdout()
			serve, known := map[string]func() error{
				pool.NodeService: func() error { return pool.ServeNode(cmd.Context(), remote.NewPeer(in, out)) },
				pool.JobService:  func() error { return pool.Supervise(in, out) },
				monitor.Service: func() error {
					monitor.Serve(cmd.Context(), remote.NewPeer(in, out))
					return nil
				},
			}[args[0]]
			if !known {
				return fmt.Errorf("this jgm has no service %q", args[0])
			}
			if check {
				return nil
			}
			return serve()
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "only say, by the exit status, whether the service is known")
	return cmd
}
