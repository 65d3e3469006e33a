package oar

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

func (s scheduler) Nodes(ctx context.Context) ([]sched.Node, error) {
	records, err := s.ask(ctx, "oarnodes")
	if err != nil {
		return nil, err
	}
	hosts := map[string][]sched.Fields{}
	for _, id := range slices.SortedFunc(maps.Keys(records), sched.CompareNames) {
		var f sched.Fields
		// Resources of other types are licences, disks and networks.
		if json.Unmarshal(records[id], &f) == nil && f["network_address"] != "" && f["type"] == "default" {
			hosts[f["network_address"]] = append(hosts[f["network_address"]], f)
		}
	}
	if len(hosts) == 0 && len(records) > 0 {
		return nil, errors.New("cannot read what oarnodes printed: none of its records is on a node")
	}
	var nodes []sched.Node
	for _, name := range slices.SortedFunc(maps.Keys(hosts), sched.CompareNames) {
		nodes = append(nodes, readNode(name, hosts[name]))
	}
	return nodes, nil
}

// readNode adds up a host's resources, of which each is one core.
func readNode(name string, resources []sched.Fields) sched.Node {
	n := sched.Node{Name: name, CPUs: len(resources)}
	gpuBusy := map[string]bool{}
	var model, trouble string
	var working, draining int
	for _, f := range resources {
		busy := f["jobs"] != ""
		if busy {
			n.CPUsUsed++
		}
		if gpu := gpuOf(func(name string) string { return f[name] }); gpu != "" {
			gpuBusy[gpu] = gpuBusy[gpu] || busy
			model = cmp.Or(model, f.First("gpu_model", "gpumodel", "gputype"))
		}
		// OAR wakes an absent node that is still within its availability.
		asleep := f["state"] == "Absent" && sched.Count(f["available_upto"]) > 0 && f["available_upto"] != forever
		if f["state"] == "Alive" || asleep {
			working++
		} else {
			trouble = f["state"]
		}
		if f["drain"] == "YES" {
			draining++
		}
	}
	n.State = n.StateByUse()
	if working == 0 {
		n.State, n.Reason = schema.NodeDown, trouble
	} else if working < n.CPUs {
		n.CPUs = max(working, n.CPUsUsed)
		n.State, n.Reason = n.StateByUse(), "some of its resources are "+trouble
	}
	if draining == len(resources) {
		n.Flags = []string{schema.NodeDrain}
	}
	if len(gpuBusy) > 0 {
		gpus := sched.Resource{Kind: sched.GPU, Model: model, Total: int64(len(gpuBusy))}
		for _, busy := range gpuBusy {
			if busy {
				gpus.Used++
			}
		}
		n.Resources = []sched.Resource{gpus}
	}
	return n
}

// forever is the available_upto of a node that is never put to sleep.
const forever = "2147483647"
