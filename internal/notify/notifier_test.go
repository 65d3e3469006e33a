package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/schema"
)

var t0 = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func record(event, user, job string, at time.Time, body string, attrs map[string]any) plog.Logs {
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	schema.User.Put(resource.Resource().Attributes(), user)
	schema.ServiceName.Put(resource.Resource().Attributes(), "train")
	schema.Run.Put(resource.Resource().Attributes(), schema.RunID{Cluster: "lab", Job: job}.String())
	r := resource.ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	r.SetEventName(event)
	r.SetTimestamp(pcommon.NewTimestampFromTime(at))
	r.Body().SetStr(body)
	_ = r.Attributes().FromRaw(attrs)
	return logs
}

func started(job string, at time.Time) plog.Logs {
	return record(schema.EventCommandStart, "alice", job, at, "", map[string]any{"jgm.job.node_list": "n[1-2]", "jgm.job.gpus": 8, "jgm.job.time_limit": 7200.0})
}

func verdict(job string, at time.Time, cause string, final bool, size int) plog.Logs {
	return record(schema.EventVerdict, "alice", job, at, "It was "+cause+".", map[string]any{
		"jgm.verdict.cause": cause, "jgm.verdict.final": final, "jgm.job.array.size": size,
		"jgm.verdict.evidence": []any{"exit code 1"}, "jgm.verdict.try": "Do better.",
	})
}

func alert(job string, at time.Time, uid string) plog.Logs {
	return record(schema.EventAlert, "alice", job, at, "GPU "+uid+" is idle.", map[string]any{"jgm.alert.kind": "gpu_idle", "log.record.uid": uid})
}

// reader drives a ledger by a clock of its own.
type reader struct {
	*ledger
	now time.Time
	got []Message
}

func newReader() *reader { return &reader{ledger: newLedger(t0, time.Minute), now: t0} }

func (r *reader) feed(batches ...plog.Logs) {
	for _, logs := range batches {
		for _, n := range notices(logs) {
			r.got = append(r.got, r.note(n, r.now)...)
		}
	}
}

func (r *reader) pass(d time.Duration) {
	r.now = r.now.Add(d)
	r.got = append(r.got, r.due(r.now)...)
}

func (r *reader) titles() (titles []string) {
	for _, m := range r.got {
		titles = append(titles, m.Title)
	}
	return titles
}

func TestOneStartAndOneVerdict(t *testing.T) {
	r := newReader()
	state := func(s string) plog.Logs {
		return record(schema.EventSchedulerState, "alice", "7", t0, "", map[string]any{"jgm.job.state": s})
	}
	r.feed(state("pending"))
	assert.Empty(t, r.got)
	r.feed(started("7", t0), state("running"), started("7", t0.Add(time.Second)))
	r.feed(verdict("7", t0, "signal", false, 0), verdict("7", t0, "timeout", true, 0), verdict("7", t0, "timeout", true, 0), verdict("7", t0, "signal", false, 0))
	r.pass(time.Hour)
	require.Equal(t, []string{"train (job 7) started", "train (job 7) failed: timeout"}, r.titles())
	assert.Equal(t, "Running on n[1-2] with 8 GPUs, for at most 2h00m.\njgm show 7  # alice on lab", r.got[0].Text)
	assert.Equal(t, "It was timeout.\n- exit code 1\nTry: Do better.\njgm show 7  # alice on lab", r.got[1].Text)
}

func TestUnconfirmedVerdictWaitsAndIsCorrected(t *testing.T) {
	r := newReader()
	r.feed(verdict("7", t0, "unknown", false, 0), verdict("8", t0, "completed", false, 0), started("8", t0.Add(time.Second)))
	r.pass(verdictHold - time.Second)
	assert.Equal(t, []string{"train (job 8) started"}, r.titles())
	r.pass(time.Second)
	r.feed(verdict("7", t0, "node_failure", true, 0), started("7", t0))
	assert.Equal(t, []string{"train (job 8) started", "train (job 7) ended, cause unknown", "train (job 7) failed: node_failure (corrected)"}, r.titles())
}

func TestOldRecordsAreNoNews(t *testing.T) {
	r := newReader()
	r.feed(started("1", t0.Add(-time.Minute)), verdict("2", t0.Add(-time.Hour), "crash", true, 0), alert("3", t0.Add(-time.Hour), "a"))
	r.pass(30 * 24 * time.Hour)
	r.feed(started("4", r.now.Add(-2*time.Hour)), verdict("5", t0, "crash", true, 0))
	r.pass(time.Hour)
	assert.Empty(t, r.got)
}

func TestAlertsOfEightCardsAreOneMessage(t *testing.T) {
	r := newReader()
	for i := range 16 {
		r.feed(alert("7", t0, strconv.Itoa(i%8)))
	}
	r.pass(alertGather)
	require.Equal(t, []string{"train (job 7) needs a look: gpu_idle"}, r.titles())
	assert.Contains(t, r.got[0].Text, "GPU 4 is idle.\nAnd 3 more.")
	r.feed(alert("7", r.now, "again"))
	r.pass(alertGather)
	assert.Len(t, r.got, 2)
}

func TestArrayOfAThousandIsADigest(t *testing.T) {
	for _, row := range []struct {
		gap        time.Duration
		size, most int
		last       string
	}{
		{0, 1000, 3, "train (array 9): all 1000 tasks ended, 100 failed"},
		{10 * time.Second, 1000, 12, "train (array 9): all 1000 tasks ended, 100 failed"},
		{10 * time.Second, 0, 12, "train (array 9): 1000 tasks ended, 100 failed"},
	} {
		r := newReader()
		for i := range 1000 {
			job, cause := fmt.Sprintf("9_%d", i), "completed"
			r.feed(started(job, r.now))
			if i%10 == 3 {
				cause = "host_oom"
				r.feed(alert(job, r.now, job), verdict(job, r.now, "unknown", true, row.size))
			}
			r.feed(verdict(job, r.now, cause, true, row.size), verdict(job, r.now, cause, true, row.size))
			r.pass(row.gap)
		}
		r.pass(maxDigestWait)
		assert.LessOrEqual(t, len(r.got), row.most, r.titles())
		var last Message
		for _, m := range r.got {
			if m.Kind == Verdict {
				last = m
			}
		}
		assert.Equal(t, row.last, last.Title)
		assert.Equal(t, map[string]int{"completed": 900, "host_oom": 100}, last.Causes)
		assert.Contains(t, last.Text, "100 host_oom (9_3, 9_13, 9_23, 9_33, 9_43, …): It was host_oom.")
	}
}

func TestAnyTextMakesASafeMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))+"\r\nBcc: x\x1b", rapid.IntRange(1, 500).Draw(t, "times"))
		logs := record(schema.EventVerdict, text, text, t0, text, map[string]any{
			"jgm.verdict.cause": text, "jgm.verdict.final": true, "jgm.verdict.evidence": []any{text, text, text, text, text}, "jgm.verdict.advice": []any{text, text, text},
		})
		schema.ServiceName.Put(logs.ResourceLogs().At(0).Resource().Attributes(), text)
		m := notices(logs)[0].verdictMessage(false)
		assert.True(t, utf8.ValidString(m.Title+m.Text))
		assert.False(t, strings.ContainsAny(m.Title, "\r\n\x1b") || strings.ContainsAny(m.Text, "\r\x1b"))
		assert.Less(t, len(m.Title+m.Text), 4000)
	})
}

type brokenStore struct {
	MemoryStore
	broken bool
}

func (s *brokenStore) Set(ctx context.Context, key string, value []byte) error {
	if s.broken {
		return errors.New("disk full")
	}
	return s.MemoryStore.Set(ctx, key, value)
}

func open(t *testing.T, store Store, routes ...Route) *Notifier {
	n, err := New(t.Context(), Options{Routes: routes, Store: store, Warn: func(error) {}})
	require.NoError(t, err)
	return n
}

// drain runs a notifier until so many messages are left.
func drain(t *testing.T, n *Notifier, left int) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { n.Run(ctx); close(done) }()
	assert.Eventually(t, func() bool { return n.Waiting() == left }, time.Minute, 5*time.Millisecond)
	cancel()
	<-done
}

func hook(t *testing.T, answer func(path string) int) (url string, got chan string) {
	got = make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m Message
		_ = json.NewDecoder(r.Body).Decode(&m)
		status := answer(r.URL.Path)
		if status == http.StatusOK {
			got <- r.URL.Path + " " + m.Title
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.URL, got
}

func taken(got chan string) (all []string) {
	for len(got) > 0 {
		all = append(all, <-got)
	}
	return all
}

func accept(string) int { return http.StatusOK }

func TestRestartSendsWhatWaitedAndNothingAgain(t *testing.T) {
	url, got := hook(t, accept)
	store, route := &brokenStore{MemoryStore: MemoryStore{}}, Route{Channels: []Channel{channel(t, url+"/a")}}
	n := open(t, store, route)
	news := verdict("7", time.Now(), "crash", true, 0)
	store.broken = true
	require.ErrorContains(t, n.Consume(t.Context(), news), "disk full")
	store.broken = false
	require.NoError(t, n.Consume(t.Context(), news))
	// Enough tasks to fill pages.
	for i := range pageFacts {
		require.NoError(t, n.Consume(t.Context(), verdict(fmt.Sprintf("9_%d", i), time.Now(), "completed", true, 0)))
	}
	require.NotEmpty(t, n.ledger.Told.Pages)
	for range 2 {
		n = open(t, store, route)
		require.NoError(t, n.Consume(t.Context(), news))
		drain(t, n, 0)
	}
	assert.Equal(t, []string{"/a train (job 7) failed: crash"}, taken(got))

	require.NoError(t, n.ledger.Told.turn(t.Context(), store, time.Now().Add(factLife+time.Hour)))
	assert.Nil(t, store.MemoryStore["told-0"])
}

func TestRoutesByUserAndKind(t *testing.T) {
	url, got := hook(t, accept)
	n := open(t, MemoryStore{},
		Route{Except: []string{"carol"}, Channels: []Channel{channel(t, url+"/{user}")}},
		Route{Users: []string{"bob", "carol"}, Channels: []Channel{channel(t, url+"/team#verdict"), channel(t, url+"/team#alert")}})
	for _, user := range []string{"alice", "bob", "carol"} {
		require.NoError(t, n.Consume(t.Context(), record(schema.EventCommandStart, user, "7", time.Now(), "", nil)))
		require.NoError(t, n.Consume(t.Context(), record(schema.EventVerdict, user, "7", time.Now(), "", map[string]any{"jgm.verdict.final": true, "jgm.verdict.cause": "completed"})))
	}
	drain(t, n, 0)
	assert.ElementsMatch(t, []string{
		"/alice train (job 7) started", "/alice train (job 7) completed", "/bob train (job 7) started", "/bob train (job 7) completed",
		"/team train (job 7) completed", "/team train (job 7) completed",
	}, taken(got))
}

func TestFailingChannelIsRetriedAndHoldsUpNoOther(t *testing.T) {
	var tries atomic.Int64
	url, got := hook(t, func(path string) int {
		switch {
		case path == "/bad":
			return http.StatusBadRequest
		case path == "/dead", path == "/flaky" && tries.Add(1) == 1:
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	var route Route
	for _, path := range []string{"/dead", "/flaky", "/bad", "/good"} {
		route.Channels = append(route.Channels, channel(t, url+path))
	}
	n := open(t, MemoryStore{}, route)
	require.NoError(t, n.Consume(t.Context(), started("7", time.Now())))
	drain(t, n, 1)
	assert.ElementsMatch(t, []string{"/good train (job 7) started", "/flaky train (job 7) started"}, taken(got))
}

func TestBacklogGoesInBundlesAndIsBounded(t *testing.T) {
	url, got := hook(t, accept)
	c := channel(t, "ntfy+"+url+"/topic")
	n := open(t, MemoryStore{}, Route{Channels: []Channel{c}})
	for i := range 40 {
		require.NoError(t, n.Consume(t.Context(), started(strconv.Itoa(i), time.Now())))
	}
	drain(t, n, 0)
	assert.Equal(t, []string{"/ 25 messages about jobs", "/ 15 messages about jobs"}, taken(got))

	n.post([]Message{{User: "bob"}})
	n.post(make([]Message, maxWaiting+5))
	assert.Equal(t, maxWaiting, n.Waiting())
	assert.Equal(t, "bob", n.ledger.Outbox[c.id()][0].User)
}

func FuzzStoredLedger(f *testing.F) {
	r := newReader()
	r.feed(verdict("9_1", t0, "crash", true, 2), verdict("7", t0, "crash", false, 0), alert("8", t0, "a"))
	seed, err := json.Marshal(r.ledger)
	require.NoError(f, err)
	f.Add(seed)
	f.Add([]byte(`{"digests":{"a":null}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		n, err := New(t.Context(), Options{Store: MemoryStore{ledgerKey: data}, Warn: func(error) {}})
		if err != nil {
			require.ErrorContains(t, err, "newer jgm")
			return
		}
		r := &reader{ledger: n.ledger, now: t0}
		r.feed(verdict("9_1", t0, "signal", true, 2), alert("8", t0, "b"))
		r.pass(maxAge)
	})
}
