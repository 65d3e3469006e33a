package host

import (
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// The hierarchies that are read. Under cgroup v2 they are all one.
const (
	memory = iota
	cpuacct
	cpu
	cpuset
	freezer
	controllers
)

var controllerNames = [controllers]string{"memory", "cpuacct", "cpu", "cpuset", "freezer"}

// noLimit is where limits count as none: v1 writes about 8 EB for that.
const noLimit = 1 << 60

// place is a cgroup in one hierarchy. The zero value is none.
type place struct {
	mount string
	path  string // below mount, starting with a slash
	v2    bool
}

func (p place) file(name string) string {
	if p.mount == "" {
		return ""
	}
	return p.mount + p.path + "/" + name
}

// upward lists the cgroup and those above it.
func (p place) upward() []place {
	var list []place
	for p.mount != "" {
		list = append(list, p)
		if p.path == "/" {
			break
		}
		p.path = path.Dir(p.path)
	}
	return list
}

// downward lists the cgroup and those below it.
func (p place) downward() []place {
	if p.mount == "" {
		return nil
	}
	var list []place
	_ = filepath.WalkDir(p.mount+p.path, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		list = append(list, place{p.mount, strings.TrimPrefix(dir, p.mount), p.v2})
		// Listing a cgroup's sixty files is dear, and its links tell whether it has children.
		var st syscall.Stat_t
		if syscall.Stat(dir, &st) == nil && st.Nlink == 2 {
			return fs.SkipDir
		}
		return nil
	})
	return list
}

// Mounts is where the cgroup hierarchies are.
type Mounts struct {
	root Root
	v1   [controllers]mount
	v2   mount
}

type mount struct{ point, root string }

// Mounts finds the hierarchies as this process sees them.
func (r Root) Mounts() Mounts {
	text, _ := os.ReadFile(string(r) + "/proc/self/mountinfo")
	return parseMounts(r, string(text))
}

func parseMounts(r Root, mountinfo string) Mounts {
	m := Mounts{root: r}
	for line := range strings.Lines(mountinfo) {
		own, super, _ := strings.Cut(line, " - cgroup")
		left, right := strings.Fields(own), strings.Fields(super)
		// A mount from outside our cgroup namespace has a root that starts with /..
		if len(right) == 0 || len(left) < 5 || strings.HasPrefix(left[3], "/..") {
			continue
		}
		found := mount{string(r) + left[4], strings.TrimSuffix(left[3], "/")}
		// A later mount covers an earlier one; elsewhere, the first shows the most.
		keep := func(old *mount) {
			if old.point == "" || old.point == found.point {
				*old = found
			}
		}
		if strings.HasPrefix(super, "2 ") {
			keep(&m.v2)
			continue
		}
		for c, name := range controllerNames {
			if slices.Contains(strings.Split(right[len(right)-1], ","), name) {
				keep(&m.v1[c])
			}
		}
	}
	return m
}

func (m mount) place(cgroup string, v2 bool) place {
	below, ok := strings.CutPrefix(cgroup+"/", m.root+"/")
	if m.point == "" || !ok || strings.HasPrefix(below, "../") {
		return place{}
	}
	return place{m.point, path.Clean("/" + below), v2}
}

// Cgroup is a cgroup in each of the hierarchies. Figures that its hierarchies
// do not give are absent.
type Cgroup struct{ places [controllers]place }

// Of returns a process's cgroup, and whether the process exists.
func (m Mounts) Of(pid int) (Cgroup, bool) {
	text, ok := readText(m.root.proc(pid, "cgroup"))
	return m.parse(text), ok
}

func (m Mounts) parse(text string) Cgroup {
	var group Cgroup
	var unified place
	var inV1 [controllers]bool
	for line := range strings.Lines(text) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(parts) != 3 {
			continue
		}
		if parts[1] == "" {
			unified = m.v2.place(parts[2], true)
		}
		for name := range strings.SplitSeq(parts[1], ",") {
			if c := slices.Index(controllerNames[:], name); c >= 0 {
				group.places[c], inV1[c] = m.v1[c].place(parts[2], false), true
			}
		}
	}
	for c := range controllers {
		if !inV1[c] {
			group.places[c] = unified
		}
	}
	return group
}

// CPUSeconds returns the CPU time of all that ever ran in the cgroup.
func (c Cgroup) CPUSeconds() (float64, bool) {
	p := c.places[cpuacct]
	if p.v2 {
		micros, ok := readTable(p.file("cpu.stat")).get("usage_usec")
		return float64(micros) / 1e6, ok
	}
	nanos, ok := readNumber(p.file("cpuacct.usage"))
	return float64(nanos) / 1e9, ok
}

// CPUQuota returns the tightest quota on the way up, in CPUs.
func (c Cgroup) CPUQuota() (float64, bool) {
	tightest := math.Inf(1)
	for _, p := range c.places[cpu].upward() {
		var quota, period int64
		if p.v2 {
			text, _ := readText(p.file("cpu.max"))
			q, per, _ := strings.Cut(text, " ")
			quota, _ = strconv.ParseInt(q, 10, 64)
			period, _ = strconv.ParseInt(per, 10, 64)
		} else if quota, _ = readNumber(p.file("cpu.cfs_quota_us")); quota > 0 {
			period, _ = readNumber(p.file("cpu.cfs_period_us"))
		}
		if quota > 0 && period > 0 {
			tightest = min(tightest, float64(quota)/float64(period))
		}
	}
	return tightest, !math.IsInf(tightest, 1)
}

// CPUSet returns how many CPUs the cgroup itself is bound to.
func (c Cgroup) CPUSet() (int, bool) {
	text, _ := readText(c.places[cpuset].file("cpuset.cpus"))
	return countCPUs(text)
}

// CPUs returns how many CPUs a process may run on.
func (r Root) CPUs(pid int) (int, bool) {
	_, list, _ := strings.Cut(string(readTable(r.proc(pid, "status"))), "Cpus_allowed_list:")
	list, _, _ = strings.Cut(list, "\n")
	return countCPUs(list)
}

// countCPUs counts a list such as "0-3,8".
func countCPUs(list string) (int, bool) {
	count := 0
	for span := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 20)
		last, errLast := strconv.ParseUint(to, 10, 20)
		if errFirst != nil || errLast != nil || last < first {
			return 0, false
		}
		count += int(last-first) + 1
	}
	return count, true
}
