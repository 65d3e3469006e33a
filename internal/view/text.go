package view

import (
	"strings"
	"unicode"

	"github.com/clipperhouse/displaywidth"
)

var cells = displaywidth.Options{ControlSequences: true}

// Safe makes a user's text fit for one line of a terminal. Escape sequences
// are removed, line ends and tabs become spaces, and other controls and bytes
// that are not UTF-8 become U+FFFD.
func Safe(text string) string { return clean(text, false, false) }

// SafeLine is Safe for a line of a program's output. It expands tabs, and
// keeps the line's own colours if the screen has colour.
func (s Screen) SafeLine(line string) string {
	return clean(strings.TrimSuffix(line, "\r"), true, s.Color)
}

func clean(text string, expandTabs, keepColor bool) string {
	if printableASCII(text) {
		return text
	}
	var b strings.Builder
	column, painted := 0, false
	for g := cells.StringGraphemes(strings.ToValidUTF8(text, "\uFFFD")); g.Next(); {
		switch part := g.Value(); {
		case len(part) > 1 && part[0] == '\x1b':
			if keepColor && isSGR(part) {
				b.WriteString(part)
				painted = true
			}
		case part == "\t" && expandTabs:
			b.WriteString(spaces(8 - column%8))
			column += 8 - column%8
		default:
			part = strings.Map(harmless, part)
			b.WriteString(part)
			column += Width(part)
		}
	}
	if painted {
		b.WriteString(reset)
	}
	return b.String()
}

func harmless(r rune) rune {
	switch {
	case r == '\t', r == '\n', r == '\r', r == '\u2028', r == '\u2029':
		return ' '
	case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
		return unicode.ReplacementChar
	}
	return r
}

func isSGR(sequence string) bool {
	parameters, ok := strings.CutPrefix(sequence, "\x1b[")
	return ok && strings.TrimLeft(parameters, "0123456789;:") == "m"
}

func printableASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// Width returns how many cells text takes, painted or not.
func Width(text string) int { return cells.String(text) }

// Truncate cuts text, painted or not, to a width and marks the cut.
func Truncate(text string, width int) string {
	if width <= 0 {
		return ""
	}
	return cells.TruncateString(text, width, "…")
}

// Pad fills text with spaces on the right, up to a width.
func Pad(text string, width int) string { return text + spaces(width-Width(text)) }

func spaces(n int) string { return strings.Repeat(" ", max(n, 0)) }

// skip drops the first n cells of a line and keeps its colours.
func skip(line string, n int) string {
	if n == 0 {
		return line
	}
	var b strings.Builder
	for g := cells.StringGraphemes(line); g.Next(); {
		if n <= 0 || g.Value()[0] == '\x1b' {
			b.WriteString(g.Value())
		} else if n -= g.Width(); n < 0 {
			b.WriteString(spaces(-n))
		}
	}
	return b.String()
}

// Wrap breaks a sentence between words into lines that fit the screen after
// an indent, which the caller writes. A longer word stays whole.
func (s Screen) Wrap(text string, indent int) []string {
	if s.Width == 0 {
		return []string{text}
	}
	var lines []string
	line := ""
	for word := range strings.FieldsSeq(text) {
		switch {
		case line == "":
			line = word
		case indent+Width(line)+1+Width(word) <= s.Width:
			line += " " + word
		default:
			lines, line = append(lines, line), word
		}
	}
	return append(lines, line)
}
