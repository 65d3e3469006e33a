package node

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/schema"
)

// userDir returns a user's folder in the site's, or "" if it cannot be made.
// Shared storage can hang, and then this job gets no files.
func (w *Watcher) userDir(uid int, name string) string {
	dir := filepath.Join(w.opts.SiteDir, schema.Escape(name))
	if w.making != nil && len(w.making) == 0 {
		return ""
	}
	made := make(chan error, 1)
	w.making = made
	go func() { made <- makeUserDir(dir, uid) }()
	var err error
	select {
	case err = <-made:
		w.making = nil
	case <-time.After(3 * time.Second):
		err = errors.New("the file system does not answer")
	}
	if err == nil {
		return dir
	}
	if time.Since(w.dirWarned) > time.Hour {
		w.dirWarned = time.Now()
		w.opts.Warn(fmt.Errorf("cannot prepare %s: %w", dir, err))
	}
	return ""
}

// makeUserDir makes a folder that stays the site's, so that nothing can be
// planted in it, and that one user may read. The setgid bit makes writers leave
// their files group-readable, without which an ACL has no effect.
func makeUserDir(dir string, uid int) error {
	if err := os.Mkdir(filepath.Dir(dir), 0o755); err == nil {
		_ = os.Chmod(filepath.Dir(dir), 0o755) // past a service's umask
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return err
	}
	if int(st.Uid) == uid && uid != os.Geteuid() {
		return errors.New("it belongs to the user; give node mode a folder of its own, apart from the users' JGM_DIR")
	}
	acl := readerACL(uid)
	err = errors.Join(
		unix.Fsetxattr(int(f.Fd()), "system.posix_acl_default", acl, 0),
		unix.Fsetxattr(int(f.Fd()), "system.posix_acl_access", acl, 0))
	if errors.Is(err, unix.EOPNOTSUPP) {
		err = giveToOwnGroup(f, uid)
	}
	if err != nil {
		return err
	}
	return f.Chmod(0o750 | fs.ModeSetgid)
}

// readerACL encodes u::rwx,u:UID:r-x,g::---,m::r-x,o::--- as the kernel takes it.
func readerACL(uid int) []byte {
	const version, nobody = 2, ^uint32(0)
	acl := binary.LittleEndian.AppendUint32(nil, version)
	acl, _ = binary.Append(acl, binary.LittleEndian, []struct {
		Tag, Permissions uint16
		ID               uint32
	}{{0x01, 7, nobody}, {0x02, 5, uint32(uid)}, {0x04, 0, nobody}, {0x10, 5, nobody}, {0x20, 0, nobody}})
	return acl
}

// giveToOwnGroup serves where there are no POSIX ACLs, as on NFS 4, provided
// that the user has a group to themselves.
func giveToOwnGroup(dir *os.File, uid int) error {
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		if g, err := user.LookupGroupId(u.Gid); err == nil && g.Name == u.Username {
			gid, _ := strconv.Atoi(g.Gid)
			return dir.Chown(-1, gid)
		}
	}
	return errors.New("the file system has no POSIX ACLs, and the user no group of their own")
}
