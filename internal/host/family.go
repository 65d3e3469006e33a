package host

import (
	"strconv"
	"strings"
	"sync"
)

// Parent returns a process's parent.
func (r Root) Parent(pid int) (int, bool) {
	p, err := r.process(pid)
	if err != nil {
		return 0, false
	}
	stat, err := p.Stat()
	return stat.PPID, err == nil
}

// Lineage lists a process and its ancestors, or nothing if it cannot be seen.
func (r Root) Lineage(pid int) []int {
	const deepest = 64
	var line []int
	for len(line) < deepest && pid > 0 {
		parent, ok := r.Parent(pid)
		if !ok {
			break
		}
		line, pid = append(line, pid), parent
	}
	return line
}

// childFinder returns a function that lists a process's children, good for one
// reading. The kernel lists them by thread; only where it was built without
// that are all processes looked at.
func (r Root) childFinder() func(pid, threads int) []int {
	byParent := sync.OnceValue(func() map[int][]int {
		children := map[int][]int{}
		if _, listed := readText(string(r) + "/proc/thread-self/children"); listed {
			return children // the process has just ended
		}
		for _, pid := range r.PIDs() {
			if parent, ok := r.Parent(pid); ok {
				children[parent] = append(children[parent], pid)
			}
		}
		return children
	})
	return func(pid, threads int) []int {
		tids := []int{pid}
		if threads > 1 {
			tids = numbered(r.proc(pid, "task"))
		}
		var children []int
		for _, tid := range tids {
			text, ok := readText(r.proc(pid, "task/"+strconv.Itoa(tid)+"/children"))
			if !ok && tid == pid {
				return byParent()[pid]
			}
			children = append(children, numbers(strings.Fields(text))...)
		}
		return children
	}
}
