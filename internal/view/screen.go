// Package view is the toolkit of jgm's terminal views: safe text, colour,
// figures, bars, tables and a full-screen pager that refreshes itself.
package view

import (
	"io"
	"os"

	"golang.org/x/term"
)

// Screen describes where a view is going. The zero Screen is a pipe or a file:
// no colour, and nothing is cut.
type Screen struct {
	Width int // in cells; 0 for no limit
	Color bool
}

// Detect returns the Screen that w writes to.
func Detect(w io.Writer) Screen {
	if !IsTerminal(w) {
		return Screen{}
	}
	width, _ := size(w.(*os.File))
	return Screen{Width: width, Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// A serial line or a fresh pseudo-terminal has no size.
func size(f *os.File) (width, height int) {
	width, height, err := term.GetSize(int(f.Fd()))
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}

// Style is a look for text: the parameters of an SGR escape sequence.
type Style string

// The styles. They use the terminal's own palette, so they suit light and dark.
const (
	Plain   Style = ""
	Bold    Style = "1"
	Dim     Style = "2"
	Red     Style = "31"
	Green   Style = "32"
	Yellow  Style = "33"
	Blue    Style = "34"
	Magenta Style = "35"
	Cyan    Style = "36"
)

// Bold returns the style in bold.
func (s Style) Bold() Style {
	if s == Plain {
		return Bold
	}
	return Bold + ";" + s
}

const reset = "\x1b[0m"

// Paint returns text in the style, if the screen has colour. Text that comes
// from a user must have been through Safe.
func (s Screen) Paint(style Style, text string) string {
	if !s.Color || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + reset
}

// Fit cuts a line, painted or not, to the screen's width.
func (s Screen) Fit(line string) string {
	if s.Width == 0 {
		return line
	}
	return Truncate(line, s.Width)
}
