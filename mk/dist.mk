# `make dist` builds a release in dist/; ARCHES=amd64 builds half of it. docs/install.md lists the files.

ARCHES ?= amd64 arm64
DIST   ?= dist
PYTHON ?= python3
STAGE  := _build/dist
NFPM   := _build/bin/nfpm
HOST_ARCH = $(shell go env GOHOSTARCH)

machine_amd64 := x86_64
machine_arm64 := aarch64
conda_amd64   := 64
conda_arm64   := aarch64

# jgm-nvml links against glibc 2.17, so that it runs on RHEL 7 and later. That takes a
# C compiler for the target and that glibc's files: SYSROOT_<arch>, or conda-forge's.
CONDA ?= $(firstword $(foreach program,micromamba mamba conda,$(shell command -v $(program))))
compiler = $(or $(CC_$1),$(shell command -v $(machine_$1)-linux-gnu-gcc),$(if $(filter $1,$(HOST_ARCH)),$(shell command -v gcc)))
sysroot  = $(abspath $(or $(SYSROOT_$1),_build/sysroot-$1/$(machine_$1)-conda-linux-gnu/sysroot))
nvml     = $(if $(and $(call compiler,$1),$(or $(SYSROOT_$1),$(CONDA))),$(STAGE)/$1/jgm-nvml)

# Two builds of one commit give the same files.
SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct 2>/dev/null),$(shell date +%s))
dated = SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH)

.PHONY: dist wheel version test-dist
.PRECIOUS: $(STAGE)/%/jgm $(STAGE)/%/jgm-nvml $(STAGE)/%/jgm-collector _build/sysroot-%

dist: $(ARCHES:%=dist-cli-%) $(ARCHES:%=dist-collector-%) $(ARCHES:%=dist-wheel-%)
	cd "$(DIST)" && sha256sum jgm*$(VERSION)* jobgpumonitor-$(VERSION)* >SHA256SUMS

wheel:
	@$(MAKE) --no-print-directory dist-wheel-$(HOST_ARCH)

version:
	@echo $(VERSION)

test-dist: dist
	JGM_TEST_DIST="$(abspath $(DIST))" go test -tags dist -count 1 -timeout 30m ./test/dist

$(STAGE)/%/jgm: FORCE
	GOOS=linux GOARCH=$* go build $(JGM_FLAGS) -o $@ ./cmd/jgm

$(STAGE)/%/jgm-collector: bin/jgm-collector
	GOOS=linux GOARCH=$* go -C $(COLLECTOR) build -ldflags '$(LDFLAGS)' -o $(abspath $@) .

_build/sysroot-%:
	$(if $(SYSROOT_$*),,$(CONDA) create --quiet --yes --prefix $(abspath $@) --override-channels --channel conda-forge sysroot_linux-$(conda_$*)=2.17)

# Debian's compilers look in their own folders first, whatever --sysroot says.
$(STAGE)/%/jgm-nvml: FORCE | _build/sysroot-%
	S=$(call sysroot,$*) && CC="$(call compiler,$*) --sysroot=$$S -isystem $$S/usr/include -B$$S/usr/lib64 -L$$S/usr/lib64 -L$$S/lib64" \
		CGO_ENABLED=1 GOOS=linux GOARCH=$* go build $(NVML_FLAGS) -o $@ ./cmd/jgm-nvml

$(NFPM): tools/nfpm/go.mod
	go build -C $(<D) -ldflags '-s -w' -o $(abspath $@) github.com/goreleaser/nfpm/v2/cmd/nfpm
	@touch $@

# $(call notices,FOLDER OF A MODULE,PACKAGES) prints the licences of all that is linked in.
notices = CGO_ENABLED=1 go -C $1 list -deps -f '{{with .Module}}{{.Dir}} {{.Path}}{{end}}' $2 | sort -u | \
	while read -r dir name; do \
		printf '\n==== %s\n\n' "$$name"; \
		find "$$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) | sort | xargs -r cat; \
	done

# $(call pack,NAME,ARCH) makes an archive, a deb and an rpm of a tree.
tree = $(STAGE)/$1-$(VERSION)-linux-$2
define pack
	@mkdir -p "$(DIST)"
	tar -C $(STAGE) --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX --mtime=@$(SOURCE_DATE_EPOCH) \
		-czf "$(DIST)/$(notdir $(tree)).tar.gz" $(notdir $(tree))
	for format in deb rpm; do \
		$(dated) VERSION=$(VERSION) ARCH=$2 TREE=$(tree) $(NFPM) package -f deploy/packages/$1.yaml -p $$format -t "$(DIST)" || exit 1; \
	done
endef

.SECONDEXPANSION:

dist-cli-%: $(STAGE)/%/jgm $$(call nvml,$$*) $$(MANUAL) $(NFPM)
	$(if $(call nvml,$*),,$(warning no jgm-nvml for $*: it needs $(machine_$*)-linux-gnu-gcc or CC_$*, and micromamba or SYSROOT_$*))
	@rm -rf $(call tree,jgm,$*)
	$(call lay-out-cli,$(call tree,jgm,$*),$(filter $(STAGE)/%,$^))
	@umask 022 && $(call notices,.,./cmd/...) >$(call tree,jgm,$*)/share/doc/jgm/NOTICES
	$(call pack,jgm,$*)
	install $< "$(DIST)/jgm-$(VERSION)-linux-$*"

dist-collector-%: $(STAGE)/%/jgm-collector $(NFPM)
	@rm -rf $(call tree,jgm-collector,$*)
	$(call lay-out-collector,$(call tree,jgm-collector,$*),$<,/usr/bin)
	@$(call put,$(call tree,jgm-collector,$*)/share/doc/jgm-collector,LICENSE)
	@umask 022 && $(call notices,$(COLLECTOR),.) >$(call tree,jgm-collector,$*)/share/doc/jgm-collector/NOTICES
	$(call pack,jgm-collector,$*)

dist-wheel-%: $(STAGE)/%/jgm $$(call nvml,$$*)
	@$(call notices,.,./cmd/...) >$(STAGE)/NOTICES
	$(dated) $(PYTHON) deploy/wheel/jgm_wheel.py "$(DIST)" $(VERSION) $(machine_$*) $(STAGE)/NOTICES $^
