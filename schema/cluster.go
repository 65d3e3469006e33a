package schema

// Attributes of the cluster's metrics.
var (
	NodeState       = key[StringKey]("jgm.node.state", "`idle`, `mixed`, `allocated`, `drain`, `reserved`, `down` or `unknown`.")
	ResourceState   = key[StringKey]("jgm.resource.state", "`allocated` to jobs, `free` for a new job now, or `unavailable`: unused, but down, drained, reserved or on a node with no CPU or memory left.")
	ResourceKind    = key[StringKey]("jgm.resource.kind", "A generic resource other than whole GPUs: `mig`, `shard`, `fpga` or another of the site's names.")
	ResourceModel   = key[StringKey]("jgm.resource.model", "The scheduler's name for the model, such as `a100`. Absent when the site gives none.")
	PendingReason   = key[StringKey]("jgm.job.native_reason", "The scheduler's code for why jobs wait, such as `Priority`.")
	ReservationName = key[StringKey]("jgm.reservation.name", "The reservation.")
	ReservationLive = key[BoolKey]("jgm.reservation.active", "The reservation has begun.")
)

// States of a node.
const (
	NodeIdle      = "idle"
	NodeMixed     = "mixed"
	NodeAllocated = "allocated"
	NodeDown      = "down"
	NodeUnknown   = "unknown"
)

// Flags of a node that every scheduler's are mapped to. The first two also stand in for its state in metrics.
const (
	NodeDrain         = "drain"
	NodeReserved      = "reserved"
	NodeMaintenance   = "maintenance"
	NodeNotResponding = "not_responding"
)

// Values of ResourceState.
const (
	ResourceAllocated   = "allocated"
	ResourceFree        = "free"
	ResourceUnavailable = "unavailable"
)

// Metrics of the queue. An array's waiting tasks count one each.
var (
	MetricQueueJobs    = metric("jgm.queue.jobs", Gauge, "{job}", "Jobs that wait or run.", JobPartition, JobState)
	MetricQueueCPUs    = metric("jgm.queue.cpus", Gauge, "{cpu}", "CPUs that running jobs hold and waiting jobs ask for.", JobPartition, JobState)
	MetricQueueGPUs    = metric("jgm.queue.gpus", Gauge, "{gpu}", "GPUs that running jobs hold and waiting jobs ask for.", JobPartition, JobState)
	MetricQueueReasons = metric("jgm.queue.pending", Gauge, "{job}", "Waiting jobs, by reason.", JobPartition, PendingReason)
	MetricQueueLongest = metric("jgm.queue.wait.max", Gauge, "s", "How long the oldest waiting job has waited.", JobPartition)
	MetricQueueMedian  = metric("jgm.queue.wait.median", Gauge, "s", "The median time that the jobs running now had waited.", JobPartition)
	MetricUserJobs     = metric("jgm.user.jobs", Gauge, "{job}", "A user's jobs that wait or run.", User, JobState)
	MetricUserGPUs     = metric("jgm.user.gpus", Gauge, "{gpu}", "GPUs that a user's running jobs hold and waiting jobs ask for.", User, JobState)
)

// Metrics of the whole cluster, in which each node counts once.
var (
	MetricClusterNodes     = metric("jgm.cluster.nodes", Gauge, "{node}", "Nodes.", NodeState)
	MetricClusterCPUs      = metric("jgm.cluster.cpus", Gauge, "{cpu}", "CPUs.", ResourceState)
	MetricClusterMemory    = metric("jgm.cluster.memory", Gauge, "By", "Memory.", ResourceState)
	MetricClusterGPUs      = metric("jgm.cluster.gpus", Gauge, "{gpu}", "Whole GPUs.", ResourceState, ResourceModel)
	MetricClusterResources = metric("jgm.cluster.resources", Gauge, "{resource}", "Other generic resources.", ResourceState, ResourceKind, ResourceModel)
)

// Metrics of each partition. A node counts in every partition that it is in.
var (
	MetricPartitionUp        = metric("jgm.partition.up", Gauge, "{partition}", "1 when the partition starts jobs, else 0.", JobPartition)
	MetricPartitionNodes     = metric("jgm.partition.nodes", Gauge, "{node}", "The partition's nodes.", JobPartition, NodeState)
	MetricPartitionCPUs      = metric("jgm.partition.cpus", Gauge, "{cpu}", "The partition's CPUs.", JobPartition, ResourceState)
	MetricPartitionMemory    = metric("jgm.partition.memory", Gauge, "By", "The partition's memory.", JobPartition, ResourceState)
	MetricPartitionGPUs      = metric("jgm.partition.gpus", Gauge, "{gpu}", "The partition's whole GPUs.", JobPartition, ResourceState, ResourceModel)
	MetricPartitionResources = metric("jgm.partition.resources", Gauge, "{resource}", "The partition's other generic resources.", JobPartition, ResourceState, ResourceKind, ResourceModel)
)

// Metrics of each node.
var (
	MetricNodeState      = metric("jgm.node.status", Gauge, "{node}", "1, labelled with the node's state.", Culprit, NodeState)
	MetricNodeCPUs       = metric("jgm.node.cpus", Gauge, "{cpu}", "The node's CPUs.", Culprit, ResourceState)
	MetricNodeMemory     = metric("jgm.node.memory", Gauge, "By", "The node's memory.", Culprit, ResourceState)
	MetricNodeGPUs       = metric("jgm.node.gpus", Gauge, "{gpu}", "The node's whole GPUs.", Culprit, ResourceState, ResourceModel)
	MetricNodeResources  = metric("jgm.node.resources", Gauge, "{resource}", "The node's other generic resources.", Culprit, ResourceState, ResourceKind, ResourceModel)
	MetricNodeLoad       = metric("jgm.node.load", Gauge, "{thread}", "The node's load average, as the scheduler last heard it.", Culprit)
	MetricNodeMemoryFree = metric("jgm.node.memory.free", Gauge, "By", "Memory that the node's kernel calls free, as the scheduler last heard it.", Culprit)
)

// Metrics of each present or coming reservation.
var (
	MetricReservationNodes = metric("jgm.reservation.nodes", Gauge, "{node}", "Nodes in the reservation.", ReservationName, ReservationLive)
	MetricReservationCPUs  = metric("jgm.reservation.cpus", Gauge, "{cpu}", "CPUs in the reservation.", ReservationName, ReservationLive)
	MetricReservationStart = metric("jgm.reservation.start", Gauge, "s", "When the reservation begins, in seconds since 1970.", ReservationName)
	MetricReservationEnd   = metric("jgm.reservation.end", Gauge, "s", "When the reservation ends, in seconds since 1970.", ReservationName)
)
