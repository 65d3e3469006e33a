# The trials under test/faults, with those that are too long for `make test`.

.PHONY: test-faults

test-faults: all
	go test -tags faults -count 1 -timeout 20m ./test/faults/...
