package follow

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestCut(t *testing.T) {
	const request = `{"resourceLogs":[{}]}` + "\n"
	long := strings.Repeat("x", maxLine+1)
	for name, c := range map[string]struct {
		text     string
		skipping bool
		lines    []string
		holes    []hole
		long     int
		next     int
	}{
		"a torn line waits":             {text: "a\nb", lines: []string{"a\n"}, next: 2},
		"blank lines":                   {text: "\n\r\na\r\n", lines: []string{"a\r\n"}, next: 6},
		"NULs at the end wait":          {text: "a\n\x00\x00", lines: []string{"a\n"}, next: 2},
		"a hole over whole lines":       {text: "\x00\x00" + request, lines: []string{request}, holes: []hole{{0, 2, 0}}, next: 2 + len(request)},
		"a hole within a line":          {text: "a\x00b\nc\n", lines: []string{"c\n"}, holes: []hole{{0, 4, 1}}, next: 6},
		"holes that touch are one":      {text: "\x00\n\x00\n", holes: []hole{{0, 4, 0}}, next: 4},
		"a long line is counted":        {text: long + "\na\n", lines: []string{"a\n"}, long: 1, next: len(long) + 3},
		"also before it has an end":     {text: long, long: 1, next: len(long)},
		"and not again when it has one": {text: "x\na\n", skipping: true, lines: []string{"a\n"}, next: 4},
	} {
		t.Run(name, func(t *testing.T) {
			got := cut([]byte(c.text), 0, c.skipping)
			var lines []string
			for _, line := range got.lines {
				lines = append(lines, string(line))
			}
			assert.Equal(t, c.lines, lines)
			assert.Equal(t, c.holes, got.holes)
			assert.Equal(t, c.long, got.long)
			assert.EqualValues(t, c.next, got.next)
		})
	}
}

func TestCutDoesNotDependOnHowAFileGrows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(rapid.StringOf(rapid.SampledFrom([]rune("ab \n\x00"))).Draw(t, "text"))
		first := cut(text[:rapid.IntRange(0, len(text)).Draw(t, "size")], 0, false)
		second := cut(text[first.next:], first.next, first.skipping)
		whole := cut(text, 0, false)
		require.Equal(t, bytes.Join(whole.lines, nil), bytes.Join(append(first.lines, second.lines...), nil))
		require.Equal(t, whole.next, second.next)
	})
}

func FuzzLines(f *testing.F) {
	f.Add([]byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"a\"}"}}]}]}]}` + "\n\x00\x00{\n"))
	f.Add([]byte(`{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"gauge":{"dataPoints":[{"asInt":"1"}]}}]}]}]}` + "\n"))
	f.Add([]byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"spanId":"0102030405060708"}]}]}]}` + "\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		c := cut(text, 0, false)
		require.True(t, (&cursor{Offset: c.next, Check: c.check, Holes: c.holes}).valid())
		for _, text := range c.lines {
			for s := range signals {
				if data, ok := (line{text: text, owner: "alice"}).decode(s); ok {
					data.phase()
				}
			}
			if trimmed := bytes.TrimSpace(text); trimmed[0] == '{' && len(trimmed) < MaxDepth && json.Valid(trimmed) {
				require.True(t, balanced(trimmed))
			}
		}
	})
}

func FuzzState(f *testing.F) {
	f.Add([]byte(`{"version":1,"files":{"a":{"offset":9,"check":{"at":1,"length":8},"holes":[{"from":0,"to":1,"nul":0}]}}}`))
	f.Add([]byte(`{"version":1,"files":{"a":null}}`))
	f.Add([]byte(`{"version":1,"retired":true,"files":{"a":{"offset":9,"size":12}},"whole":{"b":[90,7,8,123,2]}}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		s, _ := decodeState(value)
		require.NotNil(t, s.Files)
		for _, c := range s.Files {
			require.True(t, c.valid())
		}
		again, err := decodeState(s.encode())
		require.NoError(t, err)
		require.Equal(t, s.encode(), again.encode())
		require.Len(t, again.Files, len(s.Files))
	})
}
