// Package version names this build of jgm.
package version

// Version is set by the Makefile, through the linker.
var Version = "0.1.0-dev"
