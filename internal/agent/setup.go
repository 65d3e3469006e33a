package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/forward"
	"github.com/jobgpumonitor/jgm/internal/notify"
)

// Change is what the user asks of the saved settings. A nil field is left as it is.
type Change struct {
	Cluster, URL, Token *string
	// Headers and Alerts are name=value pairs; an empty value removes the name.
	Headers, Alerts []string
	Notify          []string
	// Forget lists what to remove first: url, notify, alerts or cluster.
	Forget []string
	// NoCheck saves an endpoint without trying it.
	NoCheck bool
}

// Setup makes a change, tries the endpoint if that is new, and saves the settings if all is well.
func Setup(ctx context.Context, root string, saved config.Config, change Change) (config.Config, error) {
	c := saved
	for _, what := range change.Forget {
		switch strings.ToLower(what) {
		case "url":
			c.URL, c.Token, c.Headers, c.Signals = "", "", nil, nil
		case "notify":
			c.Notify = nil
		case "alert", "alerts":
			c.Alerts = nil
		case "cluster":
			c.Cluster = ""
		default:
			return saved, fmt.Errorf("cannot forget %q; use url, notify, alerts or cluster", what)
		}
	}
	if change.Cluster != nil {
		c.Cluster = strings.TrimSpace(*change.Cluster)
	}
	var err error
	if c.Alerts, err = withPairs(c.Alerts, change.Alerts, config.AlertName); err != nil {
		return saved, fmt.Errorf("--alert: %w", err)
	}
	if _, err := c.Thresholds(); err != nil {
		return saved, err
	}
	if c.Notify, err = withChannels(c.Notify, change.Notify); err != nil {
		return saved, fmt.Errorf("--notify: %w", err)
	}
	if err := setEndpoint(ctx, &c, change); err != nil {
		return saved, err
	}
	if err := c.Save(); err != nil {
		return saved, err
	}
	// Or gc would keep every later run for an endpoint that is no longer wanted.
	if old, err := (forward.Choice{Saved: saved}).Endpoint(); err == nil {
		if now, _ := (forward.Choice{Saved: c}).Endpoint(); now.In(root) != old.In(root) {
			return c, old.In(root).Retire(ctx)
		}
	}
	return c, nil
}

func setEndpoint(ctx context.Context, c *config.Config, change Change) (err error) {
	if change.URL == nil && change.Token == nil && change.Headers == nil {
		return nil
	}
	if change.URL != nil {
		old, _ := forward.Choice{URL: c.URL}.Endpoint()
		now, _ := forward.Choice{URL: *change.URL}.Endpoint()
		// A token goes to the endpoint that it was given for, and to no other.
		if c.URL = strings.TrimSpace(*change.URL); now.String() != old.String() {
			c.Token, c.Headers, c.Signals = "", nil, nil
		}
	}
	if c.URL == "" {
		return errors.New("--url is empty or missing; to remove the endpoint, use --forget url")
	}
	if change.Token != nil {
		c.Token = strings.TrimSpace(*change.Token)
	}
	if c.Headers, err = withPairs(c.Headers, change.Headers, func(name string) string { return strings.ToLower(strings.TrimSpace(name)) }); err != nil {
		return fmt.Errorf("--header: %w", err)
	}
	// Only what is saved counts, as a job and the agent will have nothing else.
	e, err := forward.Choice{URL: c.URL, Saved: config.Config{URL: c.URL, Token: c.Token, Headers: c.Headers}}.Endpoint()
	if err != nil || change.NoCheck {
		return err
	}
	taken, err := forward.Probe(ctx, e)
	if err != nil {
		return fmt.Errorf("%w\nNothing was saved. To save it all the same, add --no-check", err)
	}
	if c.Signals = nil; len(taken) < 3 {
		c.Signals = taken
	}
	return nil
}

func withPairs(old map[string]string, pairs []string, spell func(string) string) (map[string]string, error) {
	all := map[string]string{}
	maps.Copy(all, old)
	for _, pair := range pairs {
		at := strings.IndexAny(pair, "=:")
		if at < 1 {
			return nil, errors.New("write NAME=VALUE")
		}
		if name, value := spell(pair[:at]), strings.TrimSpace(pair[at+1:]); value == "" {
			delete(all, name)
		} else {
			all[name] = value
		}
	}
	return all, nil
}

func withChannels(old, added []string) ([]string, error) {
	all := slices.Clone(old)
	for _, raw := range added {
		channel, err := notify.ParseChannel(raw)
		if err != nil {
			return nil, err
		}
		all = append(slices.DeleteFunc(all, func(other string) bool {
			c, _ := notify.ParseChannel(other)
			return c.Same(channel)
		}), strings.TrimSpace(raw))
	}
	return all, nil
}

// SendTest sends a message to each saved channel, and reports how each went.
func SendTest(ctx context.Context, saved config.Config, report func(channel string, err error)) {
	node, _ := os.Hostname()
	message := notify.TestMessage(Me(), node, time.Now())
	for i, raw := range saved.Notify {
		if c, err := notify.ParseChannel(raw); err != nil {
			report(fmt.Sprintf("saved channel %d", i+1), err)
		} else {
			report(c.String(), c.Send(ctx, message))
		}
	}
}
