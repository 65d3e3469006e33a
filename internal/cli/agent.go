package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/agent"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/internal/watch"
	"github.com/jobgpumonitor/jgm/schema"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Watch, ship and notify in the background, with no admin",
		Long: `The agent is 'jgm scheduler' and 'jgm forward' in one background process, and
sends the messages that 'jgm setup --notify' asks for. It needs no endpoint, and
takes up new settings by itself. Login nodes that share a home run one agent.`,
		Example: "  jgm agent install\n  jgm agent status",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(agentInstallCommand(), agentStatusCommand(), agentStopCommand(), agentRunCommand())
	return cmd
}

func agentInstallCommand() *cobra.Command {
	var keepalive string
	interval := seconds(watch.DefaultInterval)
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Start the agent, and have cron or systemd keep it alive",
		Long: `Start the agent, and have cron or systemd --user restart it after a kill or a
reboot. It keeps this shell's JGM_DIR, PATH, proxy and scheduler variables, so
install again after changing those or upgrading jgm. Installed on a second login
node, it takes over there when the first is down.`,
		Example: "  jgm agent install\n  jgm agent install --keepalive cron --interval 60",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			root := spool.Root()
			caveat, err := agent.Install(cmd.Context(), root, agent.Keepalive(strings.ToLower(keepalive)), time.Duration(interval))
			if err != nil {
				return err
			}
			writeAgentStatus(cmd.OutOrStdout(), agent.Inspect(cmd.Context(), root))
			if caveat != "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "jgm: warning:", view.Safe(caveat))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&keepalive, "keepalive", string(agent.Auto), "what restarts it: auto, cron, systemd or none")
	cmd.Flags().Var(&interval, "interval", "time between polls of the scheduler")
	return cmd
}

func agentStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Say where the agent runs and how it is doing",
		Long:    "Say where the agent runs and how it is doing. The exit status is 3 if it is not running.",
		Example: "  jgm agent status --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			s := agent.Inspect(cmd.Context(), spool.Root())
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), s)
			} else {
				writeAgentStatus(cmd.OutOrStdout(), s)
			}
			if err == nil && !s.Running {
				return exitStatus(agent.ExitStopped)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func agentStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop",
		Short:   "Stop the agent, on whichever login node it runs, and keep it stopped",
		Example: "  jgm agent stop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			before, err := agent.Stop(cmd.Context(), spool.Root())
			switch {
			case err != nil:
				return err
			case before.Running:
				fmt.Fprintf(cmd.OutOrStdout(), "Stopped the agent on %s.\n", view.Safe(before.Host))
			case before.Installed:
				fmt.Fprintln(cmd.OutOrStdout(), "The agent was not running, and will not be restarted.")
			default:
				fmt.Fprintf(cmd.OutOrStdout(), "No agent is installed for %s.\n", view.Safe(before.Directory))
			}
			return nil
		},
	}
}

func agentRunCommand() *cobra.Command {
	var (
		installed string
		detach    bool
		interval  = seconds(watch.DefaultInterval)
	)
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Run the agent in the foreground, as in tmux or a container",
		Example: "  jgm agent run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			agent.Thrift()
			ctx, stop := untilStopped(cmd)
			defer stop()
			if installed == "" {
				err = agent.Run(ctx, agent.Options{Root: spool.Root(), Interval: time.Duration(interval), Log: agent.Log{Out: cmd.ErrOrStderr()}})
			} else {
				err = agent.RunInstalled(ctx, installed, detach)
			}
			held, taken := errors.AsType[*state.HeldError](err)
			switch {
			case errors.Is(err, agent.ErrStopped):
				return exitStatus(agent.ExitStopped)
			case taken && installed != "":
				return nil
			case taken:
				return fmt.Errorf("the agent runs already, as process %d on %s", held.PID, view.Safe(held.Host))
			}
			return err
		},
	}
	cmd.Flags().Var(&interval, "interval", "time between polls of the scheduler")
	// These two are for the lines that install writes.
	cmd.Flags().StringVar(&installed, "installed", "", "the installation's file")
	cmd.Flags().BoolVar(&detach, "detach", false, "return once the installed agent is started")
	cmd.Flags().Lookup("installed").Hidden, cmd.Flags().Lookup("detach").Hidden = true, true
	return cmd
}

func writeAgentStatus(w io.Writer, s agent.Status) {
	now := time.Now()
	switch {
	case s.Running:
		labelled(w, "Agent", fmt.Sprintf("running on %s since %s, as process %d", s.Host, view.Time(s.Since.Local(), now), s.PID), "")
	case s.Installed:
		labelled(w, "Agent", "installed but not running; 'jgm agent install' starts it now", "")
	default:
		labelled(w, "Agent", "not running; 'jgm agent install' starts it", "")
	}
	var nodes []string
	for _, node := range slices.Sorted(maps.Keys(s.Keepalive)) {
		nodes = append(nodes, string(s.Keepalive[node])+" on "+node)
	}
	labelled(w, "Keepalive", strings.Join(nodes, ", "), "")
	labelled(w, "Directory", s.Directory, "")
	if s.Version != "" {
		writeActivity(w, s.Activity, now)
	}
	labelled(w, "Log", s.Log, "")
}

func writeActivity(w io.Writer, a agent.Activity, now time.Time) {
	if a.Scheduler == schema.NoScheduler {
		a.Scheduler = "none; alerts and verdicts come from the files alone"
	}
	labelled(w, "Scheduler", a.Scheduler, "")
	labelled(w, "Endpoint", a.Endpoint, "none; 'jgm setup --url URL' saves one")
	if p := a.Shipped; p != nil {
		if !p.Sent.IsZero() {
			labelled(w, "Shipped", shipped(*p)+", last at "+view.Time(p.Sent.Local(), now), "")
		}
		labelled(w, "Failing", p.Error, "")
	}
	labelled(w, "Messages", strings.Join(a.Channels, ", "), "none; 'jgm setup --notify URL' adds a channel")
	if a.Messages > 0 && a.MessageError != "" {
		a.MessageError += fmt.Sprintf(" (%d waiting)", a.Messages)
	}
	labelled(w, "Failing", a.MessageError, "")
	if !a.Warned.IsZero() {
		a.Warning += " (at " + view.Time(a.Warned.Local(), now) + ")"
	}
	labelled(w, "Warning", a.Warning, "")
}
