//go:build bench

// Package agent measures `jgm agent run` while it watches, ships and notifies.
// The runs are copies of a real one, and Slurm's commands are scripts.
package agent

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/account"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/inbox"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
)

const (
	originalID = "@job@"
	// quiet is how long the agent is measured for once it has caught up.
	quiet = 10 * time.Second
)

// squeue prints the fields that it is asked for, of $JOBS jobs that run.
const squeue = `for arg; do case $arg in --Format=*) format=${arg#*=}; esac; done
awk -v format="$format" -v jobs="$JOBS" -v user="$(id -un)" -v start="$STARTED" 'BEGIN {
	n = split(format, fields, ",")
	v["Cluster"] = "bench"; v["UserName"] = user; v["State"] = "RUNNING"; v["SubmitTime"] = v["StartTime"] = start
	v["TimeLimit"] = "2-00:00:00"; v["NodeList"] = "n1"; v["Name"] = "train"; v["tres-alloc"] = "cpu=8,mem=64G,node=1,gres/gpu=4"
	for (job = 1; job <= jobs; job++) {
		v["JobArrayID"] = "1_" job; v["JobID"] = job + 1
		for (i = 1; i <= n; i++) { split(fields[i], part, ":0"); printf "%s%s", v[part[1]], part[2] }
		print ""
	}
}'`

// original records one job on four GPUs, and returns its lines.
func original(b *testing.B) map[spool.Signal][][]byte {
	build.NVML(b)
	a := account.New(b)
	a.Env = append(append(a.Env, nvml.Start(b, nvml.Cards(4)...).Env()...), "SLURM_JOB_ID=987654321", "SLURM_CLUSTER_NAME=bench", "CUDA_VISIBLE_DEVICES=0,1,2,3", "JGM_SAMPLE_S=1")
	a.Run("run", "--", "/bin/sh", "-c", "/usr/bin/seq 20; /bin/sleep 3")
	lines := map[spool.Signal][][]byte{}
	for _, signal := range []spool.Signal{spool.Logs, spool.Metrics, spool.Traces} {
		paths, _ := filepath.Glob(filepath.Join(a.Dir, "runs/bench/987654321/0/*."+string(signal)+".jsonl"))
		require.Len(b, paths, 1)
		text, err := os.ReadFile(paths[0])
		require.NoError(b, err)
		lines[signal] = slices.Collect(bytes.Lines(bytes.ReplaceAll(text, []byte("987654321"), []byte(originalID))))
	}
	require.Contains(b, string(lines[spool.Metrics][1]), "hw.gpu.utilization")
	return lines
}

var nanoseconds = regexp.MustCompile(`"1\d{18}"`)

func earlier(line []byte, by time.Duration) []byte {
	return nanoseconds.ReplaceAllFunc(line, func(quoted []byte) []byte {
		n, _ := strconv.ParseInt(string(quoted[1:20]), 10, 64)
		return fmt.Appendf(nil, `"%d"`, n-int64(by))
	})
}

// scene is what the agent finds at its first start.
type scene struct {
	name string
	// finished runs ended a week ago. running ones are in the queue, with so many samples each.
	finished, running, samples int
}

// lay writes the scene's runs, and returns their size.
func (s scene) lay(b *testing.B, dir string, lines map[spool.Signal][][]byte) (size int) {
	const week, step = 7 * 24 * time.Hour, 10 * time.Second
	old, live := map[spool.Signal][]byte{}, map[spool.Signal][]byte{spool.Logs: earlier(lines[spool.Logs][0], time.Duration(s.samples)*step)}
	for signal, all := range lines {
		old[signal] = earlier(bytes.Join(all, nil), week)
	}
	for i := s.samples; i > 0; i-- {
		live[spool.Metrics] = append(live[spool.Metrics], earlier(lines[spool.Metrics][1], time.Duration(i)*step)...)
	}
	write := func(job string, files map[spool.Signal][]byte, age time.Duration) {
		w := spool.Writer{Root: dir, Run: schema.RunID{Cluster: "bench", Job: job}, ID: "w"}
		for signal, text := range files {
			size += len(text)
			require.NoError(b, w.Append(signal, bytes.ReplaceAll(text, []byte(originalID), []byte(job))))
			require.NoError(b, os.Chtimes(filepath.Join(spool.RunDir(dir, w.Run), spool.File{Writer: w.ID, Signal: signal}.Name()), time.Time{}, time.Now().Add(-age)))
		}
	}
	for i := range s.finished {
		write(strconv.Itoa(100000+i), old, week)
	}
	require.NoError(b, os.RemoveAll(filepath.Join(dir, spool.RecentDir)))
	for i := range s.running {
		write(fmt.Sprint("1_", i+1), live, 0)
	}
	return size
}

func BenchmarkAgent(b *testing.B) {
	lines := original(b)
	for _, s := range []scene{
		{"idle", 0, 0, 0}, {"10 jobs of 6 hours", 0, 10, 2160}, {"100 jobs", 0, 100, 60}, {"1000 jobs", 0, 1000, 6}, {"2000 finished", 2000, 0, 0},
	} {
		b.Run(s.name, func(b *testing.B) {
			a, sink := account.New(b), otlpsink.Start(b)
			sink.CountOnly()
			a.Program("squeue", squeue)
			a.Program("sacct", "echo Slurm accounting storage is disabled >&2; exit 1")
			a.Program("scontrol", "echo ClusterName = bench")
			a.Env = append(a.Env, fmt.Sprint("JOBS=", s.running), "STARTED="+time.Now().Add(-7*time.Hour).Format("2006-01-02T15:04:05"))
			a.Run("setup", "--url", sink.URL, "--notify", inbox.Start(b).URL)
			size := s.lay(b, a.Dir, lines)

			p := a.Start("agent", "run")
			proc, err := procfs.NewProc(p.PID)
			require.NoError(b, err)
			cpu := func() float64 {
				stat, err := proc.Stat()
				require.NoError(b, err)
				return stat.CPUTime()
			}
			a.Until("every run is read three times and shipped", func() bool {
				cursors, _ := filepath.Glob(filepath.Join(a.Dir, "state/*/*/cursors/*"))
				before := cpu()
				time.Sleep(2 * time.Second)
				tally := sink.Tally()
				return len(cursors) >= 2*(s.finished+s.running) && tally.Spans >= s.finished && tally.Points >= s.running*s.samples && cpu()-before < 0.3
			})
			caughtUp := cpu()
			time.Sleep(quiet)
			status, err := proc.NewStatus()
			require.NoError(b, err)
			require.Equal(b, 1, strings.Count(p.Log(), "\n"), p.Log())
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(size)/1e6, "MB-of-files")
			b.ReportMetric(float64(status.VmHWM)/1e6, "peak-MB")
			b.ReportMetric(float64(status.VmRSS)/1e6, "resident-MB")
			b.ReportMetric(float64(status.RssAnon)/1e6, "own-MB")
			b.ReportMetric(caughtUp, "catch-up-CPU-s")
			b.ReportMetric(100*(cpu()-caughtUp)/quiet.Seconds(), "%-of-a-core")
		})
	}
}
