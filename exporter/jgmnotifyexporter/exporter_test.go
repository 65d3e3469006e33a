package jgmnotifyexporter

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/confmap/confmaptest"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/exporter/jgmnotifyexporter/internal/metadata"
	"github.com/jobgpumonitor/jgm/internal/notify"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/inbox"
)

var storageID = component.MustNewID("file_storage")

func load(t *testing.T, name string) *Config {
	conf, err := confmaptest.LoadConf(filepath.Join("testdata", name+".yaml"))
	require.NoError(t, err)
	cfg := defaultConfig().(*Config)
	require.NoError(t, conf.Unmarshal(cfg))
	return cfg
}

func TestConfig(t *testing.T) {
	cfg := load(t, "config")
	require.NoError(t, cfg.Validate())
	assert.Equal(t, &Config{Storage: &storageID, DigestWindow: 5 * time.Minute, Routes: []Route{
		{Except: []string{"bob"}, Channels: []configopaque.String{"mailto:{user}@example.org#verdict,alert"}},
		{Users: []string{"bob"}, Channels: []configopaque.String{"ntfy://push.example.org/bob"}},
	}}, cfg)
	for name, want := range map[string]string{
		"no_routes": "at least one route", "no_channels": "routes[0] has no channels",
		"bad_channel": "routes[0].channels[0]: unknown kind", "bad_window": "digest_window",
	} {
		err := load(t, name).Validate()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "SECRET")
	}
}

// site is a host, its storage extension and that extension's client in one.
type site struct {
	component.StartFunc
	component.ShutdownFunc
	notify.MemoryStore
}

func (s site) GetExtensions() map[component.ID]component.Component {
	return map[component.ID]component.Component{storageID: s}
}

func (s site) GetClient(context.Context, component.Kind, component.ID, string) (storage.Client, error) {
	return s, nil
}

func (site) Batch(context.Context, ...*storage.Operation) error { return nil }

func (site) Close(context.Context) error { return nil }

func verdict(user string) plog.Logs {
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	schema.User.Put(resource.Resource().Attributes(), user)
	schema.Run.Put(resource.Resource().Attributes(), "lab/7/0")
	record := resource.ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	record.SetEventName(schema.EventVerdict)
	record.SetTimestamp(pcommon.NewTimestampFromTime(time.Now()))
	schema.Cause.Put(record.Attributes(), "gpu_oom")
	schema.Final.Put(record.Attributes(), true)
	return logs
}

func TestMessageOutlastsAnOutageAndARestartOnce(t *testing.T) {
	box, host := inbox.Start(t), site{MemoryStore: notify.MemoryStore{}}
	cfg := &Config{Storage: &storageID, Routes: []Route{{Channels: []configopaque.String{configopaque.String(box.URL + "/{user}")}}}}
	run := func(until func(), users ...string) {
		e, err := NewFactory().CreateLogs(t.Context(), exportertest.NewNopSettings(metadata.Type), cfg)
		require.NoError(t, err)
		require.ErrorContains(t, e.Start(t.Context(), componenttest.NewNopHost()), "service::extensions")
		require.NoError(t, e.Start(t.Context(), host))
		for _, user := range users {
			require.NoError(t, e.ConsumeLogs(t.Context(), verdict(user)))
		}
		until()
		require.NoError(t, e.Shutdown(t.Context()))
	}
	box.Failing.Store(true)
	run(func() {
		require.Eventually(t, func() bool { return box.Refused.Load() > 0 }, time.Minute, 10*time.Millisecond)
	}, "alice")
	box.Failing.Store(false)
	run(func() { box.Wait(t, 1) })
	run(func() { box.Wait(t, 2) }, "alice", "bob")
	got := box.All()
	require.Len(t, got, 2)
	assert.Equal(t, []string{"/alice", "/bob", "gpu_oom"}, []string{got[0].Path, got[1].Path, got[0].Cause})
}
