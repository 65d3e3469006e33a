package pool

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// DefaultGrace is how long a cancelled job has between SIGTERM and SIGKILL.
const DefaultGrace = 30 * time.Second

// recordTime is how long jgm run has to record the end of a job that was killed.
const recordTime = 10 * time.Second

// Supervise reads one offer, says whether it took it, and then holds the card
// for as long as the job runs.
func Supervise(in io.Reader, out io.Writer) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	// The caller may be gone before it is answered. Unlike an ignored signal, a
	// caught one is not passed down to the job.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
	answer := func(p Progress) { _ = json.NewEncoder(out).Encode(p) }

	var o offer
	if err := json.NewDecoder(in).Decode(&o); err != nil {
		return err
	}
	h, t, err := accept(o)
	switch {
	case errors.Is(err, errTaken):
		answer(Progress{State: Waiting})
		return nil
	case errors.Is(err, fs.ErrExist):
		return err // the ticket has the answer
	case err != nil:
		answer(Progress{State: Waiting, Error: err.Error()})
		return nil
	}
	defer h.release()

	end := t.Progress
	pid, err := startJob(o, t.Output)
	answer(t.Progress)
	if err != nil {
		end.State, end.Error = Failed, err.Error()
	} else {
		end.finish(await(pid, h.stop, signals))
	}
	end.End = time.Now()
	if end.State == Cancelled {
		recordCancelled(o, end.End)
	}
	return storeOnce(nodeFile(o.Ticket+".end"), end)
}

// accept takes the card and then the ticket.
func accept(o offer) (*hold, ticket, error) {
	h, err := holdCard(o.ID, o.Card)
	if err != nil {
		return nil, ticket{}, err
	}
	t := ticket{Progress{State: Running, Start: time.Now(), Output: nodeFile(o.ID + ".out")}, o.ID, o.Card.UUID, h.slot}
	if _, shared := o.sharedDir(); !shared {
		t.NodeJgm, _ = os.Executable()
	}
	if err := storeOnce(nodeFile(o.Ticket), t); err != nil {
		h.release()
		return nil, ticket{}, err
	}
	return h, t, nil
}

func startJob(o offer, output string) (pid int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	out, err := os.OpenFile(output, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer out.Close()
	// The job's orphans become our children, so that cancelling finds them.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	cmd := exec.Command("bash", append([]string{"--norc"}, o.launch(self)...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = os.Getenv("HOME"), out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

// await waits for the job's first process or, once the job is told to stop, for
// all of its processes.
func await(pid int, orders <-chan stopOrder, signals <-chan os.Signal) (status syscall.WaitStatus, cancelled bool) {
	exited, empty := make(chan syscall.WaitStatus, 1), make(chan struct{})
	go func() {
		defer close(empty)
		for {
			var status syscall.WaitStatus
			if child, err := syscall.Wait4(-1, &status, 0, nil); child == pid {
				exited <- status
			} else if errors.Is(err, syscall.ECHILD) {
				return
			}
		}
	}()
	order := stopOrder{DefaultGrace}
	select {
	case status := <-exited:
		return status, false
	case order = <-orders:
	case <-signals:
	}
	_ = syscall.Kill(-pid, syscall.SIGTERM)
	deadline := time.Now().Add(order.Grace)
	for wait := order.Grace; ; wait = 200 * time.Millisecond {
		select {
		case <-empty:
			return <-exited, true
		case <-time.After(wait):
		}
		for _, child := range descendants(os.Getpid()) {
			if child != pid || time.Since(deadline) > recordTime {
				_ = syscall.Kill(child, syscall.SIGKILL)
			}
		}
	}
}

func descendants(root int) []int {
	children := map[int][]int{}
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

func (p *Progress) finish(status syscall.WaitStatus, cancelled bool) {
	if status.Signaled() {
		p.Signal = unix.SignalName(status.Signal())
	} else {
		p.ExitCode = new(status.ExitStatus())
	}
	switch {
	case cancelled:
		p.State = Cancelled
	case status == 0:
		p.State = Completed
	default:
		p.State = Failed
	}
}
