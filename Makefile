# `make` builds the three programs into bin/. Each file under mk/ adds one more job.

VERSION ?= 0.1.0
MODULE  := github.com/jobgpumonitor/jgm
LDFLAGS := -s -w -X $(MODULE)/internal/version.Version=$(VERSION)
# How jgm learns which signals its caller ignores or blocks; see wrapper/child/inherited.go.
JGM_FLAGS  := -tags jgm_inherit -ldflags '$(LDFLAGS) -checklinkname=0'
# With eager binding, one symbol that the driver lacks would stop the program at its start.
NVML_FLAGS := -ldflags '$(LDFLAGS) -extldflags=-Wl,-z,lazy'

# One set of flags for every build and test, so that they share Go's cache.
export GOFLAGS     := -trimpath -buildvcs=false
export CGO_ENABLED := 0
# Property tests draw the same cases each time; set another seed to look further.
export RAPID_SEED  ?= 1
# A Slurm client with no configuration asks DNS for a controller. The labs name their own.
test test-race bench: export SLURM_CONF := /dev/null

.PHONY: all cli test test-cluster bench generate clean FORCE

all: cli bin/jgm-collector

cli: bin/jgm bin/jgm-nvml

# Go knows best what is out of date. It touches even a program that is not,
# which `jgm agent install` would take for an upgrade.
bin/jgm: FORCE
	go build $(JGM_FLAGS) -o _build/cli/jgm ./cmd/jgm
	@cmp -s _build/cli/jgm $@ || install -D _build/cli/jgm $@

# nvml.h marks as deprecated much that go-nvml binds.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations
bin/jgm-nvml: FORCE
	CGO_ENABLED=1 go build $(NVML_FLAGS) -o $@ ./cmd/jgm-nvml

test: all
	go test -timeout 20m ./...

test-cluster: all
	test/lab/slurm up
	test/lab/oar up
	go test -tags cluster -count 1 -timeout 20m -parallel 16 ./test/cluster/...

generate:
	go run ./schema/gen
	go run ./internal/cli/gen

clean:
	rm -rf bin dist _build

include $(wildcard mk/*.mk)

# One after another, so that none disturbs another's figures.
bench: all
	@status=0; for b in $(BENCHES); do $(MAKE) --no-print-directory $$b || status=1; done; exit $$status
