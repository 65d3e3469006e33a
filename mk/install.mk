# `make install` and `make install-cli` lay jgm out below PREFIX, as its archives and packages do.

PREFIX ?= $(HOME)/.local
# Not every shell expands the tilde in PREFIX=~/opt.
prefix = $(if $(filter /% ~%,$(firstword $(PREFIX))),$(patsubst ~/%,$(HOME)/%,$(PREFIX)),$(CURDIR)/$(PREFIX))
MANUAL := _build/manual

.PHONY: install install-cli uninstall

# $(call put,FOLDER,FILES[,MODE]): the modes are for all users, whatever the umask.
put = umask 022 && mkdir -p "$1" && install -m $(or $3,644) $2 "$1"

# $(call lay-out-cli,ROOT,PROGRAMS)
define lay-out-cli
	@$(call put,$1/bin,$2,755)
	@$(call put,$1/share/man/man1,$(MANUAL)/*.1.gz)
	@$(call put,$1/share/bash-completion/completions,$(MANUAL)/jgm)
	@$(call put,$1/share/zsh/site-functions,$(MANUAL)/_jgm)
	@$(call put,$1/share/fish/vendor_completions.d,$(MANUAL)/jgm.fish)
	@$(call put,$1/share/jgm/modulefiles/jgm,$(MANUAL)/$(VERSION).lua)
	@$(call put,$1/share/doc/jgm,LICENSE $(wildcard README.md))
	@$(call put,$1/share/doc/jgm/docs,$(wildcard docs/*.md docs/*.png))
	@$(call put,$1/share/doc/jgm/examples,examples/*.*)
endef

# $(call lay-out-collector,ROOT,PROGRAM,FOLDER FROM WHICH SYSTEMD RUNS IT)
define lay-out-collector
	@$(call put,$1/bin,$2,755)
	@$(call put,$1/lib/systemd/system,deploy/systemd/*.service)
	@sed -i 's|^ExecStart=/usr/bin/jgm-collector|ExecStart="$3/jgm-collector"|' "$1"/lib/systemd/system/jgm-*collector.service
	@$(call put,$1/share/jgm/systemd,deploy/systemd/*.env deploy/systemd/*.conf)
	@$(call put,$1/share/jgm/collector,deploy/collector/*.yaml)
	@$(call put,$1/share/jgm/prometheus,deploy/prometheus/alerts.yml deploy/prometheus/prometheus.yml)
	@$(call put,$1/share/jgm/grafana/dashboards,deploy/grafana/dashboards/*)
	@$(call put,$1/share/jgm/grafana/provisioning/dashboards,deploy/grafana/provisioning/dashboards/*)
	@$(call put,$1/share/jgm/grafana/provisioning/datasources,deploy/grafana/provisioning/datasources/*)
endef

$(MANUAL): FORCE
	@rm -rf $@
	$(dated) go run -ldflags '$(LDFLAGS)' ./deploy/manual $@
	@gzip -9n $@/*.1
	@cp deploy/lmod/jgm.lua $@/$(VERSION).lua

# Without a C compiler there is no jgm-nvml, and jgm reads nvidia-smi.
install-cli: bin/jgm $(if $(shell command -v $(firstword $(CC))),bin/jgm-nvml) $(MANUAL)
	$(call lay-out-cli,$(DESTDIR)$(prefix),$(filter bin/%,$^))
	@echo "Installed $(notdir $(filter bin/%,$^)) in $(DESTDIR)$(prefix)/bin"
	@case ":$$PATH:" in *":$(prefix)/bin:"*) ;; *) echo 'To find it: export PATH="$(prefix)/bin:$$PATH"' ;; esac

install: install-cli bin/jgm-collector
	$(call lay-out-collector,$(DESTDIR)$(prefix),bin/jgm-collector,$(prefix)/bin)
	@echo "Installed jgm-collector, and its configurations in $(DESTDIR)$(prefix)/share/jgm/collector"

uninstall:
	cd "$(DESTDIR)$(prefix)" && rm -rf bin/jgm bin/jgm-nvml bin/jgm-collector share/doc/jgm \
		share/jgm/modulefiles share/jgm/systemd share/jgm/collector share/jgm/prometheus share/jgm/grafana \
		share/man/man1/jgm.1.gz share/man/man1/jgm-*.1.gz lib/systemd/system/jgm-*collector.service \
		share/bash-completion/completions/jgm share/zsh/site-functions/_jgm share/fish/vendor_completions.d/jgm.fish
