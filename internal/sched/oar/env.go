package oar

import (
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// Name is the value of jgm.scheduler. It also names the cluster, since OAR
// tells a job of no other name.
const Name = "oar"

// FromEnv describes the OAR job that the environment belongs to, if any.
func FromEnv(env sched.Env) (sched.Placement, bool) {
	id := env.First("OAR_JOB_ID", "OAR_JOBID")
	if id == "" {
		return sched.Placement{}, false
	}
	p := sched.Placement{
		Scheduler: Name,
		Cluster:   Name,
		ID:        id,
		NativeID:  id,
		Name:      env("OAR_JOB_NAME"),
		User:      env("OAR_USER"),
		Array:     arrayOf(env("OAR_ARRAY_ID"), env("OAR_ARRAY_INDEX")),
		TimeLimit: time.Duration(env.Count("OAR_JOB_WALLTIME_SECONDS")) * time.Second,
	}
	p.Account = env("OAR_PROJECT_NAME")
	// The node file has a line for each core, and is written as the job starts.
	hosts, written := sched.NodeFile(env("OAR_NODEFILE"))
	if len(hosts) == 0 {
		return p, true
	}
	p.NodeCPUs, p.CPUs, p.Start = p.SetHosts(hosts), len(hosts), written
	if p.TimeLimit > 0 {
		p.Deadline = p.Start.Add(p.TimeLimit)
	}
	resources, _ := sched.NodeFile(env("OAR_RESOURCE_PROPERTIES_FILE"))
	gpus := map[[2]string]bool{}
	for _, line := range resources {
		host, gpu := property(line, "network_address"), gpuOf(func(name string) string { return property(line, name) })
		if gpu != "" && !gpus[[2]string{host, gpu}] {
			gpus[[2]string{host, gpu}] = true
			p.GPUs++
			if host == hosts[0] {
				p.NodeGPUs++
				p.GPUIndices = append(p.GPUIndices, sched.Indices(property(line, "gpudevice"))...)
			}
		}
	}
	return p, true
}

// arrayOf places a job in its array. OAR makes every job the first task of an
// array, so that task cannot know whether others follow, and tasks keep their
// own ids. A job that is submitted again keeps the array and index of the old one.
func arrayOf(array, index string) sched.Array {
	if array == "" || sched.Count(index) <= 1 {
		return sched.Array{}
	}
	return sched.Array{ID: array, Task: index}
}

// gpuOf returns what tells a resource's GPU from the others on its node, or "".
func gpuOf(property func(name string) string) string {
	for _, name := range []string{"gpudevice", "gpu"} {
		if v := property(name); sched.IsNumber(v) { // some sites say gpu = 'YES'
			return v
		}
	}
	return ""
}

// property reads one value from a line such as "gpu = '2' , drain = 'NO'".
func property(line, name string) string {
	_, rest, _ := strings.Cut(" "+line, " "+name+" = '")
	value, _, _ := strings.Cut(rest, "'")
	return value
}
