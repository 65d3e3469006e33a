package schema

// Attributes of the resource, on every line.
var (
	ServiceName = key[StringKey]("service.name", "The job's name.")
	Cluster     = key[StringKey]("service.namespace", "The cluster, or `local`.")
	Writer      = key[StringKey]("service.instance.id", "The writer: one process that appends to its own files. Each wrapped command has one.")
	Host        = key[StringKey]("host.name", "The node.")
	User        = key[StringKey]("user.name", "The job's owner. The receiver takes it from the owner of the file.")
	Run         = key[StringKey]("jgm.run.id", "`<cluster>/<job>/<restart>`.")
	JobID       = key[StringKey]("jgm.job.id", "The job id; `<array>_<task>` in an array.")
	Scheduler   = key[StringKey]("jgm.scheduler", "`slurm`, `oar`, `pbs`, `lsf` or `none`.")
	Rank        = key[IntKey]("jgm.rank", "The rank in a distributed job. On a record, it wins over the resource's.")
)

// NoScheduler is the value of Scheduler for a run that no scheduler started.
const NoScheduler = "none"

// ResourceKeys lists the resource's attributes.
func ResourceKeys() []Key {
	return []Key{ServiceName, Cluster, Writer, Host, User, Run, JobID, Scheduler, Rank}
}

// Attributes that any event may carry.
var (
	Sequence  = key[IntKey]("jgm.sequence", "Counts a writer's events from 1, so that a gap shows a loss.")
	RecordUID = key[StringKey]("log.record.uid", "The same each time the watcher derives this record, so that repeats can be told.")
	PID       = key[IntKey]("process.pid", "The process that the record is about.")
)

// EventKeys lists the attributes that any event may carry.
func EventKeys() []Key { return []Key{Sequence, RecordUID, PID, Rank} }
