package gpu

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxLine bounds one line from a program. A reply of jgm-nvml takes about 50
// bytes per process.
const maxLine = 1 << 20

var errNotFound = errors.New("not found")

// program runs a vendor's program so that the job cannot tell: in a session of
// its own, with none of the job's descriptors, and never longer than jgm.
type program struct {
	path string
	env  []string
	*child
}

type child struct {
	process *os.Process
	stdin   *os.File
	stdout  *os.File
	gone    chan struct{}
	status  error // set before gone is closed
	killed  bool
}

func (p *program) running() bool { return p.child != nil && !p.killed }

// start runs the program, and calls onLine from another goroutine with each
// line of its output and errors.
func (p *program) start(args []string, onLine func([]byte)) error {
	if p.path == "" {
		return errNotFound
	}
	if p.child != nil {
		select {
		case <-p.gone:
		default:
			return errStuck
		}
	}
	inR, inW, err := os.Pipe()
	if err != nil {
		return err
	}
	defer inR.Close()
	outR, outW, err := os.Pipe()
	if err != nil {
		inW.Close()
		return err
	}
	defer outW.Close()

	cmd := exec.Command(p.path, args...)
	cmd.Env = slices.DeleteFunc(append([]string{}, p.env...), func(entry string) bool {
		return strings.HasPrefix(entry, "LD_PRELOAD=") // a profiler or sanitiser meant for the job
	})
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inR, outW, outW
	cmd.ExtraFiles = make([]*os.File, highestInherited()-2) // a nil file is closed in the child
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}

	c := &child{stdin: inW, stdout: outR, gone: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer inW.Close()
		defer outR.Close()
		// The kernel sends Pdeathsig when the thread that forked ends, so this
		// goroutine keeps its thread for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		c.process = cmd.Process
		started <- err
		if err != nil {
			return
		}
		read := make(chan struct{})
		go func() {
			defer close(read)
			scanLines(outR, onLine)
		}()
		<-read
		_ = cmd.Process.Kill() // its output has ended, or holds a line that is too long
		c.status = cmd.Wait()
		close(c.gone)
	}()
	if err := <-started; err != nil {
		return err
	}
	p.child = c
	return nil
}

func scanLines(r io.Reader, onLine func([]byte)) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		onLine(lines.Bytes())
	}
}

func (p *program) close() {
	if p.running() {
		p.killed = true
		_ = p.process.Kill()
		p.stdout.Close() // a child of its own may hold the other end
	}
}

// ended describes the end of a program that has gone, by its last words.
func (p *program) ended(said string) error {
	p.killed = true
	if said != "" {
		return errors.New(said[:min(len(said), 300)])
	}
	return fmt.Errorf("ended early: %w", cmp.Or(p.status, io.EOF))
}

// highestInherited returns the highest descriptor that would survive an exec,
// such as MPI's PMI_FD, and at least 2.
func highestInherited() int {
	highest := 2
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			highest = max(highest, fd)
		}
	}
	return highest
}
