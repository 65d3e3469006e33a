package schema

// What a job was given. The wrapper reads these from its environment and the
// watcher from the scheduler.
var (
	JobPartition = key[StringKey]("jgm.job.partition", "The partition or queue.")
	JobAccount   = key[StringKey]("jgm.job.account", "The account or project.")
	JobQoS       = key[StringKey]("jgm.job.qos", "The quality of service.")
	JobNodeList  = key[StringKey]("jgm.job.node_list", "The nodes, as a host list such as `n[1-4],m7`.")
	JobNodes     = key[IntKey]("jgm.job.nodes", "Nodes in the whole job.")
	JobTasks     = key[IntKey]("jgm.job.tasks", "Tasks in the whole job.")
	JobCPUs      = key[IntKey]("jgm.job.cpus", "CPUs in the whole job.")
	JobGPUs      = key[IntKey]("jgm.job.gpus", "GPUs in the whole job.")
	JobMemory    = key[IntKey]("jgm.job.memory", "Bytes of memory in the whole job.")
	JobStart     = key[TimeKey]("jgm.job.start_time", "When the job started, in nanoseconds since 1970.")
	JobTimeLimit = key[DoubleKey]("jgm.job.time_limit", "The time limit in seconds.")
	JobDeadline  = key[TimeKey]("jgm.job.deadline", "When the time limit runs out, in nanoseconds since 1970.")
	JobArray     = key[StringKey]("jgm.job.array.id", "The array that the job is a task of.")
	JobArrayTask = key[StringKey]("jgm.job.array.task", "The task's index in its array.")
	JobArraySize = key[IntKey]("jgm.job.array.size", "Tasks in the array.")
	Stdout       = key[StringKey]("jgm.stdout.path", "The real path of standard output, when that is a file.")
	Stderr       = key[StringKey]("jgm.stderr.path", "The real path of standard error, when that is a file.")
	WorkDir      = key[StringKey]("process.working_directory", "The working directory.")
)

func jobKeys(more ...Key) []Key {
	return append([]Key{
		JobPartition, JobAccount, JobQoS, JobNodeList, JobNodes, JobTasks, JobCPUs, JobGPUs, JobMemory,
		JobStart, JobTimeLimit, JobDeadline, JobArray, JobArrayTask, JobArraySize, Stdout, Stderr, WorkDir,
	}, more...)
}
