package pbs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

func (s *scheduler) Nodes(ctx context.Context) ([]sched.Node, error) {
	torque, err := s.isTorque(ctx)
	if err != nil {
		return nil, err
	}
	q := query{command: "pbsnodes", flags: []string{"-a", "-v"}, member: "nodes", element: "Node"}
	if torque {
		q.flags = []string{"-a"}
	}
	records, err := s.records(ctx, q)
	if err != nil {
		return nil, err
	}
	return readNodes(records)
}

// readNodes adds up the virtual nodes of each host.
func readNodes(records []record) ([]sched.Node, error) {
	var nodes []sched.Node
	at := map[string]int{}
	for _, r := range records {
		if r.fields["state"] == "" {
			continue
		}
		name := shortName(cmp.Or(r.fields["resources_available.host"], r.name))
		if _, known := at[name]; !known {
			at[name], nodes = len(nodes), append(nodes, sched.Node{Name: name})
		}
		addVnode(&nodes[at[name]], r.fields)
	}
	if len(nodes) == 0 && len(records) > 0 {
		return nil, errors.New("cannot read what pbsnodes printed: none of its records is a node")
	}
	for i := range nodes {
		n := &nodes[i]
		n.State = cmp.Or(n.State, n.StateByUse())
		n.Flags = slices.Compact(slices.Sorted(slices.Values(n.Flags)))
		n.Partitions = slices.Compact(slices.Sorted(slices.Values(n.Partitions)))
	}
	return nodes, nil
}

func addVnode(n *sched.Node, f sched.Fields) {
	size := func(s string) int64 {
		bytes, _ := sched.ParseSize(s, 1)
		return bytes
	}
	status := sched.Fields{} // Torque's list of readings
	for item := range strings.SplitSeq(f["status"], ",") {
		name, value, _ := strings.Cut(item, "=")
		status[name] = value
	}
	cpus := sched.Count(f.First("resources_available.ncpus", "np"))
	used := sched.Count(f["resources_assigned.ncpus"])
	if f["np"] != "" {
		used = coresInUse(f["jobs"])
	}
	n.Memory += size(cmp.Or(f["resources_available.mem"], status["physmem"]))
	n.MemoryUsed += size(f["resources_assigned.mem"])
	n.Load = sched.ParseLoad(status["loadave"])
	n.Reason = cmp.Or(n.Reason, sched.CleanText(f.First("comment", "note")))
	if free := size(status["availmem"]) - (size(status["totmem"]) - size(status["physmem"])); status["availmem"] != "" {
		n.MemoryFree = new(max(free, 0)) // availmem and totmem include swap
	}
	if queues := f.First("queue", "resources_available.qlist", "resources_available.Qlist"); queues != "" {
		n.Partitions = append(n.Partitions, strings.Split(queues, ",")...)
	}
	gpus := sched.Count(f.First("resources_available.ngpus", "gpus"))
	gpusUsed := sched.Count(f["resources_assigned.ngpus"]) +
		strings.Count(f["gpu_status"], "gpu_state=Exclusive") + strings.Count(f["gpu_status"], "gpu_state=Shared")

	for state := range strings.SplitSeq(f["state"], ",") {
		switch state = strings.ToLower(strings.TrimSpace(state)); state {
		case "free", "busy", "job-busy", "job-sharing", "sleep":
		case "job-exclusive":
			used = cpus
		case "down", "stale", "unresolvable", "state-unknown":
			n.State = schema.NodeDown
		case "offline":
			n.Flags = append(n.Flags, schema.NodeDrain)
		case "resv-exclusive", "reserve":
			n.Flags = append(n.Flags, schema.NodeReserved)
		default: // maintenance, provisioning...
			n.Flags = append(n.Flags, state)
		}
	}
	n.CPUs, n.CPUsUsed = n.CPUs+cpus, n.CPUsUsed+min(used, cpus)
	if gpus > 0 {
		if n.Resources == nil {
			n.Resources = []sched.Resource{{Kind: sched.GPU, Model: f.First("resources_available.gpu_model", "resources_available.gpu_type")}}
		}
		n.Resources[0].Total += int64(gpus)
		n.Resources[0].Used += int64(min(gpusUsed, gpus))
	}
}

// coresInUse counts the cores in Torque's "1/136.server,0,3-5/138.server".
func coresInUse(jobs string) int {
	cores := 0
	for item := range strings.SplitSeq(jobs, ",") {
		span, _, _ := strings.Cut(strings.TrimSpace(item), "/")
		if first, last, ranged := strings.Cut(span, "-"); ranged {
			cores += max(sched.Count(last)-sched.Count(first)+1, 0)
		} else if sched.IsNumber(span) {
			cores++
		}
	}
	return cores
}

func (s *scheduler) Partitions(ctx context.Context) ([]sched.Partition, error) {
	records, err := s.records(ctx, query{command: "qstat", flags: []string{"-Q", "-f"}, member: "Queue", heading: "Queue:"})
	var queues []sched.Partition
	for _, r := range records {
		limit, _ := sched.ParseClock(r.fields["resources_max.walltime"])
		queues = append(queues, sched.Partition{Name: r.name, Up: r.fields["started"] == "True", TimeLimit: limit})
	}
	return queues, err
}

func (s *scheduler) Reservations(ctx context.Context) ([]sched.Reservation, error) {
	torque, err := s.isTorque(ctx)
	if err != nil {
		return nil, err
	}
	if torque {
		return nil, sched.Unsupported("Torque has no reservations of its own; Moab and Maui list theirs with showres")
	}
	out, err := s.ask(ctx, "pbs_rstat", "-f")
	if err != nil {
		return nil, err
	}
	var reservations []sched.Reservation
	for _, r := range parseText(out, "Resv ID:") {
		var nodes sched.Allocation
		nodes.SetHosts(execHosts(r.fields["resv_nodes"]))
		reservation := sched.Reservation{
			Name: shortName(r.name), Start: parseTime(r.fields["reserve_start"]), End: parseTime(r.fields["reserve_end"]),
			NodeList: nodes.NodeList, Nodes: nodes.Nodes, CPUs: sched.Count(r.fields["Resource_List.ncpus"]),
		}
		for user := range strings.FieldsFuncSeq(r.fields["Authorized_Users"], func(r rune) bool { return r == ',' }) {
			name, _, _ := strings.Cut(user, "@")
			reservation.Users = append(reservation.Users, name)
		}
		reservations = append(reservations, reservation)
	}
	if len(reservations) == 0 && strings.TrimSpace(out) != "" {
		return nil, sched.Rubbish("pbs_rstat", out)
	}
	return reservations, nil
}
