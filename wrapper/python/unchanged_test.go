package python_test

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
)

func TestTheInterpreterIsAsWithoutJgm(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		j := newJob(t, python, "PYTHONWARNINGS=error", "PYTHONDEVMODE=1", "PYTHONDONTWRITEBYTECODE=1")
		j.runUnchanged(`
import os, sys
print(os.open(__file__, os.O_RDONLY), os.listdir("/proc/self/task") == [str(os.getpid())])
print(sys.excepthook is sys.__excepthook__, "sitecustomize" in sys.modules, sys.dont_write_bytecode)
import logging, signal, threading
print(type(logging.__loader__), type(threading.__spec__.loader), logging.root.handlers)
print([signal.getsignal(s) for s in range(1, 32)])
masks = dict(line.split(":") for line in open("/proc/self/status").readlines() if line.startswith("Sig"))
print(masks["SigIgn"], masks["SigBlk"], int(masks["SigCgt"], 16) & ~(1 << signal.SIGURG - 1))
sys.stdout.flush(); os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
`)
		assert.EqualValues(t, 1, j.only(schema.EventCommandEnd).Attr(schema.PythonProcesses))
	})
}

func TestNoImportIsForced(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		j := newJob(t, python)
		under := strings.Fields(j.run("import sys; print(*sys.modules)").stdout)
		allowed := strings.Fields(j.must(python, "main.py") + `
			jobgpumonitor jobgpumonitor._link jobgpumonitor._numbers jobgpumonitor._hooks jobgpumonitor._workers
			__future__ _collections _json _socket atexit faulthandler fcntl`)
		assert.Subset(t, allowed, under)
	})
}

func TestTheUsersSitecustomizeStillRuns(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		for _, theirs := range []string{
			"import sys; sys.excepthook = lambda *a: print('their hook'); answer = 42",
			"import missing_module",
		} {
			j := newJob(t, python, "PYTHONPATH=site")
			j.write("site/sitecustomize.py", theirs)
			j.runUnchanged("import sys; print(getattr(sys.modules.get('sitecustomize'), 'answer', None)); 1 / 0")
			j.only(schema.EventException)
		}
	})
}

func TestOlderPythonsRunUnharmed(t *testing.T) {
	t.Parallel()
	pythons := filepath.SplitList(os.Getenv("JGM_TEST_OLD_PYTHONS"))
	if len(pythons) == 0 {
		t.Skip("JGM_TEST_OLD_PYTHONS is not set")
	}
	for _, python := range pythons {
		for _, path := range []string{"", "site"} {
			j := newJob(t, python, "PYTHONPATH="+path)
			j.write("site/sitecustomize.py", "print('theirs')")
			got := j.runUnchanged("import sys; print('sitecustomize' in sys.modules); sys.exit(3)")
			assert.Equal(t, path != "", strings.HasPrefix(got.stdout, "theirs\nTrue"), got.stdout)
		}
	}
}

func TestOptingOut(t *testing.T) {
	t.Parallel()
	python := anyPython(t)
	for _, c := range []struct {
		args    string
		pythons int
		values  int
	}{
		{"jgm run -- PYTHON -I main.py", 0, 0},
		{"jgm run -- PYTHON -E main.py", 0, 0},
		{"jgm run -- PYTHON -S main.py", 1, 1},
		{"jgm run --no-auto -- PYTHON main.py", 1, 1},
		{"jgm run -- env JGM_SOCKET=/on/another/node PYTHON main.py", 0, 0},
	} {
		j := newJob(t, python)
		j.write("main.py", "import jobgpumonitor; jobgpumonitor.log(x=1); 1 / 0")
		j.exec(strings.Fields(strings.Replace(c.args, "PYTHON", python, 1))...)
		assert.EqualValues(t, c.pythons, j.only(schema.EventCommandEnd).Attr(schema.PythonProcesses), c.args)
		assert.Len(t, j.events(schema.EventValues), c.values, c.args)
		assert.Empty(t, j.events(schema.EventException), c.args)
	}
}

func TestTqdmCanBeLeftAlone(t *testing.T) {
	j := jobWith(t, "tqdm", "JGM_TQDM=0")
	assert.Contains(t, j.run("import tqdm; list(tqdm.trange(3))").stderr, "3/3")
	assert.Empty(t, j.events(schema.EventProgress))
}

func TestOutputIsTimely(t *testing.T) {
	t.Parallel()
	for flag, first := range map[string]string{"--name=x": "printed\n", "--no-auto": "printed\n", "--keep-buffering": "written\n"} {
		j := newJob(t, anyPython(t))
		cmd := j.command("jgm", "run", flag, "--", j.python, "-c", `import os; print("printed"); os.write(1, b"written\n")`)
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		assert.Equal(t, first, line, flag)
		_ = cmd.Wait() // closing the pipe may fail the rest of the output
	}
}

func TestAProgramThatClosesEveryDescriptor(t *testing.T) {
	t.Parallel()
	j := newJob(t, anyPython(t))
	j.runUnchanged(`
import logging, os
os.closerange(3, 2048)
with open("data", "w") as data:
    logging.warning("careful")
    os.wait() if os.fork() else os._exit(0)
print(os.path.getsize("data"))
`)
}
