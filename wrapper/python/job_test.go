package python_test

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// tmpDir is the JGM_TMPDIR of all tests, which so share the package's bytecode.
var tmpDir string

func TestMain(m *testing.M) {
	var err error
	if tmpDir, err = os.MkdirTemp("/tmp", "python"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(tmpDir)
	m.Run()
}

// job is a directory with a program in it, and the records of its runs.
type job struct {
	t      *testing.T
	dir    string
	root   string
	python string
	env    []string
}

func newJob(t *testing.T, python string, env ...string) *job {
	dir := t.TempDir()
	j := &job{t: t, dir: dir, root: filepath.Join(dir, "records"), python: python}
	j.env = append([]string{
		"PATH=" + strings.Join([]string{filepath.Dir(build.Jgm(t)), filepath.Dir(python), "/usr/bin", "/bin"}, ":"),
		"SLURM_CONF=/dev/null", "HOME=" + dir, "JGM_DIR=" + j.root, "JGM_TMPDIR=" + tmpDir, "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo",
	}, env...)
	return j
}

func (j *job) write(name, text string) {
	path := filepath.Join(j.dir, name)
	require.NoError(j.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(j.t, os.WriteFile(path, []byte(text), 0o600))
}

func (j *job) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(j.t.Context(), 5*time.Minute)
	j.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "/usr/bin/env", args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = j.dir, j.env, time.Minute
	return cmd
}

// outcome is all that a user sees of a command.
type outcome struct{ stdout, stderr, status string }

func (j *job) exec(args ...string) outcome {
	var stdout, stderr bytes.Buffer
	cmd := j.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(j.t, err)
	}
	return outcome{stdout.String(), stderr.String(), strings.TrimSuffix(cmd.ProcessState.String(), " (core dumped)")}
}

func (j *job) must(args ...string) string {
	got := j.exec(args...)
	require.Equal(j.t, "exit status 0", got.status, got.stderr)
	return got.stdout
}

// run runs a program under jgm.
func (j *job) run(program string) outcome {
	j.write("main.py", program)
	return j.exec("jgm", "run", "--", j.python, "main.py")
}

// runUnchanged also requires that it does just what it does without jgm.
func (j *job) runUnchanged(program string) outcome {
	got := j.run(program)
	require.Equal(j.t, j.exec(j.python, "main.py"), got)
	return got
}

func (j *job) events(names ...string) []recorded.Event { return recorded.Events(j.t, j.root, names...) }

func (j *job) bodies(name string) []string { return recorded.Bodies(j.t, j.root, name) }

// only returns the one event of that name.
func (j *job) only(name string) recorded.Event {
	events := j.events(name)
	require.Len(j.t, events, 1, "%s, with the console %q", name, j.bodies(schema.EventConsole))
	return events[0]
}

func (j *job) await(name string, count int) {
	require.Eventually(j.t, func() bool {
		_, err := os.Stat(filepath.Join(j.root, "runs"))
		return err == nil && len(j.events(name)) >= count
	}, 2*time.Minute, 50*time.Millisecond, "%d of %s", count, name)
}

func (j *job) spans() map[string]ptrace.Span {
	byName := map[string]ptrace.Span{}
	for _, span := range recorded.Spans(j.t, j.root) {
		byName[span.Name()] = span
	}
	return byName
}

// lastValues returns the last of each value.
func (j *job) lastValues() map[string]any {
	last := map[string]any{}
	for _, e := range j.events(schema.EventValues) {
		for name, value := range e.Attr(schema.Values).(map[string]any) {
			last[name] = value
		}
	}
	return last
}

func ranks(events []recorded.Event) (found []any) {
	for _, e := range events {
		found = append(found, e.Attr(schema.Rank))
	}
	return found
}

// resolve returns the interpreter itself, which may be behind a shim.
func resolve(t *testing.T, python string) string {
	out, err := exec.Command(python, "-c", "import sys; print(sys.executable)").Output()
	if err != nil {
		t.Skipf("%s does not run: %v", python, err)
	}
	return strings.TrimSpace(string(out))
}

func anyPython(t *testing.T) string {
	return resolve(t, cmp.Or(os.Getenv("JGM_TEST_PYTHON"), "python3"))
}

// eachPython runs a test on each interpreter in JGM_TEST_PYTHONS, a list like PATH.
func eachPython(t *testing.T, test func(t *testing.T, python string)) {
	t.Parallel()
	for _, python := range filepath.SplitList(cmp.Or(os.Getenv("JGM_TEST_PYTHONS"), "python3")) {
		t.Run(filepath.Base(strings.TrimSuffix(filepath.Dir(python), "/bin")), func(t *testing.T) {
			t.Parallel()
			test(t, resolve(t, python))
		})
	}
}

// packageDir returns where a package of JGM_TEST_PYTHON is.
func packageDir(t *testing.T, name string) string {
	const find = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]).origin)"
	out, err := exec.Command(anyPython(t), "-c", find, name).Output()
	if err != nil {
		t.Skipf("set JGM_TEST_PYTHON to a Python that has %s", name)
	}
	return filepath.Dir(string(out))
}

// jobWith returns a job on JGM_TEST_PYTHON, which must have the package.
func jobWith(t *testing.T, name string, env ...string) *job {
	t.Parallel()
	packageDir(t, name)
	return newJob(t, anyPython(t), env...)
}

func needBubblewrap(t *testing.T) {
	if out, err := exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true").CombinedOutput(); err != nil {
		t.Skipf("bubblewrap does not work here: %v %s", err, out)
	}
}
