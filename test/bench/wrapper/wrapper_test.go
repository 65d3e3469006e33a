// Package wrapper measures what jgm run costs a job, beside its peers.
// JGM_TEST_WANDB_PYTHON names a Python that has wandb.
package wrapper

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

// script prepares a bash script, in which $JGM and $PYTHON are the two programs.
func script(b *testing.B, dir, text string) *exec.Cmd {
	cmd := exec.Command("bash", "-c", text)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=/usr/bin:/bin", "HOME=" + dir, "SLURM_CONF=/dev/null", "JGM=" + build.Jgm(b), "PYTHON=" + os.Getenv("JGM_TEST_WANDB_PYTHON"),
		"WANDB_MODE=offline", "WANDB_ERROR_REPORTING=false", "WANDB_SILENT=true",
	}
	return cmd
}

func needWandb(b *testing.B) {
	if os.Getenv("JGM_TEST_WANDB_PYTHON") == "" {
		b.Skip("JGM_TEST_WANDB_PYTHON is not set")
	}
}

func report(b *testing.B, value float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
}

// addedCPU is the median, in seconds, of what all of one script's processes cost more than another's.
func addedCPU(b *testing.B, dir string, rounds int, with, without string) float64 {
	cpu := func(text string) float64 {
		cmd := script(b, dir, text)
		out, err := cmd.CombinedOutput()
		require.NoError(b, err, "%s", out)
		return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	}
	var added []float64
	for range rounds {
		added = append(added, cpu(with)-cpu(without))
	}
	return slices.Sorted(slices.Values(added))[rounds/2]
}

// BenchmarkStartAndExit wraps a command that does nothing.
func BenchmarkStartAndExit(b *testing.B) {
	b.Run("jgm", func(b *testing.B) {
		report(b, 1e3*addedCPU(b, b.TempDir(), 51, "$JGM run -- /bin/true", "/bin/true"), "CPU-ms")
	})
	b.Run("wandb", func(b *testing.B) {
		needWandb(b)
		report(b, 1e3*addedCPU(b, b.TempDir(), 3, `$PYTHON -c 'import wandb; wandb.init().finish()'`, `$PYTHON -c ''`), "CPU-ms")
	})
}

// memory starts a script that prints a line when it is to be measured and ends
// with its input. It returns the status of its first process, and the MiB of all
// of them, where pages that they share count once.
func memory(b *testing.B, text string) (first procfs.ProcStatus, all float64) {
	cmd := script(b, b.TempDir(), text)
	in, err := cmd.StdinPipe()
	require.NoError(b, err)
	out, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	require.NoError(b, err)

	procs, err := procfs.AllProcs()
	require.NoError(b, err)
	family := map[int]bool{cmd.Process.Pid: true}
	for range 2 { // pids wrap around
		for _, p := range procs {
			if stat, err := p.Stat(); err == nil && family[stat.PPID] {
				family[p.PID] = true
			}
		}
	}
	for _, p := range procs {
		if !family[p.PID] {
			continue
		}
		pages, err := p.ProcSMapsRollup()
		require.NoError(b, err)
		all += float64(pages.Pss) / (1 << 20)
		if p.PID == cmd.Process.Pid {
			first, err = p.NewStatus()
			require.NoError(b, err)
		}
	}
	require.NoError(b, in.Close())
	require.NoError(b, cmd.Wait())
	return first, all
}

// BenchmarkMemory looks at a quiet job after it has had 150 samples and 100
// heartbeats, which is what 25 minutes bring.
func BenchmarkMemory(b *testing.B) {
	b.Run("jgm", func(b *testing.B) {
		_, bare := memory(b, `exec sh -c 'echo; read x; true'`)
		wrapper, all := memory(b, `JGM_SAMPLE_S=0.1 JGM_HEARTBEAT_S=0.15 exec $JGM run -- sh -c 'sleep 15; echo; read x; true'`)
		report(b, float64(wrapper.VmRSS)/(1<<20), "MiB-resident")
		report(b, float64(wrapper.VmHWM)/(1<<20), "MiB-peak")
		report(b, all-bare, "MiB-added")
	})
	b.Run("wandb", func(b *testing.B) {
		needWandb(b)
		_, bare := memory(b, `exec $PYTHON -uc 'import sys; print(); sys.stdin.read()'`)
		_, all := memory(b, `exec $PYTHON -uc 'import sys, time, wandb; wandb.init(); time.sleep(15); print(); sys.stdin.read()'`)
		report(b, all-bare, "MiB-added")
	})
}

// BenchmarkConsole sends lines of 100 bytes to a file, and tells what jgm or tee
// adds to the cost of that.
func BenchmarkConsole(b *testing.B) {
	dir := b.TempDir()
	f, err := os.Create(filepath.Join(dir, "lines"))
	require.NoError(b, err)
	w := bufio.NewWriter(f)
	for i := range 2_000_000 {
		fmt.Fprintf(w, "%-99s\n", fmt.Sprintf("epoch %d step %d: loss=%.6f lr=0.0003 grad_norm=1.25 samples/s=1812.5", i/1e5, i, 1/float64(i+1)))
	}
	require.NoError(b, w.Flush())
	require.NoError(b, f.Close())
	for _, size := range []struct{ times, rounds int }{{1, 7}, {10, 1}} {
		// dd writes as a program does; cat would have the kernel copy the file.
		source := fmt.Sprintf(`bash -c 'for i in {1..%d}; do dd if=lines bs=64k status=none; done'`, size.times)
		for _, way := range [][2]string{{"jgm", "$JGM run -- " + source}, {"tee", source + " | tee copy"}} {
			b.Run(fmt.Sprintf("%dMB/%s", 200*size.times, way[0]), func(b *testing.B) {
				const tidy = "; rm -rf out copy .jobgpumonitor"
				report(b, addedCPU(b, dir, size.rounds, way[1]+" >out"+tidy, source+" >out"+tidy), "CPU-s")
			})
		}
	}
}
