// Package python carries the jobgpumonitor Python package inside jgm.
package python

import "embed"

// The directories in Files that go on PYTHONPATH.
const (
	// BootDir holds the sitecustomize that makes each Python report by itself.
	BootDir = "boot"
	// SourceDir holds the package.
	SourceDir = "src"
)

// Files holds BootDir and SourceDir.
//
//go:embed boot/*.py src/jobgpumonitor/*.py
var Files embed.FS
