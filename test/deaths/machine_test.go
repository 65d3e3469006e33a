package deaths

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

const patience = 4 * time.Minute

// machine is a bare machine with jgm on PATH, and a home that holds the files of testdata.
type machine struct {
	t    *testing.T
	home string
	env  []string
}

// newMachine skips the test when one of the programs is missing. "torch" is a Python that has PyTorch.
func newMachine(t *testing.T, needs ...string) *machine {
	t.Parallel()
	m := &machine{t: t, home: t.TempDir()}
	path := filepath.Dir(build.Jgm(t)) + ":/usr/bin:/bin"
	for _, program := range needs {
		if program == "torch" {
			python := os.Getenv("JGM_TEST_PYTHON")
			if python == "" {
				t.Skip("JGM_TEST_PYTHON does not name a Python with PyTorch")
			}
			path = filepath.Dir(python) + ":" + path
		} else if _, err := os.Stat("/usr/bin/" + program); err != nil {
			t.Skip("needs /usr/bin/" + program)
		}
	}
	require.NoError(t, os.CopyFS(m.home, os.DirFS("testdata")))
	m.env = []string{
		"PATH=" + path, "HOME=" + m.home, "JGM_DIR=" + m.home + "/jgm", "LANG=C.UTF-8", "JGM_SCHEDULER=none", "SLURM_CONF=/dev/null",
		"OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo",
	}
	return m
}

// prelude gives scripts `await FILE`, which waits for it to exist.
const prelude = `ulimit -c 0; await() { until [ -s "$1" ]; do sleep 0.05; done; }; export -f await; `

// start runs a bash script in a session of its own, and returns a way to wait for it.
func (m *machine) start(script string) (wait func()) {
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	cmd := exec.CommandContext(ctx, "bash", "-c", prelude+script)
	out, err := os.Create(filepath.Join(m.home, "stdout"))
	require.NoError(m.t, err)
	defer out.Close()
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = m.home, m.env, out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	require.NoError(m.t, cmd.Start())
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the verdict tells how it ended
		close(done)
	}()
	m.t.Cleanup(func() {
		cancel()
		<-done
		if text, _ := os.ReadFile(out.Name()); m.t.Failed() {
			m.t.Logf("the job printed:\n%s", text)
		}
	})
	return func() { <-done }
}

func (m *machine) touch(name string) {
	require.NoError(m.t, os.WriteFile(filepath.Join(m.home, name), []byte("x"), 0o600))
}

// until returns the newest run's story once that passes a test.
func (m *machine) until(what string, holds func(Story) bool) Story {
	m.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		cmd := exec.Command(build.Jgm(m.t), "show", "--json")
		cmd.Env = m.env
		out, err := cmd.Output()
		if err == nil {
			if s := Parse(m.t, string(out)); holds(s) {
				return s
			}
		}
		require.True(m.t, time.Now().Before(deadline), "waited in vain for %s: %v\n%s", what, err, out)
		time.Sleep(pause)
	}
}

func (m *machine) ended() Story {
	m.t.Helper()
	return m.until("the end", func(s Story) bool { return s.State == "ended" })
}

// death is a row of the matrix.
type death struct {
	name, script string
	want         Want
}

func provoke(t *testing.T, needs []string, deaths []death) {
	t.Parallel()
	for _, d := range deaths {
		t.Run(d.name, func(t *testing.T) {
			m := newMachine(t, needs...)
			m.start(d.script)()
			d.want.Check(t, m.ended())
		})
	}
}
