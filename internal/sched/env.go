package sched

import (
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Env reads environment variables, as os.Getenv does.
type Env func(name string) string

// First returns the value of the first of the variables that is set.
func (e Env) First(names ...string) string {
	for _, name := range names {
		if v := e(name); v != "" {
			return v
		}
	}
	return ""
}

// Count returns First as a number, or zero.
func (e Env) Count(names ...string) int { return Count(e.First(names...)) }

// Count reads a number that cannot be negative. Anything else is zero.
func Count(s string) int {
	if !IsNumber(s) {
		return 0
	}
	n, err := strconv.ParseUint(s, 10, 31)
	if err != nil {
		return 0
	}
	return int(n)
}

// Indices reads a list of device numbers such as "0,3". A list of anything else is nil.
func Indices(list string) []int {
	var indices []int
	for item := range strings.SplitSeq(list, ",") {
		if !IsNumber(item) {
			return nil
		}
		indices = append(indices, Count(item))
	}
	return indices
}

// maxNodeFile has room for a line for each of half a million cores.
const maxNodeFile = 16 << 20

// NodeFile returns the lines of a file in which a scheduler lists a job's
// resources, and when it was written. It exists only on the job's first node.
func NodeFile(path string) (lines []string, written time.Time) {
	// A node's collector reads users' environments as root, and merely opening
	// a device has effects. O_PATH opens nothing.
	place, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return nil, time.Time{}
	}
	defer place.Close()
	info, err := place.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxNodeFile {
		return nil, time.Time{}
	}
	f, err := os.Open("/proc/self/fd/" + strconv.Itoa(int(place.Fd())))
	if err != nil {
		return nil, time.Time{}
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxNodeFile))
	if err != nil {
		return nil, time.Time{}
	}
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines, info.ModTime()
}

// SetHosts sets the node list and count from names that may repeat, and
// returns how often the first one does.
func (a *Allocation) SetHosts(hosts []string) (onFirst int) {
	if len(hosts) == 0 {
		return 0
	}
	times := map[string]int{}
	for _, host := range hosts {
		times[host]++
	}
	a.NodeList, a.Nodes = FoldHosts(hosts), len(times)
	return times[hosts[0]]
}
