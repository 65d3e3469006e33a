//go:generate make -C ../.. generate-collector

// Package jgmnotifyexporter is the Collector exporter jgm_notify. It tells
// people of their jobs' starts, alerts and verdicts.
package jgmnotifyexporter
