package story

import (
	"bytes"
	"slices"
)

// A role says what a message tells about a failure.
type role int

const (
	// roleRoot is a failure in its own right.
	roleRoot role = iota
	// rolePeer is what a rank says when another has gone.
	rolePeer
	// roleRelay is what a parent says when its child has gone.
	roleRelay
	// roleScheduler is the scheduler's notice in the job's output.
	roleScheduler
)

// signature is a message of a well-known program.
type signature struct {
	// marks are in lower case. Any one of them is a match, and each holds one of alarmWords.
	marks []string
	role  role
	// cause is empty when the message explains a failure but the exit status must name it.
	cause Cause
	// did completes "The job ...".
	did, try string
}

const (
	tryGPUMemory = "Lower the batch size or the sequence length, use gradient accumulation, checkpointing or mixed precision, or ask for a card with more memory."
	tryOtherNode = "This is the hardware, not your code. Run it again on another node, and tell the admins."
	tryPeer      = "Look for a rank or node that died or fell behind, and for a collective that not every rank calls. Wrap every rank (srun jgm run -- ...) so that the first error is recorded."
)

// signatures are tried in order.
var signatures = []signature{
	{role: roleScheduler, cause: Timeout, marks: []string{"due to time limit", "job killed: walltime", "term_runlimit"}},
	{role: roleScheduler, cause: Preempted, marks: []string{"due to preemption", "term_preempt"}},
	{role: roleScheduler, cause: NodeFailure, marks: []string{"due to node failure"}},
	{role: roleScheduler, cause: HostOOM, marks: []string{"oom-kill event", "oom_kill event", "exceeded job memory limit", "job killed: mem", "term_memlimit"}},

	{cause: GPUFault, did: "hit a fault of the GPU", try: tryOtherNode, marks: []string{
		"uncorrectable ecc error", "ecc_uncorrectable", "erroreccuncorrectable", "uncorrectable nvlink error", "nvlink_uncorrectable",
		"gpu has fallen off the bus", "gpu is lost",
	}},
	{did: "hung its GPU", try: "If it happens on other nodes too, suspect a kernel or the ROCm version; if not, tell the admins.", marks: []string{
		"hw exception by gpu",
	}},
	{cause: GPUOOM, did: "ran out of GPU memory", try: tryGPUMemory, marks: []string{
		// PyTorch, on CUDA, ROCm and XPU.
		"cuda out of memory", "hip out of memory", "xpu out of memory", "torch.outofmemoryerror", "cuda.outofmemoryerror",
		"cuda error: out of memory", "hip error: out of memory",
		// JAX and TensorFlow.
		"resource_exhausted: out of memory", "resource exhausted: out of memory", "oom when allocating tensor",
		"resource_exhausted: failed to allocate", "resourceexhaustederror",
		// The runtimes, their libraries, NCCL, CuPy and llama.cpp.
		"cudaerrormemoryallocation", "cuda_error_out_of_memory", "hiperroroutofmemory", "hiperrormemoryallocation",
		"hsa_status_error_out_of_resources", "cublas_status_alloc_failed", "cudnn_status_alloc_failed", "cusolver_status_alloc_failed",
		"cuda failure 'out of memory'", "cuda failure 2 'out of memory'", "failed to cuda calloc", "cudamalloc failed",
		"cuda.memory.outofmemoryerror", "gpuassert: out of memory", "cuda runtime error (2) : out of memory",
	}},
	{cause: HostOOM, did: "could not get the memory that it asked for", marks: []string{
		"memoryerror", "std::bad_alloc", "can't allocate memory", "cannot allocate memory", "defaultcpuallocator: not enough memory",
		"java.lang.outofmemoryerror", "runtime: out of memory", "error: cannot allocate vector", "memory exhausted",
	}},
	{did: "ran out of shared memory", try: "Use fewer DataLoader workers or smaller batches, or give the container a larger /dev/shm.", marks: []string{
		"insufficient shared memory", "out of shared memory",
	}},
	{cause: DiskFull, did: "went over its disk quota", try: "Delete old files or checkpoints, or write to scratch space. A quota may also count files: see `quota -s` or `lfs quota`.", marks: []string{
		"disk quota exceeded",
	}},
	{cause: DiskFull, did: "ran out of disk space", try: "Free some space, keep fewer checkpoints, or write elsewhere. Look at $TMPDIR and /dev/shm as well.", marks: []string{
		"no space left on device", "pytorchstreamwriter failed writing file", "] . unexpected pos",
	}},
	{did: "made an invalid access to GPU memory", try: "This is most often an index out of range, in a kernel or in labels and embeddings. Run with CUDA_LAUNCH_BLOCKING=1 (AMD_SERIALIZE_KERNEL=3 on ROCm) to find the call.", marks: []string{
		"illegal memory access", "cuda_error_illegal_address", "device-side assert", "memory access fault by gpu", "error: misaligned address",
	}},
	{did: "found no usable GPU", try: "Check that the job asks for a GPU, and that the node's driver is new enough for your CUDA build.", marks: []string{
		"no cuda gpus are available", "no cuda-capable device", "cuda driver version is insufficient", "error: no kernel image is available",
		"error: found no nvidia driver", "cuda error: invalid device ordinal",
	}},

	{role: rolePeer, did: "timed out waiting for other ranks", try: tryPeer, marks: []string{
		"watchdog caught collective operation timeout", "timed out waiting", "store based barrier timed out", "diststoreerror",
	}},
	{role: rolePeer, did: "lost touch with other ranks", try: tryPeer, marks: []string{
		"connection closed by peer", "connection closed by remote peer", "connection reset by peer",
		"ncclremoteerror", "remote process exited", "nccl communicator was aborted", "distnetworkerror", "rendezvousconnectionerror",
	}},
	{role: rolePeer, did: "failed in NCCL", try: "Run with NCCL_DEBUG=INFO to see why. If it is always the same node, tell the admins.", marks: []string{
		"nccl error", "ncclsystemerror", "ncclinternalerror", "ncclunhandledcudaerror", "distbackenderror",
	}},
	{role: roleRelay, marks: []string{
		"childfailederror", "processraisedexception", "processexitedexception", "signalexception", "calledprocesserror", "brokenprocesspool",
		"is killed by signal", "exited unexpectedly",
	}},
}

// alarmWords are in the lines of a program that is failing, and seldom in those of one that is working.
var alarmWords = []string{
	"error", "exception", "fail", "fatal", "abort", "kill", "signal", "exit", "terminat", "fault", "assert", "traceback", "panic",
	"warn", "memory", "oom", "cuda", "nccl", "gpu has", "gpu is", "bad_alloc", "uncorrectable", "no space", "quota", "unexpected",
	"peer", "timeout", "timed out", "due to", "term_", "broken", "illegal", "core dumped",
}

// failingWords are those of alarmWords that the log of a working program seldom
// holds. It may well say how much memory it uses, or that a default applies.
var failingWords = []string{
	"error", "exception", "fail", "fatal", "abort", "kill", "signal", "exit", "terminat", " fault", "assert", "traceback", "panic",
	"warn", "cuda_", "cuda kernel", "nccl", "timed out", "core dumped",
}

// soundsFailing knows an error from an error rate, such as "val_error=0.12".
func soundsFailing(lower []byte) bool {
	for {
		before, rest, found := bytes.Cut(lower, []byte("error"))
		if !found || holdsAny(before, failingWords) {
			return holdsAny(before, failingWords)
		}
		figure := bytes.TrimLeft(rest, `:=" '`)
		if fraction := bytes.TrimLeft(figure, "0123456789"); len(fraction) == len(figure) || !bytes.HasPrefix(fraction, []byte(".")) {
			return true
		}
		lower = rest
	}
}

// mildWords mark a message as one that its program means to survive.
var mildWords = []string{"warn", "retry", "skipp", "recovering", "attempting to recover", "continuing", "falling back", "reducing", "ignor"}

func holdsAny(lower []byte, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(lower, []byte(word)) })
}

func match(lower []byte) *signature {
	for i := range signatures {
		if holdsAny(lower, signatures[i].marks) {
			return &signatures[i]
		}
	}
	return nil
}

// gpuFaults are the errors that mean the card or its driver has failed. Others,
// such as Xid 13, 31 and 43, are a program's own doing.
var gpuFaults = map[string]string{
	"lost":            "was lost by the driver",
	"ecc_uncorrected": "had an uncorrectable memory error (ECC)",
	"xid_48":          "had a double-bit memory error (Xid 48)",
	"xid_62":          "halted its microcontroller (Xid 62)",
	"xid_64":          "could not retire a bad row of memory (Xid 64)",
	"xid_74":          "had an NVLink error (Xid 74)",
	"xid_79":          "fell off the bus (Xid 79)",
	"xid_94":          "had a contained memory error (Xid 94)",
	"xid_95":          "had an uncontained memory error (Xid 95)",
	"xid_119":         "stopped answering its driver (Xid 119)",
	"xid_120":         "had a firmware error (Xid 120)",
	"xid_140":         "had an unrecovered memory error (Xid 140)",
}
