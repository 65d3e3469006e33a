//go:build jgm_inherit

package child

import (
	"syscall"
	_ "unsafe" // for go:linkname
)

// Before main runs, Go's runtime replaces the signal dispositions and the mask
// that the process inherited, and keeps the old ones to itself. Reading them
// takes the linker flag -checklinkname=0, which the Makefile gives with this tag.

//go:linkname runtimeHandlers runtime.fwdSig
var runtimeHandlers [65]uintptr

//go:linkname runtimeMask runtime.initSigmask
var runtimeMask [2]uint32

func inheritedIgnored(sig syscall.Signal) bool { return runtimeHandlers[sig] == sigIgnore }

func inheritedMask() (mask uint64, known bool) {
	return uint64(runtimeMask[1])<<32 | uint64(runtimeMask[0]), true
}
