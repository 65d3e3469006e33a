# jgm ls over many runs and jgm show of a long job, each also at ten times the size.

BENCHES += bench-show
.PHONY: bench-show

bench-show: cli
	@echo "targets: ls over 10,000 runs 300 ms; show of a 7-day, 8-GPU job 1000 ms"
	go test -tags bench -run '^$$' -bench . -benchtime 1x ./test/bench/show
