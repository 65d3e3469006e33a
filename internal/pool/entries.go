package pool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// entryReader reads JSON objects that follow one another or stand in arrays.
// It goes token by token, so that it knows the line and field of a mistake.
type entryReader struct {
	source []byte
	json   *json.Decoder
}

// field is a member of an entry, and the function that reads its value.
type field struct {
	name string
	read func() error
}

func newEntryReader(source []byte) *entryReader {
	r := &entryReader{source, json.NewDecoder(bytes.NewReader(source))}
	r.json.UseNumber()
	return r
}

// entries calls done after each entry. The first field is required.
func (r *entryReader) entries(fields []field, done func()) error {
	line := 0
	for text := range bytes.Lines(r.source) {
		if line++; !utf8.Valid(text) {
			return fmt.Errorf("line %d: not UTF-8; save the file in that encoding", line)
		}
	}
	for inArray := false; ; {
		token, err := r.json.Token()
		switch {
		case errors.Is(err, io.EOF) && !inArray:
			return nil
		case err != nil:
			return r.mistake("", err)
		case token == json.Delim('[') && !inArray, token == json.Delim(']'):
			inArray = !inArray
		case token == json.Delim('{'):
			if err := r.entry(fields); err != nil {
				return err
			}
			done()
		default:
			return r.mistake("", fmt.Errorf("want an object such as {%q: ...}", fields[0].name))
		}
	}
}

func (r *entryReader) entry(fields []field) error {
	start, where := r.json.InputOffset(), ""
	seen := make([]bool, len(fields))
	for {
		token, err := r.json.Token()
		if err != nil {
			return r.mistake(where, err)
		}
		key, ok := token.(string)
		if !ok {
			break
		}
		i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, strings.TrimSpace(key)) })
		switch {
		case strings.HasPrefix(key, "_") || strings.EqualFold(key, "comment"):
			err = r.json.Decode(new(json.RawMessage))
		case i < 0:
			var names []string
			for _, f := range fields {
				names = append(names, f.name)
			}
			err = fmt.Errorf("unknown field; there are %s", strings.Join(names, ", "))
		case seen[i]:
			err = errors.New("given twice")
		default:
			seen[i], err = true, fields[i].read()
		}
		if err != nil {
			return r.mistake(fmt.Sprintf(", field %.40q", key), err)
		}
		where = fmt.Sprintf(", after field %.40q", key)
	}
	if !seen[0] {
		return fmt.Errorf("line %d, field %q: missing", r.line(start), fields[0].name)
	}
	return nil
}

func (r *entryReader) line(offset int64) int { return 1 + bytes.Count(r.source[:offset], []byte("\n")) }

func (r *entryReader) mistake(where string, err error) error {
	offset := r.json.InputOffset()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file ends before a closing quote or bracket")
	} else if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("not JSON: %s", syntaxHint(string(r.source[offset:min(int(offset)+8, len(r.source))]), err))
	}
	return fmt.Errorf("line %d%s: %w", r.line(offset), where, err)
}

// syntaxHint names the usual slips of a file that was typed by hand, from the
// text at which reading stopped.
func syntaxHint(rest string, err error) string {
	switch first, _ := utf8.DecodeRuneInString(rest); first {
	case '#', '/':
		return `it has no comments; use a field "comment"`
	case '\'', '“', '”', '‘', '’':
		return `use straight double quotes (")`
	case '`':
		return "remove the ``` lines that came along from Markdown"
	case '\u00a0':
		return "a non-breaking space stands here; use a plain one"
	case ',':
		return "a comma too many; objects need none between them unless all are in [ ]"
	case '}', ']':
		return fmt.Sprintf("unexpected %c; is there a comma too many, or a bracket too few?", first)
	}
	return err.Error()
}

// text reads a string. Null leaves it empty.
func (r *entryReader) text(into *string) error {
	token, err := r.json.Token()
	if err != nil || token == nil {
		return err
	}
	text, ok := token.(string)
	if !ok {
		return errors.New("want text in double quotes")
	}
	*into = text
	return withoutNUL(text)
}

func (r *entryReader) trimmed(into *string) error {
	err := r.text(into)
	*into = strings.TrimSpace(*into)
	return err
}

// list reads an array of strings, in which a number stands for its spelling.
func (r *entryReader) list(into *[]string) error {
	token, err := r.json.Token()
	if err != nil || token == nil {
		return err
	}
	for ok := token == json.Delim('['); ok; {
		if token, err = r.json.Token(); err != nil || token == json.Delim(']') {
			return err
		}
		var item string
		if item, ok = spelling(token); ok {
			*into = append(*into, item)
		}
		if err := withoutNUL(item); err != nil {
			return err
		}
	}
	return errors.New(`want a list of texts, such as ["train.py", "--lr", "0.1"]`)
}

// count reads a whole number, quoted or not. Null leaves it as it is.
func (r *entryReader) count(into *int, limit int) error {
	token, err := r.json.Token()
	if err != nil || token == nil {
		return err
	}
	text, _ := spelling(token)
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || n != math.Trunc(n) || n < 0 || n > float64(limit) {
		return fmt.Errorf("want a whole number from 0 to %d", limit)
	}
	*into = int(n)
	return nil
}

func spelling(token json.Token) (string, bool) {
	if number, ok := token.(json.Number); ok {
		return number.String(), true
	}
	text, ok := token.(string)
	return text, ok
}

func withoutNUL(text string) error {
	if strings.Contains(text, "\x00") {
		return errors.New("a command line cannot hold a NUL character")
	}
	return nil
}
