package python_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

func TestWhatWasSentBeforeASIGKILLIsOnDisk(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		j := newJob(t, python)
		got := j.run(`
import os, jobgpumonitor as jgm
jgm.log(loss=0.1 + 0.2, step=10)
jgm.log({"val/acc": 1, "step": 11, 'a"%s': float("inf"), "lr": {"head": 1e-300}, "note": "text"}, ok=True)
jgm.log(None, step=object(), nan=float("nan")); jgm.log(7); jgm.log()
loop = []; loop.append(loop)
jgm.emit("saved", path="\udcff\né", type=1.5, loop=loop)
@jgm.stage("decorated")
def fails(): raise KeyError
with jgm.stage("train", fold=2):
    try: fails()
    except KeyError: pass
    jgm.log(last=1)
    os.kill(os.getpid(), 9)
`)
		assert.Equal(t, outcome{status: "signal: killed"}, got)
		values := j.lastValues()
		assert.True(t, math.IsNaN(values["nan"].(float64)))
		delete(values, "nan")
		assert.Equal(t, map[string]any{
			"loss": 0.30000000000000004, "val/acc": 1.0, `a"%s`: math.Inf(1), "lr.head": 1e-300, "ok": 1.0, "last": 1.0,
		}, values)
		assert.EqualValues(t, 11, j.events(schema.EventValues)[1].Attr(schema.ValueStep))
		assert.Equal(t, "saved path=?\né type=1.5", j.only("jgm.custom.saved").Body().Str())
		spans := j.spans()
		assert.Equal(t, ptrace.StatusCodeError, spans["decorated"].Status().Code())
		assert.Equal(t, spans["train"].SpanID(), spans["decorated"].ParentSpanID())
		assert.True(t, schema.Unfinished.Is(spans["train"].Attributes()))
		assert.NotEmpty(t, recorded.Metrics(t, j.root)[schema.MetricValue.Name])
		conform.Dir(t, j.root)
	})
}

func TestBarsOfTqdm(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		j := newJob(t, python, "SLURM_JOB_ID=5", "SLURM_JOB_END_TIME=4102444800")
		require.NoError(t, os.Symlink(packageDir(t, "tqdm"), filepath.Join(j.dir, "tqdm")))
		j.run(`
import time
from tqdm.auto import tqdm, trange
outer = tqdm(range(5), desc="epochs", unit="epoch")
for epoch in outer:
    outer.set_postfix(loss=1 / 3, phase="warm-up", at="12:30")
    time.sleep(0.4)
    if epoch == 0:
        for _ in trange(100_000, desc="batches"): pass
for _ in tqdm(iter("abc"), desc="endless", postfix="acc: 0.5, ppl=nan"): pass
for _ in trange(3, desc="hidden", disable=None): pass
left = tqdm(total=9, desc="left open")
left.set_postfix({"train loss": "0.25", "val loss": 2 / 3})
left.update(4)
raise SystemExit
`)
		byName := map[any][]recorded.Event{}
		for _, e := range j.events(schema.EventProgress) {
			byName[e.Attr(schema.ProgressName)] = append(byName[e.Attr(schema.ProgressName)], e)
		}
		last := func(name string) recorded.Event {
			require.NotEmpty(t, byName[name], name)
			return byName[name][len(byName[name])-1]
		}
		assert.Len(t, byName, 4)
		assert.Regexp(t, `^epochs: 5/5 epoch, [\d.]+/s, done, loss=0.333333$`, last("epochs").Body().Str())
		assert.Equal(t, "epochs: 0/5 epoch", byName["epochs"][0].Body().Str())
		assert.Positive(t, byName["epochs"][1].Attr(schema.ProgressSlack))
		assert.EqualValues(t, 100_000, last("batches").Attr(schema.ProgressN))
		assert.EqualValues(t, 1, last("batches").Attr(schema.ProgressDepth))
		assert.Less(t, len(byName["batches"]), 10)
		assert.Regexp(t, `^endless: 3 it, .*acc=0.5 ppl=NaN$`, last("endless").Body().Str())
		assert.EqualValues(t, 4, last("left open").Attr(schema.ProgressN))
		assert.Equal(t, map[string]any{"train loss": 0.25, "val loss": 2.0 / 3}, last("left open").Attr(schema.Values))
	})
}

func TestLoggingIsObservedAndUnchanged(t *testing.T) {
	const program = `
import logging
class Noisy:
    def __str__(self):
        return "noisy"
logging.getLogger("early").warning("before %s", Noisy())
logging.basicConfig(level=logging.INFO, format="%(levelname)s %(funcName)s:%(lineno)d %(message)s")
logging.info("chatter")
quiet = logging.getLogger("filtered"); quiet.addFilter(lambda record: False); quiet.error("hidden")
try: 1 / 0
except Exception: logging.exception("survived")
print(logging.root.handlers)
`
	eachPython(t, func(t *testing.T, python string) {
		j := newJob(t, python)
		assert.Contains(t, j.runUnchanged(program).stderr, "INFO <module>:8 chatter")
		assert.Equal(t, []string{"before noisy", "survived"}, j.bodies(schema.EventLog))
		assert.Equal(t, "ZeroDivisionError", j.events(schema.EventLog)[1].Attr(schema.ExceptionType))
		assert.Empty(t, j.events(schema.EventException))

		j = newJob(t, python, "JGM_LOGGING_LEVEL=Info")
		j.run(program)
		assert.Contains(t, j.bodies(schema.EventLog), "chatter")
	})
}

func TestRankModes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		mode, rank, size string
		values, failures []any
	}{
		{"", "RANK", "WORLD_SIZE", []any{int64(0)}, []any{int64(0), int64(1)}},
		{"rank0", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", []any{int64(0)}, []any{int64(0), int64(1)}},
		{"all", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", []any{int64(0), int64(1)}, []any{int64(0), int64(1)}},
		{"off", "PMI_RANK", "PMI_SIZE", []any{int64(0)}, []any{int64(0)}},
		{"", "SLURM_PROCID", "SLURM_NTASKS", []any{nil, nil}, []any{nil, nil}}, // the batch script is no rank
	} {
		j := newJob(t, anyPython(t), "JGM_RANK_MODE="+c.mode)
		j.write("main.py", "import jobgpumonitor; jobgpumonitor.log(x=1); 1 / 0")
		j.exec("jgm", "run", "--", "sh", "-c", fmt.Sprintf("for r in 0 1; do %s=$r %s=2 %s main.py; done", c.rank, c.size, j.python))
		assert.Equal(t, c.values, ranks(j.events(schema.EventValues)), c)
		assert.Equal(t, c.failures, ranks(j.events(schema.EventException)), c)
	}
}

func TestAStoppedWrapperBlocksNothingAndDropsAreCounted(t *testing.T) {
	t.Parallel()
	j := newJob(t, anyPython(t))
	const calls = 4 * 25_000
	got := j.run(`
import os, signal, threading, time, jobgpumonitor as jgm
def flood():
    for i in range(25_000): jgm.log(loss=1 / 3, i=i)
os.kill(os.getppid(), signal.SIGSTOP)
threads = [threading.Thread(target=flood) for _ in range(4)]
for t in threads: t.start()
for t in threads: t.join()
jgm.emit("huge", text="x" * 1_000_000)
jgm.log(i=-1)
os.kill(os.getppid(), signal.SIGCONT)
while os.system("grep -qrs i=-1 records"): time.sleep(0.2)
raise MemoryError
`)
	require.Equal(t, "exit status 1", got.status)
	assert.Equal(t, -1.0, j.lastValues()["i"])
	assert.Equal(t, []string{"MemoryError"}, j.bodies(schema.EventException))
	dropped := j.only(schema.EventCommandEnd).Attr(schema.Dropped).(int64)
	assert.Positive(t, dropped)
	assert.InDelta(t, calls+2, len(j.events(schema.EventValues))+int(dropped), 5)
	assert.NotContains(t, strings.Join(j.bodies(schema.EventLog), "\n"), "not a JSON object", "no line was torn")
}

func TestAPythonOutlivesItsWrapper(t *testing.T) {
	t.Parallel()
	j := newJob(t, anyPython(t))
	require.NoError(t, syscall.Mkfifo(filepath.Join(j.dir, "result"), 0o600))
	j.write("main.py", `
import os, signal, subprocess, sys, time, jobgpumonitor as jgm
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
with open("result", "w") as result:
    jgm.log(x=1); jgm.log(x=True)
    with jgm.stage("late"):
        subprocess.run([sys.executable, "-c", "import jobgpumonitor as j; j.log(x=1); print('alive')"], stdout=result, stderr=result)
`)
	j.must("jgm", "run", "--", "sh", "-c", j.python+" main.py >/dev/null 2>&1 & sleep 0.3")
	assert.Equal(t, "alive\n", j.must("cat", "result"))
}

func TestEmitInsideAndOutside(t *testing.T) {
	t.Parallel()
	j := newJob(t, anyPython(t), "SLURM_JOB_ID=5", "SLURM_CLUSTER_NAME=lab")
	j.must("jgm", "emit", "stage", "name=fetch")
	j.must("JGM_SOCKET=/on/another/node", "jgm", "emit", "values", "files=3")
	j.must("JGM_DISABLED=1", "jgm", "emit", "values", "unseen=1")
	j.must("jgm", "run", "--", "sh", "-ec", `
		jgm emit stage name=prepare; jgm emit progress name=files n=1 total=2
		jgm emit stage name=eval fold=2; jgm emit progress name=files n=2 total=2
		`+j.python+` -c 'import jobgpumonitor as j; j.stage("inner")(int)()'
		jgm emit saved path=a.pt`)

	spans := j.spans()
	assert.Equal(t, spans["fetch"].TraceID(), spans["eval"].TraceID())
	assert.Equal(t, spans["prepare"].EndTimestamp(), spans["eval"].StartTimestamp())
	assert.Equal(t, spans["eval"].SpanID(), spans["inner"].ParentSpanID())
	assert.Equal(t, map[string]any{"files": 3.0}, j.lastValues())
	assert.Equal(t, true, j.events(schema.EventProgress)[1].Attr(schema.ProgressDone))
	assert.Equal(t, "saved path=a.pt", j.only("jgm.custom.saved").Body().Str())
	conform.Dir(t, j.root)

	got := j.exec("JGM_DIR=/dev/null/x", "jgm", "emit", "saved")
	assert.Equal(t, "exit status 0", got.status)
	assert.Contains(t, got.stderr, "/dev/null/x")
}

func TestTheDemo(t *testing.T) {
	t.Parallel()
	j := newJob(t, anyPython(t))
	j.must("jgm", "run", "--", j.python, filepath.Join(build.Root(t), "examples/demo.py"), "--seconds", "0")
	assert.Less(t, j.lastValues()["test_loss"], 0.05)
	assert.Contains(t, j.spans(), "evaluate")
	assert.NotEmpty(t, j.events(schema.EventProgress))
}
