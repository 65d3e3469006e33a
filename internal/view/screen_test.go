package view

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestColourOnlyOnATerminal(t *testing.T) {
	master, tty, err := openPTY(132, 40)
	require.NoError(t, err)
	defer master.Close()
	defer tty.Close()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")

	assert.Equal(t, Screen{Width: 132, Color: true}, Detect(tty))
	assert.Equal(t, "\x1b[1;31mx\x1b[0m", Detect(tty).Paint(Red.Bold(), "x"))
	assert.Equal(t, Screen{}, Detect(&bytes.Buffer{}))

	t.Setenv("NO_COLOR", "1")
	assert.Equal(t, "x", Detect(tty).Paint(Red, "x"))
}
