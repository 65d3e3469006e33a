# The deb and rpm of jgm-collector, for nfpm. `make dist` sets the variables.
name: jgm-collector
version: ${VERSION}
arch: ${ARCH}
section: admin
license: Apache-2.0
maintainer: The jgm authors
description: |-
  OpenTelemetry Collector for the jobs of a cluster
  Sends what jobs record with jgm, and what the scheduler knows of them, to an
  OTLP backend. On a compute node it measures the jobs that jgm does not wrap.
recommends: [jgm] # for jgm-nvml
overrides:
  deb:
    depends: [passwd]
  rpm:
    depends: [/usr/sbin/useradd]
rpm:
  buildhost: localhost
scripts:
  postinstall: deploy/packages/postinstall.sh
  preremove: deploy/packages/preremove.sh
contents:
  - {src: "${TREE}/bin/", dst: /usr/bin, expand: true}
  - {src: "${TREE}/lib/", dst: /usr/lib, expand: true}
  - {src: "${TREE}/share/", dst: /usr/share, expand: true}
  - {src: LICENSE, dst: /usr/share/doc/jgm-collector/copyright, packager: deb, file_info: {mode: 0o644}}
  - {src: "${TREE}/share/jgm/collector/site.yaml", dst: /etc/jgm/, type: config|noreplace, expand: true}
  - {src: "${TREE}/share/jgm/collector/node.yaml", dst: /etc/jgm/, type: config|noreplace, expand: true}
  # They may come to hold a token, and systemd reads them as root.
  - {src: deploy/systemd/*.env, dst: /etc/jgm/, type: config|noreplace, file_info: {mode: 0o600}}
