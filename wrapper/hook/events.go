package hook

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"

	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/schema"
)

// maxRuntimes bounds the different Pythons that a command describes.
const maxRuntimes = 32

func (s *session) takeHello(from *program, m message, now time.Time) error {
	if rank, ok := m.integer("rank"); ok && rank >= 0 && rank <= math.MaxInt32 {
		from.rank = new(int(rank))
	}
	from.greeted, from.worker = true, m.GetBool("worker")
	version, err := m.name("python")
	if version == "" {
		return err
	}
	s.pythons++
	packages, err := m.fields("packages")
	if err != nil {
		return err
	}
	// A script may start the same Python thousands of times.
	executable := m.text("executable")
	body := fmt.Sprintf("Python %s at %s", version, executable)
	for _, p := range packages {
		body += fmt.Sprintf(", %s %s", p.Key, p.Value.String())
	}
	if !s.runtimes[body] && len(s.runtimes) < maxRuntimes {
		s.runtimes[body] = true
		s.emit(from, record.Event{Name: schema.EventPython, Time: m.time(now), Body: body, Attrs: []attribute.KeyValue{
			schema.RuntimeVersion.Of(version), schema.Executable.Of(executable), schema.Packages.Of(packages...),
		}})
	}
	return nil
}

func (s *session) takeEvent(from *program, m message, now time.Time) error {
	name, err := m.name("name")
	if name == "" {
		return cmp.Or(err, errMissing("event", "name"))
	}
	fields, err := m.fields("fields")
	if err != nil {
		return err
	}
	if !s.rates.events.AllowN(now, 1) {
		return errTooFast
	}
	s.recordCustom(from, name, fields, m.time(now))
	return nil
}

func (s *session) recordCustom(from *program, name string, fields []attribute.KeyValue, at time.Time) {
	body := name
	for _, field := range fields {
		// The recorder masks a field by its name, which it could not do in the body.
		simple := field.Value.Type() != attribute.MAP && field.Value.Type() != attribute.SLICE
		if value := field.Value.String(); simple && len(body)+len(value) < 1<<10 && !s.rec.Masker().SecretName(string(field.Key)) {
			body += " " + string(field.Key) + "=" + value
		}
	}
	s.emit(from, record.Event{
		Name: schema.EventCustom + name, Time: at, Body: body, Attrs: []attribute.KeyValue{schema.Fields.Of(fields...)},
	})
}

func (s *session) takeLog(from *program, m message, now time.Time) error {
	level, ok := m.integer("level")
	if !ok {
		level = 20
	}
	if !s.rates.logs.AllowN(now, 1) {
		return errTooFast
	}
	// Python's levels step by 10 from DEBUG, OpenTelemetry's by 4.
	severity := log.SeverityTrace + 4*log.Severity(max(0, min(level, 50))/10)
	attrs := m.texts(nil, "logger", schema.Logger)
	attrs = m.texts(attrs, "file", schema.CodeFile)
	if line, ok := m.integer("line"); ok {
		attrs = append(attrs, schema.CodeLine.Of(line))
	}
	s.emit(from, record.Event{
		Name: schema.EventLog, Time: m.time(now), Severity: severity, Body: m.text("text"), Attrs: m.exception(attrs),
	})
	return nil
}

func (s *session) takeException(from *program, m message, now time.Time) error {
	class := m.text("class")
	if class == "" {
		return errMissing("exception", "class")
	}
	origin, severity := schema.OriginMain, log.SeverityFatal
	if said := m.text("origin"); slices.Contains([]string{schema.OriginThread, schema.OriginWorker}, said) {
		origin, severity = said, log.SeverityError
	}
	// What ends a program is never refused for the failures of its threads.
	if !s.rates.failures.AllowN(now, 1) && (origin != schema.OriginMain || !s.rates.events.AllowN(now, 1)) {
		return errTooFast
	}
	attrs := m.exception([]attribute.KeyValue{schema.ExceptionOrigin.Of(origin)})
	if locals, err := m.fields("locals"); err == nil && len(locals) > 0 {
		attrs = append(attrs, schema.ExceptionLocals.Of(locals...))
	}
	firstLine, _, _ := strings.Cut(strings.TrimSpace(m.text("message")), "\n")
	s.emit(from, record.Event{
		Name: schema.EventException, Time: m.time(now), Severity: severity, Attrs: attrs,
		Body: strings.TrimSuffix(class+": "+firstLine, ": "),
	})
	return nil
}

// exception appends the members that a log record shares with an exception.
func (m message) exception(attrs []attribute.KeyValue) []attribute.KeyValue {
	attrs = m.texts(attrs, "class", schema.ExceptionType)
	attrs = m.texts(attrs, "message", schema.ExceptionMessage)
	attrs = m.texts(attrs, "traceback", schema.ExceptionStack)
	return m.texts(attrs, "thread", schema.Thread)
}

// texts appends a member under key, unless it is empty.
func (m message) texts(attrs []attribute.KeyValue, member string, key schema.StringKey) []attribute.KeyValue {
	if value := m.text(member); value != "" {
		return append(attrs, key.Of(value))
	}
	return attrs
}
