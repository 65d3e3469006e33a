// Package show tests jgm show, ls, logs and top through scripts that read like a terminal.
//
// testdata/format-1 is a run of format version 1, as the wrapper and the watcher
// wrote it on the Slurm lab with the tests' NVML library. Every later release
// must open it, so its files never change.
package show
