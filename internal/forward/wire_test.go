package forward

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"pgregory.net/rapid"
)

func pieces(body []byte) [][]byte {
	halves, ok := halve(body, nesting)
	if !ok {
		return [][]byte{body}
	}
	return append(pieces(halves[0]), pieces(halves[1])...)
}

func TestHalvesKeepEachRecordWithItsResourceAndScope(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		logs := plog.NewLogs()
		var want, got []string
		for i, scopes := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(1, 9), 1, 3), 1, 4).Draw(t, "shape") {
			resource := logs.ResourceLogs().AppendEmpty()
			resource.Resource().Attributes().PutInt("n", int64(i))
			for j, records := range scopes {
				scope := resource.ScopeLogs().AppendEmpty()
				scope.Scope().SetName(strconv.Itoa(j))
				for k := range records {
					scope.LogRecords().AppendEmpty().Body().SetInt(int64(k))
					want = append(want, fmt.Sprintf("map[n:%d] %d %d", i, j, k))
				}
			}
		}
		body, _ := new(plog.ProtoMarshaler).MarshalLogs(logs)
		for _, piece := range pieces(body) {
			one, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(piece)
			require.NoError(t, err)
			require.Equal(t, 1, one.LogRecordCount())
			resource := one.ResourceLogs().At(0)
			scope := resource.ScopeLogs().At(0)
			got = append(got, fmt.Sprintf("%v %s %d", resource.Resource().Attributes().AsRaw(), scope.Scope().Name(), scope.LogRecords().At(0).Body().Int()))
		}
		assert.Equal(t, want, got)
	})
}

func TestMetricsAndSpansNestAsLogsDo(t *testing.T) {
	metrics, traces := pmetric.NewMetrics(), ptrace.NewTraces()
	list := metrics.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics()
	spans := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for range 3 {
		list.AppendEmpty().SetName("m")
		spans.AppendEmpty().SetName("s")
	}
	body, _ := new(pmetric.ProtoMarshaler).MarshalMetrics(metrics)
	assert.Len(t, pieces(body), 3)
	body, _ = new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	assert.Len(t, pieces(body), 3)
}

func TestPartialSuccessInJSON(t *testing.T) {
	assert.Equal(t, partial{3, "late"}, readPartial("application/json", []byte(`{"partialSuccess":{"rejectedDataPoints":"3","errorMessage":"late"}}`)))
	assert.Zero(t, readPartial("text/plain", []byte("OK")))
}

func FuzzWire(f *testing.F) {
	f.Add([]byte("\x0a\x08\x08\x03\x12\x04late\x0a\x04\x12\x00\x12\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		require.GreaterOrEqual(t, readPartial("", data).rejected, int64(0))
		require.GreaterOrEqual(t, readPartial("application/json", data).rejected, int64(0))
		if halves, ok := halve(data, nesting); ok {
			require.Less(t, max(len(halves[0]), len(halves[1])), len(data))
		}
	})
}
