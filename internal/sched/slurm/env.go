package slurm

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
)

// Name is the value of jgm.scheduler, and the cluster's name when Slurm gives none.
const Name = "slurm"

// Step ids from here up are Slurm's codes for the steps that have names.
const firstNamedStep = 0xfffffff0

var namedSteps = map[string]string{"4294967290": "interactive", "4294967291": "batch", "4294967292": "extern"}

// FromEnv describes the Slurm job that the environment belongs to, if any.
func FromEnv(env sched.Env) (sched.Placement, bool) {
	id := env.First("SLURM_JOB_ID", "SLURM_JOBID")
	if id == "" {
		return sched.Placement{}, false
	}
	p := sched.Placement{
		Scheduler: Name,
		Cluster:   clusterName(env("SLURM_CLUSTER_NAME")),
		ID:        id,
		NativeID:  id,
		Restart:   env.Count("SLURM_RESTART_COUNT"),
		Name:      env("SLURM_JOB_NAME"),
		User:      env("SLURM_JOB_USER"),
		Node:      env("SLURMD_NODENAME"),
		NodeCPUs:  env.Count("SLURM_CPUS_ON_NODE"),
		NodeGPUs:  env.Count("SLURM_GPUS_ON_NODE"),
	}
	if array, task := env("SLURM_ARRAY_JOB_ID"), env("SLURM_ARRAY_TASK_ID"); array != "" && task != "" {
		p.ID = array + "_" + task
		p.Array = sched.Array{ID: array, Task: task, Size: env.Count("SLURM_ARRAY_TASK_COUNT")}
	}
	stepFromEnv(env, &p)
	// A step inherits SLURM_JOB_GPUS from the batch script, which may be on another node.
	if p.Step != "batch" {
		p.GPUIndices = sched.Indices(env("SLURM_STEP_GPUS"))
	}
	if p.GPUIndices == nil && (!sched.IsNumber(p.Step) || env("SLURM_JOB_NODELIST") == p.Node && env("SLURM_HET_SIZE") == "") {
		p.GPUIndices = sched.Indices(env("SLURM_JOB_GPUS"))
	}
	if p.NodeGPUs == 0 { // SLURM_GPUS_ON_NODE came with 21.08
		p.NodeGPUs = len(p.GPUIndices)
	}
	p.NodeMemory = memoryFromEnv(env, "", 1, p.NodeCPUs, p.NodeGPUs)
	if !hetFromEnv(env, &p) {
		p.Allocation = allocationFromEnv(env, "", &p)
	}
	// Set since 23.02. A job without a limit ends in a year, by Slurm's account.
	p.Start, p.Deadline = parseTime(env("SLURM_JOB_START_TIME")), parseTime(env("SLURM_JOB_END_TIME"))
	if !p.Start.IsZero() && p.Deadline.After(p.Start) {
		p.TimeLimit = p.Deadline.Sub(p.Start)
	}
	if p.TimeLimit >= 365*24*time.Hour {
		p.TimeLimit, p.Deadline = 0, time.Time{}
	}
	return p, true
}

// clusterName folds case, as accounting does, so that all sources agree.
func clusterName(name string) string {
	if name == "" {
		return Name
	}
	return strings.ToLower(name)
}

func stepFromEnv(env sched.Env, p *sched.Placement) {
	step := env.First("SLURM_STEP_ID", "SLURM_STEPID")
	n, err := strconv.ParseUint(step, 10, 32)
	// A job submitted from inside a step inherits that step's variables.
	hosts, _ := sched.ExpandHosts(env("SLURM_STEP_NODELIST"))
	inherited := len(hosts) > 0 && !slices.Contains(hosts, p.Node) && env("SLURM_HET_SIZE") == ""
	switch {
	case p.Node != "" && (step == "" || inherited):
		p.Step = "batch" // whose SLURM_PROCID=0 is no rank
	case err != nil || n >= firstNamedStep:
		p.Step = namedSteps[step]
	default:
		p.Step = step
		size := env.Count("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS")
		if rank := env("SLURM_PROCID"); size > 1 && sched.IsNumber(rank) {
			p.Rank, p.LocalRank, p.WorldSize = new(sched.Count(rank)), new(env.Count("SLURM_LOCALID")), size
		}
	}
}

// hetFromEnv adds up the components of a heterogeneous job. A job submitted
// from inside one inherits these variables, but is none of its components.
func hetFromEnv(env sched.Env, p *sched.Placement) bool {
	var ids []string
	for i := range min(env.Count("SLURM_HET_SIZE"), 1024) {
		ids = append(ids, env("SLURM_JOB_ID_HET_GROUP_"+strconv.Itoa(i)))
	}
	if !slices.Contains(ids, p.NativeID) || ids[0] == "" {
		return false
	}
	p.ID = ids[0]
	for i, id := range ids {
		suffix := "_HET_GROUP_" + strconv.Itoa(i)
		part := allocationFromEnv(env, suffix, p)
		if hosts, _ := sched.ExpandHosts(part.NodeList); slices.Contains(hosts, p.Node) && p.Step != "batch" {
			p.NativeID = id
		}
		if i == 0 {
			p.Allocation = part
		} else {
			addAllocation(&p.Allocation, &part)
		}
	}
	p.GPUs = 0 // the environment does not list the other components' GPUs
	return true
}

func allocationFromEnv(env sched.Env, suffix string, p *sched.Placement) sched.Allocation {
	a := sched.Allocation{
		Partition: env("SLURM_JOB_PARTITION" + suffix),
		Account:   env("SLURM_JOB_ACCOUNT" + suffix),
		QoS:       env("SLURM_JOB_QOS" + suffix),
		NodeList:  env("SLURM_JOB_NODELIST" + suffix),
		Nodes:     env.Count("SLURM_JOB_NUM_NODES" + suffix),
		CPUs:      sumRepeated(env("SLURM_JOB_CPUS_PER_NODE" + suffix)),
	}
	// srun overwrites the node count with its step's, but not the node list.
	if hosts, _ := sched.ExpandHosts(a.NodeList); len(hosts) > 0 {
		a.Nodes = len(hosts)
	}
	if suffix != "" || !sched.IsNumber(p.Step) { // in a step, these count the step's tasks
		a.Tasks = env.Count("SLURM_NTASKS" + suffix)
	}
	switch {
	case env("SLURM_GPUS"+suffix) != "":
		a.GPUs = sumTyped(env("SLURM_GPUS" + suffix))
	case env("SLURM_GPUS_PER_NODE"+suffix) != "":
		a.GPUs = a.Nodes * sumTyped(env("SLURM_GPUS_PER_NODE"+suffix))
	case a.Nodes == 1 && env("SLURM_JOB_GPUS") != "":
		a.GPUs = strings.Count(env("SLURM_JOB_GPUS"), ",") + 1
	}
	a.Memory = memoryFromEnv(env, suffix, a.Nodes, a.CPUs, a.GPUs)
	return a
}

func memoryFromEnv(env sched.Env, suffix string, nodes, cpus, gpus int) int64 {
	for _, per := range []struct {
		unit  string
		count int
	}{{"NODE", nodes}, {"CPU", cpus}, {"GPU", gpus}} {
		if megabytes := env.Count("SLURM_MEM_PER_" + per.unit + suffix); megabytes > 0 {
			return int64(megabytes) * int64(per.count) << 20
		}
	}
	return 0
}

// sumRepeated adds up a list such as "72(x2),36".
func sumRepeated(list string) int {
	sum := 0
	for part := range strings.SplitSeq(list, ",") {
		each, times, _ := strings.Cut(strings.TrimSuffix(part, ")"), "(x")
		sum += sched.Count(each) * max(sched.Count(times), 1)
	}
	return sum
}

// sumTyped adds up a list such as "a100:2,v100:1" or "4".
func sumTyped(list string) int {
	sum := 0
	for part := range strings.SplitSeq(list, ",") {
		sum += sched.Count(part[strings.LastIndexByte(part, ':')+1:])
	}
	return sum
}

// addAllocation adds a component of a heterogeneous job to the whole.
func addAllocation(whole, part *sched.Allocation) {
	whole.Nodes += part.Nodes
	if part.NodeList != "" {
		if hosts, err := sched.ExpandHosts(whole.NodeList + "," + part.NodeList); err == nil {
			whole.SetHosts(hosts)
		}
	}
	whole.Tasks += part.Tasks
	whole.CPUs += part.CPUs
	whole.GPUs += part.GPUs
	whole.Memory += part.Memory
	whole.Billing += part.Billing
	if whole.GPUModel == "" {
		whole.GPUModel = part.GPUModel
	}
}
