# The deb and rpm of jgm, for nfpm. `make dist` sets the variables.
name: jgm
version: ${VERSION}
arch: ${ARCH}
section: science
license: Apache-2.0
maintainer: The jgm authors
description: |-
  Makes a job report on itself
  jgm records the output, GPU use, progress and end of a job on Slurm, OAR,
  PBS, LSF or a bare machine, and answers questions about it in the terminal.
rpm:
  buildhost: localhost
contents:
  - {src: "${TREE}/bin/", dst: /usr/bin, expand: true}
  - {src: "${TREE}/share/", dst: /usr/share, expand: true}
  - {src: LICENSE, dst: /usr/share/doc/jgm/copyright, packager: deb, file_info: {mode: 0o644}}
  # Debian's zsh does not look in /usr/share/zsh/site-functions.
  - {src: ../site-functions/_jgm, dst: /usr/share/zsh/vendor-completions/_jgm, type: symlink, packager: deb, file_info: {mode: 0o777}}
