# What the site's collector costs. test/bench/receiver describes the method, and
# JGM_BENCH_SCALE=10 makes every size ten times as large.

.PHONY: bench-backlog bench-idle bench-live bench-fuse
BENCHES += bench-backlog bench-idle bench-live bench-fuse

BENCH_RECEIVER = go test -tags bench -run '^$$' -benchtime 1x -timeout 2h ./test/bench/receiver -bench

bench-backlog: all
	@echo "Target: 4 times the stock reader's MB per CPU-second"
	@$(BENCH_RECEIVER) 'Backlog/^(jgm|stock)$$'

bench-idle: all
	@echo "Target: 1% of a core and 150 MB over 100,000 finished runs"
	@$(BENCH_RECEIVER) 'Idle/^(jgm|stock)$$'

bench-live: all
	@echo "Target: 25% of a core for 5,000 live jobs, and 5 s at p99"
	@$(BENCH_RECEIVER) 'Live/^jgm$$'

bench-fuse: all
	@echo "The same through a FUSE mount that adds 1 ms to each round trip"
	@$(BENCH_RECEIVER) '/fuse'
