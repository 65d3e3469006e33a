package run

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// Console prints a job's output.
type Console struct {
	// JSON prints an object for each line, and Times puts its time before each.
	JSON, Times bool

	out      *bufio.Writer
	screen   view.Screen
	terminal bool
	// redrawn tells that the cursor is at the end of a line that the next replaces.
	redrawn bool
}

// NewConsole returns a Console that writes to w.
func NewConsole(w io.Writer) *Console {
	return &Console{out: bufio.NewWriter(w), screen: view.Detect(w), terminal: view.IsTerminal(w)}
}

// Print implements runs.Printer.
func (c *Console) Print(l runs.Line) error {
	if l.Partial && (c.JSON || !c.terminal) {
		return nil
	}
	if c.JSON {
		enc := json.NewEncoder(c.out)
		enc.SetEscapeHTML(false)
		return enc.Encode(l)
	}
	// A job's escape sequences must not drive the reader's terminal; a pipe gets them as they are.
	text, lead := l.Text, ""
	if c.terminal {
		text = c.screen.SafeLine(text)
	}
	if c.Times && !l.Time.IsZero() {
		lead = l.Time.Local().Format("2006-01-02 15:04:05.000 ")
	}
	if l.Labelled && l.Rank != nil {
		lead += fmt.Sprintf("%d: ", *l.Rank)
	}
	if lead != "" {
		text = c.screen.Paint(view.Dim, lead) + text
	}
	if c.redrawn {
		_, _ = c.out.WriteString("\r\x1b[K")
	}
	if c.redrawn = l.Partial; l.Partial {
		_, err := c.out.WriteString(c.screen.Fit(text))
		return err
	}
	_, err := c.out.WriteString(text + "\n")
	return err
}

// Flush implements runs.Printer.
func (c *Console) Flush() error { return c.out.Flush() }

// Close ends a line that was being redrawn.
func (c *Console) Close() error {
	if c.redrawn {
		_ = c.out.WriteByte('\n')
	}
	return c.Flush()
}
