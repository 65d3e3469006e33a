//go:build dist

// Package dist installs what `make dist` built, in each way that docs/install.md
// gives, and uses it outside the checkout. `make test-dist` runs it.
package dist

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/collector"
	"github.com/jobgpumonitor/jgm/test/nvml"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
)

var (
	folder   = os.Getenv("JGM_TEST_DIST")
	machines = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}
	machine  = machines[runtime.GOARCH]
)

// artifact returns the one file of the release that matches.
func artifact(t *testing.T, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(folder, pattern))
	require.NoError(t, err)
	require.Len(t, found, 1, pattern)
	return found[0]
}

// need returns the path of a program, or skips the test.
func need(t *testing.T, program string) string {
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skip(err)
	}
	return path
}

// user has an empty home, and an environment that does not name the checkout.
type user struct {
	t    *testing.T
	home string
	env  []string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	u := &user{t: t, home: t.TempDir()}
	u.env = []string{"HOME=" + u.home, "PATH=/usr/bin:/bin", "SLURM_CONF=/dev/null", "JGM_SCHEDULER=none", "PIP_NO_INDEX=1"}
	return u
}

// withGo lends the user Go and its caches.
func (u *user) withGo() *user {
	out, err := exec.Command("go", "env", "GOROOT", "GOCACHE", "GOMODCACHE", "GOPROXY", "GOSUMDB").Output()
	require.NoError(u.t, err)
	v := strings.Split(string(out), "\n")
	u.env = append(u.env, "PATH="+v[0]+"/bin:/usr/bin:/bin", "GOCACHE="+v[1], "GOMODCACHE="+v[2], "GOPROXY="+v[3], "GOSUMDB="+v[4], "CGO_ENABLED=0")
	return u
}

// sh runs a script that must succeed, with the arguments from $1, and returns its stdout.
func (u *user) sh(script string, args ...string) string {
	u.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(u.t.Context(), "bash", append([]string{"-eo", "pipefail", "-c", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = u.home, u.env, &stderr
	out, err := cmd.Output()
	require.NoError(u.t, err, "%s\n%s%s", script, out, &stderr)
	return string(out)
}

func (u *user) unpack(packages ...string) (prefix string) {
	for _, name := range packages {
		u.sh(`mkdir -p opt && tar -xzf "$1" --strip-components=1 -C opt`, artifact(u.t, name+"-[0-9]*-linux-"+runtime.GOARCH+".tar.gz"))
	}
	return filepath.Join(u.home, "opt")
}

// runJob runs the example to its death on a GPU of the tests' driver, and asks for its story.
func (u *user) runJob(bin string) {
	u.sh(`cp "$1" .`, filepath.Join(build.Root(u.t), "examples/demo.py"))
	u.env = append(u.env, nvml.Start(u.t, nvml.Cards(1)...).Env()...)
	u.env = append(u.env, "CUDA_VISIBLE_DEVICES=0", "PATH="+bin+":/usr/bin:/bin")
	var story struct {
		Verdict struct{ Cause, Summary string }
		Values  map[string]float64
		GPUs    []any
	}
	shown := u.sh(`jgm run -- python3 demo.py --seconds 10 --fail >&2 || test $? = 1; jgm show --json`)
	require.NoError(u.t, json.Unmarshal([]byte(shown), &story))
	assert.Equal(u.t, "exception", story.Verdict.Cause)
	assert.Contains(u.t, story.Verdict.Summary, "FloatingPointError")
	assert.Contains(u.t, story.Values, "loss")
	if _, err := os.Stat(filepath.Join(bin, "jgm-nvml")); err == nil {
		assert.Len(u.t, story.GPUs, 1)
	}
}

// runAndShipJob also has the installed collector send the job's verdict to a backend.
func (u *user) runAndShipJob(prefix, config string) {
	u.runJob(filepath.Join(prefix, "bin"))
	sink := otlpsink.Start(u.t)
	c := collector.New(u.t, config, "JGM_DIRS="+filepath.Join(u.home, ".jobgpumonitor"), "JGM_OTLP_ENDPOINT="+sink.URL)
	c.Program = filepath.Join(prefix, "bin/jgm-collector")
	c.Quick().Start()
	require.Eventually(u.t, func() bool {
		return len(sink.Events(schema.EventVerdict)) > 0 && len(sink.Events(schema.EventException)) > 0
	}, 3*time.Minute, 100*time.Millisecond)
	c.Stop()
}

func TestTheArchives(t *testing.T) {
	u := newUser(t)
	prefix := u.unpack("jgm", "jgm-collector")
	u.runAndShipJob(prefix, filepath.Join(prefix, "share/jgm/collector/site.yaml"))
}

func TestTheSingleFile(t *testing.T) {
	u := newUser(t)
	u.sh(`install -D "$1" bin/jgm`, artifact(t, "jgm-*-linux-"+runtime.GOARCH))
	u.runJob(filepath.Join(u.home, "bin"))
}

func TestTheDebs(t *testing.T) {
	u := newUser(t)
	u.sh(`for deb in "$2"/*_"$3".deb; do "$1" -x "$deb" root; done`, need(t, "dpkg-deb"), folder, runtime.GOARCH)
	u.runAndShipJob(filepath.Join(u.home, "root/usr"), filepath.Join(u.home, "root/etc/jgm/site.yaml"))
}

func TestTheRPMs(t *testing.T) {
	u := newUser(t)
	u.sh(`for rpm in "$3"/*."$4".rpm; do "$1" -K --nosignature "$rpm"; mkdir -p root; "$2" - <"$rpm" | tar -xz -C root; done`,
		need(t, "rpm"), need(t, "rpm2archive"), folder, machine)
	u.runAndShipJob(filepath.Join(u.home, "root/usr"), filepath.Join(u.home, "root/etc/jgm/site.yaml"))
}

// useWheel installs with pip, and records a job with and without the wrapper.
func (u *user) useWheel(source string) {
	python, err := exec.Command(need(u.t, "python3"), "-c", "import sys, ensurepip; print(end=sys.executable)").Output()
	require.NoError(u.t, err, "python3 needs its venv module")
	u.sh(`"$1" -m venv env; env/bin/pip install --disable-pip-version-check "$2"`, string(python), source)
	for _, way := range []string{`JGM_AUTO=1 env/bin/python -c '1 / 0'`, `env/bin/python -c 'import jobgpumonitor.auto; 1 / 0'`} {
		assert.Contains(u.t, u.sh(`export JGM_DIR=$(mktemp -dp .); `+way+` || env/bin/jgm show`), "ZeroDivisionError", way)
	}
	u.runJob(filepath.Join(u.home, "env/bin"))
	assert.Empty(u.t, u.sh(`pip uninstall -qy jobgpumonitor; find env -name '*jgm*' -o -name 'jobgpumonitor*'`))
}

func TestTheWheel(t *testing.T) { newUser(t).useWheel(artifact(t, "*_"+machine+".whl")) }

func TestPipInstallsAClone(t *testing.T) {
	newUser(t).withGo().useWheel("git+file://" + build.Root(t))
}

func TestMakeInstallsAClone(t *testing.T) {
	u := newUser(t).withGo()
	u.sh(`git clone -q "file://$1" clone; umask 077; make -C clone install-cli 'PREFIX=~/my tools'`, build.Root(t))
	prefix := filepath.Join(u.home, "my tools")
	assert.NoFileExists(t, filepath.Join(prefix, "bin/jgm-collector"))
	u.sh(`make -C clone install PREFIX="$1"; mv clone moved`, prefix)
	assert.Empty(t, u.sh(`find "$1" ! -perm -o=r`, prefix), "every user may read it")
	assert.Contains(t, u.sh(`cat "$1"/lib/systemd/system/jgm-collector.service`, prefix), `ExecStart="`+prefix+`/bin/jgm-collector"`)
	u.runAndShipJob(prefix, filepath.Join(prefix, "share/jgm/collector/site.yaml"))
	assert.Empty(t, u.sh(`make -C moved uninstall PREFIX="$1" >&2; find "$1" ! -type d`, prefix))
}
