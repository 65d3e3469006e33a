package forward

import (
	"cmp"
	"context"
	"net/http"
	"strings"
)

// emptyRequest has one resource and no records. Some servers refuse a body of no bytes.
var emptyRequest = []byte{1<<3 | 2, 0}

// Probe sends the endpoint an empty request of each signal, and returns those
// that it takes. It is an error if there are none, or if it fails on one for
// any reason but not knowing its path.
func Probe(ctx context.Context, e Endpoint) (taken []string, err error) {
	var unknown error
	lines := e.lines(&pace{})
	for _, signal := range signals {
		l := lines[signal]
		if l == nil {
			continue
		}
		defer l.http.CloseIdleConnections()
		switch err := l.probe(ctx); {
		case err == nil:
			taken = append(taken, string(signal))
		case unknownPath(err):
			unknown = cmp.Or(unknown, err)
		default:
			return nil, err
		}
	}
	if len(taken) == 0 {
		return nil, unknown
	}
	return taken, nil
}

// probe returns nil if the endpoint is ready for the line's signal.
func (l *line) probe(ctx context.Context) error {
	// Loki answers 422 to a request without records, once it has let it in.
	if _, err := l.post(ctx, emptyRequest); statusOf(err) != http.StatusUnprocessableEntity {
		return err
	}
	return nil
}

func unknownPath(err error) bool {
	switch statusOf(err) {
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		return true
	case http.StatusBadRequest:
		return strings.Contains(err.Error(), "unsupported path") // VictoriaMetrics and VictoriaLogs
	}
	return false
}
