# jgm jobs, cluster, nodes and reservations on generated output: 10,000 nodes and 100,000 jobs.

BENCHES += bench-views
.PHONY: bench-views

bench-views: bin/jgm
	go run ./test/bench/views $(CURDIR)/bin/jgm
