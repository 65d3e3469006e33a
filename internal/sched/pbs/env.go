package pbs

import (
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// Name is the value of jgm.scheduler, and the cluster's name when job ids name no server.
const Name = "pbs"

// FromEnv describes the PBS or Torque job that the environment belongs to, if any.
func FromEnv(env sched.Env) (sched.Placement, bool) {
	var job sched.Job
	if !setID(&job, env("PBS_JOBID")) {
		return sched.Placement{}, false
	}
	// Neither tells a job how often it has run, so all attempts are one run.
	p := sched.Placement{
		Scheduler: Name,
		Cluster:   job.Cluster,
		ID:        job.ID,
		NativeID:  job.NativeID,
		Array:     job.Array,
		Name:      env("PBS_JOBNAME"),
		User:      env("PBS_O_LOGNAME"),
		NodeCPUs:  env.Count("PBS_NUM_PPN", "NCPUS"),
		TimeLimit: time.Duration(env.Count("PBS_WALLTIME")) * time.Second, // Torque only
	}
	p.Partition, p.Account = env("PBS_QUEUE"), env("PBS_ACCOUNT")
	p.Nodes, p.CPUs = env.Count("PBS_NUM_NODES"), env.Count("PBS_NP")
	// The node file has a line for each task, and is written as the job starts.
	hosts, written := sched.NodeFile(env("PBS_NODEFILE"))
	for i, host := range hosts {
		hosts[i] = shortName(host)
	}
	p.SetHosts(hosts)
	p.Tasks, p.Start = len(hosts), written
	if p.TimeLimit > 0 && !written.IsZero() {
		p.Deadline = written.Add(p.TimeLimit)
	}
	gpus, _ := sched.NodeFile(env("PBS_GPUFILE")) // lines such as n1-gpu0
	p.GPUs = len(gpus)
	for _, line := range gpus {
		// The files exist only on the job's first node.
		if at := strings.LastIndex(line, "-gpu"); at > 0 && len(hosts) > 0 && shortName(line[:at]) == hosts[0] {
			p.GPUIndices = append(p.GPUIndices, sched.Indices(line[at+len("-gpu"):])...)
		}
	}
	p.NodeGPUs = len(p.GPUIndices)
	return p, true
}

// setID reads an id such as 12.server.site, 12[3].server or Torque 2's 12-3.server.
// The server's short name is the cluster's.
func setID(j *sched.Job, native string) bool {
	id, server, _ := strings.Cut(native, ".")
	number, task, inArray := strings.Cut(strings.TrimSuffix(id, "]"), "[")
	if !inArray {
		number, task, _ = strings.Cut(id, "-")
	}
	if !sched.IsNumber(number) || task != "" && !sched.IsNumber(task) {
		return false
	}
	j.NativeID, j.ID, j.Cluster = native, number, clusterName(server)
	if task != "" {
		j.SetTask(number, task)
	}
	return true
}

func clusterName(server string) string {
	if end := strings.IndexAny(server+".", ".@:"); end > 0 {
		return strings.ToLower(server[:end])
	}
	return Name
}

func shortName(host string) string {
	short, _, _ := strings.Cut(host, ".")
	if sched.IsNumber(short) { // an address
		return host
	}
	return short
}
