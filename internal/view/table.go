package view

import (
	"bufio"
	"io"
	"slices"
	"strings"
)

// Column describes one column of a Table.
type Column struct {
	Title string
	Right bool // align right, as for numbers
	// Drop orders the columns that a narrow screen leaves out: the highest goes
	// first, the rightmost among equals, and 0 never.
	Drop int
	// Min, if not 0, lets a narrow screen cut the column's text down to this
	// width before any column is left out.
	Min int
	// HideEmpty leaves the column out when all its cells are empty or Absent.
	HideEmpty bool
}

// Cell is unpainted text and the style to show it in.
type Cell struct {
	Text  string
	Style Style
}

// Table lays rows out in columns that fit a screen. It makes every cell Safe.
type Table struct {
	columns []Column
	cells   []Cell // row by row, the titles first
	widths  []int32
	widest  []int
	filled  []bool
}

const gutter = 2

// NewTable returns a table with no rows.
func NewTable(columns ...Column) *Table {
	t := &Table{columns: columns, widest: make([]int, len(columns)), filled: make([]bool, len(columns))}
	titles := make([]Cell, len(columns))
	for i, column := range columns {
		titles[i] = Cell{column.Title, Bold}
	}
	t.Add(titles...)
	clear(t.filled)
	return t
}

// Add appends a row. Cells that it lacks are empty.
func (t *Table) Add(row ...Cell) {
	if n := len(t.columns); cap(t.cells)-len(t.cells) < n {
		// append grows long slices by a quarter, which copies a large table often.
		t.cells, t.widths = slices.Grow(t.cells, len(t.cells)+n), slices.Grow(t.widths, len(t.widths)+n)
	}
	for i := range t.columns {
		var cell Cell
		if i < len(row) {
			cell = row[i]
		}
		width := len(cell.Text)
		if !printableASCII(cell.Text) {
			cell.Text = Safe(cell.Text)
			width = Width(cell.Text)
		}
		t.cells, t.widths = append(t.cells, cell), append(t.widths, int32(width))
		t.widest[i] = max(t.widest[i], width)
		t.filled[i] = t.filled[i] || cell.Text != "" && cell.Text != Absent
	}
}

// Grow makes room for that many more rows, which spares a large table its copies.
func (t *Table) Grow(rows int) {
	n := rows * len(t.columns)
	t.cells, t.widths = slices.Grow(t.cells, n), slices.Grow(t.widths, n)
}

// AddText appends a row of plain cells.
func (t *Table) AddText(row ...string) {
	plain := make([]Cell, len(row))
	for i, text := range row {
		plain[i].Text = text
	}
	t.Add(plain...)
}

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.cells)/len(t.columns) - 1 }

// Lines returns the line of titles and then a line for each row.
func (t *Table) Lines(s Screen) []string {
	layout := t.fit(s.Width)
	lines := make([]string, t.Len()+1)
	var line []byte
	for row := range lines {
		line = t.appendRow(line[:0], s, layout, row)
		lines[row] = string(line)
	}
	return lines
}

// Write writes the Lines.
func (t *Table) Write(w io.Writer, s Screen) error {
	layout := t.fit(s.Width)
	out := bufio.NewWriterSize(w, 64<<10)
	for row := range t.Len() + 1 {
		if _, err := out.Write(append(t.appendRow(out.AvailableBuffer(), s, layout, row), '\n')); err != nil {
			return err
		}
	}
	return out.Flush()
}

// String returns the whole table, without colour.
func (t *Table) String() string { return strings.Join(t.Lines(Screen{}), "\n") + "\n" }

// slot is a column that is shown, and how wide.
type slot struct{ column, width int }

func span(layout []slot) int {
	total := -gutter
	for _, s := range layout {
		total += s.width + gutter
	}
	return total
}

func (t *Table) fit(width int) []slot {
	var layout []slot
	for i, column := range t.columns {
		if column.HideEmpty && !t.filled[i] {
			continue
		}
		need := t.widest[i]
		if width > 0 && column.Min > 0 {
			need = min(need, max(column.Min, int(t.widths[i])))
		}
		layout = append(layout, slot{i, need})
	}
	for width > 0 && span(layout) > width {
		victim, highest := -1, 1
		for i, s := range layout {
			if drop := t.columns[s.column].Drop; drop >= highest {
				victim, highest = i, drop
			}
		}
		if victim < 0 {
			break
		}
		layout = slices.Delete(layout, victim, victim+1)
	}
	// What is left over goes to the columns that were cut, in turns.
	for spare, grew := width-span(layout), true; grew; {
		grew = false
		for i, s := range layout {
			if spare > 0 && s.width < t.widest[s.column] {
				layout[i].width++
				spare, grew = spare-1, true
			}
		}
	}
	return layout
}

func (t *Table) appendRow(line []byte, s Screen, layout []slot, row int) []byte {
	owed, total := 0, -gutter // spaces are owed until text follows, so that no line ends in them
	for _, at := range layout {
		i := row*len(t.columns) + at.column
		cell, width := t.cells[i], int(t.widths[i])
		if width > at.width {
			cell.Text = Truncate(cell.Text, at.width)
			width = Width(cell.Text)
		}
		before, after := 0, at.width-width
		if t.columns[at.column].Right {
			before, after = after, before
		}
		if owed += before; cell.Text != "" {
			for ; owed > 0; owed-- {
				line = append(line, ' ')
			}
			line = append(line, s.Paint(cell.Style, cell.Text)...)
		}
		owed, total = owed+after+gutter, total+at.width+gutter
	}
	if s.Width > 0 && total > s.Width {
		return append(line[:0], s.Fit(string(line))...)
	}
	return line
}
