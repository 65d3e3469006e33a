package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/jobgpumonitor/jgm/internal/forward"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
)

const activityFile = "activity"

// Activity is what a running agent says of itself.
type Activity struct {
	Version   string            `json:"version,omitempty"`
	Scheduler string            `json:"scheduler,omitempty"`
	Endpoint  string            `json:"endpoint,omitempty"`
	Shipped   *forward.Progress `json:"shipped,omitempty"`
	Channels  []string          `json:"channels,omitempty"`
	// Messages counts those that wait for their channel, and MessageError is why one does.
	Messages     int    `json:"messages_waiting,omitempty"`
	MessageError string `json:"message_error,omitempty"`
	// Warning is the last of any other trouble.
	Warning string    `json:"warning,omitempty"`
	Warned  time.Time `json:"warning_time,omitzero"`
}

// report writes the activity, if it has changed, where every login node can read it.
func (p *parts) report(ctx context.Context, settings error) {
	p.mu.Lock()
	activity := p.activity
	p.mu.Unlock()
	if settings != nil {
		activity.Warning, activity.Warned = settings.Error(), time.Time{}
	}
	if p.forwarder != nil {
		activity.Shipped = new(p.forwarder.Progress())
	}
	if p.messenger != nil {
		if n := p.messenger.notifier.Load(); n != nil {
			activity.Messages, activity.MessageError = n.Waiting(), n.Trouble()
		}
	}
	text, _ := json.Marshal(activity) // plain fields
	if !bytes.Equal(text, p.reported) && state.In(p.Root, "agent").Set(ctx, activityFile, text) == nil {
		p.reported = text
	}
}

// Status is how a directory's agent is doing, on whichever node it runs.
type Status struct {
	Directory string    `json:"directory"`
	Installed bool      `json:"installed"`
	Running   bool      `json:"running"`
	Host      string    `json:"host,omitempty"`
	PID       int       `json:"pid,omitempty"`
	Since     time.Time `json:"start_time,omitzero"`
	// Keepalive says, for each node that it was installed on, what restarts it there.
	Keepalive map[string]Keepalive `json:"keepalive,omitempty"`
	Log       string               `json:"log,omitempty"`
	Activity
}

// Inspect returns the status of a directory's agent.
func Inspect(ctx context.Context, root string) Status {
	s := Status{Directory: root}
	if in, err := installationFor(root); err == nil {
		s.Installed, s.Keepalive, s.Log = true, in.Nodes, logPath(root)
	}
	if holder, held := lease(root).Holder(); held {
		s.Running, s.Host, s.PID, s.Since = true, holder.Host, holder.PID, holder.Since
		text, _ := state.In(root, "agent").Get(ctx, activityFile)
		_ = json.Unmarshal(text, &s.Activity) // it has only just started
	}
	return s
}
