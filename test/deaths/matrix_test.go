package deaths

import "testing"

func TestShell(t *testing.T) {
	provoke(t, nil, []death{
		{"success", `jgm run -- true`, Want{Cause: "completed"}},
		{"exit code", `jgm run -- sh -c 'echo bad input >&2; exit 3'`, Want{Cause: "exit_code", Says: "bad input"}},
		{"no such command", `jgm run -- no-such-command`, Want{Cause: "exit_code", Says: "not found"}},
		{"not executable", `echo >plain; jgm run -- ./plain`, Want{Cause: "exit_code", Says: "could not be run"}},
		{"SIGKILL is no OOM", `jgm run -- sh -c 'kill -KILL $$'`, Want{Cause: "signal", Says: "SIGKILL"}},
		{"SIGKILL under a shell", `jgm run -- bash -c 'sh -c "kill -KILL \$\$"; exit $?'`, Want{Cause: "signal", Says: "SIGKILL"}},
		{"SIGTERM to the wrapper", `jgm run -- sh -c 'echo >up; exec sleep 300' & await up; kill $!; wait`, Want{Cause: "signal", Says: "SIGTERM"}},
		{
			"SIGTERM, caught", `jgm run -- bash -c 'trap "exit 1" TERM; echo >up; await never' & await up; kill $!; wait`,
			Want{Cause: "signal", Says: "SIGTERM"},
		},
		{"a warning with no handler", `jgm run -- sh -c 'echo >up; exec sleep 300' & await up; kill -USR1 $!; wait`, Want{Cause: "signal", Says: "SIGUSR1"}},
		{"a closed pipe", `jgm run -- yes | head -1`, Want{Cause: "signal", Says: "SIGPIPE"}},
		{"ulimit -f", `jgm run -- bash -c 'ulimit -f 1; exec head -c 9999 /dev/zero >big'`, Want{Cause: "signal", Says: "limit of file size"}},
		{"a full disk", `jgm run -- cp /etc/passwd /dev/full`, Want{Cause: "disk_full", Says: "No space left on device"}},
		{
			"a full disk, survived", `jgm run -- sh -c 'cp /etc/passwd /dev/full; echo saved elsewhere; echo step 2; echo step 3; exit 4'`,
			Want{Cause: "exit_code", Says: "code 4"},
		},
		{
			"killed with its wrapper", `JGM_HEARTBEAT_S=0.2 jgm run -- sh -c 'echo $$ >up; exec sleep 300' & await up
			until grep -qs jgm.heartbeat jgm/runs/*/*/*/*.logs.jsonl; do sleep 0.05; done; kill -KILL $! $(<up); wait`,
			Want{Cause: "unknown", Says: "stopped reporting"},
		},
	})
}

func TestNative(t *testing.T) {
	crash := func(how string) string { return `cc -w -O0 crash.c && jgm run -- ./a.out ` + how }
	provoke(t, []string{"cc"}, []death{
		{"segmentation fault", crash("segv"), Want{Cause: "crash", Says: "SIGSEGV"}},
		{"failed assertion", crash("assert"), Want{Cause: "crash", Says: "Assertion"}},
		{"bus error", crash("bus"), Want{Cause: "crash", Says: "SIGBUS"}},
		{"a crash under bash -c", `cc -w -O0 crash.c && jgm run -- bash -c 'echo start; ./a.out segv; exit $?'`, Want{Cause: "crash", Says: "SIGSEGV"}},
		{"a crash under sh, passed on as 1", `cc -w -O0 crash.c && jgm run -- sh -c './a.out segv || exit 1'`, Want{Cause: "crash", Says: "SIGSEGV"}},
		{"a crash, survived", `cc -w -O0 crash.c && jgm run -- bash -c './a.out segv; echo going on'`, Want{Cause: "completed"}},
	})
}

func TestPython(t *testing.T) {
	die := func(how string) string { return `jgm run -- python3 die.py ` + how }
	provoke(t, []string{"python3"}, []death{
		{"exception", die("exception"), Want{Cause: "exception", Says: "KeyError: 'label'"}},
		{"exception without the hook", `jgm run -- python3 -I die.py exception`, Want{Cause: "exception", Says: "in exception"}},
		{"exception under bash -c", `jgm run -- bash -c 'python3 die.py exception && echo done'`, Want{Cause: "exception", Says: "KeyError"}},
		{"missing module", `jgm run -- python3 -c 'import no_such_module'`, Want{Cause: "exception", Says: "ModuleNotFoundError"}},
		{"syntax error", `echo 'def f(:' >bad.py; jgm run -- python3 bad.py`, Want{Cause: "exception", Says: "SyntaxError"}},
		{"syntax error without the hook", `echo 'def f(:' >bad.py; jgm run -- python3 -I bad.py`, Want{Cause: "exception", Says: "SyntaxError"}},
		{"sys.exit", `jgm run -- python3 -c 'import sys; sys.exit("no such split")'`, Want{Cause: "exit_code", Says: "no such split"}},
		{"Ctrl-C", die("interrupt"), Want{Cause: "signal", Says: "SIGINT"}},
		{"segmentation fault", die("segfault"), Want{Cause: "crash", Says: "in segfault"}},
		{"abort", `jgm run -- python3 -c 'import os; os.abort()'`, Want{Cause: "crash", Says: "SIGABRT"}},
		{"a child's crash", die("child_crash"), Want{Cause: "crash", Says: "SIGSEGV"}},
		{"MemoryError", die("memory_error"), Want{Cause: "host_oom", Says: "MemoryError"}},
		{"a full disk", die("disk_full"), Want{Cause: "disk_full", Says: "Errno 28"}},
		{"a full disk behind another exception", die("disk_full_chained"), Want{Cause: "disk_full"}},
		{"exception in a pool", die("pool"), Want{Cause: "exception", Says: "KeyError"}},
		{"exception in a thread, survived", die("thread"), Want{Cause: "completed", Says: "survived"}},
		{"exception in a thread, then an exit code", die("thread_then_exit"), Want{Cause: "exit_code", Says: "code 2"}},
		{"out of GPU memory, survived", die("gpu_oom_survived"), Want{Cause: "exception", Says: "KeyError"}},
		{"exception, survived by its shell", `jgm run -- bash -c 'python3 die.py exception; python3 die.py segfault'`, Want{Cause: "crash", Says: "SIGSEGV"}},
		{"exception, caught and printed", die("caught"), Want{Cause: "exit_code", Says: "code 5"}},
	})
}

// With no GPU at hand, programs print what the real ones do and end as those do.
func TestReplayed(t *testing.T) {
	replay := func(name, end string) string {
		return `jgm run -- sh -c 'cat output/` + name + `.txt >&2; ` + end + `'`
	}
	provoke(t, nil, []death{
		{"PyTorch on CUDA", replay("torch-cuda-oom", "exit 1"), Want{Cause: "gpu_oom", Says: "Tried to allocate 2.00 GiB"}},
		{"JAX", replay("jax-oom", "exit 1"), Want{Cause: "gpu_oom", Says: "RESOURCE_EXHAUSTED"}},
		{"TensorFlow", replay("tensorflow-oom", "exit 1"), Want{Cause: "gpu_oom"}},
		{"Thrust", replay("thrust-oom", "kill -ABRT $$"), Want{Cause: "gpu_oom", Says: "cudaErrorMemoryAllocation"}},
		{"ECC error", replay("torch-ecc", "exit 1"), Want{Cause: "gpu_fault", Says: "uncorrectable ECC"}},
		{"NCCL's echo comes first", replay("torchrun-nccl", "exit 1"), Want{Cause: "gpu_oom", Rank: new(3)}},
		{"quota", replay("quota", "exit 1"), Want{Cause: "disk_full", Says: "quota"}},
	})
}

// Two real ranks train over gloo, and rank 1 fails. Rank 0 then loses its connection.
func TestDistributed(t *testing.T) {
	provoke(t, []string{"torch"}, []death{
		{"a rank raises under torchrun", `jgm run -- ` + Torchrun + ` ddp.py raise`, Want{Cause: "exception", Says: "ValueError: corrupt sample", Rank: new(1)}},
		{"a rank crashes under spawn", `jgm run -- python ddp.py segfault spawn`, Want{Cause: "crash", Says: "SIGSEGV", Rank: new(1)}},
	})
}
