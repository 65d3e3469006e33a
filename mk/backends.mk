# Real backends, for the demo and the tests. Each is a Go tool in a module of its
# own under tools/, so that none of their dependencies reach jgm's go.mod.

.PHONY: backends test-backends dashboards

backends: _build/victoria-metrics _build/victoria-logs _build/prometheus _build/promtool _build/jaeger

_build/victoria-metrics: tools/victoria-metrics/go.mod
	go build -C $(<D) -ldflags '-s -w' -o $(CURDIR)/$@ github.com/VictoriaMetrics/VictoriaMetrics/app/victoria-metrics

_build/victoria-logs: tools/victoria-logs/go.mod
	go build -C $(<D) -ldflags '-s -w' -o $(CURDIR)/$@ github.com/VictoriaMetrics/VictoriaLogs/app/victoria-logs

_build/prometheus _build/promtool: tools/prometheus/go.mod
	go build -C $(<D) -ldflags '-s -w' -tags remove_all_sd -o $(CURDIR)/$@ github.com/prometheus/prometheus/cmd/$(@F)

_build/jaeger: tools/jaeger/go.mod
	go build -C $(<D) -ldflags '-s -w' -o $(CURDIR)/$@ github.com/jaegertracing/jaeger/cmd/jaeger

test-cluster: _build/victoria-metrics _build/victoria-logs

# Needs root, for the Slurm lab. Prometheus and Jaeger take many minutes to build.
test-backends: all backends
	test/lab/slurm up
	go test -tags backends -count 1 -timeout 20m ./test/e2e/...

dashboards:
	go run -C tools/dashboards . $(CURDIR)/deploy/grafana/dashboards
