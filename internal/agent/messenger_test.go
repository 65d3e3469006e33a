package agent

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/notify"
	"github.com/jobgpumonitor/jgm/schema"
)

func TestOnlyMyJobsAreNews(t *testing.T) {
	channel, err := notify.ParseChannel("mailto:alice@example.org")
	require.NoError(t, err)
	for user, messages := range map[string]int{"alice": 1, "bob": 0, "root": 1, "1000": 1, "": 1} {
		notifier, err := notify.New(t.Context(), notify.Options{Routes: []notify.Route{{Channels: []notify.Channel{channel}}}, Store: notify.MemoryStore{}})
		require.NoError(t, err)
		logs := plog.NewLogs()
		resource := logs.ResourceLogs().AppendEmpty()
		schema.Run.Put(resource.Resource().Attributes(), "lab/1/0")
		schema.User.Put(resource.Resource().Attributes(), user)
		start := resource.ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
		start.SetTimestamp(pcommon.NewTimestampFromTime(time.Now()))
		start.SetEventName(schema.EventCommandStart)
		require.NoError(t, news{notifier, "alice"}.ConsumeLogs(t.Context(), logs))
		assert.Equal(t, messages, notifier.Waiting(), user)
	}
}
