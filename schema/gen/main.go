// Command gen writes the JSON Schema of the lines and the telemetry reference,
// both from the registry. `make generate` runs it.
package main

import (
	"log"
	"os"

	"github.com/jobgpumonitor/jgm/schema/jsonschema"
)

func main() {
	for path, content := range outputs() {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// outputs returns the generated files by their paths in the checkout.
func outputs() map[string][]byte {
	return map[string][]byte{
		"schema/lines.schema.json": jsonschema.Lines(),
		"docs/telemetry.md":        reference(),
	}
}
