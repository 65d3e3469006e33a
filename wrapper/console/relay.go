package console

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// RelayCommand is the hidden subcommand of jgm that calls Relay.
const RelayCommand = "relay"

// handOver leaves a small process to pass on what the command's background
// children write after the wrapper has gone. They would die of SIGPIPE without.
func (p *pump) handOver() {
	if p.terminal != nil {
		p.terminal.endPackets()
	}
	self, err := os.Executable()
	if err != nil || unix.SetNonblock(p.from, false) != nil {
		return
	}
	_, _ = syscall.ForkExec(self, []string{self, RelayCommand}, &syscall.ProcAttr{
		Dir:   "/",
		Files: []uintptr{uintptr(p.from), uintptr(p.to)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
}

// Relay copies stdin to stdout until its last writer has gone.
func Relay() error {
	// The wrappers keep io.Copy from splicing, which a terminal's master does not do.
	_, err := io.Copy(struct{ io.Writer }{os.Stdout}, struct{ io.Reader }{os.Stdin})
	if errors.Is(err, unix.EIO) {
		return nil
	}
	return err
}
