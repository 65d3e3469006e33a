// Package build gives tests the real programs, built from this checkout.
package build

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

var root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("cannot find the checkout: %w", err)
	}
	return string(out[:len(out)-1]), nil
})

var made sync.Map // target -> func() error

// Root returns the top of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// Jgm returns the path of bin/jgm.
func Jgm(t testing.TB) string { return Make(t, "bin/jgm") }

// NVML returns the path of bin/jgm-nvml, which lies beside bin/jgm.
func NVML(t testing.TB) string { return Make(t, "bin/jgm-nvml") }

// Collector returns the path of bin/jgm-collector.
func Collector(t testing.TB) string { return Make(t, "bin/jgm-collector") }

// Make brings a file that the Makefile knows up to date, once per test
// program, and returns its absolute path.
func Make(t testing.TB, target string) string {
	t.Helper()
	dir := Root(t)
	once, _ := made.LoadOrStore(target, sync.OnceValue(func() error { return runMake(dir, target) }))
	if err := once.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, target)
}

// Tests change HOME and PATH freely; make gets them as they were at the start.
var environ = os.Environ()

func runMake(dir, target string) error {
	// go test runs packages side by side, and they ask for the same files.
	lock, err := os.Open(filepath.Join(dir, "Makefile"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	cmd := exec.Command("/bin/sh", "-c", `exec make "$0"`, target)
	cmd.Dir, cmd.Env = dir, environ
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make %s: %w\n%s", target, err, out)
	}
	return nil
}

// Samples returns a path below the public samples that JGM_SAMPLES names, and
// skips the test when that is not set.
func Samples(t testing.TB, path ...string) string {
	t.Helper()
	dir := os.Getenv("JGM_SAMPLES")
	if dir == "" {
		t.Skip("JGM_SAMPLES is not set")
	}
	return filepath.Join(append([]string{dir}, path...)...)
}
