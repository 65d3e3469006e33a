package runs

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf8"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// pattern is the text of a parsed record around its times and values. Text
// that differs only in those is read by putting them into the earlier result.
type pattern struct {
	slots []slot
	end   []byte
}

// slot is a time or a value, and the text before it.
type slot struct {
	before []byte
	field
}

// field is a place in a parsed record.
type field struct {
	// key stands before it in the text. It cannot occur inside a JSON string, where its quotes would be escaped.
	key string
	// read takes the value that text begins with, and returns its length or -1.
	read func(text []byte) (n int, changed bool)
}

// fieldOf makes a field of a way to parse it, and the getter and setter of pdata.
func fieldOf[T comparable](key string, parse func([]byte) (T, int), get func() T, set func(T)) field {
	return field{key, func(text []byte) (int, bool) {
		v, n := parse(text)
		changed := n >= 0 && v != get()
		if changed {
			set(v)
		}
		return n, changed
	}}
}

func timeField(key string, get func() pcommon.Timestamp, set func(pcommon.Timestamp)) []field {
	if get() == 0 {
		return nil
	}
	return []field{fieldOf(key, parseWhole[pcommon.Timestamp], get, set)}
}

func stringField(v pcommon.Value) field {
	return field{`"stringValue":"`, func(text []byte) (int, bool) {
		if n := len(v.Str()); n < len(text) && text[n] == '"' && string(text[:n]) == v.Str() && plain(text[:n]) {
			return n, false
		}
		s, n := parseString(text)
		changed := n >= 0 && s != v.Str()
		if changed {
			v.SetStr(s)
		}
		return n, changed
	}}
}

// learn pairs fields with their places in the text that they were parsed from,
// which it keeps. It gives up, and may have spoilt them, unless each has in
// turn exactly the value that the parser saw.
func learn(text []byte, fields []field) (p pattern, ok bool) {
	whole, keys := text, map[string]int{}
	for _, f := range fields {
		at := bytes.Index(text, []byte(f.key))
		if at < 0 {
			return p, false
		}
		at += len(f.key)
		n, changed := f.read(text[at:])
		if n < 0 || changed {
			return p, false
		}
		p.slots, text = append(p.slots, slot{text[:at], f}), text[at+n:]
		keys[f.key]++
	}
	// A key anywhere else, as in an exemplar, might have been taken for a field's.
	for key, n := range keys {
		if bytes.Count(whole, []byte(key)) != n {
			return p, false
		}
	}
	p.end = text
	return p, true
}

// fill reads the start of text, and returns the rest.
func (p *pattern) fill(text []byte) (rest []byte, ok bool) {
	for i := range p.slots {
		s := &p.slots[i]
		if text, ok = bytes.CutPrefix(text, s.before); !ok {
			return nil, false
		}
		n, _ := s.read(text)
		if n < 0 {
			return nil, false
		}
		text = text[n:]
	}
	return bytes.CutPrefix(text, p.end)
}

// The parsers take only the usual forms, and leave the others to pdata.

func parseWhole[T int64 | pcommon.Timestamp](text []byte) (T, int) {
	var v uint64
	n := 0
	for ; n < len(text) && text[n]-'0' <= 9; n++ {
		v = 10*v + uint64(text[n]-'0')
	}
	if n == 0 || n > 19 || v >= 1<<63 || text[0] == '0' && n > 1 {
		return 0, -1
	}
	return T(v), n
}

func parseDouble(text []byte) (float64, int) {
	digits := bytes.TrimPrefix(text, []byte("-"))
	whole, n := parseWhole[int64](digits)
	switch {
	case n < 0 || n == len(digits):
		return 0, -1
	case len(digits) == len(text) && whole < 1<<53 && digits[n] != '.' && digits[n] != 'e':
		return float64(whole), n
	}
	for n = 1; n < len(text) && (text[n]-'0' <= 9 || text[n] == '.' || text[n] == 'e' || text[n] == '-' || text[n] == '+'); n++ {
		if text[n-1] == '.' && text[n]-'0' > 9 {
			return 0, -1
		}
	}
	v, err := strconv.ParseFloat(string(text[:n]), 64)
	// Minus zero equals zero, and so would not count as a change.
	if err != nil || text[n-1] == '.' || v == 0 {
		return 0, -1
	}
	return v, n
}

// plain reports whether text stands for itself in a JSON string.
func plain(text []byte) bool {
	for _, c := range text {
		if c < ' ' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

// parseString reads up to the closing quote.
func parseString(text []byte) (string, int) {
	n := 0
	for ; n < len(text) && text[n] != '"'; n++ {
		if text[n] == '\\' {
			n++
		}
	}
	switch {
	case n >= len(text):
		return "", -1
	case plain(text[:n]):
		return string(text[:n]), n
	}
	var s string
	// Parsers differ in what they make of broken characters.
	if json.Unmarshal(append([]byte{'"'}, text[:n+1]...), &s) != nil || bytes.ContainsRune([]byte(s), utf8.RuneError) {
		return "", -1
	}
	return s, n
}
