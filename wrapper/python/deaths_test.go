package python_test

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/schema"
)

func TestUncaughtExceptions(t *testing.T) {
	const fail = `
import multiprocessing, os, sys, threading
def fail():
    try: {}["key"]
    except KeyError as cause: raise ValueError("boom") from cause
def worker(method):
    p = multiprocessing.get_context(method).Process(target=fail); p.start(); p.join()
if __name__ == "__main__":
    `
	cases := []struct{ code, origin string }{
		{`fail()`, "main"},
		{`sys.excepthook = lambda *a: print("mine"); fail()`, "main"},
		{`sys.excepthook = lambda *a: (sys.__excepthook__(*a), sys.stderr.flush(), os._exit(9)); fail()`, "main"},
		{`threading.Thread(target=fail).start()`, "thread"},
		{`threading.excepthook = lambda a: print("mine"); threading.Thread(target=fail).start()`, "thread"},
		{`worker("fork")`, "worker"},
		{`worker("spawn")`, "worker"},
		{`os.wait() if os.fork() else fail()`, "worker"},
		{`threading.Thread(target=sys.exit).start(); sys.exit(3)`, ""},
		{`import code; code.InteractiveInterpreter(globals()).runsource("fail()")`, ""},
	}
	eachPython(t, func(t *testing.T, python string) {
		for _, c := range cases {
			j := newJob(t, python)
			j.runUnchanged(fail + c.code)
			if c.origin == "" {
				assert.Empty(t, j.events(schema.EventException), c.code)
				continue
			}
			e := j.only(schema.EventException)
			assert.Equal(t, "ValueError: boom", e.Body().Str(), c.code)
			assert.Equal(t, c.origin, e.Attr(schema.ExceptionOrigin), c.code)
			assert.Regexp(t, `(?s)KeyError: 'key'.*direct cause.*in fail`, e.Attr(schema.ExceptionStack), c.code)
			assert.Nil(t, e.Attr(schema.ExceptionLocals))
		}
	})
}

func TestAwkwardExceptions(t *testing.T) {
	t.Parallel()
	for program, class := range map[string]string{
		"def f(): f()\nf()":              "RecursionError",
		"raise ValueError('é ' * 10**6)": "ValueError",
		"def (":                          "SyntaxError",
		"import json; json.loads('')":    "json.decoder.JSONDecodeError",
		"class E(Exception):\n def __str__(s): 1 / 0\nraise E":                                                          "E",
		"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (9, 9)); fs = [open(__file__) for _ in range(99)]": "OSError",
	} {
		j := newJob(t, anyPython(t))
		j.runUnchanged(program)
		assert.Equal(t, class, j.only(schema.EventException).Attr(schema.ExceptionType))
	}
}

func TestLocalsAreMasked(t *testing.T) {
	t.Parallel()
	j := newJob(t, anyPython(t), "JGM_CAPTURE_LOCALS=1", "HF_TOKEN=hf_0123456789")
	j.run(`
import os
def login(password, options, header, tries):
    raise ValueError(header)
login("hunter" + "2", {"api_key": "k" * 9, "lr": 0.1}, "x " + os.environ["HF_TOKEN"], 3)
`)
	e := j.only(schema.EventException)
	assert.Equal(t, map[string]any{
		"password": mask.Mark, "options": map[string]any{"api_key": mask.Mark, "lr": "0.1"}, "header": "x " + mask.Mark, "tries": "3",
	}, e.Attr(schema.ExceptionLocals).(map[string]any)["login:4"])
	assert.NotContains(t, j.must("sh", "-c", "cat records/runs/*/*/*/*"), "hf_0123456789")
}

func TestCrashes(t *testing.T) {
	const crash = `
import ctypes, os, resource, jobgpumonitor
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def segfault(): ctypes.string_at(0)
def abort(): os.abort()
`
	eachPython(t, func(t *testing.T, python string) {
		for function, signal := range map[string]string{"segfault": "SIGSEGV", "abort": "SIGABRT"} {
			j := newJob(t, python)
			got := j.run(crash + function + "()")
			assert.Regexp(t, "^signal: (segmentation fault|aborted)", got.status)
			assert.Empty(t, got.stderr)
			e := j.only(schema.EventStack)
			assert.Equal(t, schema.StackCrash, e.Attr(schema.StackReason))
			assert.Equal(t, signal, e.Attr(schema.SignalName))
			assert.Contains(t, e.Attr(schema.Stack), "in "+function)
		}

		j := newJob(t, python)
		got := j.run(crash + "pid = os.fork()\nif not pid: jobgpumonitor.log(quiet=1); segfault()\nos.wait(); print(pid, end='')")
		assert.Equal(t, got.stdout, strconv.FormatInt(j.only(schema.EventStack).Attr(schema.PID).(int64), 10))
		assert.Empty(t, j.events(schema.EventValues), "a fork is quiet unless it fails")

		j = newJob(t, python, "PYTHONFAULTHANDLER=1")
		assert.Contains(t, j.run(crash+"abort()").stderr, "in abort", "the user's own faulthandler stays")

		j = newJob(t, python, "JGM_FAULTHANDLER=0")
		j.run(crash + "abort()")
		assert.Empty(t, j.events(schema.EventStack))
	})
}

func TestSIGURGRecordsStacksAndLeavesUSR1ToTheProgram(t *testing.T) {
	t.Parallel()
	j := newJob(t, anyPython(t))
	got := j.runUnchanged(`
import os, signal
signal.signal(signal.SIGUSR1, lambda *a: print("checkpoint"))
def asked(): signal.raise_signal(signal.SIGURG)
asked(); signal.raise_signal(signal.SIGUSR1); print(end="", flush=True); signal.raise_signal(signal.SIGUSR2)
`)
	assert.Equal(t, "signal: user defined signal 2", got.status)
	e := j.only(schema.EventStack)
	assert.Equal(t, schema.StackRequest, e.Attr(schema.StackReason))
	assert.Contains(t, e.Attr(schema.Stack), "in asked")
}

func TestStacksOfAProcessThatHoldsTheGIL(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		j := newJob(t, python, "JGM_HANG_S=1", "JGM_SAMPLE_S=0.2", "JGM_HEARTBEAT_S=0.2")
		j.write("main.py", `
import ctypes, threading, time, jobgpumonitor
def loader(): time.sleep(999)
def deadlock():
    libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
    jobgpumonitor.log(loss=1)
    libc.pthread_mutex_lock(mutex); libc.pthread_mutex_lock(mutex)
threading.Thread(target=loader, daemon=True).start()
deadlock()
`)
		cmd := j.command("jgm", "run", "--", python, "main.py")
		require.NoError(t, cmd.Start())
		j.await(schema.EventValues, 1)
		j.await(schema.EventStack, 1)
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		require.ErrorContains(t, cmd.Wait(), "terminated")
		stacks := j.events(schema.EventStack)
		e := stacks[len(stacks)-1]
		assert.Equal(t, schema.StackHang, e.Attr(schema.StackReason))
		assert.Regexp(t, `(?s)in loader.*in deadlock`, e.Attr(schema.Stack))
	})
}
