package view

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		"train":                    "train",
		"訓練 é":                     "訓練 é",
		"a\nb\tc":                  "a b c",
		"\x1b[31mred\x1b[0m":       "red",
		"\x1b]0;title\x07name":     "name",
		"\x1b]52;c;cGF5\x1b\\ok":   "ok",
		"bell\a":                   "bell\uFFFD",
		"bad\xffbyte":              "bad\uFFFDbyte",
		"\u009b2J":                 "\uFFFD2J",
		"exe.\u202egnp":            "exe.\uFFFDgnp",
		"unfinished\x1b]0;forever": "unfinished\uFFFD]0;forever",
	} {
		assert.Equal(t, want, Safe(text), "%q", text)
	}
}

func TestSafeLineKeepsOnlyColour(t *testing.T) {
	line := "\x1b[2J\x1b[1;31m訓\tx\r"
	assert.Equal(t, "\x1b[1;31m訓      x\x1b[0m", Screen{Color: true}.SafeLine(line))
	assert.Equal(t, "訓      x", Screen{}.SafeLine(line))
}

func checkSafe(t require.TestingT, text string) {
	safe := Safe(text)
	require.True(t, utf8.ValidString(safe))
	require.False(t, strings.ContainsFunc(safe, unicode.IsControl), "%q", safe)
	for _, sequence := range strings.Split(Screen{Color: true}.SafeLine(text), "\x1b")[1:] {
		require.Regexp(t, `^\[[0-9;:]*m`, sequence)
	}
}

var nasty = rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{
	"\x1b", "[", "]", "31", "m", ";", "\a", "\\", "\xff", "\u009b", "\t", "\r\n", "訓", "e\u0301", "a", " ", "👩‍🔬",
})), func(parts []string) string { return strings.Join(parts, "") })

func TestSafeLeavesNoControls(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkSafe(t, nasty.Draw(t, "text")) })
}

func FuzzSafe(f *testing.F) {
	f.Add("\x1b[31ma\x1b]0;b\x07\xff\t")
	f.Fuzz(func(t *testing.T, text string) { checkSafe(t, text) })
}

func TestSkipKeepsColourAndColumns(t *testing.T) {
	assert.Equal(t, "\x1b[31m 練x", skip("\x1b[31ma訓練x", 2))
}

func TestWrap(t *testing.T) {
	assert.Equal(t, []string{"one two", "three", "unbreakable"}, Screen{Width: 10}.Wrap("one two three unbreakable", 2))
	assert.Equal(t, []string{"one two three"}, Screen{}.Wrap("one two three", 2))
}
