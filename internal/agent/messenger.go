package agent

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/notify"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/schema"
)

// messenger feeds a notifier from the directory. It has cursors of its own, so
// it works whoever watches, and whether or not the endpoint answers.
type messenger struct {
	Options
	channels []notify.Channel
	warn     func(error)
	notifier atomic.Pointer[notify.Notifier]
}

// newMessenger returns nil if no channel is saved.
func newMessenger(o Options, saved config.Config, warn func(error)) *messenger {
	m := &messenger{Options: o, warn: warn}
	for i, raw := range saved.Notify {
		if c, err := notify.ParseChannel(raw); err != nil {
			warn(fmt.Errorf("saved channel %d: %w", i+1, err))
		} else {
			m.channels = append(m.channels, c)
		}
	}
	if len(m.channels) == 0 {
		return nil
	}
	return m
}

func (m *messenger) names() (names []string) {
	for _, c := range m.channels {
		names = append(names, c.String())
	}
	return names
}

func (m *messenger) run(ctx context.Context) {
	dir := state.In(m.Root, "notify")
	options := notify.Options{Routes: []notify.Route{{Channels: m.channels}}, Store: dir, Warn: m.Log.Warn}
	n, err := notify.New(ctx, options)
	for ; err != nil; n, err = notify.New(ctx, options) {
		if m.warn(err); !pause(ctx, 15*checkEvery) {
			return
		}
	}
	m.notifier.Store(n)
	var delivering sync.WaitGroup
	defer delivering.Wait()
	delivering.Go(func() { n.Run(ctx) })
	follow.New(follow.Config{
		Dirs: []string{m.Root}, Store: state.Store{Dir: dir}, Sink: news{n, Me()}, LogsOnly: true,
		Warn: m.warn, BatchBytes: batchBytes, Readers: readers,
	}).Run(ctx)
}

// news is a follow.Sink that tells a notifier of one user's jobs.
type news struct {
	notifier *notify.Notifier
	me       string
}

func (n news) ConsumeLogs(ctx context.Context, logs plog.Logs) error {
	logs.ResourceLogs().RemoveIf(func(resource plog.ResourceLogs) bool {
		attrs := resource.Resource().Attributes()
		// `jgm scheduler --all-users` and `jgm monitor --user` write of other people's jobs.
		if user := schema.User.Text(attrs); user != n.me && n.isSomeone(user) {
			return true
		}
		schema.User.Put(attrs, n.me)
		return false
	})
	return n.notifier.Consume(ctx, logs)
}

// isSomeone leaves out what a container may call the user whose job it runs.
func (news) isSomeone(user string) bool {
	_, err := strconv.Atoi(user)
	return user != "" && user != "root" && err != nil
}

func (news) ConsumeMetrics(context.Context, pmetric.Metrics) error { return nil }

func (news) ConsumeTraces(context.Context, ptrace.Traces) error { return nil }
