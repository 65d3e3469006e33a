# What the Python package costs a program. test/bench/python describes the method.

.PHONY: bench-python
BENCHES += bench-python

bench-python: bin/jgm
	@echo "Targets: log() 5 µs on the caller and 15 in all; a training loop under 0.5% slower; 10 ms added to Python's start"
	@go test -run '^$$' -bench . -benchtime 1x ./test/bench/python
