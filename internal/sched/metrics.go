package sched

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/jobgpumonitor/jgm/schema"
)

// Snapshot is a cluster at one time. Any of its lists may be missing.
type Snapshot struct {
	Scheduler    string
	Cluster      string
	Time         time.Time
	Jobs         []Job // from Queue
	Nodes        []Node
	Partitions   []Partition
	Reservations []Reservation
	// NoQueue says that the queue could not be read, as against being empty.
	NoQueue bool
	// NoNodeSeries leaves out the dozen series that each node makes.
	NoNodeSeries bool
}

// Metrics returns the gauges of schema/cluster.go under one resource.
func (s *Snapshot) Metrics() pmetric.Metrics {
	all := pmetric.NewMetrics()
	resource := all.ResourceMetrics().AppendEmpty()
	schema.ServiceName.Put(resource.Resource().Attributes(), s.Scheduler)
	schema.Scheduler.Put(resource.Resource().Attributes(), s.Scheduler)
	schema.Cluster.Put(resource.Resource().Attributes(), s.Cluster)
	scope := resource.ScopeMetrics().AppendEmpty()
	scope.Scope().SetName(schema.ScopeName)
	scope.Scope().SetVersion(schema.FormatVersion)

	g := gauges{scope.Metrics(), map[string]pmetric.NumberDataPointSlice{}, pcommon.NewTimestampFromTime(s.Time)}
	if !s.NoQueue {
		s.queueMetrics(g)
	}
	s.nodeMetrics(g)
	for _, p := range s.Partitions {
		up := int64(0)
		if p.Up {
			up = 1
		}
		g.put(schema.MetricPartitionUp, up, label{schema.JobPartition, p.Name})
	}
	for _, r := range s.Reservations {
		name := label{schema.ReservationName, r.Name}
		schema.ReservationLive.Put(g.put(schema.MetricReservationNodes, int64(r.Nodes), name).Attributes(), r.Active(s.Time))
		schema.ReservationLive.Put(g.put(schema.MetricReservationCPUs, int64(r.CPUs), name).Attributes(), r.Active(s.Time))
		if !r.Start.IsZero() {
			g.put(schema.MetricReservationStart, r.Start.Unix(), name)
		}
		if !r.End.IsZero() {
			g.put(schema.MetricReservationEnd, r.End.Unix(), name)
		}
	}
	return all
}

type demand struct{ jobs, cpus, gpus int64 }

// queueTally is one partition's or one user's part of the queue.
type queueTally struct {
	pending, running demand
	reasons          map[string]int64
	longest          time.Duration
	waits            []time.Duration
}

func (t *queueTally) add(j *Job) {
	d, n := &t.running, int64(j.Count())
	if j.State == schema.StatePending {
		d = &t.pending
	}
	*d = demand{d.jobs + n, d.cpus + n*int64(j.CPUs), d.gpus + n*int64(j.GPUs)}
}

func (t *queueTally) each(put func(state label, d demand)) {
	put(label{schema.JobState, schema.StatePending}, t.pending)
	put(label{schema.JobState, schema.StateRunning}, t.running)
}

func entry[T any](m map[string]*T, key string) *T {
	if m[key] == nil {
		m[key] = new(T)
	}
	return m[key]
}

func (s *Snapshot) queueMetrics(g gauges) {
	partitions, users := map[string]*queueTally{}, map[string]*queueTally{}
	for _, p := range s.Partitions {
		entry(partitions, p.Name) // an empty queue is a measured zero
	}
	for i := range s.Jobs {
		j := &s.Jobs[i]
		if j.State == schema.StateEnded {
			continue
		}
		// A job that waits in several partitions counts in the first, so that sums hold.
		first, _, _ := strings.Cut(j.Partition, ",")
		t := entry(partitions, first)
		t.add(j)
		entry(users, j.User).add(j)
		if j.State == schema.StatePending {
			if t.reasons == nil {
				t.reasons = map[string]int64{}
			}
			t.reasons[cmp.Or(j.NativeReason, "None")] += int64(j.Count())
		}
		switch {
		case j.Submit.IsZero():
		case j.State == schema.StatePending:
			t.longest = max(t.longest, s.Time.Sub(j.Submit))
		case !j.Start.IsZero():
			t.waits = append(t.waits, max(j.Start.Sub(j.Submit), 0))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(partitions)) {
		t, partition := partitions[name], label{schema.JobPartition, name}
		t.each(func(state label, d demand) {
			g.put(schema.MetricQueueJobs, d.jobs, partition, state)
			g.put(schema.MetricQueueCPUs, d.cpus, partition, state)
			g.put(schema.MetricQueueGPUs, d.gpus, partition, state)
		})
		for _, reason := range slices.Sorted(maps.Keys(t.reasons)) {
			g.put(schema.MetricQueueReasons, t.reasons[reason], partition, label{schema.PendingReason, reason})
		}
		g.put(schema.MetricQueueLongest, int64(t.longest.Seconds()), partition)
		if n := len(t.waits); n > 0 {
			slices.Sort(t.waits)
			g.put(schema.MetricQueueMedian, int64((t.waits[(n-1)/2]+t.waits[n/2]).Seconds()/2), partition)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		users[name].each(func(state label, d demand) {
			g.put(schema.MetricUserJobs, d.jobs, label{schema.User, name}, state)
			g.put(schema.MetricUserGPUs, d.gpus, label{schema.User, name}, state)
		})
	}
}

// nodeTally is the nodes of the cluster or of one partition.
type nodeTally struct {
	Capacity
	byStatus [len(statuses)]int64
}

var statuses = [...]string{
	schema.NodeIdle, schema.NodeMixed, schema.NodeAllocated, schema.NodeDrain, schema.NodeReserved, schema.NodeDown, schema.NodeUnknown,
}

func (t *nodeTally) add(n *Node, served bool) {
	t.Add(n, served)
	if i := slices.Index(statuses[:], n.Status()); i >= 0 {
		t.byStatus[i]++
	}
}

// capacityMetrics names the metrics of one level: cluster, partition or node.
type capacityMetrics struct{ cpus, memory, gpus, others schema.Metric }

func (s *Snapshot) nodeMetrics(g gauges) {
	if len(s.Nodes) == 0 {
		return
	}
	var cluster nodeTally
	partitions := map[string]*nodeTally{}
	ofNode := capacityMetrics{schema.MetricNodeCPUs, schema.MetricNodeMemory, schema.MetricNodeGPUs, schema.MetricNodeResources}
	for i := range s.Nodes {
		n := &s.Nodes[i]
		served := n.Served(s.Partitions)
		cluster.add(n, served)
		for _, name := range n.Partitions {
			entry(partitions, name).add(n, isUp(s.Partitions, name))
		}
		if s.NoNodeSeries {
			continue
		}
		var own Capacity
		own.Add(n, served)
		name := label{schema.Culprit, n.Name}
		g.capacity(ofNode, &own, name)
		g.put(schema.MetricNodeState, 1, name, label{schema.NodeState, n.Status()})
		if n.Load != nil {
			g.put(schema.MetricNodeLoad, 0, name).SetDoubleValue(*n.Load)
		}
		if n.MemoryFree != nil {
			g.put(schema.MetricNodeMemoryFree, *n.MemoryFree, name)
		}
	}
	level := func(t *nodeTally, nodes schema.Metric, metrics capacityMetrics, of label) {
		g.capacity(metrics, &t.Capacity, of)
		for i, status := range statuses {
			g.put(nodes, t.byStatus[i], of, label{schema.NodeState, status})
		}
	}
	level(&cluster, schema.MetricClusterNodes, capacityMetrics{
		schema.MetricClusterCPUs, schema.MetricClusterMemory, schema.MetricClusterGPUs, schema.MetricClusterResources,
	}, label{})
	for _, name := range slices.Sorted(maps.Keys(partitions)) {
		level(partitions[name], schema.MetricPartitionNodes, capacityMetrics{
			schema.MetricPartitionCPUs, schema.MetricPartitionMemory, schema.MetricPartitionGPUs, schema.MetricPartitionResources,
		}, label{schema.JobPartition, name})
	}
}

// label is an attribute of a point. An empty one is left out.
type label struct {
	key   schema.StringKey
	value string
}

type gauges struct {
	metrics pmetric.MetricSlice
	points  map[string]pmetric.NumberDataPointSlice
	time    pcommon.Timestamp
}

func (g gauges) put(m schema.Metric, value int64, labels ...label) pmetric.NumberDataPoint {
	points, ok := g.points[m.Name]
	if !ok {
		metric := g.metrics.AppendEmpty()
		metric.SetName(m.Name)
		metric.SetUnit(m.Unit)
		points = metric.SetEmptyGauge().DataPoints()
		g.points[m.Name] = points
	}
	point := points.AppendEmpty()
	point.SetTimestamp(g.time)
	point.SetIntValue(value)
	point.Attributes().EnsureCapacity(len(labels))
	for _, l := range labels {
		if l.value != "" {
			l.key.Put(point.Attributes(), CleanText(l.value))
		}
	}
	return point
}

func (g gauges) capacity(m capacityMetrics, c *Capacity, of label) {
	amount := func(metric schema.Metric, a Amount, kind, model string) {
		if a.Total == 0 {
			return
		}
		put := func(state string, n int64) {
			g.put(metric, n, of, label{schema.ResourceState, state}, label{schema.ResourceKind, kind}, label{schema.ResourceModel, model})
		}
		put(schema.ResourceAllocated, a.Used)
		put(schema.ResourceFree, a.Free)
		put(schema.ResourceUnavailable, a.Total-a.Used-a.Free)
	}
	amount(m.cpus, c.CPUs, "", "")
	amount(m.memory, c.Memory, "", "")
	for _, r := range c.Resources {
		if r.Kind == GPU {
			amount(m.gpus, r.Amount, "", r.Model)
		} else {
			amount(m.others, r.Amount, r.Kind, r.Model)
		}
	}
}
