package wrapper

import (
	"reflect"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// shedStartUp unmaps the program's code and constants. Starting touches nearly
// all of them once, for views and plots that a wrapper never draws, and a
// scheduler that adds up resident sizes charges them to the job for each rank.
// They stay in the page cache, from where the few that are needed come back.
func shedStartUp() {
	self, err := procfs.Self()
	if err != nil {
		return
	}
	mappings, _ := self.ProcMaps()
	// Other read-only mappings may hold what a loader wrote there.
	code, constant := reflect.ValueOf(nameOf).Pointer(), uintptr(unsafe.Pointer(unsafe.StringData("constant")))
	for _, m := range mappings {
		holds := func(address uintptr) bool { return m.StartAddr <= address && address < m.EndAddr }
		if (holds(code) || holds(constant)) && !m.Perms.Write && m.Inode != 0 {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
