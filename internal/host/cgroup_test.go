package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func fixture(t *testing.T, name string) Root {
	root := t.TempDir()
	archive, err := txtar.ParseFile(filepath.Join("testdata", name+".txtar"))
	require.NoError(t, err)
	require.NoError(t, txtar.Write(archive, root))
	return Root(root)
}

func known[T any](t *testing.T) func(T, bool) T {
	return func(v T, ok bool) T {
		t.Helper()
		require.True(t, ok)
		return v
	}
}

func TestBothVersionsGiveTheSameFigures(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		t.Run(version, func(t *testing.T) {
			task := known[Cgroup](t)(fixture(t, version).Mounts().Of(100))
			job := known[JobGroup](t)(task.Job())
			assert.True(t, job.Is("slurm", "21"))
			assert.False(t, job.Is("pbs", "21"))
			assert.ElementsMatch(t, []int{100, 101, 200}, job.PIDs())

			assert.InDelta(t, 12.5, known[float64](t)(job.CPUSeconds()), 1e-9)
			assert.InDelta(t, 1.5, known[float64](t)(task.CPUQuota()), 1e-9)
			assert.Equal(t, 5, known[int](t)(job.CPUSet()))
			assert.EqualValues(t, 120<<20, known[int64](t)(job.MemoryUsed()), "anonymous and shared, without cache")
			now, peak, ok := job.MemoryCharged()
			assert.Equal(t, []any{int64(620 << 20), int64(700 << 20), true}, []any{now, peak, ok})

			limit, holder, ok := task.MemoryLimit()
			require.True(t, ok)
			assert.EqualValues(t, 800<<20, limit, "the step's, above the task and below the job")
			assert.True(t, strings.HasSuffix(holder.places[memory].path, "/step_0"))
			limit, _, _ = job.MemoryLimit()
			assert.EqualValues(t, 1<<30, limit)

			assert.EqualValues(t, 2, known[int64](t)(task.OOMKills()))
			assert.EqualValues(t, 2, known[int64](t)(new(OOMTally).Count(job.Cgroup)))
		})
	}
}

func TestAKillIsRememberedAfterItsStepHasGone(t *testing.T) {
	task, _ := fixture(t, "v1").Mounts().Of(100)
	job, _ := task.Job()
	var tally OOMTally
	tally.Count(job.Cgroup)
	require.NoError(t, os.RemoveAll(job.places[memory].file("step_0")))
	assert.EqualValues(t, 2, known[int64](t)(tally.Count(job.Cgroup)))
}

func TestWhatIsNotThereIsAbsent(t *testing.T) {
	root := fixture(t, "v2")
	task, _ := root.Mounts().Of(100)
	job, _ := task.Job()
	require.NoError(t, os.Remove(job.places[memory].file("memory.peak")))
	_, _, ok := job.MemoryCharged()
	assert.False(t, ok, "before Linux 5.19")

	login, _ := root.Mounts().Of(300)
	_, ok = login.Job()
	assert.False(t, ok)
	_, _, ok = login.MemoryLimit()
	assert.False(t, ok, "max is no limit")
	_, ok = Cgroup{}.CPUSeconds()
	assert.False(t, ok)
	_, ok = Cgroup{}.MemoryUsed()
	assert.False(t, ok)
}

func TestAContainerSeesTheLimitAboveIt(t *testing.T) {
	group := known[Cgroup](t)(fixture(t, "container").Mounts().Of(1))
	limit, _, ok := group.MemoryLimit()
	assert.True(t, ok)
	assert.EqualValues(t, 256<<20, limit)
	assert.EqualValues(t, 30<<20, known[int64](t)(group.MemoryUsed()), "a kernel without total_shmem")
}

var v2Only = Mounts{v2: mount{point: "/sys/fs/cgroup"}}

func TestEachSchedulersDirectory(t *testing.T) {
	for path, want := range map[string]string{
		"/slurm/uid_1001/job_21/step_batch/task_0":                            "slurm 21  /slurm/uid_1001/job_21",
		"/slurm_gpu-01/uid_1001/job_21/step_3":                                "slurm 21 gpu-01 /slurm_gpu-01/uid_1001/job_21",
		"/system.slice/slurmstepd.scope/job_9/step_0/user/task_1":             "slurm 9  /system.slice/slurmstepd.scope/job_9",
		"/system.slice/n1_slurmstepd.scope/job_9/step_extern/slurm":           "slurm 9 n1 /system.slice/n1_slurmstepd.scope/job_9",
		"/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0":    "slurm   /system.slice/slurmstepd.scope/s5K1KKYAYG5D00",
		"/pbs_jobs.service/jobid/4711.server":                                 "pbs 4711  /pbs_jobs.service/jobid/4711.server",
		"/pbspro/4711[3].server":                                              "pbs 4711  /pbspro/4711[3].server",
		"/torque/88.head.example":                                             "pbs 88  /torque/88.head.example",
		"/lsf/cluster1/job.612.9921.1700000000":                               "lsf 612  /lsf/cluster1/job.612.9921.1700000000",
		"/oar/j_doe_5":                                                        "oar 5  /oar/j_doe_5",
		"/oar.slice/oar-u1000.slice/oar-u1000-j5.slice/oar-u1000-j5-p1.scope": "oar 5  /oar.slice/oar-u1000.slice/oar-u1000-j5.slice",
		"/system.slice/slurmstepd.scope/system":                               "",
		"/system.slice/slurmd.service":                                        "",
		"/user.slice/user-1000.slice/session-3.scope":                         "",
		"/user.slice/user-1000.slice/user@1000.service/slurm/uid_7/job_1":     "",
		"/../../slurm/uid_1001/job_21/step_0":                                 "",
		"/":                                                                   "",
	} {
		got := ""
		if job, ok := v2Only.parse("0::" + path + "\n").Job(); ok {
			got = strings.Join([]string{job.Scheduler, job.ID, job.Node, job.members().path}, " ")
		}
		assert.Equal(t, want, got, path)
	}
}

func TestDisksAreMeasuredOnce(t *testing.T) {
	dir := t.TempDir()
	disks := Disks([]string{"/nonexistent", dir, filepath.Dir(dir), "/proc"})
	require.Len(t, disks, 1)
	assert.Equal(t, dir, disks[0].Path)
	assert.Positive(t, disks[0].Size)
	assert.LessOrEqual(t, disks[0].Free, disks[0].Size)
}

func TestUserName(t *testing.T) {
	assert.Equal(t, "root", UserName(0))
	assert.Equal(t, "1999999999", UserName(1999999999))
}

func TestAnyListOfCPUsIsCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var spans []string
		want, next := 0, 0
		for _, size := range rapid.SliceOfN(rapid.IntRange(1, 128), 1, 8).Draw(t, "sizes") {
			spans = append(spans, strings.TrimSuffix(fmt.Sprint(next, "-", next+size-1), fmt.Sprint("-", next)))
			want, next = want+size, next+size+1
		}
		got, ok := countCPUs(strings.Join(spans, ",") + "\n")
		require.Equal(t, []any{want, true}, []any{got, ok})
	})
}

func TestATablesNamesAreMatchedWhole(t *testing.T) {
	names := []string{"anon", "anon_thp", "inactive_anon", "shmem", "shmem_thp", "oom", "oom_kill", "oom_kill_disable"}
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.SampledFrom(names), rapid.Int64Min(0)).Draw(t, "values")
		var text strings.Builder
		for _, name := range rapid.Permutation(names).Draw(t, "order") {
			if n, ok := want[name]; ok {
				fmt.Fprintln(&text, name, n)
			}
		}
		for _, name := range names {
			n, ok := table(text.String()).get(name)
			_, there := want[name]
			require.Equal(t, []any{want[name], there}, []any{n, ok}, name)
		}
	})
}

func FuzzKernelFiles(f *testing.F) {
	f.Add("4:memory:/slurm/uid_1/job_2/step_0\n0::/oar.slice/a/b-j3\n")
	f.Add("30 25 0:26 /a /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n31 25 0:27 / /m rw - cgroup cgroup rw,memory\n")
	f.Add("anon 5\nRssAnon:\t  12 kB\n")
	f.Add("0-3,8")
	f.Fuzz(func(t *testing.T, text string) {
		group := v2Only.parse(text)
		if job, ok := group.Job(); ok {
			require.True(t, strings.HasPrefix(group.places[memory].path, job.places[memory].path))
		}
		for _, p := range group.places[memory].upward() {
			require.NotContains(t, p.file(""), "/../")
		}
		parseMounts("", text).parse(text)
		for _, name := range []string{"anon", "RssAnon"} {
			n, _ := table(text).get(name)
			require.GreaterOrEqual(t, n, int64(0))
		}
		count, ok := countCPUs(text)
		require.Equal(t, ok, count > 0)
	})
}
