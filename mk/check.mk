# Checks beside the tests: the linters, the race detector and the fuzzer.

# Every tag that hides tests from a plain build.
TAGS     := backends,bench,cluster,dist,faults,jgm_inherit
FUZZTIME ?= 10s

.PHONY: lint test-race fuzz

lint:
	go vet -tags $(TAGS) ./...
	CGO_ENABLED=1 go vet ./cmd/jgm-nvml
	go vet -C tools/dashboards .
	golangci-lint run --build-tags $(TAGS) ./...
	CGO_ENABLED=1 golangci-lint run ./cmd/jgm-nvml
	cd tools/dashboards && golangci-lint run
	ruff check .
	ruff format --check .
	mypy

# The programs that tests start are not raced; the packages that tests link are.
test-race: all
	CGO_ENABLED=1 go test -race -timeout 40m ./...

# A finding names an input under testdata/. A bare "context deadline exceeded" is Go's own, as the time runs out.
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' . | sed 's|/[^/]*:func | |' | { status=0; while read -r dir name; do \
		echo "$$name in $$dir"; go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) $$dir || status=1; \
	done; exit $$status; }
