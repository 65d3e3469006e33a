package forward

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
)

// recheck is how long to believe that an endpoint has no path for a signal.
const recheck = 10 * time.Minute

// Progress is what a forwarder has done since it started.
type Progress struct {
	// Events, Points and Spans were sent and accepted.
	Events int64 `json:"events"`
	Points int64 `json:"points"`
	Spans  int64 `json:"spans"`
	// Rejected counts the records and lines that the endpoint will never take.
	Rejected int64 `json:"rejected"`
	// Sent is when the endpoint last accepted something.
	Sent time.Time `json:"sent,omitzero"`
	// Error is why the last try failed, if it did.
	Error string `json:"error,omitempty"`
}

// client is the follow.Sink of an endpoint.
type client struct {
	lines map[spool.Signal]*line
	pace  *pace
	warn  func(error)
	// abort, if set, ends requests sooner than the follower would.
	abort context.Context
	// failed, if set, hears of each failure that a later try may mend.
	failed func(error)

	// tooLarge is the smallest request that got a 413, or 0.
	tooLarge int
	// unwanted holds the signals that the endpoint has no path for, and since when.
	unwanted map[spool.Signal]time.Time
	warned   time.Time

	mu       sync.Mutex
	progress Progress
}

func newClient(e Endpoint, warn func(error)) *client {
	shared := &pace{}
	return &client{lines: e.lines(shared), pace: shared, warn: warn, unwanted: map[spool.Signal]time.Time{}}
}

func (c *client) ConsumeLogs(ctx context.Context, logs plog.Logs) error {
	body, _ := new(plog.ProtoMarshaler).MarshalLogs(logs) // it never fails
	return c.ship(ctx, spool.Logs, body, logs.LogRecordCount(), &c.progress.Events)
}

func (c *client) ConsumeMetrics(ctx context.Context, metrics pmetric.Metrics) error {
	body, _ := new(pmetric.ProtoMarshaler).MarshalMetrics(metrics)
	return c.ship(ctx, spool.Metrics, body, metrics.DataPointCount(), &c.progress.Points)
}

func (c *client) ConsumeTraces(ctx context.Context, traces ptrace.Traces) error {
	body, _ := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	return c.ship(ctx, spool.Traces, body, traces.SpanCount(), &c.progress.Spans)
}

func (c *client) ship(ctx context.Context, signal spool.Signal, body []byte, records int, total *int64) error {
	l := c.lines[signal]
	if l == nil || time.Since(c.unwanted[signal]) < recheck {
		return nil
	}
	if c.abort != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.abort, cancel)()
	}
	d := delivery{client: c, line: l}
	err := d.send(ctx, body)
	switch {
	case l.blamesData(ctx, err):
		return fmt.Errorf("%w: %w", follow.ErrRefused, err)
	case unknownPath(err) && c.takesOthersOnly(ctx, l):
		if c.unwanted[signal].IsZero() {
			c.warn(fmt.Errorf("%s does not exist, so %s are left out", bare(l.url), signal))
		}
		c.unwanted[signal] = time.Now()
		return nil
	case err != nil && ctx.Err() != nil:
		if c.snapshot().Error == "" {
			c.update(func(p *Progress) { p.Error = bare(l.url) + " has not answered" })
		}
	case err != nil:
		c.update(func(p *Progress) { p.Error = err.Error() })
		if c.failed != nil {
			c.failed(err)
		}
	default:
		rejected := min(d.rejected, int64(records))
		c.update(func(p *Progress) {
			*total += int64(records) - rejected
			p.Rejected, p.Sent, p.Error = p.Rejected+rejected, time.Now(), ""
		})
	}
	return err
}

// blamesData tells a refusal of what was sent from an endpoint that refuses
// everything, which is broken and must cost no data.
func (l *line) blamesData(ctx context.Context, refused error) bool {
	switch statusOf(refused) {
	case http.StatusBadRequest:
		return l.probe(ctx) == nil
	case http.StatusUnprocessableEntity:
		_, err := l.post(ctx, emptyRequest)
		return err == nil
	}
	return false
}

// takesOthersOnly tells a backend for other signals, such as Jaeger when given
// logs, from a wrong URL or a gateway that is being restarted.
func (c *client) takesOthersOnly(ctx context.Context, l *line) bool {
	for _, other := range c.lines {
		if other != l && withoutSignal(bare(other.url)) == withoutSignal(bare(l.url)) && other.probe(ctx) == nil {
			return unknownPath(l.probe(ctx))
		}
	}
	return false
}

func (c *client) update(change func(*Progress)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.progress)
}

func (c *client) snapshot() Progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.progress
}

func (c *client) close() {
	for _, l := range c.lines {
		l.http.CloseIdleConnections()
	}
}

// delivery is the sending of one batch, in as many pieces as the endpoint needs.
type delivery struct {
	*client
	line *line
	// begun tells that a piece has arrived, which a new try of the batch would repeat.
	begun    bool
	rejected int64
}

func (d *delivery) send(ctx context.Context, body []byte) error {
	if d.tooLarge > 0 && len(body) >= d.tooLarge {
		if halves, ok := halve(body, nesting); ok {
			return d.sendBoth(ctx, halves)
		}
	}
	got, err := d.line.post(ctx, body)
	for wait := time.Second / 4; d.begun && transient(err) && wait < time.Minute && pause(ctx, wait); wait *= 2 {
		got, err = d.line.post(ctx, body)
	}
	if statusOf(err) == http.StatusRequestEntityTooLarge {
		halves, ok := halve(body, nesting)
		if ok {
			// A floor, so that a passing fault does not make every later request tiny.
			d.tooLarge = max(len(body), 16<<10)
			return d.sendBoth(ctx, halves)
		}
		if d.line.probe(ctx) == nil {
			got, err = partial{1, "one record alone is too large"}, nil
		}
	}
	if err != nil {
		return err
	}
	d.begun, d.rejected = true, d.rejected+got.rejected
	if got != (partial{}) && time.Since(d.warned) > time.Minute {
		d.warned = time.Now()
		d.warn(fmt.Errorf("%s rejected %d records of a batch: %s", bare(d.line.url), got.rejected, got.message))
	}
	return nil
}

func (d *delivery) sendBoth(ctx context.Context, halves [2][]byte) error {
	if err := d.send(ctx, halves[0]); err != nil {
		return err
	}
	return d.send(ctx, halves[1])
}

func transient(err error) bool {
	status := statusOf(err)
	return err != nil && (status == 0 || status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout)
}
