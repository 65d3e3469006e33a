package nvml

import (
	"embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

//go:embed src
var sources embed.FS

// Tests change HOME and PATH freely; the tools get them as they were at the start.
var environ = os.Environ()

var (
	compiling sync.Mutex
	compiled  = map[string][]byte{}
)

// compile builds one of the sources, once per test program.
func compile(t testing.TB, source string, hidden []string) []byte {
	t.Helper()
	compiling.Lock()
	defer compiling.Unlock()
	key := source + strings.Join(hidden, ",")
	if compiled[key] != nil {
		return compiled[key]
	}
	run := func(dir, script string) ([]byte, error) {
		cmd := exec.Command("/bin/sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, environ
		return cmd.CombinedOutput()
	}
	if _, err := run("", "command -v cc"); err != nil {
		t.Skip("the stand-in for NVIDIA's driver needs a C compiler, cc")
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, sources))
	script := "cc -w -o out src/smi.c -lpthread"
	if source == "nvml.c" {
		module, err := run(build.Root(t), `m=github.com/NVIDIA/go-nvml; go mod download $m; go list -m -f '{{.Dir}}' $m`)
		require.NoError(t, err, "%s", module)
		require.NoError(t, os.Symlink(filepath.Join(strings.TrimSpace(string(module)), "pkg/nvml"), filepath.Join(dir, "include")))
		exports := "{ global: *; local: " + strings.Join(append([]string{"none"}, hidden...), "; ") + "; };"
		require.NoError(t, os.WriteFile(filepath.Join(dir, "exports"), []byte(exports), 0o644))
		script = "cc -w -shared -fPIC -Iinclude -Wl,--version-script=exports -o out src/nvml.c -ldl -lpthread"
	}
	out, err := run(dir, script)
	require.NoError(t, err, "%s", out)
	compiled[key], err = os.ReadFile(filepath.Join(dir, "out"))
	require.NoError(t, err)
	return compiled[key]
}

// write replaces a file at once, readable by everyone whatever the umask.
func (d *Driver) write(name string, data []byte) {
	d.t.Helper()
	path := filepath.Join(d.dir, name)
	require.NoError(d.t, os.MkdirAll(filepath.Dir(path), 0o755))
	for dir := filepath.Dir(path); dir != d.dir; dir = filepath.Dir(dir) {
		require.NoError(d.t, os.Chmod(dir, 0o755))
	}
	// A program cannot start while another test's fork holds it open for writing.
	next := filepath.Join(d.dir, "next")
	syscall.ForkLock.RLock()
	err := os.WriteFile(next, data, 0o755)
	syscall.ForkLock.RUnlock()
	require.NoError(d.t, err)
	require.NoError(d.t, os.Chmod(next, 0o755))
	// The library tells scripts apart by inode and time, and the kernel's are coarse.
	require.NoError(d.t, os.Chtimes(next, time.Now(), time.Now()))
	require.NoError(d.t, os.Rename(next, path))
}
