package wrapper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/wrapper/child"
)

// Beside records a process that runs already, until it ends or says that it has
// finished. It first prints, as one JSON object, the variables that the process
// needs in order to report, and closes stdout.
func Beside(pid int, name string) error {
	settings, complaints := ReadSettings(os.Getenv)
	if settings.Disabled {
		return errors.New("JGM_DISABLED is set")
	}
	for _, complaint := range complaints {
		say(complaint)
	}
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return fmt.Errorf("cannot watch process %d: %w", pid, err)
	}
	args, _ := proc.CmdLine()
	job := FindJob(name, args)
	job.Stdout, job.Stderr = pathOf(pid, 1), pathOf(pid, 2)
	s := newRecording(Options{Args: args, KeepBuffering: true}, settings, job)

	// A scheduler signals every process of the job, and this one is to outlive the rest.
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGXCPU)
	signal.Ignore(unix.SIGPIPE)

	s.begin(pid)
	added, own := map[string]string{}, os.Environ()
	for _, entry := range s.environ() {
		if name, value, _ := strings.Cut(entry, "="); !slices.Contains(own, entry) {
			added[name] = value
		}
	}
	err = json.NewEncoder(os.Stdout).Encode(added)
	child.Release(1)

	var finished <-chan int
	if s.hook != nil {
		finished = s.hook.Finished()
	}
	s.end(s.awaitProcess(proc, finished, signals))
	return err
}

func (s *recording) awaitProcess(proc procfs.Proc, finished <-chan int, signals <-chan os.Signal) ending {
	gone := inBackground(func() { awaitExit(proc) })
	var grace <-chan time.Time
	for {
		select {
		case code := <-finished:
			return ending{status: new(syscall.WaitStatus(code & 0xff << 8)), at: time.Now()}
		case sig := <-signals:
			s.recordSignal(sig.(syscall.Signal), time.Now(), false)
		case <-gone:
			gone, grace = nil, time.After(200*time.Millisecond) // its last message may be on the way
		case <-grace:
			return ending{at: time.Now()}
		}
	}
}

// awaitExit polls where the kernel is older than pidfd, which came with 5.3.
func awaitExit(proc procfs.Proc) {
	if fd, err := unix.PidfdOpen(proc.PID, 0); err == nil {
		for {
			if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); n > 0 {
				return
			}
		}
	}
	for stat, err := proc.Stat(); err == nil && stat.State != "Z"; stat, err = proc.Stat() {
		time.Sleep(time.Second)
	}
}
