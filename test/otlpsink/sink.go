// Package otlpsink is an OTLP/HTTP endpoint on loopback for tests. It keeps what
// it accepts, can be told to misbehave, and counts lost and repeated events.
package otlpsink

import (
	"compress/gzip"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Reply says how to answer a request. The zero value accepts it.
type Reply struct {
	// Down closes the connection without an answer, and keeps nothing.
	Down bool
	// Delay comes before anything else. A client that leaves meanwhile has delivered nothing.
	Delay time.Duration
	// Status, unless 0 or 200, refuses the request.
	Status int
	// RetryAfter is the value of the Retry-After header.
	RetryAfter string
	// Rejected, above 0, makes the answer a partial success. The sink still keeps everything.
	Rejected int
	// Message explains a refusal or a partial success.
	Message string
}

// Request describes one request that reached the sink.
type Request struct {
	Time   time.Time
	Path   string
	Header http.Header
	// Bytes is the size of the body, uncompressed.
	Bytes int
	// Body is set only while a Script function looks at the request.
	Body []byte
}

// Sink is a running endpoint. Its methods may be called from any goroutine.
type Sink struct {
	// URL is the base, to which clients add /v1/logs, /v1/metrics and /v1/traces.
	URL string

	connections atomic.Int64 // that are open

	mu       sync.Mutex
	script   func(Request) Reply
	next     []Reply
	discard  bool
	requests []Request
	logs     []plog.Logs
	metrics  []pmetric.Metrics
	traces   []ptrace.Traces
	writers  map[string]*sequences
	events   int
	points   int
	spans    int
}

// Start starts a sink that accepts everything, until the test ends.
func Start(t testing.TB) *Sink {
	s := &Sink{writers: map[string]*sequences{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.connections.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Set answers every request from now on with r. Set(Reply{}) heals the sink.
func (s *Sink) Set(r Reply) { s.Script(func(Request) Reply { return r }) }

// Next answers the next requests with these replies, one each, and then goes on as before.
func (s *Sink) Next(replies ...Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = append(s.next, replies...)
}

// Script lets f answer every request from now on. Calls of f do not overlap,
// and f must not call the sink.
func (s *Sink) Script(f func(Request) Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = f
}

// RequireToken answers 401 unless the request has this bearer token.
func (s *Sink) RequireToken(token string) {
	s.Script(func(r Request) Reply {
		if r.Header.Get("Authorization") != "Bearer "+token {
			return Reply{Status: http.StatusUnauthorized, Message: "bad token"}
		}
		return Reply{}
	})
}

// Limit answers 413 to a body of more than n bytes, uncompressed.
func (s *Sink) Limit(n int) {
	s.Script(func(r Request) Reply {
		if r.Bytes > n {
			return Reply{Status: http.StatusRequestEntityTooLarge}
		}
		return Reply{}
	})
}

// CountOnly stops keeping data, for large trials. Tally still counts it.
func (s *Sink) CountOnly() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discard = true
}

// Requests lists every request so far, the refused ones too.
func (s *Sink) Requests() []Request { return snapshot(s, &s.requests) }

// Logs lists the accepted batches of logs. Callers must not change them.
func (s *Sink) Logs() []plog.Logs { return snapshot(s, &s.logs) }

// Metrics lists the accepted batches of metrics. Callers must not change them.
func (s *Sink) Metrics() []pmetric.Metrics { return snapshot(s, &s.metrics) }

// Traces lists the accepted batches of spans. Callers must not change them.
func (s *Sink) Traces() []ptrace.Traces { return snapshot(s, &s.traces) }

func snapshot[T any](s *Sink, list *[]T) []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(*list)
}

func (s *Sink) serve(w http.ResponseWriter, r *http.Request) {
	body, err := readBody(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply := s.choose(Request{Time: time.Now(), Path: r.URL.Path, Header: r.Header.Clone(), Bytes: len(body)}, body)
	if reply.Delay > 0 {
		select {
		case <-time.After(reply.Delay):
		case <-r.Context().Done():
			return
		}
	}
	if reply.Down {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/x-protobuf")
	if reply.RetryAfter != "" {
		w.Header().Set("Retry-After", reply.RetryAfter)
	}
	if reply.Status != 0 && reply.Status != http.StatusOK {
		w.WriteHeader(reply.Status)
		_, _ = w.Write(field(2, []byte(reply.Message))) // google.rpc.Status
		return
	}
	known, err := s.accept(r.URL.Path, body, strings.Contains(r.Header.Get("Content-Type"), "json"))
	switch {
	case !known:
		http.NotFound(w, r)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case reply.Rejected > 0:
		partial := binary.AppendUvarint([]byte{1 << 3}, uint64(reply.Rejected))
		_, _ = w.Write(field(1, append(partial, field(2, []byte(reply.Message))...)))
	}
}

func readBody(r *http.Request) ([]byte, error) {
	if r.Header.Get("Content-Encoding") != "gzip" {
		return io.ReadAll(r.Body)
	}
	unzipped, err := gzip.NewReader(r.Body)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unzipped)
}

// field encodes one length-delimited protobuf field.
func field(number byte, value []byte) []byte {
	return append(binary.AppendUvarint([]byte{number<<3 | 2}, uint64(len(value))), value...)
}

func (s *Sink) choose(r Request, body []byte) (reply Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, r)
	r.Body = body
	if len(s.next) > 0 {
		reply, s.next = s.next[0], s.next[1:]
	} else if s.script != nil {
		reply = s.script(r)
	}
	return reply
}

func (s *Sink) accept(path string, body []byte, isJSON bool) (known bool, err error) {
	var (
		logs    plog.Unmarshaler    = &plog.ProtoUnmarshaler{}
		metrics pmetric.Unmarshaler = &pmetric.ProtoUnmarshaler{}
		traces  ptrace.Unmarshaler  = &ptrace.ProtoUnmarshaler{}
	)
	if isJSON {
		logs, metrics, traces = &plog.JSONUnmarshaler{}, &pmetric.JSONUnmarshaler{}, &ptrace.JSONUnmarshaler{}
	}
	switch {
	case strings.HasSuffix(path, "/v1/logs"):
		return true, keep(s, &s.logs, logs.UnmarshalLogs, body, s.countEvents)
	case strings.HasSuffix(path, "/v1/metrics"):
		return true, keep(s, &s.metrics, metrics.UnmarshalMetrics, body, func(m pmetric.Metrics) { s.points += m.DataPointCount() })
	case strings.HasSuffix(path, "/v1/traces"):
		return true, keep(s, &s.traces, traces.UnmarshalTraces, body, func(t ptrace.Traces) { s.spans += t.SpanCount() })
	}
	return false, nil
}

func keep[T any](s *Sink, list *[]T, decode func([]byte) (T, error), body []byte, count func(T)) error {
	batch, err := decode(body)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	count(batch)
	if !s.discard {
		*list = append(*list, batch)
	}
	return nil
}
