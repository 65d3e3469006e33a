package pbs

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// record is a job, node, queue or reservation, from whichever format.
type record struct {
	name   string
	fields sched.Fields // nil when it could not be read
}

// parseJSON reads the records in one member of the document, which is left out
// when there are none.
func parseJSON(out, member string) ([]record, bool) {
	var document, members map[string]json.RawMessage
	if json.Unmarshal(sched.RepairJSON(out), &document) != nil || document["pbs_version"] == nil && document[member] == nil {
		return nil, false
	}
	if document[member] != nil && json.Unmarshal(document[member], &members) != nil {
		return nil, false
	}
	var records []record
	for _, name := range slices.SortedFunc(maps.Keys(members), sched.CompareNames) {
		r := record{name: name}
		_ = json.Unmarshal(members[name], &r.fields) // readers count a record without fields
		records = append(records, r)
	}
	return records, true
}

// parseXML reads the elements of that name below Data. Each is named by its first child.
func parseXML(out, element string) ([]record, bool) {
	dec := xml.NewDecoder(strings.NewReader(sched.CleanText(out)))
	var records []record
	var path []string
	var text []byte
	seen := false
	for {
		token, err := dec.Token()
		if err != nil {
			return records, seen && errors.Is(err, io.EOF)
		}
		switch token := token.(type) {
		case xml.StartElement:
			if path, text = append(path, token.Name.Local), text[:0]; path[0] != "Data" || len(path) > 8 {
				return nil, false
			}
			if seen = true; len(path) == 2 && path[1] == element {
				records = append(records, record{fields: sched.Fields{}})
			}
		case xml.CharData:
			text = append(text, token...)
		case xml.EndElement:
			if len(path) > 2 && path[1] == element {
				r, value := &records[len(records)-1], strings.TrimSpace(string(text))
				if len(r.fields) == 0 {
					r.name = value
				}
				r.fields[strings.Join(path[2:], ".")] = value
			}
			path, text = path[:len(path)-1], text[:0]
		}
	}
}

// parseText reads records that each begin with a heading and a name, and go on
// in lines of "name = value". Long values are folded mid-word, and some hold
// newlines of their own. Nodes have no heading but their name.
func parseText(out, heading string) []record {
	var records []record
	var key string
	var value strings.Builder
	finish := func() {
		if key != "" {
			records[len(records)-1].fields[key] = strings.Clone(strings.TrimSpace(value.String()))
		}
		key = ""
		value.Reset()
	}
	for line := range strings.Lines(out) {
		line = strings.TrimRight(line, "\r\n")
		body := strings.TrimLeft(line, " \t")
		name, text, isField := strings.Cut(body, " = ")
		folded := strings.HasPrefix(line, "\t") || len(line)-len(body) >= 8
		switch {
		case heading != "" && strings.HasPrefix(line, heading), heading == "" && line == body && line != "" && !strings.Contains(line, " "):
			finish()
			records = append(records, record{strings.Clone(strings.TrimSpace(line[len(heading):])), sched.Fields{}})
		case len(records) == 0:
		case folded:
			value.WriteString(strings.TrimPrefix(strings.TrimPrefix(line, "\t"), "        "))
		case isField && !strings.Contains(name, " "):
			finish()
			key = name
			value.WriteString(text)
		default:
			value.WriteString("\n" + line)
		}
	}
	finish()
	return records
}
