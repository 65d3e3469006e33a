// Package hush silences the standard logger. OpenTelemetry's packages complain
// there, on the job's stderr, of OTEL_* variables that are the job's own, and one
// does so while it is initialised. Go initialises packages in the order of their
// paths, which puts this one first as long as it imports nothing more.
package hush

import (
	"io"
	"log"
)

func init() { log.SetOutput(io.Discard) }
