package host

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// fakeProc is a /proc that a test writes.
type fakeProc struct {
	t    require.TestingT
	root Root
}

type fakeProcess struct{ pid, ppid, start, ticks, childTicks int }

func (f fakeProc) set(processes ...fakeProcess) {
	require.NoError(f.t, os.RemoveAll(string(f.root)+"/proc"))
	require.NoError(f.t, os.MkdirAll(string(f.root)+"/proc", 0o755))
	for _, p := range processes {
		require.NoError(f.t, os.MkdirAll(f.root.proc(p.pid, ""), 0o755))
		stat := fmt.Sprintf("%d (a) b) S %d 1 1 0 -1 0 0 0 0 0 %d 0 %d 0 20 0 1 0 %d", p.pid, p.ppid, p.ticks, p.childTicks, p.start)
		for range 30 {
			stat += " 0"
		}
		require.NoError(f.t, os.WriteFile(f.root.proc(p.pid, "stat"), []byte(stat), 0o644))
	}
}

// The fake has no children files, so these also cover a kernel without them.
func TestCPUTimeIsCountedOnceAndNeverFalls(t *testing.T) {
	const top, child, other = 1 << 23, 1<<23 + 1, 1<<23 + 2
	first := []fakeProcess{{top, 1, 1, 100, 0}, {child, top, 2, 300, 0}, {other, 1, 3, 9000, 0}}
	for name, c := range map[string]struct {
		then    [][]fakeProcess
		seconds float64
	}{
		"a child is waited for":            {[][]fakeProcess{{{top, 1, 1, 100, 350}}}, 4.5},
		"its parent is read just before":   {[][]fakeProcess{{{top, 1, 1, 100, 0}}, {{top, 1, 1, 100, 350}}}, 4.5},
		"its parent ignores SIGCHLD":       {[][]fakeProcess{{{top, 1, 1, 100, 0}}, {{top, 1, 1, 100, 0}}, {{top, 1, 1, 200, 0}}}, 5},
		"it loses its parent":              {[][]fakeProcess{{{child, 1, 2, 500, 0}}, {}}, 6},
		"a stranger gets its number":       {[][]fakeProcess{{{top, 1, 1, 100, 300}, {child, 1, 77, 5000, 0}}}, 4},
		"one comes and goes between looks": {[][]fakeProcess{{{top, 1, 1, 100, 200}, {child, top, 2, 300, 0}}}, 6},
	} {
		proc := fakeProc{t, Root(t.TempDir())}
		tree := proc.root.NewTree()
		proc.set(first...)
		usage := tree.Follow(top, false)
		require.InDelta(t, 4, usage.CPUSeconds, 1e-9)
		for _, processes := range c.then {
			proc.set(processes...)
			usage = tree.Follow(top, false)
		}
		assert.InDelta(t, c.seconds, usage.CPUSeconds, 1e-9, name)
	}
}

func TestCPUTimeMatchesWhatWasSpent(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		proc := fakeProc{t, Root(dir)}
		tree := proc.root.NewTree()
		const top = 1 << 23
		live, next, spent := []fakeProcess{{top, 1, 1, 0, 0}}, top+1, 0
		for step := range 10 {
			i := rapid.IntRange(0, len(live)-1).Draw(t, "process")
			ticks := rapid.IntRange(1, 50).Draw(t, "ticks")
			live[i].ticks, spent = live[i].ticks+ticks, spent+ticks
			if last := live[len(live)-1]; len(live) > 1 && rapid.Bool().Draw(t, "exit") {
				live = live[:len(live)-1]
				for j := range live {
					if live[j].pid == last.ppid {
						live[j].childTicks += last.ticks + last.childTicks
					}
				}
			} else {
				live, next = append(live, fakeProcess{next, live[i].pid, next, 0, 0}), next+1
			}
			if step%3 == 0 {
				proc.set(live...)
				require.InDelta(t, float64(spent)/100, tree.Follow(top, false).CPUSeconds, 1e-9)
			}
		}
	})
}

// python starts a script, and returns once it has printed a line. The script
// goes on when its input ends.
func python(t *testing.T, script string) (*exec.Cmd, io.Closer) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	cmd := exec.Command("python3", "-S", "-c", "import mmap, os, sys, threading\n"+script)
	cmd.Dir, cmd.Stderr = t.TempDir(), os.Stderr
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { stdin.Close(); _ = cmd.Wait() })
	_, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return cmd, stdin
}

const mb = 1 << 20

func TestForkedWorkersAndMappedFilesAreNotCountedAsMemory(t *testing.T) {
	t.Parallel()
	cmd, _ := python(t, `
data = b"x" * (60 << 20)
with open("set", "wb") as f: f.write(data)
f = open("set", "rb"); mapped = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ); sum(mapped[::4096])
r, w = os.pipe()
def worker():
    if os.fork() == 0:
        own = b"y" * (10 << 20); os.write(w, b"."); sys.stdin.read(); os._exit(0)
    os.read(r, 1)
def from_a_thread():
    worker(); worker(); worker(); print(flush=True); sys.stdin.read()
threading.Thread(target=from_a_thread).start()`)
	var fs syscall.Statfs_t
	if syscall.Statfs(filepath.Join(cmd.Dir), &fs) == nil && fs.Type == 0x01021994 {
		t.Skip("a file on tmpfs is memory")
	}
	usage := System.NewTree().Follow(cmd.Process.Pid, true)
	assert.Equal(t, 4, usage.Processes)
	assert.Equal(t, 5, usage.Threads)
	assert.InDelta(t, 100*mb, usage.Memory, 12*mb)
	assert.InDelta(t, 100*mb, usage.Peak, 12*mb)
	assert.Greater(t, usage.Moved, int64(60*mb))
}

func TestASpikeBetweenReadingsShowsInThePeak(t *testing.T) {
	t.Parallel()
	cmd, stdin := python(t, `
data = b"x" * (50 << 20); del data
print(flush=True); sys.stdin.read()
data = b"x" * (90 << 20)`)
	tree := System.NewTree()
	before := tree.Follow(cmd.Process.Pid, true)
	assert.Less(t, before.Memory, int64(15*mb))
	assert.InDelta(t, 55*mb, before.Peak, 8*mb)

	stdin.Close()
	require.NoError(t, cmd.Wait())
	tree.Ended(cmd.ProcessState.SysUsage().(*syscall.Rusage))
	after := tree.Follow(cmd.Process.Pid, true)
	assert.Zero(t, after.Processes)
	assert.InDelta(t, 95*mb, after.Peak, 8*mb)
	assert.InDelta(t, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), after.CPUSeconds, float64(time.Millisecond)/1e9)
}

func TestARecorderBesideItsCommandLeavesItselfOut(t *testing.T) {
	tree := System.NewTree()
	tree.Follow(os.Getppid(), true)
	_, parent := tree.Name(os.Getppid())
	_, self := tree.Name(os.Getpid())
	assert.True(t, parent)
	assert.False(t, self)
}
