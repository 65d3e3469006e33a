package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/agent"
	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/forward"
	"github.com/jobgpumonitor/jgm/internal/spool"
)

// onceLimit leaves the last request time to end within the 30 s that the help promises.
const onceLimit = 24 * time.Second

const tokenHelp = "bearer token, or a whole value such as 'Basic ...'; - reads it from stdin"

func forwardCommand() *cobra.Command {
	var (
		choice               = forward.Choice{Getenv: os.Getenv}
		once, replay, forget bool
	)
	cmd := &cobra.Command{
		Use:   "forward",
		Short: "Ship the run directories to an OTLP/HTTP endpoint",
		Long: `Ship logs, metrics and spans to an OTLP/HTTP endpoint, from where the last
shipment to it stopped. Nothing is lost in an outage or behind a bad token.

The endpoint is --url, else the standard OTEL_EXPORTER_OTLP_* variables, else
the one that 'jgm setup' saved. https_proxy is honoured. The agent does this in
the background.`,
		Example: `  jgm forward --once
  jgm forward --url https://otlp.example.org --token - < token.txt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if choice.Saved, err = config.Load(); err != nil {
				return err
			}
			if choice.Token, err = readToken(cmd.InOrStdin(), choice.Token); err != nil {
				return err
			}
			e, err := choice.Endpoint()
			if err != nil {
				return err
			}
			root, log := spool.Root(), agent.Log{Out: cmd.ErrOrStderr()}
			agent.Thrift()
			ctx, stop := untilStopped(cmd)
			defer stop()
			f := forward.New(root, e, log.Warn)
			if forget {
				return e.In(root).Retire(ctx)
			}
			ship, hung := f.Once, errors.New(root+" does not answer")
			if once {
				ctx, stop = context.WithTimeout(ctx, onceLimit)
				defer stop()
			} else {
				log.Say(fmt.Sprintf("shipping %s to %s", root, e))
				ship, hung = func(ctx context.Context) error { f.Run(ctx); return nil }, nil
			}
			err = agent.LeaveIfHung(ctx, hung, func() error {
				if replay {
					if err := e.In(root).Rewind(); err != nil {
						return err
					}
				}
				return ship(ctx)
			})
			if !once {
				return err
			}
			if p := f.Progress(); !p.Sent.IsZero() || p.Rejected > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "Shipped %s to %s.\n", shipped(p), e)
			} else if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Nothing new in %s to ship to %s.\n", root, e)
			}
			if err != nil {
				return fmt.Errorf("%w\nWhat is left is kept, and 'jgm forward' goes on from there", err)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&once, "once", false, "ship what is there and exit; give up within 30 s, and fail if anything is left")
	flags.StringVar(&choice.URL, "url", "", "the endpoint, such as https://otlp.example.org:4318")
	flags.StringVar(&choice.Token, "token", "", tokenHelp)
	flags.BoolVar(&replay, "replay", false, "send everything again from the start")
	flags.BoolVar(&forget, "forget", false, "ship nothing, and have 'jgm gc' stop keeping runs for --url")
	cmd.MarkFlagsMutuallyExclusive("forget", "once")
	cmd.MarkFlagsMutuallyExclusive("forget", "replay")
	return cmd
}

func shipped(p forward.Progress) string {
	text := fmt.Sprintf("%d events, %d metric points and %d spans", p.Events, p.Points, p.Spans)
	if p.Rejected > 0 {
		text += fmt.Sprintf(" (%d more were rejected)", p.Rejected)
	}
	return text
}

// readToken lets a token stay off the command line, which ps shows to everyone.
func readToken(stdin io.Reader, flag string) (string, error) {
	if flag != "-" {
		return flag, nil
	}
	lines := bufio.NewScanner(stdin)
	for lines.Scan() {
		if token := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff")); token != "" {
			return token, nil
		}
	}
	return "", errors.New("--token -: stdin holds no token of under 64 KiB")
}
