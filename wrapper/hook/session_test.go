package hook

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

var identity = record.Identity{
	Run: schema.RunID{Cluster: "lab", Job: "7"}, Name: "train", User: "ada", Host: "n1", Scheduler: "slurm",
}

// store is a recorder whose files a test reads.
type store struct {
	*record.Recorder
	t    *testing.T
	root string
}

func newStore(t *testing.T) store {
	root := t.TempDir()
	masker := mask.New([]string{"HF_TOKEN=hf_0123456789"}, nil)
	rec := record.Open(record.Options{Identity: identity, Root: root, Masker: masker})
	t.Cleanup(func() {
		assert.NoError(t, rec.Close(context.Background()))
	})
	return store{rec, t, root}
}

func (s store) events(names ...string) []recorded.Event {
	require.NoError(s.t, s.Flush(s.t.Context()))
	return recorded.Events(s.t, s.root, names...)
}

func (s store) bodies(name string) (bodies []string) {
	for _, e := range s.events(name) {
		bodies = append(bodies, e.Body().Str())
	}
	return bodies
}

func (s store) spans() map[string]ptrace.Span {
	require.NoError(s.t, s.Flush(s.t.Context()))
	byName := map[string]ptrace.Span{}
	for _, span := range recorded.Spans(s.t, s.root) {
		byName[span.Name()] = span
	}
	return byName
}

// script plays lines to a session on a clock of its own.
type script struct {
	store
	loop *loop
	conn *conn
	now  time.Time
}

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func newScript(t *testing.T, opts Options) *script {
	s := &script{store: newStore(t), now: epoch}
	s.loop = &loop{session: newSession(s.Recorder, nil, opts)}
	s.conn = s.connect(100)
	return s
}

func (s *script) connect(pid int) *conn {
	c := &conn{program: s.loop.session.newProgram(pid), stacks: stackPipe{fd: -1}}
	s.loop.conns = append(s.loop.conns, c)
	return c
}

func (s *script) say(format string, args ...any) {
	s.loop.split(s.conn, fmt.Appendf(nil, format+"\n", args...), s.now)
}

func (s *script) wait(d time.Duration) {
	s.now = s.now.Add(d)
	s.loop.flush(s.now)
}

func TestEachMessageBecomesItsEvent(t *testing.T) {
	s := newScript(t, Options{})
	s.say(`{"type":"hello","rank":3,"python":"3.12.1","executable":"/usr/bin/python3","packages":{"torch":"2.5.1"}}`)
	s.say(`{"type":"hello","rank":3,"python":"3.12.1","executable":"/usr/bin/python3","packages":{"torch":"2.5.1"}}`)
	s.say(`{"type":"values","step":10,"values":{"loss":0.125,"grad":"NaN","lr":"-Infinity","note":"text"}}`)
	s.say(`{"type":"event","name":"saved","fields":{"path":"a.pt","size":7,"best":true,"api_key":"abcdef","shape":[2,{"x":1.5}]}}`)
	s.say(`{"type":"log","level":40,"logger":"data","text":"bad hf_0123456789","file":"d.py","line":4}`)
	s.say(`{"type":"exception","class":"ValueError","message":"no\nmore","traceback":"Traceback","origin":"thread","thread":"T","locals":{"f:1":{"password":"hunter2"}}}`)
	s.say(`{"type":"progress","id":1,"name":"epoch","n":0,"total":4,"unit":"it","values":{"loss":2}}`)

	var got []string
	for _, e := range s.events() {
		got = append(got, fmt.Sprintf("%s %s %s", e.EventName(), e.SeverityNumber(), e.Body().Str()))
		assert.EqualValues(t, 3, e.Attr(schema.Rank))
		assert.EqualValues(t, 100, e.Attr(schema.PID))
	}
	assert.ElementsMatch(t, []string{
		"jgm.python Info Python 3.12.1 at /usr/bin/python3, torch 2.5.1",
		"jgm.values Info step 10: loss=0.125 grad=NaN lr=-Inf",
		"jgm.custom.saved Info saved path=a.pt size=7 best=true",
		"jgm.log Error bad " + mask.Mark,
		"jgm.exception Error ValueError: no",
		"jgm.progress Info epoch: 0/4 it, loss=2",
	}, got)
	assert.Equal(t, map[string]any{
		"path": "a.pt", "size": int64(7), "best": true, "api_key": mask.Mark, "shape": []any{int64(2), map[string]any{"x": 1.5}},
	}, s.events("jgm.custom.saved")[0].Attr(schema.Fields))
	assert.Equal(t, map[string]any{"f:1": map[string]any{"password": mask.Mark}}, s.events(schema.EventException)[0].Attr(schema.ExceptionLocals))
	assert.Equal(t, 2, s.loop.session.pythons)
	assert.Zero(t, s.Dropped())
	conform.Dir(t, s.root)
}

func TestWhatIsPastALimitIsCountedAndNamedOnce(t *testing.T) {
	long := strings.Repeat("n", maxNameBytes+1)
	for line, why := range map[string]string{
		`not json`:                      "not a JSON object",
		`[1]`:                           "not a JSON object",
		`{"type":"teleport"}`:           "unknown type",
		`{"type":"progress","n":"nan"}`: "has no n",
		`{"type":"values","names":["a"],"packed":"3f"}`: "has no values",
		`{"type":"event"}`:                                             "has no name",
		`{"type":"event","name":"` + long + `"}`:                       "name is longer",
		`{"type":"values","values":{"` + long + `":1}}`:                "name is longer",
		`{"type":"event","name":"e","fields":{"a":[[[[[[[[1]]]]]]]]}}`: "nests deeper",
		strings.Repeat("[", 100_000):                                   "not a JSON object",
		strings.Repeat("x", 3*MaxMessageBytes):                         "longer than 128 KiB",
	} {
		s := newScript(t, Options{})
		s.say("%s\n%s", line, line)
		s.say(`{"type":"values","values":{"after":1}}`)
		assert.EqualValues(t, 2, s.Dropped(), why)
		require.Len(t, s.bodies(schema.EventLog), 1, why)
		assert.Contains(t, s.bodies(schema.EventLog)[0], why)
		assert.Equal(t, []string{"after=1"}, s.bodies(schema.EventValues))
	}
}

func TestNamesOfValuesAreBounded(t *testing.T) {
	s := newScript(t, Options{})
	for i := range maxValueNames + 5 {
		s.say(`{"type":"values","values":{"loss":%d,"sample%d":1}}`, i, i)
	}
	assert.EqualValues(t, 6, s.Dropped())
	bodies := s.bodies(schema.EventValues)
	assert.Equal(t, "loss=1004", bodies[len(bodies)-1], "a known name still passes")
}

func TestAFloodOfValuesKeepsTheLastAndTheFirstNaN(t *testing.T) {
	s := newScript(t, Options{})
	s.loop.session.rates.values.SetBurstAt(s.now, 10)
	for i := range 1000 {
		loss := strconv.Itoa(i)
		if i == 500 {
			loss = `"nan"`
		}
		s.say(`{"type":"values","step":%d,"values":{"loss":%s}}`, i, loss)
	}
	s.say(`{"type":"exception","class":"ValueError"}`)
	s.wait(holdValues)
	bodies := s.bodies(schema.EventValues)
	assert.Equal(t, []string{"step 9: loss=9", "step 500: loss=NaN", "step 999: loss=999"}, bodies[9:])
	assert.EqualValues(t, 1000-len(bodies), s.Dropped())
	assert.Equal(t, []string{"ValueError"}, s.bodies(schema.EventException))
}

func TestFailingThreadsDoNotCrowdOutTheDeath(t *testing.T) {
	s := newScript(t, Options{})
	for range 600 {
		s.say(`{"type":"exception","class":"OSError","origin":"thread"}`)
	}
	s.say(`{"type":"exception","class":"MemoryError","origin":"main"}`)
	assert.Contains(t, s.bodies(schema.EventException), "MemoryError")
	assert.EqualValues(t, 100, s.Dropped())
}

func TestTheGaugeFollowsTheLeadingRank(t *testing.T) {
	s := newScript(t, Options{})
	s.say(`{"type":"values","values":{"loss":2}}` + "\n" + `{"type":"values","values":{"loss":1}}`)
	s.conn = s.connect(101)
	s.say(`{"type":"hello","rank":1}` + "\n" + `{"type":"values","values":{"loss":9,"other":9}}`)
	for range repeatGauge + 1 {
		s.Collect()
	}
	assert.Len(t, s.events(schema.EventValues), 3)
	samples := recorded.Metrics(t, s.root)[schema.MetricValue.Name]
	require.Len(t, samples, 2, "an unchanged value is repeated now and then")
	points := samples[1].Gauge().DataPoints()
	require.Equal(t, 1, points.Len())
	assert.Equal(t, "loss", schema.ValueName.Text(points.At(0).Attributes()))
	assert.Equal(t, 1.0, points.At(0).DoubleValue())
}

func TestABarIsThrottledAndItsETAIsSetAgainstTheDeadline(t *testing.T) {
	s := newScript(t, Options{Deadline: epoch.Add(100 * time.Second)})
	s.say(`{"type":"progress","id":1,"name":"outer","n":0,"total":1001}`)
	s.wait(30 * time.Second) // compiling
	for n := 1; n <= 101; n++ {
		s.say(`{"type":"progress","id":1,"name":"outer","n":%d,"total":1001}`, n)
		s.wait(100 * time.Millisecond)
	}
	s.say(`{"type":"progress","id":2,"name":"inner","n":0,"total":2}`)
	s.wait(time.Second)
	s.say(`{"type":"progress","id":2,"name":"inner","n":1,"total":2}`)
	s.say(`{"type":"progress","id":2,"name":"inner","n":2,"total":2,"done":true}`)

	events := s.events(schema.EventProgress)
	require.Len(t, events, 13+3)
	outer, inner := events[13], events[14]
	assert.Equal(t, "outer: 101/1001, 10/s, 1m30s left", outer.Body().Str())
	assert.InDelta(t, 100-40-90, outer.Attr(schema.ProgressSlack), 0.01)
	assert.EqualValues(t, 1, inner.Attr(schema.ProgressDepth))
	assert.NotNil(t, inner.Attr(schema.ProgressETA))
	assert.Nil(t, inner.Attr(schema.ProgressSlack))
	assert.Equal(t, true, events[15].Attr(schema.ProgressDone))

	s.loop.session.leave(s.conn.program, s.now)
	spans := s.spans()
	require.Len(t, spans, 1, "a short bar is no span")
	assert.Equal(t, epoch, spans["outer"].StartTimestamp().AsTime())
	assert.True(t, schema.Unfinished.Is(spans["outer"].Attributes()))
}

func TestOnlyARisingCounterIsActivity(t *testing.T) {
	s := newScript(t, Options{})
	rhythm := &s.loop.session.rhythm
	for n := range 10 {
		s.wait(30 * time.Second)
		s.say(`{"type":"progress","id":1,"n":%d}`, n)
		s.wait(time.Millisecond)
		s.say(`{"type":"values","values":{"loss":1}}`)
	}
	last := s.now
	s.wait(time.Minute)
	s.say(`{"type":"progress","id":1,"n":9}`)
	s.say(`{"type":"log","text":"still waiting"}`)
	assert.Equal(t, last, rhythm.last)
	assert.InDelta(t, 30, rhythm.usualGap().Seconds(), 0.1)

	s.say(`{"type":"progress","id":1,"n":9,"done":true}`)
	assert.Zero(t, rhythm.usualGap(), "what follows a bar has a pace of its own")
}

func TestStagesNestAndThoseOfTheShellFollowEachOther(t *testing.T) {
	s := newScript(t, Options{})
	s.say(`{"type":"stage","name":"prepare"}`)
	s.wait(time.Second)
	s.say(`{"type":"stage","name":"train"}`)
	s.say(`{"type":"stage","id":1,"name":"epoch","fields":{"n":1}}`)
	s.say(`{"type":"stage","id":2,"name":"eval"}`)
	s.say(`{"type":"stage","id":2,"done":true,"error":"KeyError"}`)
	s.wait(time.Second)
	s.loop.session.leave(s.conn.program, s.now)
	s.loop.session.end(s.now)

	spans := s.spans()
	assert.Equal(t, spans["prepare"].EndTimestamp(), spans["train"].StartTimestamp())
	assert.Equal(t, spans["prepare"].ParentSpanID(), spans["train"].ParentSpanID())
	assert.Equal(t, spans["train"].SpanID(), spans["epoch"].ParentSpanID())
	assert.Equal(t, spans["epoch"].SpanID(), spans["eval"].ParentSpanID())
	assert.Equal(t, ptrace.StatusCodeError, spans["eval"].Status().Code())
	assert.True(t, schema.Unfinished.Is(spans["epoch"].Attributes()))
	assert.False(t, schema.Unfinished.Is(spans["train"].Attributes()))
	conform.Dir(t, s.root)
}

func TestCompose(t *testing.T) {
	for args, want := range map[string]string{
		"stage name=2 fold=3":             `{"type":"stage","name":"2","fields":{"fold":3}}`,
		"stage done=true":                 `{"type":"stage","done":true,"fields":{}}`,
		"values loss=nan lr=.5 step=3":    `{"type":"values","step":3,"values":{"loss":"nan","lr":".5"}}`,
		"progress n=1 total=4 loss=2":     `{"type":"progress","n":1,"total":4,"values":{"loss":2}}`,
		"saved id=007 ok=true url=a=b x=": `{"type":"event","name":"saved","fields":{"id":"007","ok":true,"url":"a=b","x":""}}`,
		"stage":                           "needs name=NAME",
		"stage eval":                      "NAME=VALUE",
		"name=eval":                       "the type comes before",
		"values loss=0,5":                 "loss=0,5 is not a number",
		"progress total=4":                "needs n=NUMBER",
		"big x=" + strings.Repeat("x", MaxMessageBytes): "longer than",
	} {
		words := strings.Fields(args)
		line, err := Compose(words[0], words[1:], time.Unix(0, 5))
		if want[0] == '{' {
			assert.JSONEq(t, `{"time_ns":5,`+want[1:], string(line))
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestNumbersAreReadExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Float64().Draw(t, "x")
		digits := strconv.FormatFloat(want, rapid.SampledFrom([]byte("efg")).Draw(t, "form"), -1, 64)
		if rapid.Bool().Draw(t, "quoted") {
			digits = strconv.Quote(digits)
		}
		m, err := new(parser).parse([]byte(`{"type":"progress","n":` + digits + `}`))
		require.NoError(t, err)
		got, ok := m.finite("n")
		require.True(t, ok)
		require.Equal(t, math.Float64bits(want), math.Float64bits(got))

		m, err = new(parser).parse(fmt.Appendf(nil, `{"type":"values","names":["x"],"packed":"%016x"}`, math.Float64bits(want)))
		require.NoError(t, err)
		var unpacked []uint64
		m.eachValue(func(_ []byte, x float64) { unpacked = append(unpacked, math.Float64bits(x)) })
		require.Equal(t, []uint64{math.Float64bits(want)}, unpacked)
	})
}

func TestLinesMayArriveInAnyPieces(t *testing.T) {
	s := newScript(t, Options{})
	stream := []byte("\uFEFF{\"type\":\"values\",\"values\":{\"é\":1}}\r\n\n" + strings.Repeat("x", MaxMessageBytes) + "\n")
	rounds := 0
	rapid.Check(t, func(t *rapid.T) {
		rounds++
		for rest := stream; len(rest) > 0; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "size")
			s.loop.split(s.conn, rest[:n], s.now)
			rest = rest[n:]
			require.LessOrEqual(t, len(s.conn.partial), MaxMessageBytes)
		}
	})
	assert.Len(t, s.bodies(schema.EventValues), rounds)
	assert.EqualValues(t, rounds, s.Dropped())
}

// conforming fails a test on a line that the schema does not allow.
type conforming struct{ t *testing.T }

func (w conforming) Write(lines []byte) (int, error) {
	for line := range strings.Lines(string(lines)) {
		assert.NoError(w.t, conform.Line([]byte(line)))
	}
	return len(lines), nil
}

func FuzzProtocol(f *testing.F) {
	f.Add([]byte(`{"type":"hello","rank":1,"python":"3","packages":{"a":"1"}}` + "\n" + `{"type":"values","step":1,"values":{"a":"inf"}}`))
	f.Add([]byte(`{"type":"progress","id":1,"n":1e308,"total":2}` + "\n" + `{"type":"progress","id":1,"n":-1e308,"done":true}`))
	f.Add([]byte(`{"type":"stage","name":"\ud800","fields":{"a":[null,{"b":1e999}]}}` + "\n" + `{"type":"stage","done":true,"error":"x"}`))
	f.Add([]byte(`{"type":"event","name":"a b","fields":{"a":1,"a":2}}` + "\n" + `{"type":"log","level":-1,"text":"` + "\xff" + `","line":1}`))
	f.Add([]byte(`{"type":"exception","class":"E","locals":{"f":{"x":"1"}}}` + "\n" + `{"type":"dropped","count":-5}` + "\n" + `{"type":"finish"}`))
	f.Add([]byte(`{"type":"values","names":["a",1],"packed":"7ff8000000000000zz00000000000000"}`))
	f.Fuzz(func(t *testing.T, stream []byte) {
		rec := record.Open(record.Options{Identity: identity, NoFiles: true, Copy: conforming{t}})
		l := &loop{session: newSession(rec, nil, Options{Deadline: epoch})}
		c := &conn{program: l.session.newProgram(1), stacks: stackPipe{fd: -1}}
		l.split(c, append(stream, '\n'), epoch)
		l.session.leave(c.program, epoch.Add(time.Minute))
		l.session.end(epoch.Add(time.Minute))
		rec.Collect()
		require.NoError(t, rec.Close(t.Context()))
		require.GreaterOrEqual(t, rec.Dropped(), int64(0))
	})
}
