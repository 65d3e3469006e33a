package story

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
)

// messages are last lines, in the words of the programs that print them, of a command that exits with 1.
var messages = []struct {
	line  string
	cause Cause
	says  string
}{
	{"slurmstepd: error: *** STEP 42.0 ON n1 CANCELLED AT 2026-03-02T09:00:00 DUE TO TIME LIMIT ***", Timeout, "time limit"},
	{"=>> PBS: job killed: walltime 3612 exceeded limit 3600", Timeout, "time limit"},
	{"slurmstepd: error: *** JOB 42 ON n1 CANCELLED AT 2026-03-02T09:00:00 DUE TO PREEMPTION ***", Preempted, "preempted"},
	{"slurmstepd: error: *** JOB 42 ON n1 CANCELLED AT 2026-03-02T09:00:00 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***", NodeFailure, "node failed"},
	{"slurmstepd: error: Detected 1 oom_kill event in StepId=42.0. Some of the step tasks have been OOM Killed.", HostOOM, "out of memory"},
	{"TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.", HostOOM, "out of memory"},

	{"RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution", GPUFault, "hardware"},
	{"Unable to determine the device handle for GPU 0000:3B:00.0: GPU is lost.  Reboot the system to recover this GPU", GPUFault, "hardware"},
	{"HW Exception by GPU node-2 (Agent handle: 0x5583) reason :GPU Hang", ExitCode, "hung its GPU"},

	{"torch.OutOfMemoryError: HIP out of memory. Tried to allocate 512.00 MiB.", GPUOOM, "batch size"},
	{"RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", GPUOOM, "GPU memory"},
	{"cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000,000,000 bytes (allocated so far: 0 bytes).", GPUOOM, "GPU memory"},
	{"n1:77:90 [0] include/alloc.h:123 NCCL WARN Cuda failure 'out of memory'", GPUOOM, "GPU memory"},
	{"ggml_backend_cuda_buffer_type_alloc_buffer: allocating 4096.00 MiB on device 0: cudaMalloc failed: out of memory", GPUOOM, "GPU memory"},
	{":0:rocdevice.cpp :2726: Callback: Queue 0x7f aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES: The runtime failed to allocate the necessary resources.", GPUOOM, "GPU memory"},
	{"\x1b[1;35mRuntimeError\x1b[0m: \x1b[35mCUDA out of memory\x1b[0m", GPUOOM, "RuntimeError: CUDA out"},

	{"numpy._core._exceptions._ArrayMemoryError: Unable to allocate 745. GiB for an array", HostOOM, "could not get the memory"},
	{"RuntimeError: [enforce fail at alloc_cpu.cpp:117] err == 0. DefaultCPUAllocator: can't allocate memory: you tried to allocate 40000000000 bytes.", HostOOM, "memory"},
	{"Error: cannot allocate vector of size 74.5 Gb", HostOOM, "memory"},
	{"ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).", ExitCode, "/dev/shm"},
	{"OSError: [Errno 122] Disk quota exceeded", DiskFull, "quota"},
	{"RuntimeError: [enforce fail at inline_container.cc:603] . unexpected pos 704 vs 598", DiskFull, "disk space"},

	{"RuntimeError: CUDA error: device-side assert triggered", ExitCode, "CUDA_LAUNCH_BLOCKING"},
	{"Memory access fault by GPU node-1 (Agent handle: 0x55) on address 0x7f00. Reason: Page not present or supervisor privilege.", ExitCode, "invalid access"},
	{"RuntimeError: No CUDA GPUs are available", ExitCode, "no usable GPU"},
	{"torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined.", ExitCode, "waiting for other ranks"},
	{"ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.", ExitCode, "lost touch"},
	{"ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.", ExitCode, "NCCL_DEBUG"},
	{"RuntimeError: DataLoader worker (pid(s) 77) exited unexpectedly", ExitCode, "exited with code 1"},

	// Launchers and shells.
	{"srun: error: n2: task 5: Segmentation fault (core dumped)", Crash, "Rank 5 on n2"},
	{"mpirun noticed that process rank 3 with PID 0 on node n2 exited on signal 11 (Segmentation fault).", Crash, "Rank 3 on n2"},
	{"YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Bus error (signal 7)", Crash, "SIGBUS"},
	{"job.sh: line 9:  4242 Illegal instruction     (core dumped) python train.py", Crash, "-march=native"},

	// Not failures.
	{"WARNING: CUDA out of memory, retrying with a smaller batch", ExitCode, "exited with code 1"},
	{"2026-03-02 10:00:01.1: W tensorflow/core/framework/op_kernel.cc:1827] RESOURCE_EXHAUSTED: failed to allocate memory", ExitCode, "exited with code 1"},
	{`    if "CUDA out of memory" in str(error):`, ExitCode, "exited with code 1"},
}

func TestMessages(t *testing.T) {
	untested := map[*signature]bool{}
	for i := range signatures {
		untested[&signatures[i]] = true
	}
	for _, m := range messages {
		run := slurmJob()
		w := run.Command("n1", 0, nil)
		w.Print(minute, "step 1", m.line)
		w.Exit(minute, 1)
		v := tell(run, hour).Verdict
		assert.Equal(t, m.cause, v.Cause, m.line)
		assert.Contains(t, told(v), m.says, m.line)
		delete(untested, match([]byte(strings.ToLower(m.line))))
	}
	assert.Empty(t, untested)
}

func TestEveryMarkIsReached(t *testing.T) {
	for i, sig := range signatures {
		for _, mark := range sig.marks {
			assert.True(t, holdsAny([]byte(mark), alarmWords), "%q holds none of alarmWords", mark)
			assert.Same(t, &signatures[i], match([]byte(mark)), "an earlier row takes %q", mark)
		}
	}
}

func TestEveryGPUFault(t *testing.T) {
	for kind, words := range gpuFaults {
		run := slurmJob()
		w := run.Command("n1", 0, nil)
		xid(w, kind, minute)
		w.Exit(2*minute, 1)
		s := tell(run, hour)
		assert.Equal(t, GPUFault, s.Verdict.Cause, kind)
		require.Len(t, s.Alerts, 1, kind)
		assert.Contains(t, s.Alerts[0].Summary, words)
	}
}

func TestEverySignalAlsoAsAShellReportsIt(t *testing.T) {
	for number, signal := range signals {
		for _, end := range []attrs{{schema.SignalName: signal.name}, {schema.SignalNum: number}, {schema.ExitCode: 128 + number}} {
			run := slurmJob()
			run.Command("n1", 0, nil).Event(minute, schema.EventCommandEnd, end)
			v := tell(run, hour).Verdict
			assert.Equal(t, map[bool]Cause{true: Crash, false: Signal}[signal.crash], v.Cause, signal.name)
			assert.Contains(t, v.Summary, signal.name)
			assert.Equal(t, signalHints[signal.name], v.Try)
		}
	}
}
