#!/bin/sh
# The user and the cursors stay, so that a later installation does not send everything again.
set -e

case $1 in
remove | 0) # as dpkg and rpm say that this is no upgrade
	if [ -d /run/systemd/system ]; then
		systemctl disable --now jgm-collector.service jgm-node-collector.service
	fi
	;;
esac
