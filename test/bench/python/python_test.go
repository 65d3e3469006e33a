// Package python measures what the jobgpumonitor package costs a program.
// JGM_TEST_PYTHON names a Python with tqdm, JGM_TEST_WANDB_PYTHON one with wandb.
package python

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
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

func run(b *testing.B, args ...string) result { return start(b, args...)() }

func start(b *testing.B, args ...string) (wait func() result) {
	r := result{dir: b.TempDir()}
	var stdout, stderr bytes.Buffer
	cmd := exec.Command("env", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, &stdout, &stderr
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "JGM_DIR=" + r.dir,
		"WANDB_MODE=offline", "WANDB_ERROR_REPORTING=false", "WANDB_SILENT=true",
	}
	require.NoError(b, cmd.Start())
	return func() result {
		require.NoError(b, cmd.Wait(), "%s", &stderr)
		for word := range strings.FieldsSeq(stdout.String()) {
			x, err := strconv.ParseFloat(word, 64)
			require.NoError(b, err)
			r.printed = append(r.printed, x)
		}
		r.cpu = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
		return r
	}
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

// BenchmarkTrainingLoop runs some 5 s of pure computation, in steps of some 10 or
// 100 ms, with a tqdm bar and a log() of five floats per step. A shared machine's
// speed drifts by more than jgm costs, so an unwrapped and a wrapped loop run at
// once on one core, and their CPU times are compared: "slower" counts the wrapper
// too, as in a job with no core to spare, and "spread" is the standard error of
// that mean of seven. Of the cost, "on-thread" is what the hooks add to the loop's
// own thread, and "in-wrapper" what jgm uses, each as a share of the computation.
func BenchmarkTrainingLoop(b *testing.B) {
	if exec.Command(python, "-c", "import tqdm").Run() != nil {
		b.Skip("set JGM_TEST_PYTHON to a Python that has tqdm")
	}
	const rounds = 7
	const computing, reporting, parent = 0, 1, 2
	source, jgm := "PYTHONPATH="+filepath.Join(build.Root(b), "wrapper/python/src"), build.Jgm(b)
	for _, ms := range []int{10, 100} {
		b.Run(fmt.Sprintf("step=%dms", ms), func(b *testing.B) {
			loop := []string{python, script(b, "loop.py"), strconv.Itoa(5000 / ms)}
			var slower, thread, wrapper []float64
			for range rounds {
				unwrapped := start(b, append([]string{source, "PYTHONDONTWRITEBYTECODE=1", "taskset", "-c", "0"}, loop...)...)
				with := run(b, append([]string{"taskset", "-c", "0", jgm, "run", "--"}, loop...)...).printed
				without := unwrapped().printed
				slower = append(slower, (with[computing]+with[reporting]+with[parent])/(without[computing]+without[reporting])-1)
				thread = append(thread, with[reporting]/with[computing]-without[reporting]/without[computing])
				wrapper = append(wrapper, with[parent]/with[computing])
			}
			var mean, variance float64
			for _, x := range slower {
				mean += x / rounds
			}
			for _, x := range slower {
				variance += (x - mean) * (x - mean) / (rounds - 1)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*mean, "%-slower")
			b.ReportMetric(100*math.Sqrt(variance/rounds), "%-spread")
			b.ReportMetric(100*median(thread), "%-on-thread")
			b.ReportMetric(100*median(wrapper), "%-in-wrapper")
		})
	}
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
