package slurm

import (
	"crypto/rand"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// newDelimiter returns a separator for one command's fields. Job names and
// paths hold any bytes, so a fixed one would let a user forge other jobs' rows.
func newDelimiter() string { return "\x1f" + rand.Text()[:6] }

// readTable passes each row of a command's output to read, and counts those
// that are not readable. Every field ends in the delimiter and every row in a
// newline, but fields may hold newlines too.
func readTable(command, out, delimiter string, width int, read func(row []string) bool) (unreadable int, err error) {
	row := make([]string, width)
	readable := 0
	for rest := strings.TrimSpace(out); rest != ""; {
		end := rowEnd(rest, delimiter, width)
		// A copy, so that a job that is kept does not keep all the output.
		if end > 0 && read(splitRow(strings.Clone(rest[:end]), delimiter, row)) {
			readable++
			rest = rest[end:]
			continue
		}
		if end == 0 && readable > 0 && !strings.Contains(rest, delimiter) && !startsWithDigit(rest) {
			break // a site's wrapper has had its say after the last row
		}
		unreadable++
		if end > 0 && !strings.Contains(rest[:end], delimiter+"\n") {
			rest = rest[end:]
			continue
		}
		_, rest, _ = strings.Cut(rest, delimiter+"\n")
	}
	if readable == 0 && unreadable > 0 {
		return 0, sched.Rubbish(command, out)
	}
	return unreadable, nil
}

func startsWithDigit(s string) bool {
	s = strings.TrimSpace(s)
	return s != "" && sched.IsNumber(s[:1])
}

// rowEnd returns the length of the first row, or 0 if it is not whole.
func rowEnd(s, delimiter string, width int) int {
	end := 0
	for range width {
		at := strings.Index(s[end:], delimiter)
		if at < 0 {
			return 0
		}
		end += at + len(delimiter)
	}
	if end < len(s) && s[end] != '\n' {
		return 0
	}
	return end
}

func splitRow(s, delimiter string, row []string) []string {
	for i := range row {
		row[i], s, _ = strings.Cut(s, delimiter)
	}
	// The first field is an id, so lines before it are banners or warnings.
	row[0] = row[0][strings.LastIndexByte(row[0], '\n')+1:]
	return row
}
