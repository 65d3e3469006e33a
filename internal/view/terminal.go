package view

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"
)

const (
	// The second screen, no cursor, no wrapping, and mouse reports in SGR form.
	enterFullScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?1000h\x1b[?1006h"
	leaveFullScreen = "\x1b[?1006l\x1b[?1000l\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// terminal is the whole screen and the keyboard.
type terminal struct {
	out      *os.File
	keyboard *os.File
	cooked   *term.State
	shown    []string
}

// The keyboard is opened anew, so that closing it ends a read, and so that it
// works whatever stdin is.
func openTerminal(out *os.File) (*terminal, error) {
	keyboard, err := os.Open("/dev/tty")
	if err != nil {
		return nil, fmt.Errorf("cannot read the keyboard: %w", err)
	}
	t := &terminal{out: out, keyboard: keyboard}
	if err := t.enter(); err != nil {
		keyboard.Close()
		return nil, fmt.Errorf("cannot use the whole screen: %w", err)
	}
	return t, nil
}

func (t *terminal) enter() (err error) {
	if t.cooked, err = term.MakeRaw(int(t.out.Fd())); err != nil {
		return err
	}
	t.shown = nil
	_, err = t.out.WriteString(enterFullScreen)
	return err
}

// leave fails only when the terminal is gone, and then nothing needs restoring.
func (t *terminal) leave() {
	_, _ = t.out.WriteString(leaveFullScreen)
	if t.cooked != nil {
		_ = term.Restore(int(t.out.Fd()), t.cooked)
	}
}

// suspend does what Ctrl-Z does outside raw mode, and returns after fg.
func (t *terminal) suspend() error {
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, syscall.SIGCONT)
	defer signal.Stop(resumed)
	t.leave()
	if err := syscall.Kill(0, syscall.SIGTSTP); err != nil {
		return err
	}
	select {
	case <-resumed:
	case <-time.After(time.Second): // without job control the kernel drops the signal
	}
	return t.enter()
}

func (t *terminal) close() {
	t.leave()
	t.keyboard.Close()
}

// keys delivers what is typed, and closes when the keyboard does.
func (t *terminal) keys(ctx context.Context) <-chan key {
	keys := make(chan key, 256)
	go func() {
		defer close(keys)
		var input []byte
		for buf := make([]byte, 4096); ; {
			n, err := t.keyboard.Read(buf)
			if err != nil {
				return
			}
			for input = append(input, buf[:n]...); len(input) > 0; input = input[n:] {
				var k key
				if k, n = nextKey(input); n == 0 {
					break
				}
				select {
				case keys <- k:
				case <-ctx.Done():
					return
				}
			}
		}
	}()
	return keys
}

// paint rewrites only the lines that changed, so that nothing flickers over ssh.
func (t *terminal) paint(lines []string) error {
	var b strings.Builder
	for i, line := range lines {
		if i >= len(t.shown) || t.shown[i] != line {
			fmt.Fprintf(&b, "\x1b[%d;1H\x1b[2K%s%s", i+1, line, reset)
		}
	}
	t.shown = lines
	_, err := t.out.WriteString(b.String())
	return err
}
