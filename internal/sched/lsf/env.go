package lsf

import (
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// Name is the value of jgm.scheduler. It also names the cluster, since not
// every job is told of another name.
const Name = "lsf"

// FromEnv describes the LSF job that the environment belongs to, if any.
func FromEnv(env sched.Env) (sched.Placement, bool) {
	var job sched.Job
	if !setID(&job, env("LSB_JOBID"), env("LSB_JOBINDEX")) {
		return sched.Placement{}, false
	}
	// LSF does not tell a job how often it has run, so all attempts are one run.
	p := sched.Placement{
		Scheduler: Name,
		Cluster:   Name,
		ID:        job.ID,
		NativeID:  job.NativeID,
		Array:     job.Array,
		Name:      nameOf(&job, env("LSB_JOBNAME")),
		User:      env.First("LSFUSER", "LSB_SUB_USER"),
	}
	p.Partition, p.Account = env("LSB_QUEUE"), env("LSB_PROJECT_NAME")
	p.Tasks = env.Count("LSB_DJOB_NUMPROC")
	p.GPUIndices = sched.Indices(env("CUDA_VISIBLE_DEVICES_ORIG"))
	p.NodeGPUs = len(p.GPUIndices)
	var hosts []string
	words := strings.Fields(env("LSB_MCPU_HOSTS")) // "hostA 4 hostB 2"
	for i := 0; i+1 < len(words); i += 2 {
		hosts = append(hosts, words[i])
		p.CPUs += sched.Count(words[i+1])
	}
	if p.SetHosts(hosts); p.Nodes == 1 {
		p.NodeCPUs, p.GPUs = p.CPUs, p.NodeGPUs
	}
	return p, true
}

// setID sets the job's ids. Outside an array the index is 0.
func setID(j *sched.Job, id, index string) bool {
	if !sched.IsNumber(id) {
		return false
	}
	j.Cluster, j.ID, j.NativeID = Name, id, id
	if sched.Count(index) > 0 {
		j.SetTask(id, index)
		j.NativeID = id + "[" + index + "]"
	}
	return true
}

// nameOf drops the index that LSF appends to the names of an array's tasks.
func nameOf(j *sched.Job, name string) string {
	if at := strings.LastIndexByte(name, '['); at > 0 && j.Array.ID != "" {
		return name[:at]
	}
	return name
}
