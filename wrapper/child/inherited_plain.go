//go:build !jgm_inherit

package child

import (
	"os/signal"
	"syscall"
)

// A plain `go build` can only learn of an ignored HUP or INT, which covers nohup.
var ignoredAtStart = map[syscall.Signal]bool{
	syscall.SIGHUP: signal.Ignored(syscall.SIGHUP),
	syscall.SIGINT: signal.Ignored(syscall.SIGINT),
}

func inheritedIgnored(sig syscall.Signal) bool { return ignoredAtStart[sig] }

func inheritedMask() (mask uint64, known bool) { return 0, false }
