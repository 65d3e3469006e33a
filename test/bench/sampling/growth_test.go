//go:build bench

package sampling

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/jobgpumonitor/jgm/internal/node"
	"github.com/jobgpumonitor/jgm/internal/sample"
	"github.com/jobgpumonitor/jgm/schema"
)

// family starts a shell with children that sleep, and returns its pid.
func family(b *testing.B, children int, env ...string) int {
	cmd := exec.Command("sh", "-c", fmt.Sprintf("for i in $(seq %d); do sleep 600 & done; echo; wait", children))
	cmd.Env, cmd.SysProcAttr = append(env, "PATH=/usr/bin:/bin"), &syscall.SysProcAttr{Setpgid: true}
	out, _ := cmd.StdoutPipe()
	require.NoError(b, cmd.Start())
	b.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	_, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(b, err)
	return cmd.Process.Pid
}

// measure reports this process's CPU time for one call, after a first that is not counted.
func measure(b *testing.B, call func()) {
	spent := func() float64 {
		var used syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
		return float64(used.Utime.Nano()+used.Stime.Nano()) / 1e6
	}
	call()
	before := spent()
	for b.Loop() {
		call()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((spent()-before)/float64(b.N), "CPU-ms/sample")
}

// BenchmarkProcesses samples a command that has no cgroup of its own, the dearest case.
func BenchmarkProcesses(b *testing.B) {
	for _, size := range []int{4, 40, 400} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := sample.New(noop.Meter{}, sample.Target{
				Run: schema.RunID{Job: rand.Text()}, PID: family(b, size-1), Env: []string{"JGM_GPU_ROOT=" + b.TempDir()},
			})
			defer s.Close()
			measure(b, func() { s.Sample(b.Context()) })
		})
	}
}

// BenchmarkNode finds and samples, from outside, jobs of four processes each.
func BenchmarkNode(b *testing.B) {
	for _, size := range []int{1, 10, 100} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			name := rand.Text()
			var ids []string
			for i := range size {
				ids = append(ids, fmt.Sprint(900000+i))
				family(b, 3, "SLURM_JOB_ID="+ids[i], "SLURMD_NODENAME="+name)
			}
			w := node.New(node.Options{Node: name, Jobs: func() []string { return ids }})
			defer w.Close()
			measure(b, func() { require.Len(b, w.Sample(b.Context()), size) })
		})
	}
}
