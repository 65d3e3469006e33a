// Package host measures processes and cgroups, v1 and v2, through /proc and /sys.
package host

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Root is the directory that holds proc and sys.
type Root string

// System is the machine itself.
const System Root = ""

func (r Root) proc(pid int, file string) string {
	return string(r) + "/proc/" + strconv.Itoa(pid) + "/" + file
}

func (r Root) process(pid int) (procfs.Proc, error) {
	fs, err := procfs.NewFS(string(r) + "/proc")
	if err != nil {
		return procfs.Proc{}, err
	}
	return fs.Proc(pid)
}

// Name returns the name of a process's program.
func (r Root) Name(pid int) (string, bool) {
	name, ok := readText(r.proc(pid, "comm"))
	return strings.ToValidUTF8(name, "?"), ok
}

// Owner returns the user that a process runs as.
func (r Root) Owner(pid int) (int, bool) {
	var st syscall.Stat_t
	err := syscall.Stat(r.proc(pid, ""), &st)
	return int(st.Uid), err == nil
}

// Environ returns the environment that a process started with. Only its owner
// and root may read that.
func (r Root) Environ(pid int) ([]string, error) {
	p, err := r.process(pid)
	if err != nil {
		return nil, err
	}
	return p.Environ()
}

// PIDs lists all processes.
func (r Root) PIDs() []int { return numbered(string(r) + "/proc") }

// numbered lists the entries of a directory whose names are numbers.
func numbered(path string) []int {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return numbers(names)
}

func numbers(words []string) []int {
	var list []int
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil && n > 0 {
			list = append(list, n)
		}
	}
	return list
}

var userNames sync.Map

// UserName returns a user's name, or else the number as text.
func UserName(uid int) string {
	if name, ok := userNames.Load(uid); ok {
		return name.(string)
	}
	id := strconv.Itoa(uid)
	name := id
	if u, err := user.LookupId(id); err == nil {
		name = u.Username
	} else {
		// A static program cannot ask LDAP or SSSD itself.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		out, _ := exec.CommandContext(ctx, "getent", "passwd", id).Output()
		if found, _, ok := bytes.Cut(out, []byte(":")); ok {
			name = string(found)
		} else if ctx.Err() != nil {
			return id
		}
	}
	userNames.Store(uid, name)
	return name
}

// readText reads a small file of the kernel's in three system calls, where
// os.ReadFile takes nine: sampling is little else.
func readText(path string) (string, bool) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", false
	}
	defer unix.Close(fd)
	var buf [4096]byte
	var text string
	for {
		n, err := unix.Read(fd, buf[:])
		if err != nil {
			return "", false
		}
		text += string(buf[:n])
		// The kernel fills a page with as many whole entries as fit.
		if n < len(buf)*3/4 {
			return strings.TrimSpace(text), true
		}
	}
}

// readNumber reads a file that holds one number.
func readNumber(path string) (int64, bool) {
	text, _ := readText(path)
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && n >= 0
}

// table is the text of a file whose lines are "name value" or "name: value unit".
type table string

func readTable(path string) table {
	text, _ := readText(path)
	return table(text)
}

func (t table) get(name string) (int64, bool) {
	for line := range strings.Lines(string(t)) {
		if rest, ok := strings.CutPrefix(line, name); ok && rest != "" && (rest[0] == ' ' || rest[0] == ':') {
			value, unit, _ := strings.Cut(strings.TrimSpace(rest[1:]), " ")
			n, err := strconv.ParseInt(value, 10, 64)
			if unit == "kB" {
				n = min(n, 1<<50) << 10
			}
			if err != nil || n < 0 {
				return 0, false
			}
			return n, true
		}
	}
	return 0, false
}

// sum adds up the named values that are there.
func (t table) sum(names ...string) (total int64) {
	for _, name := range names {
		n, _ := t.get(name)
		total += n
	}
	return total
}
