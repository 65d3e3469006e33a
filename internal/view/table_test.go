package view

import (
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func jobsTable() *Table {
	table := NewTable(
		Column{Title: "ID", Right: true},
		Column{Title: "NAME", Min: 6},
		Column{Title: "QOS", HideEmpty: true},
		Column{Title: "ACCOUNT", Drop: 2},
		Column{Title: "STATE", Drop: 1},
	)
	table.Add(Cell{Text: "7"}, Cell{Text: "訓練訓練訓練"}, Cell{Text: Absent}, Cell{Text: "physics"}, Cell{"failed", Red})
	table.AddText("123", "a\x1b[2J\nb")
	return table
}

func TestTableIsCompleteInAPipe(t *testing.T) {
	var out strings.Builder
	require.NoError(t, jobsTable().Write(&out, Screen{}))
	assert.Equal(t, ` ID  NAME          ACCOUNT  STATE
  7  訓練訓練訓練  physics  failed
123  a b
`, out.String())
}

func TestTableCutsTextAndThenDropsColumns(t *testing.T) {
	for width, want := range map[int]string{
		80: "  7  訓練訓練訓練  physics  failed",
		30: "  7  訓練訓…   physics  failed",
		25: "  7  訓練訓練訓練  failed",
		12: "  7  訓練訓…",
		4:  "  7…",
	} {
		assert.Equal(t, want, jobsTable().Lines(Screen{Width: width})[1], "width %d", width)
	}
}

func TestTableNeverOverflows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := jobsTable()
		table.AddText(rapid.SliceOfN(nasty, 5, 5).Draw(t, "row")...)
		screen := Screen{Width: rapid.IntRange(1, 100).Draw(t, "width"), Color: true}
		for _, line := range table.Lines(screen) {
			require.LessOrEqual(t, Width(line), screen.Width, "%q", line)
		}
	})
}

// BenchmarkTable builds and writes 100,000 rows of 20 columns.
func BenchmarkTable(b *testing.B) {
	columns, row := make([]Column, 20), make([]Cell, 20)
	for i := range columns {
		columns[i], row[i] = Column{Title: "C" + strconv.Itoa(i), Drop: i}, Cell{strconv.Itoa(i * 12345), Green}
	}
	for b.Loop() {
		table := NewTable(columns...)
		for range 100_000 {
			table.Add(row...)
		}
		require.NoError(b, table.Write(io.Discard, Screen{Width: 200, Color: true}))
	}
}
