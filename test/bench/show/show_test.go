//go:build bench

package show

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

func command(root string, argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{"HOME=" + root, "JGM_DIR=" + root}
	return cmd
}

// measure runs jgm so many times, reports the median run, and returns what it printed.
func measure(b *testing.B, root string, times int, args ...string) string {
	type run struct {
		wall  time.Duration
		state *os.ProcessState
	}
	var runs []run
	var out []byte
	for range times {
		cmd, start := command(root, append([]string{build.Jgm(b)}, args...)...), time.Now()
		var err error
		out, err = cmd.Output()
		require.NoError(b, err)
		runs = append(runs, run{time.Since(start), cmd.ProcessState})
	}
	slices.SortFunc(runs, func(x, y run) int { return int(x.wall - y.wall) })
	median := runs[len(runs)/2]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median.wall.Seconds()*1000, "ms")
	b.ReportMetric((median.state.UserTime()+median.state.SystemTime()).Seconds()*1000, "CPU-ms")
	b.ReportMetric(float64(median.state.SysUsage().(*syscall.Rusage).Maxrss)/1024, "MiB-resident")
	return string(out)
}

// countCalls reports the calls that name a path or list a folder, where strace is at hand.
func countCalls(b *testing.B, root string, args ...string) {
	strace, err := exec.LookPath("strace")
	if err != nil {
		return
	}
	table := filepath.Join(b.TempDir(), "calls")
	require.NoError(b, command(root, append([]string{strace, "-fc", "-U", "calls", "-e", "%file,getdents64", "-o", table, build.Jgm(b)}, args...)...).Run())
	text, err := os.ReadFile(table)
	require.NoError(b, err)
	words := strings.Fields(string(text))
	var calls float64
	_, err = fmt.Sscan(words[len(words)-2], &calls)
	require.NoError(b, err, "%s", text)
	b.ReportMetric(calls, "fs-calls")
}

func BenchmarkLs(b *testing.B) {
	from := realRun(b, 1, "sh", "-c", "echo hello; sleep 0.5")
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("runs=", n), func(b *testing.B) {
			root := manyRuns(b, from, n)
			b.Run("newest", func(b *testing.B) {
				require.Equal(b, 40, strings.Count(measure(b, root, 5, "ls"), "completed"))
				if n == 10_000 {
					countCalls(b, root, "ls")
				}
			})
			// The first reads every file, and saves the rows for the next.
			for i, name := range []string{"all-first-time", "all-again"} {
				b.Run(name, func(b *testing.B) {
					require.Equal(b, n, strings.Count(measure(b, root, 1+2*i, "ls", "--all"), "completed"))
					if n == 10_000 && i > 0 {
						countCalls(b, root, "ls", "--all")
					}
				})
			}
		})
	}
}

func BenchmarkShow(b *testing.B) {
	from := realRun(b, 8, "python3", filepath.Join(build.Root(b), "examples/demo.py"), "--seconds", "3")
	for _, days := range []int{7, 70} {
		for _, talkative := range []bool{false, true} {
			b.Run(fmt.Sprintf("days=%d/talkative=%t", days, talkative), func(b *testing.B) {
				root, size := longRun(b, from, days, talkative)
				out := measure(b, root, map[int]int{7: 3, 70: 1}[days], "show")
				require.Contains(b, out, fmt.Sprintf("completed in %d days", days))
				require.Contains(b, out, fmt.Sprintf("%d GPU-hours", days*24*8))
				b.ReportMetric(float64(size)/1e6, "MB-of-files")
			})
		}
	}
}
