package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/schema"
)

const introduction = `# Telemetry reference

<!-- Generated from schema/ by "make generate". -->

Format version %s. Each line of a run's files is an OTLP/JSON export request of one signal, valid UTF-8 and at most
%d KiB long. Its scope is named %s and carries the format version. [lines.schema.json](../schema/lines.schema.json)
is the JSON Schema of a line. What was not measured is absent, never zero. Sums are cumulative.
`

func reference() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, introduction, schema.FormatVersion, schema.MaxLineBytes>>10, code(schema.ScopeName))

	b.WriteString("\n## Resource\n\n" + list(schema.ResourceKeys()) + ". The job's `OTEL_RESOURCE_ATTRIBUTES` may add others.\n")

	b.WriteString("\n## Events\n\nLog records with an `eventName` and a body that reads well alone. Any may carry " + list(schema.EventKeys()) + ".\n")
	table(&b, "Event | Meaning | Attributes", schema.Events(), func(e schema.Event) []string {
		if strings.HasSuffix(e.Name, ".") {
			e.Name += "<name>"
		}
		return []string{code(e.Name), e.Doc, list(e.Attributes)}
	})

	b.WriteString("\n## Metrics\n")
	table(&b, "Metric | Kind | Unit | Meaning | Attributes", schema.Metrics(), func(m schema.Metric) []string {
		return []string{code(m.Name), string(m.Kind), m.Unit, m.Doc, list(m.Attributes)}
	})

	b.WriteString("\n## Spans\n\nA run is one trace. The ids of the trace and its root are hashed from cluster, user, job and restart. " +
		code(schema.SpanKind.Name()) + " tells the kinds apart.\n")
	table(&b, "Kind | Meaning | Attributes", schema.Spans(), func(s schema.Span) []string {
		return []string{code(s.Kind), s.Doc, list(s.Attributes)}
	})

	b.WriteString("\n## Attributes\n")
	table(&b, "Attribute | Type | Meaning", schema.Attributes(), func(a schema.Attribute) []string {
		return []string{code(a.Name), string(a.Type), a.Doc}
	})
	return b.Bytes()
}

func table[T any](b *bytes.Buffer, header string, items []T, cells func(T) []string) {
	var rows []string
	for _, item := range items {
		rows = append(rows, "| "+strings.Join(cells(item), " | ")+" |\n")
	}
	slices.Sort(rows)
	fmt.Fprintf(b, "\n| %s |\n|%s\n%s", header, strings.Repeat("---|", strings.Count(header, "|")+1), strings.Join(rows, ""))
}

func code(s string) string { return "`" + s + "`" }

func list(keys []schema.Key) string {
	var names []string
	for _, k := range keys {
		names = append(names, code(k.Name()))
	}
	return strings.Join(names, ", ")
}
