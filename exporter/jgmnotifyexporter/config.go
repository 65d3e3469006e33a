package jgmnotifyexporter

import (
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configopaque"

	"github.com/jobgpumonitor/jgm/internal/notify"
)

// Config configures the jgm_notify exporter.
type Config struct {
	// Routes say whose news goes where. Every route that matches is taken.
	Routes []Route `mapstructure:"routes"`
	// Storage names the extension that keeps what was sent and what waits.
	Storage *component.ID `mapstructure:"storage"`
	// DigestWindow is how long an array's first digest gathers.
	DigestWindow time.Duration `mapstructure:"digest_window"`
}

// Route sends the news of some users' jobs to some channels.
type Route struct {
	// Users lists the jobs' owners. Empty means everyone.
	Users []string `mapstructure:"users"`
	// Except lists owners to leave out.
	Except []string `mapstructure:"except"`
	// Channels are URLs, in which {user} stands for the job's owner.
	Channels []configopaque.String `mapstructure:"channels"`
}

func defaultConfig() component.Config { return &Config{DigestWindow: notify.DefaultDigestWindow} }

// Validate names every setting that is wrong.
func (c *Config) Validate() error {
	_, err := c.routes()
	if c.DigestWindow < time.Second || c.DigestWindow > 24*time.Hour {
		err = errors.Join(err, fmt.Errorf("digest_window must be from 1s to 24h, not %s", c.DigestWindow))
	}
	return err
}

func (c *Config) routes() (routes []notify.Route, failures error) {
	if len(c.Routes) == 0 {
		return nil, errors.New("routes must list at least one route, with its channels")
	}
	for i, r := range c.Routes {
		if len(r.Channels) == 0 {
			failures = errors.Join(failures, fmt.Errorf("routes[%d] has no channels", i))
		}
		route := notify.Route{Users: r.Users, Except: r.Except}
		for j, raw := range r.Channels {
			channel, err := notify.ParseChannel(string(raw))
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("routes[%d].channels[%d]: %w", i, j, err))
			}
			route.Channels = append(route.Channels, channel)
		}
		routes = append(routes, route)
	}
	return routes, failures
}
