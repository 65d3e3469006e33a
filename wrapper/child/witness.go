package child

import (
	"os"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// stragglerDelay lets a sender that signals processes one by one, as
	// Slurm's proctrack/linuxproc does, get to the witness too.
	stragglerDelay = 30 * time.Millisecond
	// sightingLife is how long before the wrapper's own copy a sighting counts.
	sightingLife = time.Second
	// ping is answered after every other pending signal, being the highest.
	ping        = syscall.Signal(lastSignal)
	witnessName = "signal-witness"
)

// A witness answers what no process can find out by itself: was this signal
// sent to me alone, or to everyone here? It is an idle fork of the wrapper, in
// the same process group and cgroup as the command, that reports each signal it
// gets. What the witness saw, the command has got already.
type witness struct {
	pid     int
	reports chan sighting
	seen    []sighting
}

type sighting struct {
	signal syscall.Signal
	at     time.Time
}

// witnessPlan is all that the fork needs, as it cannot allocate.
type witnessPlan struct {
	report, lastFD, parent uintptr
	title                  []byte
	name                   [16]byte
	all                    uint64
	signal                 byte
}

// startWitness returns nil if it cannot. The last commandArgs of os.Args are the command's.
func startWitness(commandArgs int) *witness {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer w.Close()
	plan := &witnessPlan{
		report: w.Fd(),
		lastFD: uintptr(slices.Max(openDescriptors()) + 16), // other goroutines may be opening files
		parent: uintptr(os.Getpid()),
		title:  ownArguments(commandArgs),
		all:    ^uint64(0),
	}
	copy(plan.name[:], witnessName)

	old := setMask(plan.all)
	pid, errno := forkWitness(plan)
	setMask(old)
	if errno != 0 {
		r.Close()
		return nil
	}
	wit := &witness{pid: int(pid), reports: make(chan sighting, 256)}
	go wit.listen(r)
	return wit
}

// ownArguments returns the memory of "jgm run --" in the kernel's view of the
// command line. The witness blanks its copy: `pkill -f 'jgm run'` then hits the
// wrapper alone, `pkill -f train.py` all three, and either arrives once.
func ownArguments(commandArgs int) []byte {
	if len(os.Args) <= commandArgs {
		return nil
	}
	start, length := unsafe.StringData(os.Args[0]), 0
	for _, arg := range os.Args[:len(os.Args)-commandArgs] {
		if arg != "" && uintptr(unsafe.Pointer(unsafe.StringData(arg))) != uintptr(unsafe.Pointer(start))+uintptr(length) {
			return nil
		}
		length += len(arg) + 1
	}
	return unsafe.Slice(start, length-1)
}

// forkWitness returns only in the parent. The fork has none of the runtime's
// threads, so it keeps to raw system calls and never grows its stack.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkWitness(p *witnessPlan) (pid uintptr, errno syscall.Errno) {
	if pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid != 0 || errno != 0 {
		return pid, errno
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&p.name)), 0, 0, 0, 0)
	for i := range p.title {
		p.title[i] = ' '
		if i < len(witnessName) {
			p.title[i] = witnessName[i]
		}
	}
	for fd := range p.lastFD + 1 {
		if fd != p.report {
			_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE, fd, 0, 0, 0, 0, 0)
		}
	}
	for {
		if parent, _, _ := syscall.RawSyscall6(unix.SYS_GETPPID, 0, 0, 0, 0, 0, 0); parent != p.parent {
			_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
		}
		if sig, _, errno := syscall.RawSyscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&p.all)), 0, 0, maskBytes, 0, 0); errno == 0 {
			p.signal = byte(sig)
			_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, p.report, uintptr(unsafe.Pointer(&p.signal)), 1, 0, 0, 0)
		}
	}
}

func (w *witness) listen(r *os.File) {
	defer close(w.reports)
	defer r.Close()
	var sig [1]byte
	for {
		if _, err := r.Read(sig[:]); err != nil {
			return
		}
		w.reports <- sighting{syscall.Signal(sig[0]), time.Now()}
	}
}

// saw reports whether the witness got the signal that the wrapper got at that time.
func (w *witness) saw(sig syscall.Signal, at time.Time) bool {
	if w == nil {
		return false
	}
	if w.catchUp(); w.take(sig, at) {
		return true
	}
	time.Sleep(time.Until(at.Add(stragglerDelay)))
	w.catchUp()
	return w.take(sig, at)
}

// sawAny reports whether the witness has just got a signal that the wrapper has yet to handle.
func (w *witness) sawAny() bool {
	if w == nil {
		return false
	}
	w.catchUp()
	return len(w.seen) > 0 && time.Since(w.seen[len(w.seen)-1].at) < sightingLife
}

// catchUp collects all that the witness has got so far, however loaded the node is.
func (w *witness) catchUp() {
	_ = unix.Kill(w.pid, ping)
	timeout := time.NewTimer(2 * time.Second)
	defer timeout.Stop()
	for {
		select {
		case s, alive := <-w.reports:
			if !alive || s.signal == ping {
				return
			}
			w.seen = append(w.seen, s)
		case <-timeout.C:
			return
		}
	}
}

func (w *witness) take(sig syscall.Signal, at time.Time) bool {
	w.seen = slices.DeleteFunc(w.seen, func(s sighting) bool { return at.Sub(s.at) > sightingLife })
	i := slices.IndexFunc(w.seen, func(s sighting) bool { return s.signal == sig })
	if i >= 0 {
		w.seen = slices.Delete(w.seen, i, i+1)
	}
	return i >= 0
}

func (w *witness) stop() {
	if w != nil {
		_ = unix.Kill(w.pid, unix.SIGKILL)
		_, _ = unix.Wait4(w.pid, nil, 0, nil)
	}
}
