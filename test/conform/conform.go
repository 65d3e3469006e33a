// Package conform checks that what jgm wrote is what the schema describes.
package conform

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"unicode/utf8"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/schema/jsonschema"
)

var compiled = sync.OnceValue(func() *validator.Schema {
	doc, err := validator.UnmarshalJSON(bytes.NewReader(jsonschema.Lines()))
	c := validator.NewCompiler()
	if err = errors.Join(err, c.AddResource("lines.schema.json", doc)); err != nil {
		panic(err)
	}
	return c.MustCompile("lines.schema.json")
})

// Line checks one line, with or without its newline.
func Line(line []byte) error {
	if len(line) > schema.MaxLineBytes || !utf8.Valid(line) {
		return fmt.Errorf("the line of %d bytes is too long or not UTF-8", len(line))
	}
	doc, err := validator.UnmarshalJSON(bytes.NewReader(line))
	if err != nil {
		return err
	}
	return compiled().Validate(doc)
}

var requests = map[spool.Signal]string{spool.Logs: `{"resourceLogs"`, spool.Metrics: `{"resourceMetrics"`, spool.Traces: `{"resourceSpans"`}

// Dir checks every line of every run below dir, of which there must be some.
func Dir(t testing.TB, dir string) {
	t.Helper()
	lines := 0
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		file, ok := spool.ParseFile(entry.Name())
		if !ok {
			return nil
		}
		data, err := os.ReadFile(path)
		for line := range bytes.Lines(data) {
			lines++
			require.True(t, bytes.HasPrefix(line, []byte(requests[file.Signal])) && bytes.HasSuffix(line, []byte("\n")), "%s: %.200s", path, line)
			if err := Line(line); err != nil {
				t.Fatalf("%s: %.2000v\n%.4000s", path, err, line)
			}
		}
		return err
	}))
	require.NotZero(t, lines, "no lines below %s", dir)
}
