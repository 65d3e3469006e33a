package view

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loadCommand(t *testing.T, out io.Writer, argv ...string) ([]string, error) {
	draw, err := CommandPage(out, "", argv, time.Second).Load(t.Context())
	require.NotNil(t, draw, "%v", err)
	return draw(Screen{Color: true}).Lines, err
}

func TestCommandGetsATerminalOfOurSize(t *testing.T) {
	master, tty, err := openPTY(132, 40)
	require.NoError(t, err)
	defer master.Close()
	defer tty.Close()

	lines, err := loadCommand(t, tty, "sh", "-c", `stty size <&1; printf '\033[32mone\ntwo\033[0m\n1%%\r99%%\n' >&2; exit 3`)
	assert.EqualError(t, err, "exit status 3")
	assert.Equal(t, []string{"40 132", "\x1b[32mone\x1b[0m", "\x1b[32mtwo\x1b[0m\x1b[0m", "99%"}, lines)

	lines, err = loadCommand(t, tty, "sh", "-c", "echo early; (sleep 5; echo late) &")
	require.NoError(t, err)
	assert.Equal(t, []string{"early"}, lines, "a child in the background does not hold the refresh")
}

func TestEndlessOutputIsCut(t *testing.T) {
	_, err := CommandPage(io.Discard, "", []string{"yes"}, time.Second).Load(t.Context())
	assert.EqualError(t, err, "output cut at 16 MiB")
}

func TestWatchInAPipePrintsEachFrame(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var out strings.Builder
	page := CommandPage(&out, "", []string{"echo", "$HOME", "a  b"}, time.Millisecond)
	load := page.Load
	page.Load = func(ctx context.Context) (Draw, error) {
		if strings.Count(out.String(), "\n") == 2 {
			cancel()
		}
		return load(ctx)
	}
	require.NoError(t, Watch(ctx, &out, page))
	assert.Equal(t, "$HOME a  b\n$HOME a  b\n", out.String())
}

func TestWatchNamesAMissingCommand(t *testing.T) {
	err := Watch(t.Context(), io.Discard, CommandPage(io.Discard, "", []string{"no-such-command", "-x"}, time.Second))
	assert.ErrorContains(t, err, "no-such-command")
}
