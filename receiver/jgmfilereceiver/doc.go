//go:generate make -C ../.. generate-collector

// Package jgmfilereceiver is the Collector receiver jgm_file. It follows the
// run directories that jgm writes, and adds what the scheduler knows of every job.
package jgmfilereceiver
