package backends

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/jobgpumonitor/jgm/test/build"
)

// Logs is a store that answers LogsQL.
type Logs struct{ *Server }

// VictoriaLogs starts an empty VictoriaLogs, with the flags that the manual gives.
func VictoriaLogs(t testing.TB) Logs {
	t.Helper()
	address := FreeAddress(t)
	cmd := exec.Command(build.Make(t, "_build/victoria-logs"), "-httpListenAddr", address, "-storageDataPath", t.TempDir(), "-defaultMsgValue= ")
	return Logs{start(t, cmd, address, "/health")}
}

// Records returns the fields of each record that a query gives.
func (l Logs) Records(expr string, w Window) ([]map[string]string, error) {
	body, err := l.Get("/select/logsql/query", w.ask(expr))
	if err != nil {
		return nil, err
	}
	var records []map[string]string
	for line := range bytes.Lines(body) {
		var record map[string]string
		if err := json.Unmarshal(line, &record); err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// Stats evaluates a query with a stats pipe over a whole window.
func (l Logs) Stats(expr string, w Window) ([]Series, error) {
	query := w.ask(expr)
	query.Del("step")
	return l.series("", "/select/logsql/stats_query", query)
}

// StatsOver evaluates it for each step of the window.
func (l Logs) StatsOver(expr string, w Window) ([]Series, error) {
	return l.series("", "/select/logsql/stats_query_range", w.ask(expr))
}

// FieldValues lists a field's values in the records that match a filter.
func (l Logs) FieldValues(field, filter string, w Window) ([]string, error) {
	query := w.ask(filter)
	query.Set("field", field)
	body, err := l.Get("/select/logsql/field_values", query)
	if err != nil {
		return nil, err
	}
	var answer struct{ Values []struct{ Value string } }
	if err := json.Unmarshal(body, &answer); err != nil {
		return nil, err
	}
	var values []string
	for _, v := range answer.Values {
		values = append(values, v.Value)
	}
	return values, nil
}
