# What the agent costs a login node: its peak memory and its CPU, from idle to a large array.

BENCHES += bench-agent
.PHONY: bench-agent

bench-agent: cli
	@echo "target: a peak of under 30 MB resident"
	go test -tags bench -run '^$$' -bench . -benchtime 1x ./test/bench/agent
