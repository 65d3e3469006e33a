# bin/jgm-collector: ocb writes a main module from builder-config.yaml, and go builds it.

COLLECTOR := _build/collector
COLLECTOR_TOOL = go -C tools/collector build -o $(abspath $@) go.opentelemetry.io/collector/cmd/$(@F)

.PHONY: generate-collector

_build/bin/builder _build/bin/mdatagen: tools/collector/go.mod
	$(COLLECTOR_TOOL)
	@touch $@

$(COLLECTOR)/.generated: builder-config.yaml Makefile go.mod _build/bin/builder
	env dist.version=$(VERSION) _build/bin/builder --config builder-config.yaml --skip-compilation
	@touch $@

# ocb tidies its module, which must be done again when our packages import another one.
bin/jgm-collector: $(COLLECTOR)/.generated FORCE
	go -C $(COLLECTOR) build -mod=mod -ldflags '$(LDFLAGS)' -o $(abspath $@) .

# After a change to a component's metadata.yaml.
generate-collector: _build/bin/mdatagen
	for m in $(wildcard receiver/*/metadata.yaml exporter/*/metadata.yaml); do \
		(cd $$(dirname $$m) && $(abspath $<) metadata.yaml) || exit 1; \
	done
