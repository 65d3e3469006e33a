package schema

import (
	"encoding/hex"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"pgregory.net/rapid"
)

func TestEveryNameIsDescribedOnce(t *testing.T) {
	seen := map[string]bool{}
	check := func(kind, name, doc string) {
		require.False(t, seen[kind+name], "%s %s is described twice", kind, name)
		require.True(t, strings.HasSuffix(doc, "."), "%s %s needs a sentence", kind, name)
		seen[kind+name] = true
	}
	for _, a := range Attributes() {
		check("attribute", a.Name, a.Doc)
	}
	for _, e := range Events() {
		check("event", e.Name, e.Doc)
	}
	for _, m := range Metrics() {
		check("metric", m.Name, m.Doc)
		require.NotContains(t, m.Attributes, PID, "a pid is no label")
		require.NotContains(t, m.Attributes, ValueStep, "a step is no label")
	}
}

func TestRunIDStaysBelowItsDirectory(t *testing.T) {
	part := rapid.OneOf(rapid.StringN(1, 20, -1), rapid.SampledFrom([]string{"..", ".", "a/b", "%2F", "12[3].pbs", "\xff"}))
	rapid.Check(t, func(t *rapid.T) {
		run := RunID{part.Draw(t, "cluster"), part.Draw(t, "job"), rapid.IntRange(0, 99).Draw(t, "restart")}
		require.Equal(t, run.String(), filepath.Clean(run.String()))
		require.Equal(t, 2, strings.Count(run.String(), "/"))
		back, err := ParseRunID(run.String())
		require.NoError(t, err)
		require.Equal(t, run, back)
	})
}

// A job and a watcher of different releases must arrive at one trace.
func TestTraceIDsNeverChange(t *testing.T) {
	run := RunID{"lab", "22_1", 1}
	trace, root := run.TraceID("alice"), run.SpanID("alice", SpanJob)
	require.Equal(t, "95fb957f69e5d9c1188410546c2b8752", hex.EncodeToString(trace[:]))
	require.Equal(t, "1f1c36b709162897", hex.EncodeToString(root[:]))
	require.NotEqual(t, trace, run.TraceID("bob"))
}

func TestAValueOfAnotherTypeIsAbsent(t *testing.T) {
	m := pcommon.NewMap()
	m.PutStr(ExitCode.Name(), "0")
	_, ok := ExitCode.Get(m)
	require.False(t, ok)
	ExitCode.Put(m, 3)
	code, ok := ExitCode.Get(m)
	require.True(t, ok)
	require.EqualValues(t, 3, code)
}
