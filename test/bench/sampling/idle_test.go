//go:build bench

package sampling

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/nvml"
)

// settling lets every program start, and puts the window's ends between samples.
const settling = 17 * time.Second

// idler is a command that does nothing, under something that samples it.
type idler struct {
	b   *testing.B
	dir string
	pid int
}

func startIdler(b *testing.B, env []string, args ...string) idler {
	dir := b.TempDir()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append([]string{"HOME=" + dir, "JGM_DIR=" + filepath.Join(dir, "jgm"), "PATH=/usr/bin:/bin"}, env...)
	require.NoError(b, cmd.Start())
	b.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	return idler{b, dir, cmd.Process.Pid}
}

// usage adds up a process and its descendants. The scheduler's count of CPU
// time is exact, where that of /proc/PID/stat has steps of 10 ms.
func usage(b *testing.B, pid int) (seconds float64, resident map[string]int) {
	resident = map[string]int{}
	for queue := []int{pid}; len(queue) > 0; queue = queue[1:] {
		threads, err := procfs.AllThreads(queue[0])
		require.NoError(b, err)
		for _, thread := range threads {
			spent, _ := thread.Schedstat()
			seconds += float64(spent.RunningNanoseconds) / 1e9
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", queue[0], thread.PID))
			for word := range strings.FieldsSeq(string(children)) {
				child, _ := strconv.Atoi(word)
				queue = append(queue, child)
			}
		}
		stat, err := threads[0].Stat()
		require.NoError(b, err)
		if stat.Comm != "sleep" {
			resident[stat.Comm] += stat.ResidentMemory()
		}
	}
	return seconds, resident
}

// lineSize returns the mean size of the lines of a signal that match.
func (i idler) lineSize(signal string, match func(line []byte) bool) float64 {
	files, _ := filepath.Glob(filepath.Join(i.dir, "jgm/runs/*/*/*/*."+signal+".jsonl"))
	require.Len(i.b, files, 1)
	text, err := os.ReadFile(files[0])
	require.NoError(i.b, err)
	lines := slices.DeleteFunc(slices.Collect(bytes.Lines(text))[1:], func(line []byte) bool { return !match(line) })
	require.NotEmpty(i.b, lines)
	return float64(len(bytes.Join(lines, nil))) / float64(len(lines))
}

// day works out the files of a day from the lines of a minute. The first hour
// has a sample every 10 s, each sixth with the slow figures; the rest have one
// a minute, each fourth with them. A heartbeat comes every 15 s.
func (i idler) day() (first, later float64) {
	isFull := func(line []byte) bool { return bytes.Contains(line, []byte(schema.MetricThreads.Name)) }
	full := i.lineSize("metrics", isFull)
	brief := i.lineSize("metrics", func(line []byte) bool { return !isFull(line) })
	beat := i.lineSize("logs", func(line []byte) bool { return bytes.Contains(line, []byte(`"`+schema.EventHeartbeat+`"`)) })
	firstHour, laterHour := 60*full+300*brief+240*beat, 15*full+45*brief+240*beat
	return firstHour + 23*laterHour, 24 * laterHour
}

// calls counts the traced system calls on JGM_DIR, and on the kernel's own files.
func (i idler) calls() (storage, kernel int) {
	text, _ := os.ReadFile(filepath.Join(i.dir, "trace"))
	for line := range strings.Lines(string(text)) {
		line = strings.Replace(line, "AT_FDCWD<"+i.dir+">", "", 1)
		if strings.Contains(line, "/proc/") || strings.Contains(line, "/sys/") {
			kernel++
		} else if strings.Contains(line, i.dir) {
			storage++
		}
	}
	return storage, kernel
}

// BenchmarkIdle watches one minute of a wrapped sleep, with the default settings.
func BenchmarkIdle(b *testing.B) {
	cards := nvml.Cards(4)
	for i := range cards {
		cards[i].Utilization, cards[i].MemoryBusy, cards[i].MemoryUsed, cards[i].Power = 97, 43, 71234<<20, 387.125
	}
	driver := nvml.Start(b, cards...)
	gpus := append(driver.Env(), "CUDA_VISIBLE_DEVICES=0,1,2,3")
	build.NVML(b)
	alone := filepath.Join(b.TempDir(), "jgm") // with no jgm-nvml beside it
	require.NoError(b, exec.Command("cp", build.Jgm(b), alone).Run())
	sleep := []string{"run", "--", "sleep", "600"}
	wrapped := append([]string{build.Jgm(b)}, sleep...)

	names := []string{"no GPU", "4 GPUs, jgm-nvml", "4 GPUs, nvidia-smi"}
	idlers := []idler{
		startIdler(b, nil, wrapped...),
		startIdler(b, gpus, wrapped...),
		startIdler(b, append(gpus, "PATH="+driver.SMI()+":/usr/bin:/bin"), append([]string{alone}, sleep...)...),
	}
	if peer := os.Getenv("JGM_TEST_WANDB_PYTHON"); peer != "" {
		names = append(names, "peer: wandb, no GPU")
		idlers = append(idlers, startIdler(b, []string{"WANDB_MODE=offline", "WANDB_ERROR_REPORTING=false"},
			peer, "-c", "import time, wandb; wandb.init(); time.sleep(600)"))
	}
	var traced idler
	if _, err := exec.LookPath("strace"); err == nil {
		traced = startIdler(b, gpus, append([]string{"strace", "-fy", "-s0", "-otrace", "-etrace=%file,%desc,%%statfs"}, wrapped...)...)
	}

	time.Sleep(settling)
	var before []float64
	for _, i := range idlers {
		seconds, _ := usage(b, i.pid)
		before = append(before, seconds)
	}
	storageBefore, kernelBefore := traced.calls()
	time.Sleep(time.Minute)

	for n, i := range idlers {
		seconds, resident := usage(b, i.pid)
		var sizes []string
		for name, size := range resident {
			sizes = append(sizes, fmt.Sprintf("%s %.1f MiB", name, float64(size)/(1<<20)))
		}
		slices.Sort(sizes)
		fmt.Printf("idle minute, %-20s %.4f CPU-s (target 0.011)  resident: %s\n", names[n]+":", seconds-before[n], strings.Join(sizes, ", "))
	}
	first, later := idlers[1].day()
	fmt.Printf("files of a quiet 4-GPU job:       %.1f MB on the first day, %.1f MB on later ones (target 25)\n", first/1e6, later/1e6)
	if storage, kernel := traced.calls(); traced.pid != 0 {
		fmt.Printf("file system calls a minute:       %d on storage, %d on /proc and /sys\n", storage-storageBefore, kernel-kernelBefore)
	}
}
