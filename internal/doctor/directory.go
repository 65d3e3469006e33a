package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// File systems by the magic number that statfs gives. Other nodes cannot see a local one.
var fileSystems = map[uint32]struct {
	name  string
	local bool
}{
	unix.NFS_SUPER_MAGIC: {"NFS", false}, unix.CEPH_SUPER_MAGIC: {"Ceph", false}, unix.FUSE_SUPER_MAGIC: {"FUSE", false},
	0x0bd00bd0: {"Lustre", false}, 0x47504653: {"GPFS", false}, 0x19830326: {"BeeGFS", false},
	unix.EXT4_SUPER_MAGIC: {"ext4", true}, unix.XFS_SUPER_MAGIC: {"XFS", true}, unix.BTRFS_SUPER_MAGIC: {"btrfs", true},
	unix.TMPFS_MAGIC: {"tmpfs", true}, unix.OVERLAYFS_SUPER_MAGIC: {"overlayfs", true},
}

const lowSpace = 100 << 20

func directory(context.Context) []Check {
	root := spool.Root()
	// A directory that is yet to be made is judged by the one it will be made in.
	existing := root
	info, err := os.Stat(existing)
	for errors.Is(err, fs.ErrNotExist) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
		info, err = os.Stat(existing)
	}
	if err == nil {
		err = tryWriting(existing)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return one(Problem, fmt.Sprintf("cannot write %s: %v", root, err), "set JGM_DIR to a folder that you can write to from every node")
	}

	found := one(OK, root, "")
	var stat unix.Statfs_t
	if unix.Statfs(existing, &stat) == nil {
		free := int64(stat.Bavail) * stat.Bsize
		found[0].Detail += ", " + view.Bytes(free) + " free"
		kind, known := fileSystems[uint32(stat.Type)]
		if known {
			found[0].Detail += " on " + kind.name
		}
		if free < lowSpace {
			found[0].Status, found[0].Fix = Problem, "make room, with jgm gc for one, or set JGM_DIR"
		} else if kind.local && onCluster() {
			found[0].Status, found[0].Fix = Note, "this is a local disk; unless this node exports it, set JGM_DIR to storage that all nodes share"
		}
	}
	if existing == root && info.Mode()&0o007 != 0 {
		found = append(found, one(Note, "other users may look into the directory", "chmod o-rwx "+root)...)
	}
	return found
}

// tryWriting goes as far as close, where NFS reports a full quota.
func tryWriting(dir string) error {
	f, err := os.CreateTemp(dir, ".jgm-doctor-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString("jgm\n")
	return cmp.Or(err, f.Close())
}
