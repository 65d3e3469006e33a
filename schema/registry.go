// Package schema describes every event, metric, span and attribute that jgm
// writes, each once. The JSON Schema of the lines and the telemetry reference
// are generated from it.
package schema

import "slices"

// Every line names this scope, and carries the format version as its version.
const (
	ScopeName     = "jgm"
	FormatVersion = "1"
)

// MaxLineBytes is the longest line that jgm writes, its newline included.
const MaxLineBytes = 256 << 10

// Type is the type of an attribute's value.
type Type string

// The types of attribute values.
const (
	TypeString  Type = "string"
	TypeInt     Type = "int"
	TypeDouble  Type = "double"
	TypeBool    Type = "bool"
	TypeStrings Type = "string[]"
	TypeMap     Type = "map"
	TypeList    Type = "list"
)

// Attribute describes one attribute key.
type Attribute struct {
	Name string
	Type Type
	Doc  string
}

// Event describes one kind of log record. A name that ends in a dot is a prefix.
type Event struct {
	Name       string
	Doc        string
	Attributes []Key
}

// Kind tells how a metric's points relate to each other.
type Kind string

// The kinds of metric. Sums are always cumulative.
const (
	Gauge   Kind = "gauge"
	Counter Kind = "counter"
	UpDown  Kind = "updowncounter"
)

// Metric describes one metric. Its points may be integers or doubles.
type Metric struct {
	Name       string
	Kind       Kind
	Unit       string
	Doc        string
	Attributes []Key
}

// Span describes one kind of span, told apart by the attribute SpanKind.
type Span struct {
	Kind       string
	Doc        string
	Attributes []Key
}

var (
	attributes []Attribute
	events     []Event
	metrics    []Metric
	spans      []Span
)

// Attributes lists every attribute.
func Attributes() []Attribute { return slices.Clone(attributes) }

// Events lists every event.
func Events() []Event { return slices.Clone(events) }

// Metrics lists every metric.
func Metrics() []Metric { return slices.Clone(metrics) }

// Spans lists every kind of span.
func Spans() []Span { return slices.Clone(spans) }

func event(name, doc string, keys ...Key) string {
	events = append(events, Event{name, doc, keys})
	return name
}

func metric(name string, kind Kind, unit, doc string, keys ...Key) Metric {
	m := Metric{name, kind, unit, doc, keys}
	metrics = append(metrics, m)
	return m
}

func span(kind, doc string, keys ...Key) string {
	spans = append(spans, Span{kind, doc, keys})
	return kind
}

func key[K interface {
	~string
	Key
}](name, doc string) K {
	k := K(name)
	attributes = append(attributes, Attribute{name, k.Type(), doc})
	return k
}
