//go:build bench

package receiver

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

const (
	recordedJob = "987654321"
	users       = 100
	// beat is how often a job writes.
	beat = 10 * time.Second
)

var blank = regexp.MustCompile(`"(?:timeUnixNano|observedTimeUnixNano)":"(\d+)|"jgm.sequence","value":\{"intValue":"(\d+)|(` + recordedJob + `)`)

// form is a line with its times, its sequence numbers and its job's id left open.
type form struct {
	pieces [][]byte
	blanks []int // which of blank's groups follows each piece
}

func newForm(line []byte) (f form) {
	from := 0
	for _, match := range blank.FindAllSubmatchIndex(line, -1) {
		group := slices.IndexFunc(match[2:], func(at int) bool { return at >= 0 })/2 + 1
		f.pieces, f.blanks = append(f.pieces, line[from:match[2*group]]), append(f.blanks, group)
		from = match[2*group+1]
	}
	f.pieces = append(f.pieces, append(bytes.Clone(line[from:]), '\n'))
	return f
}

// corpus is the lines of a real job with one GPU.
type corpus struct {
	// events has a console line, logged values and a heartbeat.
	start, events, end, sample, span form
}

func record(b *testing.B) *corpus {
	dir := b.TempDir()
	build.NVML(b)
	cards := nvml.Cards(1)
	cards[0].Utilization, cards[0].MemoryUsed, cards[0].Power = 90, 30<<30, 350
	cmd := exec.Command(build.Jgm(b), "run", "--", "/bin/sh", "-c",
		`echo "epoch 3 step 1200/5000 loss 0.4312 lr 3.0e-04 1873 samples/s"; jgm emit values step=1200 loss=0.4312 lr=3e-4; /bin/sleep 4`)
	cmd.Env = append(nvml.Start(b, cards...).Env(), "JGM_DIR="+dir, "HOME="+dir, "PATH="+filepath.Dir(cmd.Path), "JGM_SAMPLE_S=1", "JGM_HEARTBEAT_S=2",
		"SLURM_JOB_ID="+recordedJob, "SLURM_CLUSTER_NAME=bench", "SLURM_JOB_NAME=train", "SLURM_JOB_GPUS=0", "CUDA_VISIBLE_DEVICES=0")
	require.NoError(b, cmd.Run())

	events := func(names ...string) form {
		logs := plog.NewLogs()
		resource := logs.ResourceLogs().AppendEmpty()
		scope := resource.ScopeLogs().AppendEmpty()
		scope.Scope().SetName(schema.ScopeName)
		for _, name := range names {
			e := recorded.Events(b, dir, name)[0]
			e.Resource.CopyTo(resource.Resource().Attributes())
			e.CopyTo(scope.LogRecords().AppendEmpty())
		}
		line, err := new(plog.JSONMarshaler).MarshalLogs(logs)
		require.NoError(b, err)
		return newForm(bytes.ReplaceAll(line, []byte(`"doubleValue":2}`), []byte(`"doubleValue":15}`))) // the heartbeat's usual interval
	}
	lastWith := func(signal spool.Signal, text string) form {
		files, _ := filepath.Glob(dir + "/runs/*/*/*/*." + string(signal) + ".jsonl")
		require.Len(b, files, 1)
		content, err := os.ReadFile(files[0])
		require.NoError(b, err)
		lines := slices.DeleteFunc(bytes.Split(content, []byte("\n")), func(line []byte) bool { return !bytes.Contains(line, []byte(text)) })
		require.NotEmpty(b, lines, text)
		return newForm(lines[len(lines)-1])
	}
	return &corpus{
		start: events(schema.EventCommandStart), end: events(schema.EventCommandEnd),
		events: events(schema.EventConsole, schema.EventValues, schema.EventHeartbeat),
		sample: lastWith(spool.Metrics, schema.MetricGPUUtilization.Name), span: lastWith(spool.Traces, schema.SpanCommand),
	}
}

// inMemory returns a directory on tmpfs, so that the disk's speed is no part of a figure.
func inMemory(b *testing.B) string {
	dir, err := os.MkdirTemp("/dev/shm", "jgm-bench-")
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, os.RemoveAll(dir)) })
	return dir
}

// job writes one run, in the directory of one of the users.
type job struct {
	*corpus
	root          string
	id            schema.RunID
	events, bytes int
}

func (c *corpus) job(dir string, n int) *job {
	return &job{corpus: c, root: filepath.Join(dir, "user"+strconv.Itoa(n%users)), id: schema.RunID{Cluster: "bench", Job: strconv.Itoa(n + 1)}}
}

func (j *job) fill(text []byte, f form, at time.Time) []byte {
	for i, group := range f.blanks {
		switch text = append(text, f.pieces[i]...); group {
		case 1:
			text = strconv.AppendInt(text, at.UnixNano()+int64(i)*1013, 10)
		case 2:
			j.events++
			text = strconv.AppendInt(text, int64(j.events), 10)
		default:
			text = append(text, j.id.Job...)
		}
	}
	return append(text, f.pieces[len(f.blanks)]...)
}

func (j *job) put(b *testing.B, signal spool.Signal, text []byte) string {
	path := filepath.Join(spool.RunDir(j.root, j.id), spool.File{Writer: "w", Signal: signal}.Name())
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	require.NoError(b, err)
	defer f.Close()
	_, err = f.Write(text)
	require.NoError(b, err)
	j.bytes += len(text)
	return path
}

// link gives the run the files of another.
func (j *job) link(b *testing.B, other *job) {
	from, to := spool.RunDir(other.root, other.id), spool.RunDir(j.root, j.id)
	require.NoError(b, os.MkdirAll(to, 0o700))
	for _, signal := range []spool.Signal{spool.Logs, spool.Metrics, spool.Traces} {
		name := spool.File{Writer: "w", Signal: signal}.Name()
		require.NoError(b, os.Link(filepath.Join(from, name), filepath.Join(to, name)))
	}
}

// begin starts the run now, as a wrapper does.
func (j *job) begin(b *testing.B) {
	w := spool.Writer{Root: j.root, Run: j.id, ID: "w"}
	require.NoError(b, w.Append(spool.Logs, j.fill(nil, j.start, time.Now())))
}

// finished writes a whole run of so many beats that ended so long ago, and has no marker any more.
func (j *job) finished(b *testing.B, beats int, ago time.Duration) {
	require.NoError(b, os.MkdirAll(spool.RunDir(j.root, j.id), 0o700))
	at := time.Now().Add(-ago - time.Duration(beats)*beat)
	logs, samples := j.fill(nil, j.start, at), j.fill(nil, j.sample, at)
	for range beats {
		at = at.Add(beat)
		logs, samples = j.fill(logs, j.corpus.events, at), j.fill(samples, j.sample, at)
	}
	for signal, text := range map[spool.Signal][]byte{spool.Logs: j.fill(logs, j.end, at), spool.Metrics: samples, spool.Traces: j.fill(nil, j.span, at)} {
		require.NoError(b, os.Chtimes(j.put(b, signal, text), at, at))
	}
}
