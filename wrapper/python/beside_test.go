package python_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
)

// installed returns a job whose Python finds the package with no wrapper.
func installed(t *testing.T, python string, env ...string) *job {
	source := filepath.Join(build.Root(t), "wrapper/python/src")
	return newJob(t, python, append(env, "PYTHONPATH="+source, "PYTHONPYCACHEPREFIX="+tmpDir)...)
}

func TestJgmBesideTheProcess(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		for ending, code := range map[string]any{
			"":            int64(0),
			"sys.exit(3)": int64(3),
			"1 / 0":       int64(1),
			"try: sys.exit(3)\nexcept SystemExit: pass": int64(0),
			"jgm.finish(4); jgm.log(late=1)":            int64(4),
			"raise SystemExit(5)":                       nil,
			"os.kill(os.getpid(), 9)":                   nil,
		} {
			j := installed(t, python)
			j.write("main.py", `
import os, sys, jobgpumonitor.auto, jobgpumonitor as jgm
jgm.log(own=1)
try: os.wait()
except ChildProcessError: os.system(sys.executable + " -c 'import jobgpumonitor as j; j.log(child=2); j.finish(9)'")
`+ending)
			j.exec(python, "main.py") // returns when jgm has closed stderr too
			assert.Equal(t, map[string]any{"own": 1.0, "child": 2.0}, j.lastValues(), ending)
			var recorded any
			for _, end := range j.events(schema.EventCommandEnd) {
				recorded = end.Attr(schema.ExitCode)
			}
			assert.Equal(t, code, recorded, ending)
		}
	})
}

func TestJgmAutoNeedsNoLineOfCode(t *testing.T) {
	eachPython(t, func(t *testing.T, python string) {
		j := newJob(t, python, "PYTHONPYCACHEPREFIX="+tmpDir)
		j.must(python, "-m", "venv", "--without-pip", "env")
		j.must("sh", "-c", `ln -s "$0"/* env/lib/python3*/site-packages/`, filepath.Join(build.Root(t), "wrapper/python/src"))
		j.write("main.py", "import sys; print('jobgpumonitor' in sys.modules, sys.getprofile()); 1 / 0")

		plain := j.exec("JGM_AUTO=0", "env/bin/python", "main.py")
		assert.Equal(t, "False None\n", plain.stdout)
		assert.NoDirExists(t, j.root)

		assert.Equal(t, outcome{"True None\n", plain.stderr, plain.status}, j.exec("JGM_AUTO=1", "env/bin/python", "main.py"))
		assert.Equal(t, "ZeroDivisionError", j.only(schema.EventException).Attr(schema.ExceptionType))
		assert.EqualValues(t, 1, j.only(schema.EventCommandEnd).Attr(schema.ExitCode))
	})
}

func TestWatchByHand(t *testing.T) {
	t.Parallel()
	const program = `
import os, jobgpumonitor as jgm
jgm.log(before=1)
for name in "ab":
    print(jgm.watch(name), end=" ")
    jgm.log({name: 1})
    jgm.finish()
`
	j := installed(t, anyPython(t))
	j.write("main.py", program)
	assert.Equal(t, "True True ", j.must(j.python, "main.py"))
	assert.Equal(t, map[string]any{"a": 1.0, "b": 1.0}, j.lastValues())
	assert.Len(t, j.events(schema.EventCommandEnd), 2)

	j = installed(t, j.python)
	j.run(program)
	assert.Len(t, j.events(schema.EventCommandStart), 1, "a wrapper records already")
	assert.Len(t, j.lastValues(), 3)

	j = installed(t, j.python)
	j.write("main.py", program)
	assert.Equal(t, outcome{"False False ", "", "exit status 0"}, j.exec("JGM_DISABLED=1", j.python, "main.py"))
	assert.Contains(t, j.exec("PATH=/nowhere", j.python, "main.py").stderr, "there is no jgm on PATH")
	assert.NoDirExists(t, j.root)
}

func TestInABareRoot(t *testing.T) {
	t.Parallel()
	needBubblewrap(t)
	j := newJob(t, anyPython(t))
	j.write("home/main.py", "import jobgpumonitor; jobgpumonitor.log(x=1); 1 / 0")
	j.write("records/.keep", "")
	bare := []string{
		"bwrap", "--unshare-all", "--clearenv", "--setenv", "HOME", "/home", "--setenv", "JGM_DIR", "/records",
		"--ro-bind", build.Jgm(t), "/jgm", "--bind", j.root, "/records", "--ro-bind", filepath.Join(j.dir, "home"), "/home",
	}
	j.must(append(bare, "--remount-ro", "/", "/jgm", "run", "--", "/jgm", "emit", "values", "bare=1")...)

	prefix := strings.TrimSpace(j.must(j.python, "-c", "import sys; print(sys.prefix)"))
	for _, dir := range []string{"/usr", "/lib", "/lib64", prefix} {
		bare = append(bare, "--ro-bind-try", dir, dir)
	}
	j.exec(append(bare, "--proc", "/proc", "--remount-ro", "/", "/jgm", "run", "--", j.python, "/home/main.py")...)
	assert.Equal(t, map[string]any{"bare": 1.0, "x": 1.0}, j.lastValues())
	j.only(schema.EventException)
}
