package python_test

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

func (j *job) runTestdata(name string) outcome {
	return j.exec("jgm", "run", "--", j.python, filepath.Join(build.Root(j.t), "wrapper/python/testdata", name))
}

func TestTheExampleOnTwoRanksOfTorchrun(t *testing.T) {
	j := jobWith(t, "torch")
	j.must("jgm", "run", "--", "bash", "-c", `python -c 'import jobgpumonitor as j; j.log(prepared=1)' &&
		python -m torch.distributed.run --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 --nproc-per-node 2 "$0" --epochs 8`,
		filepath.Join(build.Root(t), "examples/train.py"))

	assert.Greater(t, j.lastValues()["accuracy"], 0.8)
	assert.Equal(t, append([]any{nil}, slices.Repeat([]any{int64(0)}, 8)...), ranks(j.events(schema.EventValues)))
	progress := j.events(schema.EventProgress)
	assert.Regexp(t, `^epoch 8: 128/128 it, .*, done, loss=0\.\d+$`, progress[len(progress)-1].Body().Str())
	assert.Contains(t, j.only(schema.EventPython).Attr(schema.Packages), "torch")
	assert.EqualValues(t, 4, j.only(schema.EventCommandEnd).Attr(schema.PythonProcesses))
	conform.Dir(t, j.root)
}

func TestADataLoaderFailsOnOneOfTwoStartedRanks(t *testing.T) {
	j := jobWith(t, "torch", "PYTHONWARNINGS=error:Converting a tensor")
	got := j.runTestdata("bad_sample.py")
	require.Equal(t, "exit status 1", got.status, got.stderr)
	assert.NotContains(t, got.stderr, "jobgpumonitor/", "no frame of ours is in a traceback")
	assert.Equal(t, map[string]any{"rank": 0.0, "torch": 2.0, "numpy": 0.5}, j.lastValues())

	// Each process has a connection of its own, so only the times are in order.
	exceptions := j.events(schema.EventException)
	slices.SortFunc(exceptions, func(a, b recorded.Event) int { return cmp.Compare(a.Timestamp(), b.Timestamp()) })
	var failures []string
	for _, e := range exceptions {
		if e.Attr(schema.Rank) == int64(1) {
			failures = append(failures, e.Attr(schema.ExceptionOrigin).(string)+" "+e.Body().Str())
		}
	}
	assert.Equal(t, []string{"worker OSError: truncated image", "main OSError: Caught OSError in DataLoader worker process 0."}, failures)
}

func TestTwoRanksOfOpenMPI(t *testing.T) {
	t.Parallel()
	if out, _ := exec.Command("mpirun", "--version").Output(); !strings.Contains(string(out), "Open MPI") {
		t.Skip("Open MPI is not installed")
	}
	needBubblewrap(t)
	const isolated = "bwrap --dev-bind / / --unshare-net " // mpirun listens on every address
	const mpirun = "mpirun --allow-run-as-root --oversubscribe --bind-to none -n 2 --mca plm isolated --mca ras ^slurm --mca oob_tcp_if_include lo"
	for _, command := range []string{"jgm run -- " + mpirun, mpirun + " jgm run --"} {
		j := newJob(t, anyPython(t))
		j.write("main.py", `
import logging, os, jobgpumonitor
rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
jobgpumonitor.log(rank=rank)
if rank: logging.error("lost")`)
		j.must(append(strings.Fields(isolated+command), j.python, "main.py")...)
		assert.Equal(t, map[string]any{"rank": 0.0}, j.lastValues(), command)
		assert.EqualValues(t, 0, j.only(schema.EventValues).Attr(schema.Rank), command)
		assert.EqualValues(t, 1, j.only(schema.EventLog).Attr(schema.Rank), command)
		runs, err := spool.ListRuns(j.root)
		require.NoError(t, err)
		assert.Len(t, runs, 1, command)
	}
}

func TestHuggingFaceTrainerAndLightning(t *testing.T) {
	j := jobWith(t, "transformers", "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1")
	packageDir(t, "lightning")
	got := j.runTestdata("trainers.py")
	require.Equal(t, "exit status 0", got.status, got.stderr)
	values := strings.Join(j.bodies(schema.EventValues), "\n")
	assert.Regexp(t, `(?m)^step 2: loss=\S+ grad_norm=\S+ learning_rate=`, values)
	assert.Regexp(t, `(?m)^step \d: lit_loss=`, values)
	assert.Regexp(t, `(?m)^step 4: val_loss=`, values)
	progress := strings.Join(j.bodies(schema.EventProgress), "\n")
	assert.Regexp(t, `(?m)^progress: 6/6 it, .*done`, progress)
	assert.Regexp(t, `(?m)^Epoch 0: 4/4`, progress)
}
