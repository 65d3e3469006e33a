BENCHES += bench-wrapper
.PHONY: bench-wrapper

bench-wrapper: bin/jgm
	@echo "targets: start and exit 25 CPU-ms; 15 MiB resident; console no dearer than tee"
	go test -run '^$$' -bench . -benchtime 1x ./test/bench/wrapper
