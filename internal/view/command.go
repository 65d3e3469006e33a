package view

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// maxCommandOutput is how much of a watched command's output is shown.
const maxCommandOutput = 16 << 20

// CommandPage shows the output of a command, run anew for each refresh. When
// out is a terminal the command gets one of the same size, so that it colours
// and fits its output as it would for a person.
func CommandPage(out io.Writer, title string, argv []string, interval time.Duration) Page {
	return Page{Title: title, Interval: interval, Load: func(ctx context.Context) (Draw, error) {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		output, err := start(cmd, out)
		if err != nil {
			return nil, err
		}
		text, err := collect(cmd, output)
		return func(s Screen) Frame { return outputFrame(s, text) }, err
	}}
}

// start starts cmd in a session of its own and returns its output.
func start(cmd *exec.Cmd, out io.Writer) (*os.File, error) {
	open := os.Pipe
	if IsTerminal(out) {
		open = func() (*os.File, *os.File, error) { return openPTY(size(out.(*os.File))) }
		// Nobody can answer a pager, which git and systemctl start on a terminal.
		cmd.Env = append(os.Environ(), "PAGER=cat", "GIT_PAGER=cat", "SYSTEMD_PAGER=cat", "MANPAGER=cat")
	}
	r, w, err := open()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd.Stdout, cmd.Stderr = w, w
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// openPTY returns a master whose reads honour deadlines, and its terminal.
func openPTY(width, height int) (master, tty *os.File, err error) {
	blocking, tty, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(syscall.SetNonblock(fd, true), pty.Setsize(tty, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)}))
	}
	if err != nil {
		tty.Close()
		return nil, nil, err
	}
	return os.NewFile(uintptr(fd), "pty"), tty, nil
}

func collect(cmd *exec.Cmd, output *os.File) (string, error) {
	defer output.Close()
	exited := make(chan error, 1)
	go func() {
		err := cmd.Wait()
		// A child left in the background may hold the output open for ever.
		_ = output.SetReadDeadline(time.Now().Add(time.Second))
		exited <- err
	}()
	// Whatever ends the reading (a terminal gives EIO), the output is what was read.
	text, _ := io.ReadAll(io.LimitReader(output, maxCommandOutput))
	if len(text) == maxCommandOutput {
		_ = cmd.Cancel()
		<-exited
		return string(text), fmt.Errorf("output cut at %s", Bytes(maxCommandOutput))
	}
	return string(text), <-exited
}

// outputFrame keeps the last redraw of each line, and carries a colour that is
// still on at a line's end over to the next, as a terminal would.
func outputFrame(s Screen, text string) Frame {
	const longestCarry = 256
	frame, carried := TextFrame(text), ""
	for i, line := range frame.Lines {
		line = strings.TrimRight(line, "\r")
		line = s.SafeLine(carried + line[strings.LastIndexByte(line, '\r')+1:])
		frame.Lines[i], carried = line, ""
		for _, rest := range strings.Split(strings.TrimSuffix(line, reset), "\x1b[")[1:] {
			parameters, _, _ := strings.Cut(rest, "m")
			if strings.Trim(parameters, "0;") == "" || len(carried) > longestCarry {
				carried = ""
			} else {
				carried += "\x1b[" + parameters + "m"
			}
		}
	}
	return frame
}
