# What sampling costs: an idle minute, a day of files, and growth with the work.

BENCHES += bench-sampling
.PHONY: bench-sampling

bench-sampling: cli
	go test -tags bench -run '^$$' -bench Idle -benchtime 1x -v ./test/bench/sampling
	go test -tags bench -run '^$$' -bench 'Processes|Node' -benchtime 60x ./test/bench/sampling
