package host

import "golang.org/x/sys/unix"

// Disk is the file system that a directory is on.
type Disk struct {
	Path string
	// Free is what an ordinary user can still fill. It knows no user quota.
	Free, Size int64
}

// Disks measures each file system once, under the first directory that is on
// it. It blocks for as long as a mount hangs.
func Disks(dirs []string) []Disk {
	var disks []Disk
	seen := map[uint64]bool{}
	for _, dir := range dirs {
		var st unix.Stat_t
		var fs unix.Statfs_t
		if unix.Stat(dir, &st) != nil || seen[st.Dev] || unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
			continue
		}
		seen[st.Dev] = true
		disks = append(disks, Disk{dir, int64(fs.Bavail) * fs.Frsize, int64(fs.Blocks) * fs.Frsize})
	}
	return disks
}
