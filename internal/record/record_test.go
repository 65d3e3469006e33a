package record_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

var who = record.Identity{Run: schema.RunID{Cluster: "lab", Job: "7"}, Name: "train", User: "alice", Host: "n1.example", Scheduler: "slurm"}

func TestTheJobsOwnOTelSettingsOnlyAdd(t *testing.T) {
	for name, value := range map[string]string{
		"OTEL_RESOURCE_ATTRIBUTES": "team=vision,user.name=root,jgm.rank=x,api.token=hunter22", "OTEL_SERVICE_NAME": "other",
		"OTEL_TRACES_SAMPLER": "always_off", "OTEL_ATTRIBUTE_COUNT_LIMIT": "0", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "1",
		"OTEL_LOGRECORD_ATTRIBUTE_COUNT_LIMIT": "1", "OTEL_LOGRECORD_ATTRIBUTE_VALUE_LENGTH_LIMIT": "1", "OTEL_SDK_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
	root := t.TempDir()
	r := record.Open(record.Options{Identity: who, Root: root})
	r.Emit(record.Event{Name: schema.EventSignal, Body: "x", Attrs: []attribute.KeyValue{schema.SignalName.Of("SIGTERM")}})
	r.StartSpan(nil, schema.SpanCommand, "c", time.Now()).End(time.Now(), "")
	require.NoError(t, r.Close(t.Context()))

	conform.Dir(t, root)
	e := recorded.Events(t, root)[0]
	require.Equal(t, "SIGTERM", e.Attr(schema.SignalName))
	require.Subset(t, e.Resource.AsRaw(), map[string]any{"team": "vision", "user.name": "alice", "service.name": "train", "api.token": "***"})
	require.NotContains(t, e.Resource.AsRaw(), "jgm.rank")
	span := recorded.Spans(t, root)[0]
	require.EqualValues(t, who.Run.TraceID("alice"), span.TraceID())
	require.EqualValues(t, who.Run.SpanID("alice", schema.SpanJob), span.ParentSpanID())
	require.Equal(t, schema.SpanCommand, schema.SpanKind.Text(span.Attributes()))
}

func TestSecretsAreMaskedAtEveryDepth(t *testing.T) {
	var out bytes.Buffer
	r := record.Open(record.Options{Identity: who, NoFiles: true, Copy: &out, Masker: mask.New([]string{"HF_TOKEN=hunter22"}, nil)})
	fields := schema.Fields.Of(attribute.String("password", "unknown-one"), attribute.Int("hunter22", 1),
		attribute.Slice("list", attribute.MapValue(attribute.StringSlice("deep", []string{"a hunter22"}))))
	span := r.StartSpan(nil, schema.SpanStage, "hunter22", time.Now(), fields)
	r.Emit(record.Event{Name: schema.EventCustom + "hunter22", Body: "hunter22", Attrs: []attribute.KeyValue{fields, r.OpenSpans()}})
	span.End(time.Now(), "hunter22")
	require.NoError(t, r.Close(t.Context()))
	require.Contains(t, out.String(), `"a ***"`)
	require.NotContains(t, out.String(), "hunter22")
	require.NotContains(t, out.String(), "unknown-one")
}

func TestAnOutageDropsTheFloodKeepsTheDeathAndWarnsOnce(t *testing.T) {
	blocked := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(blocked, nil, 0o600))
	root := filepath.Join(blocked, "jgm")
	var warnings atomic.Int32
	r := record.Open(record.Options{Identity: who, Root: root, Warn: func(error) { warnings.Add(1) }})

	r.Emit(record.Event{Name: schema.EventCommandStart, Body: "start"})
	require.ErrorContains(t, r.Flush(t.Context()), "not a directory")
	r.Emit(record.Event{Name: schema.EventException, Body: "why"})
	const flood = 1000
	for range flood {
		r.Emit(record.Event{Name: schema.EventConsole, Body: strings.Repeat("x", 16<<10)})
	}
	require.Error(t, r.Flush(t.Context()))
	require.NoError(t, os.Remove(blocked))
	require.NoError(t, r.Close(t.Context()))

	events := recorded.Events(t, root)
	require.Positive(t, r.Dropped())
	require.Len(t, events, 2+flood-int(r.Dropped()))
	require.Equal(t, "why", events[1].Body().Str())
	require.EqualValues(t, 3+r.Dropped(), events[2].Attr(schema.Sequence), "the gap shows")
	require.EqualValues(t, 2+flood, events[len(events)-1].Attr(schema.Sequence))
	require.EqualValues(t, 1, warnings.Load())
}

type stuck chan struct{}

func (s stuck) Write(b []byte) (int, error) {
	<-s
	return len(b), nil
}

func TestCloseGivesUpOnStorageThatHangs(t *testing.T) {
	hung := make(stuck)
	defer close(hung)
	r := record.Open(record.Options{Identity: who, NoFiles: true, Copy: hung})
	r.Emit(record.Event{Name: schema.EventCommandStart})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	require.ErrorContains(t, r.Close(ctx), "does not answer")
}
