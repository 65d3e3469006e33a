package sample

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

const mb = 1 << 20

// slurmV2 is the cgroup v2 of a job of 1,000 MiB, in whose step of 400 MiB this process runs.
type slurmV2 struct {
	t    *testing.T
	root string
}

const jobGroup = "/system.slice/slurmstepd.scope/job_7"

func newSlurmV2(t *testing.T) slurmV2 {
	c := slurmV2{t, t.TempDir()}
	c.write("/proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw")
	c.write(fmt.Sprintf("/proc/%d/cgroup", os.Getpid()), "0::"+jobGroup+"/step_0/user/task_0")
	c.set("memory.max", 1000*mb)
	c.set("step_0/memory.max", 400*mb)
	c.set("cpuset.cpus", "0-3")
	c.set("cpu.stat", "usage_usec", 50_000_000)
	c.set("memory.events", "oom_kill", 1)
	c.set("step_0/memory.events", "oom_kill", 0)
	return c
}

func (c slurmV2) write(name string, words ...any) {
	require.NoError(c.t, os.MkdirAll(filepath.Dir(c.root+name), 0o755))
	require.NoError(c.t, os.WriteFile(c.root+name, fmt.Appendln(nil, words...), 0o644))
}

func (c slurmV2) set(name string, words ...any) {
	c.write("/sys/fs/cgroup"+jobGroup+"/"+name, words...)
}

// hold sets the MiB that the step uses, that the job uses and caches, and the kernel's peak.
func (c slurmV2) hold(step, used, cache, peak int) {
	c.set("step_0/memory.stat", "anon", step*mb)
	c.set("memory.stat", "anon", used*mb)
	c.set("memory.current", (used+cache)*mb)
	c.set("memory.peak", peak*mb)
}

func TestAWrapperMeasuresItsJobsCgroup(t *testing.T) {
	c := newSlurmV2(t)
	p := newProcesses(host.Root(c.root), &Target{
		Run: newRun(), PID: 1 << 23, Job: sched.Placement{Scheduler: "slurm", NativeID: "7", NodeCPUs: 1},
	})
	defer p.seat.close()
	read := func() map[*schema.Metric]float64 {
		r := &round{out: &batch{}}
		p.sample(r, nil)
		values := map[*schema.Metric]float64{}
		for _, point := range *r.out {
			values[point.metric] = point.value
		}
		return values
	}

	c.set("cpu.stat", "usage_usec", 52_500_000)
	c.hold(100, 110, 600, 710)
	got := read()
	assert.Equal(t, 2.5, got[&schema.MetricCPUTime], "what came before the command is not its")
	assert.Equal(t, 4.0, got[&schema.MetricCPULimit], "the job's, not the step's")
	assert.EqualValues(t, 110*mb, got[&schema.MetricMemoryPeak], "a data set that was read is no peak")
	assert.EqualValues(t, 400*mb, got[&schema.MetricMemoryLimit], "the job is little more than its step")
	assert.Zero(t, got[&schema.MetricOOMKills])

	c.hold(100, 250, 600, 950)
	c.set("memory.events", "oom_kill", 2)
	got = read()
	assert.EqualValues(t, 350*mb, got[&schema.MetricMemoryPeak], "a spike between two samples")
	assert.EqualValues(t, 1000*mb, got[&schema.MetricMemoryLimit], "another step runs beside it")
	assert.Equal(t, 1.0, got[&schema.MetricOOMKills])
}
