// Package python measures what the jobgpumonitor package costs a program.
// JGM_TEST_PYTHON names a Python with tqdm, JGM_TEST_WANDB_PYTHON one with wandb.
package python

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

var python = cmp.Or(os.Getenv("JGM_TEST_PYTHON"), "python3")

// result is what a command printed, what it and its children cost, and where it recorded.
type result struct {
	printed []float64
	cpu     float64
	dir     string
}

func run(b *testing.B, args ...string) result {
	r := result{dir: b.TempDir()}
	var stderr bytes.Buffer
	cmd := exec.Command("env", args...)
	cmd.Dir, cmd.Stderr = r.dir, &stderr
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "JGM_DIR=" + r.dir,
		"WANDB_MODE=offline", "WANDB_ERROR_REPORTING=false", "WANDB_SILENT=true",
	}
	out, err := cmd.Output()
	require.NoError(b, err, stderr.String())
	for word := range strings.FieldsSeq(string(out)) {
		x, err := strconv.ParseFloat(word, 64)
		require.NoError(b, err)
		r.printed = append(r.printed, x)
	}
	r.cpu = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	return r
}

func script(b *testing.B, name string) string {
	return filepath.Join(build.Root(b), "test/bench/python/testdata", name)
}

func median(xs []float64) float64 { return slices.Sorted(slices.Values(xs))[len(xs)/2] }

// BenchmarkLog logs five random floats and a step 20,000 times in a row.
// "caller" is the CPU time of the calling thread. "all" is that of every process,
// until the values are in files, less that of a run with no calls. Each is the
// median of several runs. "kept" is the share of the calls found in jgm's files.
func BenchmarkLog(b *testing.B) {
	const calls = 20_000
	measure := func(b *testing.B, rounds int, command ...string) (last result) {
		var caller, all []float64
		for range rounds {
			idle := run(b, append(command, "0")...)
			last = run(b, append(command, strconv.Itoa(calls))...)
			caller, all = append(caller, last.printed[0]), append(all, last.cpu-idle.cpu)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(caller)/calls*1e6, "µs-caller")
		b.ReportMetric(median(all)/calls*1e6, "µs-all")
		return last
	}
	b.Run("jgm", func(b *testing.B) {
		last := measure(b, 7, build.Jgm(b), "run", "--", python, script(b, "log.py"), "jgm")
		b.ReportMetric(100*float64(len(recorded.Events(b, last.dir, schema.EventValues)))/calls, "%-kept")
	})
	b.Run("wandb", func(b *testing.B) {
		peer := os.Getenv("JGM_TEST_WANDB_PYTHON")
		if peer == "" {
			b.Skip("JGM_TEST_WANDB_PYTHON is not set")
		}
		measure(b, 3, peer, script(b, "log.py"), "wandb")
	})
}

// BenchmarkTrainingLoop runs 150 steps of pure computation, some 10 ms each, with
// a tqdm bar and a log() of five floats per step: unwrapped and wrapped in turn,
// nine times. It compares the fastest of each, which other load disturbs least.
// "noise" is how far the second fastest unwrapped run is from the fastest.
// Steadier are the CPU times, as shares of the computation's: "on-thread" is what
// the hooks add to the loop's own thread, and "in-wrapper" what jgm uses meanwhile,
// which slows the loop only if it has no other core.
func BenchmarkTrainingLoop(b *testing.B) {
	if exec.Command(python, "-c", "import tqdm").Run() != nil {
		b.Skip("set JGM_TEST_PYTHON to a Python that has tqdm")
	}
	source := "PYTHONPATH=" + filepath.Join(build.Root(b), "wrapper/python/src")
	const wall, computing, reporting, parent = 0, 1, 2, 3
	var bare, wrapped, thread, wrapper []float64
	for range 9 {
		without := run(b, source, "PYTHONDONTWRITEBYTECODE=1", python, script(b, "loop.py")).printed
		with := run(b, build.Jgm(b), "run", "--", python, script(b, "loop.py")).printed
		bare, wrapped = append(bare, without[wall]), append(wrapped, with[wall])
		thread = append(thread, with[reporting]/with[computing]-without[reporting]/without[computing])
		wrapper = append(wrapper, with[parent]/with[computing])
	}
	slices.Sort(bare)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(slices.Min(wrapped)/bare[0]-1), "%-slower")
	b.ReportMetric(100*(bare[1]/bare[0]-1), "%-noise")
	b.ReportMetric(100*median(thread), "%-on-thread")
	b.ReportMetric(100*median(wrapper), "%-in-wrapper")
}

// BenchmarkPythonStart starts an empty Python 60 times under one wrapper, with
// and without the hook in turn, and compares the median CPU times. "no-bytecode"
// sets PYTHONDONTWRITEBYTECODE, as container images do.
func BenchmarkPythonStart(b *testing.B) {
	const timer = `
import os, sys
bare = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
for env in [bare, os.environ] * 60:
    used = os.wait4(os.posix_spawn(sys.executable, [sys.executable, "-c", ""], env), 0)[2]
    print(used.ru_utime + used.ru_stime)`
	for noCache, mode := range []string{"default", "no-bytecode"} {
		b.Run(mode, func(b *testing.B) {
			tmp, err := os.MkdirTemp("/tmp", "bench")
			require.NoError(b, err)
			defer os.RemoveAll(tmp)
			setting := fmt.Sprintf("PYTHONDONTWRITEBYTECODE=%d", noCache)
			var times [2][]float64
			for i, seconds := range run(b, "JGM_TMPDIR="+tmp, setting, build.Jgm(b), "run", "--", python, "-c", timer).printed {
				times[i%2] = append(times[i%2], seconds*1e3)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(times[0]), "ms-without")
			b.ReportMetric(median(times[1])-median(times[0]), "ms-added")
		})
	}
}
