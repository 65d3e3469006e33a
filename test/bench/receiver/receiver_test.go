//go:build bench

// Package receiver measures jgm-collector on site.yaml, sending to an OTLP/HTTP
// endpoint on loopback. The runs are copies of a real job's lines, on tmpfs, spread
// over 100 users. CPU and memory are the collector process's own. JGM_BENCH_SCALE
// multiplies every size, and JGM_BENCH_PROFILE names a file for a CPU profile.
package receiver

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/collector"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/slowfs"
)

const (
	patience = 30 * time.Minute
	// window is how long a steady state is measured.
	window = 20 * time.Second
	// idleWindow is long enough to hold the receiver's look for jobs without a marker.
	idleWindow = time.Minute
	// latency is what the FUSE mount adds to each round trip.
	latency = time.Millisecond
)

func scaled(b *testing.B, n int) int {
	scale, err := strconv.ParseFloat(cmp.Or(os.Getenv("JGM_BENCH_SCALE"), "1"), 64)
	require.NoError(b, err)
	return max(int(float64(n)*scale), 1)
}

// trial is one reader of the directories, and its backend.
type trial struct {
	*collector.Collector
	b     *testing.B
	sink  *otlpsink.Sink
	mount *slowfs.FS
}

// newTrial prepares the reader that the benchmark's name asks for: jgm, jgm-fuse or stock.
func newTrial(b *testing.B, dir string) *trial {
	t, reader := &trial{b: b, sink: otlpsink.Start(b)}, collector.Site
	t.sink.CountOnly()
	switch filepath.Base(b.Name()) {
	case "jgm-fuse":
		t.mount = slowfs.Mount(b, b.TempDir(), dir)
		t.mount.SetLatency(latency)
		dir = t.mount.Dir
	case "stock":
		reader = collector.Stock
	}
	t.Collector = reader(b, dir+"/*", t.sink.URL)
	if profile := os.Getenv("JGM_BENCH_PROFILE"); profile != "" {
		t.Args = append(t.Args, "--set", "extensions::pprof={endpoint: '127.0.0.1:0', save_to_file: '"+profile+"'}", "--set", "service::extensions=[file_storage, pprof]")
		b.Cleanup(t.Stop)
	}
	b.ReportMetric(0, "ns/op")
	return t
}

func (t *trial) await(events int) {
	t.Within(patience, "every event has arrived", func() bool {
		time.Sleep(250 * time.Millisecond)
		return t.sink.Tally().Events >= events
	})
	require.Zero(t.b, t.sink.Tally().Lost)
}

// calls returns the receiver's calls to the file system so far, and the round trips that they made.
func (t *trial) calls() (calls, trips float64) {
	if t.mount != nil {
		trips = float64(t.mount.Requests())
	}
	return t.Metric("fs_calls"), trips
}

func (t *trial) report(value float64, unit string) {
	if value > 0 {
		t.b.ReportMetric(value, unit)
	}
}

// steady reports the cost of one window.
func (t *trial) steady(during func()) {
	calls, trips := t.calls()
	cpu, _ := t.Usage()
	began := time.Now()
	during()
	cpuAfter, resident := t.Usage()
	seconds := time.Since(began).Seconds()
	callsAfter, tripsAfter := t.calls()
	t.b.ReportMetric(100*(cpuAfter-cpu)/seconds, "%core")
	t.report(float64(resident)/1e6, "MB-resident")
	t.report(float64(t.Anonymous())/1e6, "MB-anonymous")
	t.report((callsAfter-calls)/seconds, "calls/s")
	t.report((tripsAfter-trips)/seconds, "trips/s")
}

// BenchmarkBacklog catches up on 200 runs of a quarter of an hour that ended an hour ago.
func BenchmarkBacklog(b *testing.B) {
	dir, lines := inMemory(b), record(b)
	var events, size int
	for n := range scaled(b, 200) {
		j := lines.job(dir, n)
		j.finished(b, 90, time.Hour)
		events, size = events+j.events, size+j.bytes
	}
	for _, name := range []string{"jgm", "stock", "jgm-fuse"} {
		b.Run(name, func(b *testing.B) {
			t, began, megabytes := newTrial(b, dir), time.Now(), float64(size)/1e6
			t.Start()
			t.await(events)
			for points := -1; points != t.sink.Tally().Points; time.Sleep(time.Second) {
				points = t.sink.Tally().Points
			}
			cpu, resident := t.Usage()
			calls, trips := t.calls()
			t.report(megabytes, "MB")
			t.report(megabytes/cpu, "MB/CPU-s")
			t.report(time.Since(began).Seconds(), "s")
			t.report(float64(resident)/1e6, "MB-resident")
			t.report(calls/megabytes, "calls/MB")
			t.report(trips/megabytes, "trips/MB")
		})
	}
}

// BenchmarkIdle sends 100,000 finished runs of three files, starts again, which
// checks them all as a sweep does, and then watches over them. The stock reader
// gets 10,000 files, and the FUSE mount 10,000 runs.
func BenchmarkIdle(b *testing.B) {
	lines := record(b)
	for _, c := range []struct {
		name string
		runs int
	}{{"jgm", 100_000}, {"stock", 3_334}, {"jgm-fuse", 10_000}} {
		b.Run(c.name, func(b *testing.B) {
			dir, runs := inMemory(b), scaled(b, c.runs)
			for n := range runs {
				// Past 10,000 runs they are hard links, which take no room.
				if j := lines.job(dir, n); n < 10_000 {
					j.finished(b, 0, 72*time.Hour)
				} else {
					j.link(b, lines.job(dir, n%10_000))
				}
			}
			t := newTrial(b, dir)
			t.Start()
			t.await(2 * runs) // a start and an end
			t.Within(patience, "all runs are let go", func() bool { return t.Metric("runs") <= 0 })
			cpu, resident := t.Usage()
			t.report(float64(runs), "runs")
			t.report(cpu, "CPU-s-to-send")
			t.report(float64(resident)/1e6, "MB-after-sending")
			if c.name != "stock" {
				t.Stop()
				t.Start().Within(patience, "the sweep is over", func() bool { return t.Metric("fs_calls") > float64(runs) && t.Metric("lag") == 0 })
				time.Sleep(idleWindow) // each folder is listed once more, before its time is trusted
				cpu, _ = t.Usage()
				t.report(cpu, "CPU-s-to-sweep")
			}
			t.steady(func() { time.Sleep(idleWindow) })
		})
	}
}

// BenchmarkLive follows 5,000 jobs that a stand-in for Slurm lists as running.
// Every 10 s each writes a sample, a console line, values and a heartbeat. The
// delay is from a console line's time to its arrival. The FUSE mount gets 1,000 jobs.
func BenchmarkLive(b *testing.B) {
	lines := record(b)
	slurm, err := filepath.Abs("testdata/slurm")
	require.NoError(b, err)
	for _, c := range []struct {
		name string
		jobs int
	}{{"jgm", 5_000}, {"jgm-fuse", 1_000}} {
		b.Run(c.name, func(b *testing.B) {
			dir, jobs := inMemory(b), make([]*job, scaled(b, c.jobs))
			t := newTrial(b, dir)
			t.Env = append(t.Env, "PATH="+slurm, "JOBS="+strconv.Itoa(len(jobs)), "SINCE="+strconv.FormatInt(time.Now().Unix(), 10))
			for n := range jobs {
				jobs[n] = lines.job(dir, n)
				jobs[n].begin(b)
			}
			t.Start()
			t.await(2 * len(jobs)) // a start and a state
			live(b, jobs, beat)

			var delays []time.Duration
			since := time.Now()
			t.sink.Script(func(r otlpsink.Request) otlpsink.Reply {
				delays = append(delays, consoleDelays(r, since)...)
				return otlpsink.Reply{}
			})
			t.steady(func() { live(b, jobs, window) })
			t.await(len(jobs) * (jobs[0].events + 1))
			t.sink.Set(otlpsink.Reply{})
			slices.Sort(delays)
			t.report(float64(len(jobs)), "jobs")
			t.report(delays[len(delays)*99/100].Seconds(), "s-at-p99")
		})
	}
}

// live has the jobs write in turn, evenly spread over each beat.
func live(b *testing.B, jobs []*job, span time.Duration) {
	began := time.Now()
	for i := range len(jobs) * int(span/beat) {
		time.Sleep(time.Until(began.Add(beat * time.Duration(i) / time.Duration(len(jobs)))))
		j := jobs[i%len(jobs)]
		j.put(b, "logs", j.fill(nil, j.corpus.events, time.Now()))
		j.put(b, "metrics", j.fill(nil, j.sample, time.Now()))
	}
}

func consoleDelays(r otlpsink.Request, since time.Time) (delays []time.Duration) {
	if !strings.HasSuffix(r.Path, "/logs") {
		return nil
	}
	logs, _ := new(plog.ProtoUnmarshaler).UnmarshalLogs(r.Body) // The sink refuses what is not.
	for _, resource := range logs.ResourceLogs().All() {
		for _, record := range resource.ScopeLogs().At(0).LogRecords().All() {
			if at := record.Timestamp().AsTime(); record.EventName() == schema.EventConsole && at.After(since) {
				delays = append(delays, r.Time.Sub(at))
			}
		}
	}
	return delays
}
