package otlpsink

import (
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/schema"
)

// Crashes checks that a crash repeats one batch at most. A sender that goes on
// to another request has stored its place, so only its last one may come again.
// A count of repeats cannot show that: they may fall due many crashes later.
type Crashes struct {
	sink *Sink

	mu      sync.Mutex
	last    []numbered
	settled map[numbered]bool
	report  CrashReport
}

// CrashReport is what Crashes has seen.
type CrashReport struct {
	// Requests counts those with logs, and Largest is the most events in one.
	Requests, Largest int
	// Unexcused counts the repeats that no crash explains.
	Unexcused int
}

type numbered struct {
	run, writer string
	sequence    int64
}

// ExpectCrashes makes the sink accept everything, and note what each request holds.
func (s *Sink) ExpectCrashes() *Crashes {
	c := &Crashes{sink: s, settled: map[numbered]bool{}}
	s.Script(func(r Request) Reply {
		if strings.HasSuffix(r.Path, "/logs") {
			logs, _ := new(plog.ProtoUnmarshaler).UnmarshalLogs(r.Body) // The sink refuses what is not.
			c.take(logs)
		}
		return Reply{}
	})
	return c
}

func (c *Crashes) take(logs plog.Logs) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.last {
		c.settled[e] = true
	}
	c.last = nil
	for e := range events(logs) {
		if n, ok := schema.Sequence.Get(e.Attributes()); ok {
			id := numbered{schema.Run.Text(e.Resource), schema.Writer.Text(e.Resource), n}
			if c.last = append(c.last, id); c.settled[id] {
				c.report.Unexcused++
			}
		}
	}
	c.report.Requests++
	c.report.Largest = max(c.report.Largest, len(c.last))
}

// Crashed waits for what the dead sender still had on its way, and excuses its last request.
func (c *Crashes) Crashed() {
	for c.sink.connections.Load() > 0 {
		time.Sleep(time.Millisecond)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = nil
}

// Report returns the counts so far.
func (c *Crashes) Report() CrashReport {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.report
}
