// Package child runs the job's command so that neither it nor its caller can
// tell that a wrapper stands between them: descriptors, signals, job control
// and the way it ends.
package child

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Command is what to run.
type Command struct {
	Args           []string
	Env            []string
	Stdout, Stderr int // descriptors
	Forward        Forwarding
}

// Child is a running command.
type Child struct {
	PID     int
	forward Forwarding
	signals chan os.Signal
	witness *witness // nil if there is none
}

// StartError tells why a command could not be run.
type StartError struct {
	Name string
	Err  error
}

func (e *StartError) Error() string {
	if errors.Is(e.Err, unix.ENOENT) && !strings.Contains(e.Name, "/") {
		return e.Name + ": command not found"
	}
	return fmt.Sprintf("%s: %v", e.Name, e.Err)
}

// Status is what a shell exits with: 127 for a missing command, else 126.
func (e *StartError) Status() int {
	if errors.Is(e.Err, unix.ENOENT) {
		return 127
	}
	return 126
}

// Start runs the command in the caller's own process group, so that the
// terminal and every group signal reach it directly. The calling goroutine
// must live as long as the command, which is killed when its thread ends: that
// is how a SIGKILL to the wrapper gets through.
func Start(cmd Command) (*Child, *StartError) {
	runtime.LockOSThread()
	c := &Child{forward: cmd.Forward, signals: make(chan os.Signal, 64)}

	// Every inherited descriptor is named, as ForkExec takes the one after the
	// last named for itself, and that could be MPI's PMI_FD.
	files := []uintptr{0, uintptr(cmd.Stdout), uintptr(cmd.Stderr)}
	extra := inheritedDescriptors()
	for _, fd := range extra {
		for len(files) <= fd {
			files = append(files, ^uintptr(0))
		}
		files[fd] = uintptr(fd)
	}
	attr := &syscall.ProcAttr{Env: cmd.Env, Files: files, Sys: &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}}

	c.catch(false)
	restore := asInherited()
	err := search(cmd.Args, func(path string, args []string) (err error) {
		c.PID, err = syscall.ForkExec(path, args, attr)
		return err
	})
	restore()
	if err != nil {
		return nil, err
	}
	if cmd.Forward == Auto {
		c.witness = startWitness(len(cmd.Args))
	}
	c.catch(true)

	// When the command closes one of these, the other end must see it.
	for _, fd := range extra {
		_ = unix.Close(fd)
	}
	Release(0)
	return c, nil
}

// Exec replaces this process with the command. It returns only on failure.
func Exec(args, env []string) *StartError {
	runtime.LockOSThread()
	defer asInherited()()
	return search(args, func(path string, args []string) error { return syscall.Exec(path, args, env) })
}

// Release gives up one of the three standard descriptors. /dev/null takes its
// place, so that the number is not used again.
func Release(fd int) {
	if null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.Dup3(null, fd, 0)
		_ = unix.Close(null)
	}
}

// search does as execvp(3), which exec.LookPath does not: it takes relative
// entries of PATH, tells a file that may not be run from a missing one, and
// gives a script without a #! line to the shell.
func search(args []string, run func(path string, args []string) error) *StartError {
	name := args[0]
	paths := []string{name}
	if name != "" && !strings.Contains(name, "/") {
		list, ok := os.LookupEnv("PATH")
		if !ok {
			list = "/bin:/usr/bin"
		}
		paths = nil
		for dir := range strings.SplitSeq(list, ":") {
			if dir == "" {
				dir = "."
			}
			paths = append(paths, dir+string(filepath.Separator)+name)
		}
	}
	var failure error = unix.ENOENT
	for _, path := range paths {
		err := unix.Access(path, unix.F_OK)
		if err != nil && path != name {
			continue
		}
		if err = run(path, args); errors.Is(err, unix.ENOEXEC) {
			err = run("/bin/sh", append([]string{"/bin/sh", path}, args[1:]...))
		}
		switch {
		case err == nil:
			return nil
		case errors.Is(err, unix.EACCES):
			failure = err
		case !errors.Is(err, unix.ENOENT):
			return &StartError{name, err}
		}
	}
	return &StartError{name, failure}
}

// inheritedDescriptors lists those above stderr that came from the caller: all
// that Go opens is close-on-exec.
func inheritedDescriptors() (fds []int) {
	for _, fd := range openDescriptors() {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > 2 && flags&unix.FD_CLOEXEC == 0 {
			fds = append(fds, fd)
		}
	}
	return fds
}

// openDescriptors may list some that are closed.
func openDescriptors() (fds []int) {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil { // a bare root without /proc
		for fd := range 1024 {
			fds = append(fds, fd)
		}
	}
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			fds = append(fds, fd)
		}
	}
	return fds
}
