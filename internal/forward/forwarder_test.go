package forward

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
)

type trial struct {
	*testing.T
	root   string
	sink   *otlpsink.Sink
	source *otlpsink.Source
	to     Endpoint
}

func newTrial(t *testing.T) trial {
	root, sink := filepath.Join(t.TempDir(), "jgm"), otlpsink.Start(t)
	return trial{t, root, sink, otlpsink.NewSource(root, "1", "w"), endpoint(t, Choice{URL: sink.URL})}
}

func (t trial) once(limit time.Duration) (Progress, error) {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	f := New(t.root, t.to, func(error) {})
	err := f.Once(ctx)
	return f.Progress(), err
}

func (t trial) shipAll() Progress {
	p, err := t.once(2 * time.Minute)
	require.NoError(t, err)
	return p
}

func (t trial) exactlyOnce(events int) {
	t.Helper()
	assert.Equal(t, otlpsink.Count{Unique: events}, t.sink.Tally().Count)
}

func TestResumesAndReplays(t *testing.T) {
	tr := newTrial(t)
	assert.Zero(t, tr.shipAll(), "no directory yet")
	tr.source.Write(t, 300, 10)
	tr.source.WriteOthers(t)
	p := tr.shipAll()
	assert.Equal(t, []int64{3000, 1, 1}, []int64{p.Events, p.Points, p.Spans})
	header := tr.sink.Requests()[0].Header
	assert.Equal(t, []string{"application/x-protobuf", "gzip"}, []string{header.Get("Content-Type"), header.Get("Content-Encoding")})
	tr.source.Write(t, 1, 5)
	tr.shipAll()
	tr.exactlyOnce(3005)

	other := tr
	other.sink = otlpsink.Start(t)
	other.to = endpoint(t, Choice{URL: other.sink.URL})
	other.shipAll()
	other.exactlyOnce(3005)

	require.NoError(t, tr.to.In(tr.root).Rewind())
	tr.shipAll()
	assert.Equal(t, otlpsink.Count{Unique: 3005, Repeated: 3005}, tr.sink.Tally().Count)
}

func TestKeepsItsPlace(t *testing.T) {
	for _, status := range []int{0, 302, 400, 401, 403, 404, 413, 422, 429, 500, 503} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t)
			tr.source.Write(t, 2, 2)
			tr.sink.Set(otlpsink.Reply{Status: status, Down: status == 0})
			_, err := tr.once(time.Second)
			require.Error(t, err)
			left, err := tr.to.In(tr.root).Unshipped(t.Context(), tr.source.Run)
			require.NoError(t, err)
			assert.Positive(t, left)
			tr.sink.Set(otlpsink.Reply{})
			tr.shipAll()
			tr.exactlyOnce(4)
		})
	}
}

func TestRetryAfter(t *testing.T) {
	tr := newTrial(t)
	tr.source.Write(t, 1, 1)
	tr.sink.Next(otlpsink.Reply{Status: http.StatusTooManyRequests, RetryAfter: time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)})
	_, err := tr.once(time.Minute)
	require.ErrorContains(t, err, "429 Too Many Requests, and asks to be left alone")
	tr.sink.Next(otlpsink.Reply{Status: http.StatusServiceUnavailable, RetryAfter: "1"})
	tr.shipAll()
	requests := tr.sink.Requests()
	require.Len(t, requests, 3)
	assert.GreaterOrEqual(t, requests[2].Time.Sub(requests[1].Time), time.Second)
}

func TestSplitsEvenOneLineOn413(t *testing.T) {
	tr := newTrial(t)
	tr.source.Write(t, 2, 500)
	huge := bytes.Replace(tr.source.Line(3), []byte("event 1003"), bytes.Repeat([]byte("x"), 5000), 1)
	require.NoError(t, tr.source.Append(spool.Logs, huge))
	pieces := 0
	tr.sink.Script(func(r otlpsink.Request) otlpsink.Reply {
		if r.Bytes > 4000 {
			return otlpsink.Reply{Status: http.StatusRequestEntityTooLarge}
		}
		pieces++
		return otlpsink.Reply{Down: pieces == 5}
	})
	assert.EqualValues(t, 1, tr.shipAll().Rejected)
	tr.exactlyOnce(1002)
}

func TestOnlyTheLineAtFaultIsDroppedOn400(t *testing.T) {
	tr := newTrial(t)
	tr.source.Write(t, 40, 1)
	tr.sink.Script(func(r otlpsink.Request) otlpsink.Reply {
		if bytes.Contains(r.Body, []byte("event 17 of")) {
			return otlpsink.Reply{Status: http.StatusBadRequest}
		}
		return otlpsink.Reply{}
	})
	assert.EqualValues(t, 1, tr.shipAll().Rejected)
	assert.Equal(t, otlpsink.Count{Unique: 39, Lost: 1}, tr.sink.Tally().Count)
}

func TestPartialSuccessIsCountedAndNotRetried(t *testing.T) {
	tr := newTrial(t)
	tr.source.Write(t, 1, 10)
	tr.sink.Set(otlpsink.Reply{Rejected: 3, Message: "too old"})
	p := tr.shipAll()
	assert.Equal(t, []int64{7, 3}, []int64{p.Events, p.Rejected})
	tr.shipAll()
	assert.Len(t, tr.sink.Requests(), 1)
}

var victoriaNotFound = otlpsink.Reply{Status: http.StatusBadRequest, Message: `unsupported path requested: "/v1/logs"`}

func TestBackendForOneSignalGetsThatOne(t *testing.T) {
	for _, notFound := range []otlpsink.Reply{{Status: http.StatusNotFound}, victoriaNotFound} {
		tr := newTrial(t)
		tr.source.Write(t, 1, 1)
		tr.source.WriteOthers(t)
		tr.sink.Script(func(r otlpsink.Request) otlpsink.Reply {
			if !strings.HasSuffix(r.Path, "traces") {
				return notFound
			}
			return otlpsink.Reply{}
		})
		p := tr.shipAll()
		assert.Equal(t, []int64{0, 0, 1}, []int64{p.Events, p.Points, p.Spans})
	}
}

func TestBackendThatRefusesEmptyRequestsAsLokiDoes(t *testing.T) {
	tr := newTrial(t)
	tr.save()
	tr.sink.Script(func(r otlpsink.Request) otlpsink.Reply {
		if bytes.Equal(r.Body, emptyRequest) {
			return otlpsink.Reply{Status: http.StatusUnprocessableEntity}
		}
		return otlpsink.Reply{}
	})
	taken, err := Probe(t.Context(), tr.to)
	require.NoError(t, err)
	assert.Contains(t, taken, "logs")
	tr.source.Write(t, 1, 5)
	finish := tr.push(tr.source.Run)
	tr.sink.Wait(t, 5)
	require.NoError(t, finish())
}

func TestOnceOutwaitsAKilledJobOnAnotherNode(t *testing.T) {
	tr := newTrial(t)
	tr.source.Write(t, 1, 3)
	to := tr.to.In(tr.root)
	require.NoError(t, to.dir.Sub("leases").Set(t.Context(), filepath.Base(to.lease(tr.source.Run).Path), []byte(`{"role":"job","host":"n7","pid":5,"token":"t"}`)))
	_, err := tr.once(1500 * time.Millisecond)
	require.Error(t, err)
	tr.exactlyOnce(0)
	require.NoError(t, os.Chtimes(to.lease(tr.source.Run).Path, time.Time{}, time.Now().Add(time.Second-leaseLife)))
	tr.shipAll()
	tr.exactlyOnce(3)
}

// The store in testdata was written by format 1, for a run of which the last line came later.
func TestOpensCursorsOfFormat1(t *testing.T) {
	tr := newTrial(t)
	require.NoError(t, os.CopyFS(tr.root, os.DirFS("testdata/format-1")))
	stored := endpoint(t, Choice{URL: "https://otlp.example.org"}).In(tr.root)
	all, err := Destinations(t.Context(), tr.root)
	require.NoError(t, err)
	require.Equal(t, []Destination{stored}, all)
	require.NoError(t, os.Rename(stored.dir.Path(), tr.to.In(tr.root).dir.Path()))
	tr.shipAll()
	events := tr.sink.Events("")
	require.Len(t, events, 1)
	assert.Equal(t, "event 3 of w;", events[0].Body().Str())
	assert.Zero(t, tr.sink.Tally().Points+tr.sink.Tally().Spans)
}

func (t trial) save() {
	t.Setenv("JGM_CONFIG", filepath.Join(t.TempDir(), "config.json"))
	require.NoError(t, config.Config{URL: t.sink.URL, Token: "saved"}.Save())
}

func (t trial) push(run schema.RunID) (finish func() error) {
	done, result := make(chan struct{}), make(chan error, 1)
	go func() { result <- Push(t.Context(), t.root, run, done) }()
	return func() error {
		close(done)
		return <-result
	}
}

func TestPushNeedsASavedEndpoint(t *testing.T) {
	tr := newTrial(t)
	t.Setenv("JGM_CONFIG", filepath.Join(t.TempDir(), "config.json"))
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", tr.sink.URL)
	require.NoError(t, Push(t.Context(), tr.root, tr.source.Run, nil))
	assert.Empty(t, tr.sink.Requests())
	assert.NoDirExists(t, tr.root)
}

func TestJobAndAgentSendNothingTwice(t *testing.T) {
	tr := newTrial(t)
	tr.save()
	jobs := otlpsink.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", jobs.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=job")
	neighbour := otlpsink.NewSource(tr.root, "2", "w")
	neighbour.Write(t, 1, 100)
	tr.source.Write(t, 1, 5)
	finish := tr.push(tr.source.Run)
	assert.Equal(t, 5, tr.sink.Wait(t, 5).Unique, "a job ships its own run alone")
	assert.Equal(t, "Bearer saved", tr.sink.Requests()[0].Header.Get("Authorization"))
	tr.source.Write(t, 1, 5)
	tr.shipAll()
	tr.source.Write(t, 1, 5)
	require.NoError(t, finish())
	tr.exactlyOnce(115)
	tr.source.Write(t, 1, 5)
	tr.shipAll()
	tr.exactlyOnce(120)
	assert.Empty(t, jobs.Requests())
}

func TestJobWithoutANetworkLeavesItsRunToTheAgent(t *testing.T) {
	tr := newTrial(t)
	tr.save()
	tr.sink.Script(func(r otlpsink.Request) otlpsink.Reply {
		if r.Header.Get("Authorization") != "" {
			return otlpsink.Reply{Delay: time.Hour}
		}
		return otlpsink.Reply{}
	})
	tr.source.Write(t, 1, 5)
	finish := tr.push(tr.source.Run)
	require.Eventually(t, func() bool { return len(tr.sink.Requests()) > 0 }, time.Minute, 10*time.Millisecond)
	tr.shipAll()
	tr.exactlyOnce(5)
	assert.ErrorIs(t, finish(), context.DeadlineExceeded)
}

func TestJobRepeatsNoLogsWhileMetricsAreRefused(t *testing.T) {
	tr := newTrial(t)
	tr.save()
	tr.sink.Next(otlpsink.Reply{}, otlpsink.Reply{}, otlpsink.Reply{Status: http.StatusServiceUnavailable}) // probe, logs, metrics
	tr.source.Write(t, 1, 5)
	tr.source.WriteOthers(t)
	finish := tr.push(tr.source.Run)
	require.Eventually(t, func() bool { return tr.sink.Tally().Spans > 0 }, time.Minute, 10*time.Millisecond)
	require.NoError(t, finish())
	assert.Equal(t, "/v1/metrics", tr.sink.Requests()[2].Path)
	tr.exactlyOnce(5)
}

func TestRanksShipAsOne(t *testing.T) {
	tr := newTrial(t)
	tr.save()
	const ranks = 256
	var wg sync.WaitGroup
	for rank := range ranks {
		wg.Go(func() {
			source := otlpsink.NewSource(tr.root, "1", "rank"+strconv.Itoa(rank))
			source.Write(t, 1, 2)
			finish := tr.push(source.Run)
			time.Sleep(time.Duration(rank%4) * 100 * time.Millisecond)
			source.Write(t, 1, 2)
			_ = finish()
		})
	}
	wg.Wait()
	tr.exactlyOnce(4 * ranks)
}
