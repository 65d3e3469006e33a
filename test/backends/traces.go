package backends

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/jobgpumonitor/jgm/test/build"
)

// Traces is a Jaeger. URL is its query API, and Intake takes OTLP/HTTP.
type Traces struct {
	*Server
	Intake string
}

// Jaeger starts an empty Jaeger.
func Jaeger(t testing.TB) Traces {
	t.Helper()
	query, intake := FreeAddress(t), FreeAddress(t)
	cmd := exec.Command(build.Make(t, "_build/jaeger"), "--config", filepath.Join(build.Root(t), "test/backends/jaeger.yaml"))
	// Jaeger would else send traces of its own to whatever listens on port 4317.
	cmd.Env = []string{"QUERY_ADDRESS=" + query, "OTLP_ADDRESS=" + intake, "OTEL_TRACES_SAMPLER=always_off"}
	return Traces{start(t, cmd, query, "/api/services"), "http://" + intake}
}

// Span is a span as Jaeger shows it.
type Span struct {
	ID, Parent, Name, Service string
	Start, End                time.Time
	Tags                      map[string]any
	// Warnings are Jaeger's own, such as of a parent that is missing.
	Warnings []string
}

// Trace returns the spans of a trace.
func (j Traces) Trace(id [16]byte) ([]Span, error) {
	body, err := j.Get(fmt.Sprintf("/api/traces/%x", id), nil)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data []struct {
			Processes map[string]struct{ ServiceName string }
			Spans     []struct {
				SpanID, OperationName, ProcessID string
				StartTime, Duration              int64
				Warnings                         []string
				References                       []struct{ RefType, SpanID string }
				Tags                             []struct {
					Key   string
					Value any
				}
			}
		}
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return nil, err
	}
	var spans []Span
	for _, trace := range answer.Data {
		for _, s := range trace.Spans {
			span := Span{
				ID: s.SpanID, Name: s.OperationName, Service: trace.Processes[s.ProcessID].ServiceName, Warnings: s.Warnings,
				Start: time.UnixMicro(s.StartTime), End: time.UnixMicro(s.StartTime + s.Duration), Tags: map[string]any{},
			}
			for _, reference := range s.References {
				if reference.RefType == "CHILD_OF" {
					span.Parent = reference.SpanID
				}
			}
			for _, tag := range s.Tags {
				span.Tags[tag.Key] = tag.Value
			}
			spans = append(spans, span)
		}
	}
	return spans, nil
}
