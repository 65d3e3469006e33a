package schema

// Attributes of usage samples.
var (
	GPUID       = key[StringKey]("hw.id", "The UUID of the GPU or MIG slice.")
	GPUModel    = key[StringKey]("hw.model", "The GPU's model.")
	GPUIndex    = key[IntKey]("jgm.gpu.index", "The GPU's index on its node, as the vendor's tool counts.")
	GPUClock    = key[StringKey]("jgm.gpu.clock.domain", "`sm` or `memory`.")
	GPUThrottle = key[StringKey]("jgm.gpu.throttle.reason", "Why the clocks are held back.")
	ProcessName = key[StringKey]("process.executable.name", "The program's name; processes of one name are added up.")
	Direction   = key[StringKey]("disk.io.direction", "`read` or `write`.")
	Path        = key[StringKey]("jgm.disk.path", "A directory that the job writes to.")
	PeakSource  = key[StringKey]("jgm.memory.peak.source", "`kernel`, the cgroup's own high-water mark less its cache, or `sampled`, which can miss a spike of several processes.")
	UsageScope  = key[StringKey]("jgm.usage.scope", "What was measured: `job`, all of the job on this node, or `command`, one process tree. Commands add up; a job is counted once per node.")
)

// Values of UsageScope.
const (
	ScopeJob     = "job"
	ScopeCommand = "command"
)

// Values of PeakSource.
const (
	PeakKernel  = "kernel"
	PeakSampled = "sampled"
)

// Metrics of the job's GPUs.
var (
	MetricGPUUtilization   = metric("hw.gpu.utilization", Gauge, "1", "The share of time in which a kernel ran, 0 to 1.", GPUID)
	MetricGPUMemory        = metric("hw.gpu.memory.usage", UpDown, "By", "GPU memory in use.", GPUID)
	MetricGPUMemoryLimit   = metric("hw.gpu.memory.limit", UpDown, "By", "GPU memory in all. Its labels describe the card.", GPUID, GPUModel, GPUIndex)
	MetricGPUMemoryBusy    = metric("jgm.gpu.memory.busy", Gauge, "1", "The share of time in which GPU memory was read or written, 0 to 1.", GPUID)
	MetricGPUProcessMemory = metric("jgm.gpu.process.memory", Gauge, "By", "GPU memory by program.", GPUID, ProcessName)
	MetricPower            = metric("hw.power", Gauge, "W", "Power drawn.", GPUID)
	MetricPowerLimit       = metric("jgm.gpu.power.limit", Gauge, "W", "The enforced power limit.", GPUID)
	MetricEnergy           = metric("hw.energy", Counter, "J", "Energy used since the writer began to sample.", GPUID)
	MetricTemperature      = metric("hw.temperature", Gauge, "Cel", "The GPU's temperature.", GPUID)
	MetricGPUClock         = metric("jgm.gpu.clock", Gauge, "Hz", "Clock frequency.", GPUID, GPUClock)
	MetricGPUThrottled     = metric("jgm.gpu.throttled", Gauge, "1", "1 while the reason holds the clocks back.", GPUID, GPUThrottle)
	MetricGPUErrors        = metric("hw.errors", Counter, "{error}", "Errors since the writer began to sample: `ecc_corrected`, `ecc_uncorrected`, `xid_<number>` or `lost`.", GPUID, ErrorType)
)

// Metrics of the job's processes.
var (
	MetricCPUTime     = metric("process.cpu.time", Counter, "s", "CPU time, user and system, since the writer began to sample.", UsageScope)
	MetricCPULimit    = metric("jgm.cpu.limit", Gauge, "{cpu}", "CPUs that the job may use on this node.")
	MetricMemory      = metric("process.memory.usage", UpDown, "By", "Memory in use, without cache that can be reclaimed.", UsageScope)
	MetricMemoryLimit = metric("jgm.memory.limit", Gauge, "By", "The tightest memory limit. Absent when there is none.")
	MetricMemoryPeak  = metric("jgm.memory.peak", Gauge, "By", "The most memory in use so far, without cache that can be reclaimed.", UsageScope, PeakSource)
	MetricOOMKills    = metric("jgm.memory.oom_kills", Counter, "{process}", "Processes killed for memory since the writer began to sample.")
	MetricDiskIO      = metric("process.disk.io", Counter, "By", "Bytes read and written.", Direction, UsageScope)
	MetricThreads     = metric("process.thread.count", UpDown, "{thread}", "Threads.", UsageScope)
	MetricDiskFree    = metric("jgm.disk.free", Gauge, "By", "Space that the user can still fill.", Path)
	MetricDiskSize    = metric("jgm.disk.size", Gauge, "By", "The size of the file system.", Path)
)
