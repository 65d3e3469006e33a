package console

import (
	"errors"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// A terminal is a pty for output alone. The command keeps the real terminal as
// its stdin and its controlling terminal, so keys, Ctrl-C and Ctrl-Z never pass
// through the wrapper.
type terminal struct {
	real, master int
	postProcess  uint32 // the real terminal's OPOST
}

func openTerminal(realFD int) (t *terminal, forCommand int, err error) {
	modes, err := unix.IoctlGetTermios(realFD, unix.TCGETS)
	if err != nil {
		return nil, 0, err
	}
	master, slave, err := pty.Open()
	if err != nil {
		return nil, 0, err
	}
	defer master.Close()
	defer slave.Close()
	t = &terminal{real: realFD, postProcess: modes.Oflag & unix.OPOST}
	if t.master, err = unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 3); err != nil {
		return nil, 0, err
	}
	// Newlines are left for the real terminal to translate, once. EXTPROC and
	// packet mode make the kernel tell when the command sets modes here.
	modes.Oflag &^= unix.OPOST
	modes.Lflag |= unix.EXTPROC
	err = errors.Join(unix.IoctlSetTermios(t.master, unix.TCSETS, modes), unix.IoctlSetPointerInt(t.master, unix.TIOCPKT, 1))
	if err != nil {
		return nil, 0, err
	}
	t.resize()
	forCommand, err = unix.FcntlInt(slave.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	return t, forCommand, err
}

// unpack returns the output in a packet. curses sets the keyboard's modes
// through stdout, so those are passed on to the real terminal.
func (t *terminal) unpack(packet []byte) []byte {
	if packet[0]&unix.TIOCPKT_IOCTL != 0 {
		if modes, err := unix.IoctlGetTermios(t.master, unix.TCGETS); err == nil {
			modes.Oflag |= t.postProcess
			modes.Lflag &^= unix.EXTPROC
			_ = unix.IoctlSetTermios(t.real, unix.TCSETS, modes)
		}
	}
	return packet[1:]
}

func (t *terminal) endPackets() { _ = unix.IoctlSetPointerInt(t.master, unix.TIOCPKT, 0) }

func (t *terminal) resize() (changed bool) {
	want, errWant := unix.IoctlGetWinsize(t.real, unix.TIOCGWINSZ)
	have, errHave := unix.IoctlGetWinsize(t.master, unix.TIOCGWINSZ)
	return errWant == nil && errHave == nil && *want != *have && unix.IoctlSetWinsize(t.master, unix.TIOCSWINSZ, want) == nil
}
