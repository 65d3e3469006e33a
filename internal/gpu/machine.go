package gpu

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Machine is where to look for GPUs.
type Machine struct {
	// Root holds dev, proc and sys: "/", or JGM_GPU_ROOT.
	Root string
	// Env is the environment of the programs that read the cards.
	Env []string
	// Bin is the directory in which jgm-nvml is looked for before PATH.
	Bin string
}

// Here returns the machine as a process with that environment finds it.
func Here(env []string) Machine {
	m := Machine{Env: env, Root: "/"}
	if root, _ := lookup(env, "JGM_GPU_ROOT"); root != "" {
		m.Root = root
	}
	if self, err := os.Executable(); err == nil {
		m.Bin = filepath.Dir(self)
	}
	return m
}

func lookup(env []string, name string) (string, bool) {
	for _, entry := range slices.Backward(env) {
		if rest, ok := strings.CutPrefix(entry, name); ok && strings.HasPrefix(rest, "=") {
			return rest[1:], true
		}
	}
	return "", false
}

// Present reports whether there is a driver to ask. It starts no program.
func (m Machine) Present() bool { return m.hasNVIDIA() || len(m.amdCards()) > 0 }

func (m Machine) hasNVIDIA() bool {
	for _, path := range []string{"dev/nvidiactl", "proc/driver/nvidia"} {
		if unix.Access(filepath.Join(m.Root, path), unix.F_OK) == nil {
			return true
		}
	}
	// WSL and some sandboxes have no such files, and bring their tools in a
	// directory of their own. Those of the system's packages prove nothing:
	// nodes without GPUs often boot the same image.
	own := func(path string) bool {
		dir := filepath.Dir(path)
		return path != "" && filepath.Base(dir) != "stubs" &&
			!slices.Contains([]string{"/bin", "/usr/bin", "/lib64", "/usr/lib64", "/usr/lib/x86_64-linux-gnu"}, dir)
	}
	return own(m.search("PATH", smiProgram, unix.X_OK)) || own(m.search("LD_LIBRARY_PATH", "libnvidia-ml.so.1", unix.R_OK))
}

// search finds a file in the absolute directories that a variable lists.
func (m Machine) search(variable, name string, mode uint32) string {
	list, _ := lookup(m.Env, variable)
	for _, dir := range filepath.SplitList(list) {
		if path := filepath.Join(dir, name); filepath.IsAbs(path) && unix.Access(path, mode) == nil {
			return path
		}
	}
	return ""
}

func (m Machine) nvmlPath() string {
	if path := filepath.Join(m.Bin, nvmlProgram); m.Bin != "" && unix.Access(path, unix.X_OK) == nil {
		return path
	}
	return m.search("PATH", nvmlProgram, unix.X_OK)
}

// Devices lists the cards' device files that this process may open, and tells
// whether that is only a part of the node's cards, as in a device cgroup or a
// container. It asks access(2), which obeys device cgroups, since opening the
// file would wake the card.
func (m Machine) Devices() (open []string, restricted bool) {
	files, _ := filepath.Glob(filepath.Join(m.Root, "dev/nvidia[0-9]*"))
	total := max(len(files), len(m.busIDs()))
	if total == 0 {
		for _, card := range m.amdCards() {
			files = append(files, card.device)
		}
		total = len(files)
	}
	for _, file := range files {
		if unix.Access(file, unix.R_OK) == nil {
			open = append(open, filepath.Base(file))
		}
	}
	return open, len(open) < total
}

// busIDs lists the node's NVIDIA cards in NVML's order, whatever the cgroup.
func (m Machine) busIDs() []string {
	entries, _ := os.ReadDir(filepath.Join(m.Root, "proc/driver/nvidia/gpus"))
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = shortBusID(entry.Name())
	}
	return ids
}

// shortBusID gives NVML's 00000000:3B:00.0 and the kernel's 0000:3b:00.0 one form.
func shortBusID(id string) string {
	domain, rest, _ := strings.Cut(strings.ToLower(id), ":")
	return cmp.Or(strings.TrimLeft(domain, "0"), "0") + ":" + rest
}

// renumber replaces NVML's indices, which start again at 0 in a device cgroup,
// with the node's.
func renumber(cards []Card, busIDs []string) {
	for i := range cards {
		if index := slices.Index(busIDs, shortBusID(cards[i].BusID)); index >= 0 {
			cards[i].Index = index
		}
	}
}
