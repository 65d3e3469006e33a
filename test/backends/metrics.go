package backends

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

// Metrics is a store that answers PromQL.
type Metrics struct {
	*Server
	flushPath string
}

// VictoriaMetrics starts an empty VictoriaMetrics, with the flags that the manual gives.
func VictoriaMetrics(t testing.TB) Metrics {
	t.Helper()
	address := FreeAddress(t)
	cmd := exec.Command(build.Make(t, "_build/victoria-metrics"), "-httpListenAddr", address, "-storageDataPath", t.TempDir(),
		"-opentelemetry.usePrometheusNaming", "-dedup.minScrapeInterval=1ms", "-search.latencyOffset=1ms", "-search.disableCache", "-loggerLevel=WARN")
	return Metrics{start(t, cmd, address, "/health"), "/internal/force_flush"}
}

// Prometheus starts an empty Prometheus with deploy/prometheus, which scrapes
// the collector's own metrics at an address, every second.
func Prometheus(t testing.TB, collector string) Metrics {
	t.Helper()
	address, dir := FreeAddress(t), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(build.Root(t), "deploy/prometheus"))))
	file := filepath.Join(dir, "prometheus.yml")
	config, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Contains(t, string(config), "127.0.0.1:8888")
	here := strings.NewReplacer("127.0.0.1:8888", collector, "_interval: 30s", "_interval: 1s").Replace(string(config))
	require.NoError(t, os.WriteFile(file, []byte(here), 0o600))

	cmd := exec.Command(build.Make(t, "_build/prometheus"), "--web.listen-address", address, "--storage.tsdb.path", filepath.Join(dir, "data"),
		"--config.file", file, "--web.enable-otlp-receiver")
	return Metrics{Server: start(t, cmd, address, "/-/ready")}
}

// Series is a result of a query. An instant query gives it one value.
type Series struct {
	Labels map[string]string
	Values []float64
}

// Window is a range of time to ask about.
type Window struct {
	From, To time.Time
	Step     time.Duration
}

func seconds(t time.Time) string { return strconv.FormatFloat(float64(t.UnixMilli())/1000, 'f', 3, 64) }

func (w Window) ask(expr string) url.Values {
	return url.Values{"query": {expr}, "start": {seconds(w.From)}, "end": {seconds(w.To)}, "step": {fmt.Sprint(int(w.Step.Seconds()), "s")}}
}

// At evaluates PromQL at an instant.
func (m Metrics) At(expr string, at time.Time) ([]Series, error) {
	return m.series(m.flushPath, "/api/v1/query", url.Values{"query": {expr}, "time": {seconds(at)}})
}

// Over evaluates PromQL at each step of a window.
func (m Metrics) Over(expr string, w Window) ([]Series, error) {
	return m.series(m.flushPath, "/api/v1/query_range", w.ask(expr))
}

// series reads an answer in Prometheus's form, after making new data visible.
func (s *Server) series(flushPath, path string, query url.Values) ([]Series, error) {
	if flushPath != "" {
		if _, err := s.Get(flushPath, nil); err != nil {
			return nil, err
		}
	}
	body, err := s.Get(path, query)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
				Values [][2]any
			}
		}
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return nil, err
	}
	var all []Series
	for _, result := range answer.Data.Result {
		one := Series{Labels: result.Metric}
		for _, point := range append(result.Values, result.Value) {
			if v, err := strconv.ParseFloat(fmt.Sprint(point[1]), 64); err == nil {
				one.Values = append(one.Values, v)
			}
		}
		all = append(all, one)
	}
	return all, nil
}
