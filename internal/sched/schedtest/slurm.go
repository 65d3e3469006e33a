package schedtest

import (
	"context"
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// Slurm prints rows in the columns and with the delimiter that squeue and sacct
// are asked for, so that a sample taken with other columns can be read.
type Slurm struct {
	Squeue, Sacct []sched.Fields
	// NewFields are the optional fields that this release of sacct has.
	NewFields string
	// Outputs answers the other commands, and wins over the rows.
	Outputs Outputs
}

// Run is a sched.Runner.
func (s *Slurm) Run(ctx context.Context, c sched.Command) (string, error) {
	flag := func(name string) string {
		if i := slices.IndexFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, name) }); i >= 0 {
			return c.Args[i][len(name):]
		}
		return ""
	}
	out, err := s.Outputs.Run(ctx, c)
	switch _, overridden := s.Outputs[c.Name]; {
	case overridden:
	case c.Name == "squeue":
		format := flag("--Format=")
		delimiter := format[strings.LastIndex(format, ":0")+2:]
		return render(s.Squeue, strings.ReplaceAll(format, ":0"+delimiter, ""), delimiter), nil
	case c.Name == "sacct" && c.Args[0] == "--helpformat":
		return "JobID State " + s.NewFields, nil
	case c.Name == "sacct":
		return render(s.Sacct, flag("--format="), flag("--delimiter=")), nil
	case c.Name == "scontrol" && slices.Contains(c.Args, "config") && err != nil:
		return "ClusterName = lab\nPrivateData = none\n", nil
	}
	return out, err
}

func render(rows []sched.Fields, format, delimiter string) string {
	var out strings.Builder
	columns := strings.Split(format, ",")
	for _, row := range rows {
		for _, column := range columns {
			out.WriteString(row[column])
			out.WriteString(delimiter)
		}
		out.WriteByte('\n')
	}
	return out.String()
}

// Rows reads a table. Without columns, its first line names them. A line with
// too few fields goes on in the next.
func Rows(table, delimiter string, columns ...string) []sched.Fields {
	var rows []sched.Fields
	pending := ""
	for line := range strings.Lines(table) {
		pending += line
		values := strings.Split(strings.TrimSuffix(pending, "\n"), delimiter)
		if len(values) < len(columns) {
			continue
		}
		if pending = ""; columns == nil {
			columns = values
			continue
		}
		row := sched.Fields{}
		for i, column := range columns {
			row[column] = values[i]
		}
		rows = append(rows, row)
	}
	return rows
}
