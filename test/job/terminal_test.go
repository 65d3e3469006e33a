package job

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// terminal is an interactive bash on a pty.
type terminal struct {
	*shell
	pty    *os.File
	mu     sync.Mutex
	unread string
}

func newTerminal(t *testing.T) *terminal {
	term := &terminal{shell: newShell(t, "PS1=prompt>", "TERM=dumb")}
	cmd := exec.Command("bash", "--norc", "--noediting", "-i")
	cmd.Dir, cmd.Env = term.dir, append(term.env, "HISTFILE=/dev/null", "RUN="+term.jgm+" run --summary=false --")
	var err error
	term.pty, err = pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		term.pty.Close()
	})
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := term.pty.Read(buffer)
			term.mu.Lock()
			term.unread += string(buffer[:n])
			term.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	term.expect("prompt>")
	return term
}

func (term *terminal) send(keys string) {
	_, err := term.pty.WriteString(keys)
	require.NoError(term.t, err)
}

func (term *terminal) expect(text string) {
	term.t.Helper()
	defer func() {
		if term.t.Failed() {
			term.t.Logf("on the screen: %q", term.unread)
		}
	}()
	term.until(text, func() bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		_, rest, found := strings.Cut(term.unread, text)
		if found {
			term.unread = rest
		}
		return found
	})
}

func TestATerminalStaysATerminal(t *testing.T) {
	t.Parallel()
	term := newTerminal(t)
	term.write("program", `#!/bin/sh
[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && echo "all terminals"
trap 'echo size $(stty size <&2)' WINCH
trap 'echo interrupted' INT
echo size $(stty size <&2)
while :; do
	read -r line || continue
	[ "$line" = quit ] && exit 5
	echo "read $line"
done`)
	term.send("$RUN ./program\n")
	term.expect("all terminals\r\nsize 24 80\r\n")
	term.send("one\n")
	term.expect("read one\r\n")

	require.NoError(t, pty.Setsize(term.pty, &pty.Winsize{Rows: 30, Cols: 100}))
	term.expect("size 30 100")

	term.send("\x03")
	term.expect("interrupted")

	term.send("\x1a")
	term.expect("Stopped")
	term.expect("prompt>")
	term.send("echo status $?; fg\n")
	term.expect("status 148")
	term.expect("./program\r\n")
	term.send("two\n")
	term.expect("read two")
	term.send("quit\n")
	term.expect("prompt>")
	term.send("echo status $?\n")
	term.expect("status 5")

	lines := strings.Join(recorded.Bodies(t, term.root, schema.EventConsole), "\n")
	require.Contains(t, lines, "read two")
	require.Equal(t, 1, strings.Count(lines, "interrupted"))
}

func TestCtrlCEndsTheLoopAroundTheCommand(t *testing.T) {
	t.Parallel()
	term := newTerminal(t)
	term.send("for i in 1 2; do $RUN bash -c 'echo round-$0; exec sleep 600' $i; done\n")
	term.expect("round-1")
	term.send("\x03")
	term.expect("prompt>")
	require.Equal(t, "SIGINT", term.one(schema.EventCommandEnd).Attr(schema.SignalName))
}

// curses sets the keyboard's modes through stdout.
func TestModesSetThroughStdoutReachTheKeyboard(t *testing.T) {
	t.Parallel()
	term := newTerminal(t)
	canonical := func() bool {
		modes, err := unix.IoctlGetTermios(int(term.pty.Fd()), unix.TCGETS)
		require.NoError(t, err)
		return modes.Lflag&unix.ICANON != 0
	}
	term.send("$RUN bash -c 'stty -icanon <&1; echo key-$(head -c1); stty icanon <&1'\n")
	term.until("raw keys", func() bool { return !canonical() })
	term.send("x")
	term.expect("key-x")
	term.expect("prompt>")
	require.True(t, canonical())
}

func TestAShellKeepsJobControl(t *testing.T) {
	t.Parallel()
	term := newTerminal(t)
	term.send("PS1=inner: $RUN bash --norc\n")
	term.expect("\ninner:")
	term.send("[[ $- = *m* ]] && echo control-$((1+1)); exit\n")
	term.expect("control-2")
	term.expect("prompt>")
}
