package sched

import (
	"encoding/json"
	"strings"
)

// Fields is one record of a scheduler's output, flat, with every value as
// text. Nested names are joined by dots, as in Resource_List.walltime.
type Fields map[string]string

// First returns the first of the fields that is not empty.
func (f Fields) First(names ...string) string {
	return Env(func(name string) string { return f[name] }).First(names...)
}

// UnmarshalJSON reads an object whatever the types of its members, since
// schedulers write the same one now as a number and now as text. A list of
// plain values is joined by commas.
func (f *Fields) UnmarshalJSON(data []byte) error {
	var object map[string]any
	dec := json.NewDecoder(strings.NewReader(string(data)))
	dec.UseNumber()
	if err := dec.Decode(&object); err != nil {
		return err
	}
	*f = make(Fields, len(object))
	for name, value := range object {
		f.flatten(name, value)
	}
	return nil
}

func (f Fields) flatten(name string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for member, v := range value {
			f.flatten(name+"."+member, v)
		}
	case []any:
		var items []string
		for _, item := range value {
			if s := plain(item); s != "" {
				items = append(items, s)
			}
		}
		f[name] = strings.Join(items, ",")
	default:
		f[name] = plain(value)
	}
}

func plain(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	}
	return ""
}

// RepairJSON returns the JSON document in a command's output. PBS and LSF
// print one member a line and pass users' text through as it is, so a value
// that is not JSON (005, a bare quote, a bad escape, a newline) is quoted anew.
func RepairJSON(out string) []byte {
	if start := strings.IndexByte(out, '{'); start > 0 { // after a site's banner
		out = out[start:]
	}
	if data := []byte(out); json.Valid(data) {
		return data
	}
	var repaired []byte
	for out != "" {
		line, rest, _ := strings.Cut(out, "\n")
		key, value, isMember := strings.Cut(line, `":`)
		value = strings.TrimSpace(value)
		if !isMember || strings.HasPrefix(value, "{") || strings.HasPrefix(value, "[") {
			repaired, out = append(append(repaired, line...), '\n'), rest
			continue
		}
		// A text goes on until a line ends in its closing quote.
		start, end := len(key)+len(`":`), len(line)
		for more := value; strings.HasPrefix(value, `"`) && rest != ""; {
			if closed := strings.TrimSuffix(strings.TrimSpace(more), ","); strings.HasSuffix(closed, `"`) && (end > len(line) || len(closed) > 1) {
				break
			}
			more, rest, _ = strings.Cut(rest, "\n")
			end += 1 + len(more)
		}
		value, comma := strings.CutSuffix(strings.TrimSpace(out[start:end]), ",")
		quoted := []byte(value)
		if !json.Valid(quoted) {
			quoted, _ = json.Marshal(strings.TrimSuffix(strings.TrimPrefix(value, `"`), `"`)) // text always encodes
		}
		repaired = append(append(repaired, out[:start]...), quoted...)
		if comma {
			repaired = append(repaired, ',')
		}
		repaired, out = append(repaired, '\n'), rest
	}
	return repaired
}
