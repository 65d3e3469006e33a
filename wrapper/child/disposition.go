package child

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	sigIgnore  = 1 // SIG_IGN
	lastSignal = 64
	maskBytes  = 8
)

// action is the kernel's struct sigaction. The zero value is the default action.
type action struct {
	handler uintptr
	_       [3]uint64
}

// setAction goes behind the back of os/signal, which cannot bring back a default.
func setAction(sig syscall.Signal, to action) (old action) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&to)), uintptr(unsafe.Pointer(&old)), maskBytes, 0, 0)
	return old
}

// setMask sets the signals that the calling thread blocks.
func setMask(mask uint64) (old uint64) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&mask)), uintptr(unsafe.Pointer(&old)), maskBytes, 0, 0)
	return old
}

// asInherited makes a command that this thread starts ignore and block the
// signals that the wrapper's caller meant it to.
func asInherited() (restore func()) {
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		// With CHLD ignored, the kernel would discard the command's exit status.
		if inheritedIgnored(sig) && sig != unix.SIGCHLD {
			signal.Ignore(sig)
		}
	}
	mask, known := inheritedMask()
	if !known {
		return func() {}
	}
	old := setMask(mask)
	return func() { setMask(old) }
}

// raise sends the wrapper a signal with its default action: it ends the
// process, or stops it and returns once it is continued.
func raise(sig syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer setAction(sig, setAction(sig, action{}))
	defer setMask(setMask(0))
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig)
}

// ExitLike ends the wrapper as the command ended, for a scheduler or a shell to see.
func ExitLike(status syscall.WaitStatus) {
	if status.Signaled() {
		// The wrapper's core would replace the command's.
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
		_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
		raise(status.Signal())
		os.Exit(128 + int(status.Signal())) // process 1 of a container outlives its own signals
	}
	os.Exit(status.ExitStatus())
}
