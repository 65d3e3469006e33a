package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/agent"
	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/forward"
	"github.com/jobgpumonitor/jgm/internal/notify"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/view"
)

func setupCommand() *cobra.Command {
	var (
		change       agent.Change
		test, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Save where telemetry and messages go",
		Long: `Save an OTLP/HTTP endpoint, channels for messages, alert thresholds or the
cluster's name. What is not given stays as it is; with no flags, show it all.

An endpoint is tried before it is saved. From then on a job that has a network
ships its own files, and the agent ships the rest. Messages need the agent.

Channels:
  ntfy://HOST/TOPIC            or https://ntfy.sh/TOPIC
  https://hooks.slack.com/...  a Slack incoming webhook
  telegram://TOKEN@CHAT        a Telegram bot
  mailto:ADDRESS               through this machine's sendmail
  smtp://[USER:PASSWORD@]HOST[:PORT]?to=ADDRESS
  https://...                  any other URL gets JSON
End one with #verdict,alert to leave out the messages at start.

Thresholds: gpu_idle, gpu_idle_utilization, memory, memory_horizon, overrun,
silent, disk_free, disk_free_bytes.`,
		Example: `  jgm setup --url https://otlp.example.org --token - < token.txt
  jgm setup --notify https://ntfy.sh/my-secret-topic --test
  jgm setup --alert gpu_idle=30m --alert memory=95%`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			saved, err := config.Load()
			if err != nil {
				return err
			}
			flags := cmd.Flags()
			for name, field := range map[string]**string{"cluster": &change.Cluster, "url": &change.URL, "token": &change.Token} {
				if flags.Changed(name) {
					*field = new(flags.Lookup(name).Value.String())
				}
			}
			if change.Token != nil {
				if *change.Token, err = readToken(cmd.InOrStdin(), *change.Token); err != nil {
					return err
				}
			}
			changed := slices.ContainsFunc([]string{"cluster", "url", "token", "header", "notify", "alert", "forget"}, flags.Changed)
			if changed {
				if saved, err = agent.Setup(cmd.Context(), spool.Root(), saved, change); err != nil {
					return err
				}
			}
			shown := describeSettings(saved)
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), shown)
			} else if changed || !test {
				shown.write(cmd.OutOrStdout())
			}
			if err == nil && test {
				err = testSettings(cmd.Context(), cmd.ErrOrStderr(), saved)
			}
			if err == nil && (saved.URL != "" || len(saved.Notify) > 0) && !agent.Inspect(cmd.Context(), spool.Root()).Running {
				fmt.Fprintln(cmd.ErrOrStderr(), "For messages, and to ship what jobs cannot, run 'jgm agent install'.")
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.String("url", "", "the OTLP/HTTP endpoint, such as https://otlp.example.org:4318")
	flags.String("token", "", tokenHelp)
	flags.StringArrayVar(&change.Headers, "header", nil, "another header for the endpoint, as `NAME=VALUE`")
	flags.BoolVar(&change.NoCheck, "no-check", false, "save the endpoint without trying it")
	flags.StringArrayVar(&change.Notify, "notify", nil, "add a channel for messages, by its `URL`")
	flags.BoolVar(&test, "test", false, "send a message to each channel, and try the endpoint")
	flags.StringArrayVar(&change.Alerts, "alert", nil, "set a threshold, as `NAME=VALUE`; NAME= restores it")
	flags.String("cluster", "", "the cluster's name in run ids, in place of the scheduler's")
	flags.StringSliceVar(&change.Forget, "forget", nil, "remove `WHAT` is saved: url, notify, alerts or cluster")
	flags.BoolVar(&asJSON, "json", false, "show the settings as JSON, without secrets")
	return cmd
}

// settings is what is saved, without its secrets.
type settings struct {
	File     string            `json:"file"`
	Endpoint string            `json:"endpoint,omitempty"`
	Token    bool              `json:"has_token"`
	Signals  []string          `json:"signals,omitempty"`
	Channels []string          `json:"channels,omitempty"`
	Alerts   map[string]string `json:"alerts,omitempty"`
	Cluster  string            `json:"cluster,omitempty"`
}

func describeSettings(c config.Config) settings {
	s := settings{Token: c.Token != "", Signals: c.Signals, Alerts: c.Alerts, Cluster: c.Cluster}
	s.File, _ = config.Path()
	if e, err := (forward.Choice{Saved: c}).Endpoint(); err == nil {
		s.Endpoint = e.String()
	} else if !errors.Is(err, forward.ErrNoEndpoint) {
		s.Endpoint = "not valid: " + err.Error()
	}
	for _, raw := range c.Notify {
		if channel, err := notify.ParseChannel(raw); err != nil {
			s.Channels = append(s.Channels, "not valid: "+err.Error())
		} else {
			s.Channels = append(s.Channels, channel.String())
		}
	}
	return s
}

func (s settings) write(w io.Writer) {
	endpoint := s.Endpoint
	if s.Token {
		endpoint += ", with a token"
	}
	if len(s.Signals) > 0 {
		endpoint += "; it takes only " + strings.Join(s.Signals, " and ")
	}
	var alerts []string
	for _, name := range slices.Sorted(maps.Keys(s.Alerts)) {
		alerts = append(alerts, name+"="+s.Alerts[name])
	}
	labelled(w, "Endpoint", endpoint, "none; save one with --url")
	labelled(w, "Messages", strings.Join(s.Channels, ", "), "none; add a channel with --notify")
	labelled(w, "Alerts", strings.Join(alerts, ", "), "default thresholds")
	labelled(w, "Cluster", s.Cluster, "the scheduler's name for it")
	labelled(w, "File", s.File, "")
}

// labelled writes a label and its value, or otherwise if that is empty, or else nothing.
func labelled(w io.Writer, label, value, otherwise string) {
	if value = cmp.Or(value, otherwise); value != "" {
		fmt.Fprintf(w, "%-10s %s\n", label, view.Safe(value))
	}
}

func testSettings(ctx context.Context, w io.Writer, saved config.Config) (failure error) {
	if saved.URL == "" && len(saved.Notify) == 0 {
		return errors.New("nothing to test; save a channel with --notify URL, or an endpoint with --url URL")
	}
	report := func(success, name string, err error) {
		if err != nil {
			failure = exitStatus(1)
			fmt.Fprintln(w, view.Safe(fmt.Sprintf("Failed: %s: %v", name, err)))
		} else {
			fmt.Fprintln(w, view.Safe(success+" "+name+"."))
		}
	}
	agent.SendTest(ctx, saved, func(channel string, err error) { report("Sent a test message to", channel, err) })
	if e, err := (forward.Choice{Saved: saved}).Endpoint(); saved.URL != "" {
		if err == nil {
			_, err = forward.Probe(ctx, e)
		}
		report("Reached", "the endpoint", err)
	}
	return failure
}
