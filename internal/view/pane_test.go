package view

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func numbered(from, to int, selectable bool) Draw {
	frame := Frame{Header: []string{"HEAD"}}
	for i := from; i <= to; i++ {
		frame.Lines = append(frame.Lines, strconv.Itoa(i))
	}
	if selectable {
		frame.Keys = frame.Lines
	}
	return func(Screen) Frame { return frame }
}

func openPane(draw Draw, keys ...key) *pane {
	p := &pane{screen: Screen{Width: 60}, height: 5}
	p.update(draw, nil, time.Now())
	for _, k := range keys {
		p.press(k)
	}
	return p
}

func TestScrollingStaysInPlace(t *testing.T) {
	p := openPane(numbered(1, 100, false), keyPageDown, keyWheelDown, keyUp)
	assert.Equal(t, []string{"HEAD", "6", "7", "8"}, p.lines(false)[:4])

	p.update(numbered(1, 2, false), nil, time.Now())
	assert.Equal(t, []string{"HEAD", "1", "2", ""}, p.lines(false)[:4])
	p.update(numbered(1, 100, false), nil, time.Now())
	assert.Equal(t, []string{"6", "7", "8"}, p.visible(), "a short frame in between does not lose the place")

	p.update(nil, errors.New("squeue timed out"), time.Now())
	assert.Equal(t, []string{"6", "7", "8"}, p.visible())
	assert.Contains(t, p.status(false), "squeue timed out")

	p.press(keyEnd)
	assert.Equal(t, []string{"98", "99", "100"}, p.visible())
}

func TestSelectionFollowsItsRow(t *testing.T) {
	p := openPane(numbered(10, 100, true), keyDown, keyDown, keyDown)
	assert.Equal(t, []string{"11", "12", "13"}, p.visible())

	p.update(numbered(1, 100, true), nil, time.Now())
	assert.Equal(t, "13", p.key(p.selected))
	assert.Contains(t, p.visible(), "13")

	p.update(numbered(1, 4, true), nil, time.Now())
	assert.Equal(t, "4", p.key(p.selected))
}

func TestPaneAlwaysFillsTheScreen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := openPane(numbered(1, 10, true))
		t.Repeat(map[string]func(*rapid.T){
			"key": func(t *rapid.T) { p.press(key(rapid.IntRange(0, int(keySuspend)).Draw(t, "key"))) },
			"resize": func(t *rapid.T) {
				p.layout(Screen{Width: rapid.IntRange(1, 90).Draw(t, "width")}, rapid.IntRange(1, 20).Draw(t, "height"))
			},
			"refresh": func(t *rapid.T) {
				p.update(numbered(1, rapid.IntRange(0, 30).Draw(t, "lines"), rapid.Bool().Draw(t, "keys")), nil, time.Now())
			},
			"": func(t *rapid.T) {
				lines := p.lines(false)
				require.Len(t, lines, p.height)
				for _, line := range lines {
					require.LessOrEqual(t, Width(line), p.screen.Width)
				}
			},
		})
	})
}

func TestNextKey(t *testing.T) {
	for input, want := range map[string]key{
		"\x1b[A": keyUp, "\x1bOB": keyDown, "\x1b[6~": keyPageDown, "\x1b": keyBack, "\r": keyEnter,
		"\x1b[<64;10;5M": keyWheelUp, "\x1b[<69;200;50M": keyWheelDown, "\x1b[Maqq": keyWheelDown,
		"\x1b[<0;1;1M": keyNone, "\x1b[1;5Q": keyNone,
	} {
		got, n := nextKey([]byte(input))
		assert.Equal(t, want, got, "%q", input)
		assert.Equal(t, len(input), n, "%q", input)
	}
	_, n := nextKey([]byte("\x1b[<64;1"))
	assert.Zero(t, n, "half a mouse report waits for the rest")
}

func FuzzNextKey(f *testing.F) {
	f.Add([]byte("\x1b[<64;10;5M"))
	f.Add([]byte("\x1b[" + strings.Repeat("1", 40)))
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) > 0 {
			_, n := nextKey(input)
			require.LessOrEqual(t, n, len(input))
			require.True(t, n > 0 || len(input) < longestSequence)
		}
	})
}
