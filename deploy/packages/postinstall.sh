#!/bin/sh
# Enables nothing: only the admin knows whether this is the site's machine or a compute node.
set -e

# A site whose shared storage needs the same ids everywhere makes these beforehand.
getent group jgm >/dev/null || groupadd --system jgm
getent passwd jgm >/dev/null ||
	useradd --system --gid jgm --no-create-home --home-dir /var/lib/jgm-collector --shell /usr/sbin/nologin jgm

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart jgm-collector.service jgm-node-collector.service
fi
