# `make demo` leaves its servers running, to be looked at; `make demo-stop` ends them.

.PHONY: demo demo-notice demo-stop

# jgm-nvml needs a C compiler, and the demo can do without it.
demo: demo-notice bin/jgm $(if $(shell command -v $(CC)),bin/jgm-nvml) bin/jgm-collector _build/victoria-metrics _build/victoria-logs
	@go run ./deploy/demo start

demo-notice:
	@test -x _build/victoria-logs || echo "== Building jgm, its collector and two backends. The first time, this takes several minutes."

demo-stop:
	@go run ./deploy/demo stop
