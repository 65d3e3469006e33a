package story

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/scripted"
)

const cudaOOM = "CUDA out of memory. Tried to allocate 2.00 GiB"

// endings are those that test/deaths cannot provoke, or not in this order or over this long.
var endings = []struct {
	name   string
	script func(script)
	cause  Cause
	says   string
}{
	{"a peer's error is a consequence, even when its clock is ahead", func(r script) {
		zero, one := r.Command("n1", 0, rank(0)), r.Command("n2", 0, rank(1))
		zero.Raise(59*second, "RuntimeError", "[../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:1234")
		zero.Exit(59*second, 1)
		one.Raise(minute, "torch.OutOfMemoryError", cudaOOM)
		one.Exit(minute, 1)
	}, GPUOOM, "Rank 1 on n2 ran out of GPU memory"},
	{"of two real failures the first counts", func(r script) {
		zero, one := r.Command("n1", 0, rank(0)), r.Command("n2", 0, rank(1))
		one.Raise(minute, "KeyError", "'a'")
		zero.Raise(minute+second, "ValueError", "b")
		zero.Exit(minute+second, 1)
		one.Exit(minute+5*second, 1)
	}, Exception, "Rank 1 on n2 raised KeyError"},
	{"a rank vanishes, and its peer complains", func(r script) {
		r.Command("n2", 0, rank(1)).Print(minute, "step 1")
		zero := r.Command("n1", 0, rank(0))
		zero.Raise(11*minute, "torch.distributed.DistBackendError", "NCCL error: remote process exited")
		zero.Exit(11*minute, 1)
	}, Unknown, "Rank 1 on n2 stopped reporting"},
	{"srun's tasks are not wrapped, and it exits with the code of one that it killed", func(r script) {
		w := r.Command("n1", 0, nil)
		w.Print(minute, "Traceback (most recent call last):", `  File "train.py", line 9, in f`, "KeyError: 1", "step 7", "step 7", "step 7")
		w.Print(minute+second, "srun: error: n3: task 2: Exited with exit code 1", "srun: error: n1: tasks 0-1: Terminated")
		w.Exit(minute+second, 143)
	}, Exception, "Rank 2 on n3 raised KeyError"},
	{"only the echo was recorded", func(r script) {
		w := r.Command("n1", 0, rank(0))
		w.Print(hour, "[rank0]:[E302 10:00:00.1 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)")
		w.Killed(hour+second, "SIGABRT")
	}, Crash, "timed out waiting for other ranks"},
	{"a download reset by its peer is no rank's echo", func(r script) {
		w := r.Command("n1", 0, nil)
		w.Raise(minute, "ConnectionResetError", "[Errno 104] Connection reset by peer")
		w.Exit(minute, 1)
	}, Exception, "raised ConnectionResetError"},
	{"an error was survived by a log that speaks of memory and error rates", func(r script) {
		w := r.Command("n1", 0, nil)
		w.Print(minute, "RuntimeError: "+cudaOOM)
		each(2*minute, 9*minute, minute, func(at time.Duration) { w.Print(at, "loss: 0.5 val_error=0.21 memory: 5120 (default)") })
		w.Exit(10*minute, 1)
	}, ExitCode, "exited with code 1"},
	{"an error was survived by progress", func(r script) {
		w := r.Command("n1", 0, nil)
		w.Print(minute, "OSError: [Errno 122] Disk quota exceeded")
		w.Log(9*minute, "loss", 1)
		w.Exit(10*minute, 1)
	}, ExitCode, "exited with code 1"},
	{"a worker's exception is quoted by the DataLoader", func(r script) {
		w := r.Command("n1", 0, nil)
		w.Raise(minute, "OSError", "Caught OSError in DataLoader worker process 0.\nOriginal Traceback (most recent call last):\n  File \"d.py\", line 3, in get\n    f()\nOSError: [Errno 28] No space left on device\n")
		w.Exit(minute, 1)
	}, DiskFull, "Errno 28"},
	{"a worker is killed for memory", func(r script) {
		w := r.Command("n1", 0, nil)
		w.Raise(minute, "RuntimeError", "DataLoader worker (pid 77) is killed by signal: Killed. ")
		w.Event(minute, schema.EventCommandEnd, attrs{schema.ExitCode: 1, schema.OOMKills: 1})
	}, HostOOM, "The kernel killed 1 process"},
	{"a kill for memory long before a SIGKILL", func(r script) {
		w := r.Command("n1", 0, nil)
		counts(w, schema.MetricOOMKills.Name, nil, 5*minute, hour)
		w.Event(hour, schema.EventCommandEnd, attrs{schema.SignalName: "SIGKILL", schema.OOMKills: 1})
	}, Signal, "but the job went on"},
	{"the wrapper is killed for memory too", func(r script) {
		counts(r.Command("n1", 0, nil), schema.MetricOOMKills.Name, nil, 5*minute, 5*minute)
		r.Ended(5*minute, schema.OutcomeOutOfMemory, nil)
	}, HostOOM, "ran out of memory"},
	{"a step ran out of memory, and the job died later of something else", func(r script) {
		w := r.Command("n1", 30*minute, nil)
		w.Raise(hour, "KeyError", "'a'")
		w.Exit(hour, 1)
		r.Ended(hour, schema.OutcomeFailed, attrs{schema.JobSteps: []attrs{{schema.Step: "0", schema.JobOutcome: schema.OutcomeOutOfMemory, schema.JobEnd: 10 * minute}}})
	}, Exception, "KeyError"},
	{"a card fails on one node, and NCCL gives up on another", func(r script) {
		xid(r.Command("n2", 0, rank(1)), "xid_79", 20*minute)
		r.Writers[0].Killed(31*minute, "SIGTERM")
		zero := r.Command("n1", 0, rank(0))
		zero.Raise(30*minute, "torch.distributed.DistBackendError", "NCCL error")
		zero.Exit(30*minute, 1)
	}, GPUFault, "GPU-0 on n2 fell off the bus"},
	{"a card's fault does not explain a KeyError", func(r script) {
		w := r.Command("n1", 0, nil)
		xid(w, "xid_94", 20*minute)
		w.Raise(21*minute, "KeyError", "'a'")
		w.Exit(21*minute, 1)
	}, Exception, "(Xid 94) shortly before"},
	{"SIGTERM at the deadline, before the scheduler has spoken", func(r script) {
		r.Command("n1", 0, limited(hour)).Killed(hour+20*second, "SIGTERM")
	}, Timeout, "time limit of 1 h"},
	{"a checkpoint at the warning, and a clean exit", func(r script) {
		w := r.Command("n1", 0, limited(hour))
		w.Event(hour, schema.EventSignal, attrs{schema.SignalName: "SIGTERM"})
		w.Exit(hour+5*second, 0)
		r.Ended(hour, schema.OutcomeTimeout, nil)
	}, Timeout, "time limit"},
	{"one rank died, and the others waited until the time limit", func(r script) {
		one := r.Command("n2", 0, rank(1))
		one.Raise(minute, "KeyError", "'a'")
		one.Exit(minute, 1)
		r.Command("n1", 0, rank(0).With(limited(hour))).Killed(hour, "SIGTERM")
		r.Ended(hour, schema.OutcomeTimeout, nil)
	}, Timeout, "59 min before the end, rank 1 on n2 raised KeyError"},
	{"a hang until the time limit, with a launcher's last words", func(r script) {
		w := r.Command("n1", 0, limited(hour))
		stall(w, 30*minute, hour)
		w.Event(hour+second, schema.EventHeartbeat, nil)
		w.Exit(hour+2*second, 1)
		r.Ended(hour, schema.OutcomeTimeout, nil)
	}, Timeout, "more time would not help"},
	{"a server is put down after its client", func(r script) {
		r.Command("n1", 0, nil).Killed(hour+second, "SIGTERM")
		r.Command("n1", second, nil).Exit(hour, 0)
	}, Completed, "completed in 1 h"},
	{"requeued", func(r script) {
		r.Command("n1", 0, nil).Killed(hour, "SIGTERM")
		r.Ended(hour, schema.OutcomeRequeued, nil)
	}, Preempted, "back in the queue"},
	{"one of several nodes fails", func(r script) {
		r.Command("n1", 0, rank(0)).Killed(hour, "SIGTERM")
		r.Ended(hour, schema.OutcomeNodeFailure, attrs{schema.JobFailedNode: "n7", schema.JobNodes: 8})
	}, NodeFailure, "#SBATCH --exclude=n7"},
	{"the scheduler alone knows of a crash", func(r script) {
		r.Ended(hour, schema.OutcomeFailed, attrs{schema.SignalNum: 11})
	}, Crash, "SIGSEGV"},
	{"the scheduler has lost sight of it", func(r script) {
		r.Ended(hour, schema.OutcomeUnknown, nil)
	}, Unknown, "no longer lists the job"},
}

func told(v *Verdict) string {
	return v.Summary + "\n" + strings.Join(v.Evidence, "\n") + "\n" + v.Try
}

func TestEndings(t *testing.T) {
	for _, e := range endings {
		t.Run(e.name, func(t *testing.T) {
			run := slurmJob()
			e.script(run)
			v := tell(run, 2*hour).Verdict
			require.NotNil(t, v)
			assert.Equal(t, e.cause, v.Cause, told(v))
			assert.Contains(t, told(v), e.says)
		})
	}
}

func TestSchedulerCorrectsTheVerdict(t *testing.T) {
	run := slurmJob()
	w := run.Command("n1", 0, limited(2*hour))
	assert.Nil(t, tell(run, minute).Verdict)

	w.Killed(hour, "SIGTERM")
	first := tell(run, hour).Verdict
	assert.Equal(t, Signal, first.Cause)
	assert.False(t, first.Final)

	run.Ended(hour, schema.OutcomeCancelled, attrs{schema.JobCancelledBy: "root"})
	// A watcher with a fast clock, which saw it running, does not undo the end.
	run.Scheduler(hour+minute, schema.StateRunning, nil)
	last := tell(run, 2*hour).Verdict
	assert.Equal(t, "The job was cancelled by root after 1 h.", last.Summary)
	assert.True(t, last.Final)
	assert.NotEqual(t, first.ID(), last.ID())
}

func TestBetweenCommandsAJobStillRuns(t *testing.T) {
	run := slurmJob()
	run.Command("n1", 0, nil).Exit(minute, 0)
	run.Scheduler(second, schema.StateRunning, limited(hour))
	s := tell(run, 30*minute)
	assert.Equal(t, schema.StateRunning, s.State)
	assert.Nil(t, s.Verdict)
	assert.Empty(t, s.Alerts)
	assert.Equal(t, schema.StateEnded, tell(run, 24*hour).State, "a watcher that stopped must not keep it running for ever")
}

func TestAnIDThatWrappedAround(t *testing.T) {
	const later = 90 * 24 * hour
	run := slurmJob()
	run.Command("n1", 0, attrs{schema.JobStart: start}).Exit(hour, 3)
	run.Ended(hour, schema.OutcomeFailed, nil)
	run.Command("n2", later, attrs{schema.JobStart: later}).Exit(later+minute, 0)
	all := folded(run, Options{}).Summaries(scripted.Epoch.Add(later + hour))
	require.Len(t, all, 2)
	assert.Equal(t, ExitCode, all[0].Verdict.Cause)
	assert.Equal(t, "The job completed in 1 min.", all[1].Verdict.Summary)
}
