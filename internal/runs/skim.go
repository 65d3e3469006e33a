package runs

import (
	"bytes"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// A week of a job is hundreds of megabytes, nearly all of it samples and events
// that differ from an earlier one only in their values. This file spares the
// JSON parser those, and gives the fold the same story.

// unlikeLines begin a file. They are all that a short run has, and not worth learning.
const unlikeLines = 4

// shape is a pattern, and the parsed data that it fills in.
type shape[T any] struct {
	pattern
	data T
}

// shapes are the few that one file has, the last that fitted first.
type shapes[T any] []*shape[T]

func (s shapes[T]) fill(text []byte) (data T, rest []byte, ok bool) {
	for i, known := range s {
		if rest, ok = known.fill(text); ok {
			copy(s[1:], s[:i])
			s[0] = known
			return known.data, rest, true
		}
	}
	return data, nil, false
}

// learn may spoil data, so it comes after its use.
func (s *shapes[T]) learn(text []byte, data T, fields []field) {
	const most = 16
	if p, ok := learn(bytes.Clone(text), fields); ok {
		*s = slices.Insert((*s)[:min(len(*s), most-1)], 0, &shape[T]{p, data})
	}
}

// samples parses the lines of one metrics file.
type samples struct {
	shapes shapes[pmetric.Metrics]
	lines  int
}

// parse gives use metrics that are valid only during the call.
func (s *samples) parse(line []byte, use func(pmetric.Metrics)) error {
	if metrics, rest, ok := s.shapes.fill(line); ok && len(rest) == 0 {
		use(metrics)
		return nil
	}
	metrics, err := new(pmetric.JSONUnmarshaler).UnmarshalMetrics(line)
	if err != nil {
		return err
	}
	use(metrics)
	if s.lines++; s.lines > unlikeLines {
		s.shapes.learn(line, metrics, pointFields(metrics))
	}
	return nil
}

func pointFields(metrics pmetric.Metrics) (fields []field) {
	for _, resource := range metrics.ResourceMetrics().All() {
		for _, scope := range resource.ScopeMetrics().All() {
			for _, metric := range scope.Metrics().All() {
				switch metric.Type() {
				case pmetric.MetricTypeGauge:
					fields = appendPoints(fields, metric.Gauge().DataPoints())
				case pmetric.MetricTypeSum:
					fields = appendPoints(fields, metric.Sum().DataPoints())
				}
			}
		}
	}
	return fields
}

const timeKey = `"timeUnixNano":"`

func appendPoints(fields []field, points pmetric.NumberDataPointSlice) []field {
	for _, p := range points.All() {
		fields = append(fields, timeField(`"startTimeUnixNano":"`, p.StartTimestamp, p.SetStartTimestamp)...)
		fields = append(fields, timeField(timeKey, p.Timestamp, p.SetTimestamp)...)
		switch p.ValueType() {
		case pmetric.NumberDataPointValueTypeInt:
			fields = append(fields, fieldOf(`"asInt":"`, parseWhole[int64], p.IntValue, p.SetIntValue))
		case pmetric.NumberDataPointValueTypeDouble:
			fields = append(fields, fieldOf(`"asDouble":`, parseDouble, p.DoubleValue, p.SetDoubleValue))
		}
	}
	return fields
}

// events parses the lines of one logs file. Those hold any mix of records, so each record has its shape.
type events struct {
	// head is the text before a line's first record.
	head   []byte
	shapes shapes[plog.Logs]
	lines  int
}

const (
	headEnd    = `"logRecords":[`
	nextRecord = `,{` + timeKey
	lineEnd    = `]}]}]}`
)

// parse gives use logs that are valid only during the call. Of a line in an
// unusual form it may give the first records twice, or before it finds an error.
func (e *events) parse(line []byte, use func(plog.Logs)) error {
	if e.lines++; e.lines > unlikeLines && e.skim(line, use) {
		return nil
	}
	logs, err := parseLogs(line)
	if err == nil {
		use(logs)
	}
	return err
}

func (e *events) skim(line []byte, use func(plog.Logs)) bool {
	if e.head == nil || !bytes.HasPrefix(line, e.head) {
		at := bytes.Index(line, []byte(headEnd))
		if at < 0 {
			return false
		}
		e.head, e.shapes = bytes.Clone(line[:at+len(headEnd)]), nil
	}
	text, ok := bytes.CutSuffix(line[len(e.head):], []byte(lineEnd))
	for ok {
		logs, rest, known := e.shapes.fill(text)
		if known {
			use(logs)
		} else if rest, known = e.parseFirst(text, use); !known {
			return false
		}
		if len(rest) == 0 {
			return true
		}
		text, ok = bytes.CutPrefix(rest, []byte(","))
	}
	return false
}

// parseFirst parses the first of some records as a line of its own.
func (e *events) parseFirst(text []byte, use func(plog.Logs)) (rest []byte, ok bool) {
	first, _, _ := bytes.Cut(text, []byte(nextRecord))
	logs, err := parseLogs(slices.Concat(e.head, first, []byte(lineEnd)))
	if err != nil || !bytes.HasSuffix(first, []byte(`"}`)) || logs.LogRecordCount() != 1 ||
		logs.ResourceLogs().Len() != 1 || logs.ResourceLogs().At(0).ScopeLogs().Len() != 1 {
		return nil, false
	}
	use(logs)
	r := logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0)
	fields := slices.Concat(timeField(timeKey, r.Timestamp, r.SetTimestamp), timeField(`"observedTimeUnixNano":"`, r.ObservedTimestamp, r.SetObservedTimestamp))
	e.shapes.learn(first, logs, appendMap(appendValue(fields, r.Body()), r.Attributes()))
	return text[len(first):], true
}

func appendMap(fields []field, m pcommon.Map) []field {
	for _, v := range m.All() {
		fields = appendValue(fields, v)
	}
	return fields
}

func appendValue(fields []field, v pcommon.Value) []field {
	switch v.Type() {
	case pcommon.ValueTypeStr:
		return append(fields, stringField(v))
	case pcommon.ValueTypeInt:
		return append(fields, fieldOf(`"intValue":"`, parseWhole[int64], v.Int, v.SetInt))
	case pcommon.ValueTypeDouble:
		return append(fields, fieldOf(`"doubleValue":`, parseDouble, v.Double, v.SetDouble))
	case pcommon.ValueTypeMap:
		return appendMap(fields, v.Map())
	case pcommon.ValueTypeSlice:
		for _, item := range v.Slice().All() {
			fields = appendValue(fields, item)
		}
	}
	return fields
}
