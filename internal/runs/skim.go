package runs

import (
	"bufio"
	"bytes"
	"os"
	"strconv"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/spool"
)

// A week of a job is hundreds of megabytes, nearly all of it samples and
// heartbeats that differ from the line before only in their numbers. This file
// spares the JSON parser those, and gives the fold the same story.

// samples parses the lines of one metrics file. Where a line has the text of an
// earlier one around its times and values, it puts those into the earlier result.
type samples struct {
	// A writer's lines have few shapes: some readings are taken less often than others.
	shapes []*shape
}

type shape struct {
	metrics pmetric.Metrics
	slots   []slot
	end     []byte
}

// slot is a number in a line, and the text before it.
type slot struct {
	before []byte
	kind   slotKind
	point  pmetric.NumberDataPoint
}

type slotKind int

const (
	slotStart slotKind = iota
	slotTime
	slotDouble
	slotInt
)

// slotKeys cannot occur inside a JSON string, where their quotes would be escaped.
var slotKeys = [...]string{`"startTimeUnixNano":"`, `"timeUnixNano":"`, `"asDouble":`, `"asInt":"`}

// parse returns metrics that are valid until the next call.
func (s *samples) parse(line []byte) (pmetric.Metrics, error) {
	const maxShapes = 4
	for i, known := range s.shapes {
		if known.fill(line) {
			s.shapes[0], s.shapes[i] = known, s.shapes[0]
			return known.metrics, nil
		}
	}
	metrics, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(line)
	if err != nil {
		return metrics, err
	}
	if learnt, ok := shapeOf(bytes.Clone(line), metrics); ok {
		s.shapes = append([]*shape{learnt}, s.shapes[:min(len(s.shapes), maxShapes-1)]...)
	}
	return metrics, nil
}

// shapeOf pairs the numbers in a line with the points that were parsed from it.
// It gives up unless each has, in order, exactly the value that the parser saw.
func shapeOf(line []byte, metrics pmetric.Metrics) (*shape, bool) {
	s := &shape{metrics: metrics}
	whole := line
	for _, resource := range metrics.ResourceMetrics().All() {
		for _, scope := range resource.ScopeMetrics().All() {
			for _, metric := range scope.Metrics().All() {
				var points pmetric.NumberDataPointSlice
				switch metric.Type() {
				case pmetric.MetricTypeGauge:
					points = metric.Gauge().DataPoints()
				case pmetric.MetricTypeSum:
					points = metric.Sum().DataPoints()
				default:
					return nil, false
				}
				for _, point := range points.All() {
					var ok bool
					if line, ok = s.learn(line, point); !ok {
						return nil, false
					}
				}
			}
		}
	}
	s.end = line
	// A key anywhere else, as in an exemplar, might have been taken for a point's.
	keys := 0
	for _, key := range slotKeys {
		keys += bytes.Count(whole, []byte(key))
	}
	return s, keys == len(s.slots)
}

func (s *shape) learn(line []byte, point pmetric.NumberDataPoint) (rest []byte, ok bool) {
	kinds := []slotKind{slotStart, slotTime, slotDouble}
	if point.ValueType() == pmetric.NumberDataPointValueTypeInt {
		kinds[2] = slotInt
	}
	if point.StartTimestamp() == 0 {
		kinds = kinds[1:]
	}
	for _, kind := range kinds {
		at := bytes.Index(line, []byte(slotKeys[kind]))
		if at < 0 {
			return nil, false
		}
		at += len(slotKeys[kind])
		probe := slot{kind: kind, point: pmetric.NewNumberDataPoint()}
		n := probe.set(line[at:])
		if n == 0 || probe.value() != (slot{kind: kind, point: point}).value() {
			return nil, false
		}
		s.slots = append(s.slots, slot{line[:at], kind, point})
		line = line[at+n:]
	}
	return line, true
}

func (s *shape) fill(line []byte) bool {
	for i := range s.slots {
		slot := &s.slots[i]
		rest, ok := bytes.CutPrefix(line, slot.before)
		if !ok {
			return false
		}
		n := slot.set(rest)
		if n == 0 {
			return false
		}
		line = rest[n:]
	}
	return bytes.Equal(line, s.end)
}

func (s slot) value() any {
	return [...]any{s.point.StartTimestamp(), s.point.Timestamp(), s.point.DoubleValue(), s.point.IntValue()}[s.kind]
}

// set takes the number that text begins with, and returns its length or 0.
func (s slot) set(text []byte) int {
	var whole uint64
	n := 0
	for ; n < len(text) && text[n]-'0' <= 9; n++ {
		whole = 10*whole + uint64(text[n]-'0')
	}
	if n == 0 || n > 19 || whole >= 1<<63 || text[0] == '0' && n > 1 {
		return 0
	}
	switch s.kind {
	case slotStart:
		s.point.SetStartTimestamp(pcommon.Timestamp(whole))
	case slotTime:
		s.point.SetTimestamp(pcommon.Timestamp(whole))
	case slotInt:
		if s.point.ValueType() != pmetric.NumberDataPointValueTypeInt || s.point.IntValue() != int64(whole) {
			s.point.SetIntValue(int64(whole))
		}
	case slotDouble:
		for n < len(text) && (text[n]-'0' <= 9 || text[n] == '.' || text[n] == 'e' || text[n] == '-' || text[n] == '+') {
			n++
		}
		v, err := strconv.ParseFloat(string(text[:n]), 64)
		if err != nil || text[n-1] == '.' || bytes.Contains(text[:n], []byte(".e")) {
			return 0
		}
		if s.point.ValueType() != pmetric.NumberDataPointValueTypeDouble || s.point.DoubleValue() != v {
			s.point.SetDoubleValue(v)
		}
	}
	return n
}

// heartbeats passes on the lines of one logs file, but of a row of uneventful
// heartbeats only the first and the last: each replaces the one before.
type heartbeats struct {
	pass func([]byte)
	calm bool
	// held are the last two, since the last may be torn.
	held [2][]byte
}

func (h *heartbeats) line(line []byte) {
	const key = `"eventName":"`
	stalled := bytes.Contains(line, []byte("stall."))
	at := bytes.Index(line, []byte(key[1:]))
	rest := line[min(at+len(key)-1, len(line)):]
	plain := !stalled && at >= 0 && bytes.HasPrefix(rest, []byte(`jgm.heartbeat"`)) && !bytes.Contains(rest, []byte(key[1:]))
	if plain && h.calm {
		h.held[0], h.held[1] = h.held[1], append(h.held[0][:0], line...)
		return
	}
	if stalled {
		h.flush()
	}
	h.calm = plain || h.calm && !stalled
	h.pass(line)
}

func (h *heartbeats) flush() {
	for i, line := range h.held {
		if len(line) > 0 {
			h.pass(line)
		}
		h.held[i] = line[:0]
	}
}

// firstLine returns nil when it cannot be read.
func firstLine(path string) []byte {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, spool.MaxReadLineBytes)
	for lines.Scan() {
		if line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))); len(line) > 0 {
			return line
		}
	}
	return nil
}
