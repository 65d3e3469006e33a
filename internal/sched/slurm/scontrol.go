package slurm

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// show lists one kind of thing, whose records each begin with key.
func show[T any](ctx context.Context, s *scheduler, kind, key string, read func(record string) T) ([]T, error) {
	out, err := s.ask(ctx, "scontrol", "--all", "--details", "--oneliner", "show", kind)
	if err != nil {
		return nil, err
	}
	return parseRecords(out, key, read)
}

func parseRecords[T any](out, key string, read func(record string) T) ([]T, error) {
	records := strings.Split("\n"+out, "\n"+key+"=")[1:]
	if said := strings.TrimSpace(out); len(records) == 0 && said != "" && !strings.HasPrefix(said, "No ") {
		return nil, sched.Rubbish("scontrol", out)
	}
	things := make([]T, len(records))
	for i, record := range records {
		things[i] = read(key + "=" + record)
	}
	return things, nil
}

// pairs yields the words of a record that have the form Key=value.
func pairs(record string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for word := range strings.FieldsSeq(record) {
			if key, value, found := strings.Cut(word, "="); found && !yield(key, value) {
				return
			}
		}
	}
}

func (s *scheduler) Partitions(ctx context.Context) ([]sched.Partition, error) {
	return show(ctx, s, "partitions", "PartitionName", readPartition)
}

func readPartition(record string) (p sched.Partition) {
	for key, value := range pairs(record) {
		switch key {
		case "PartitionName":
			p.Name = value
		case "Default":
			p.Default = value == "YES"
		case "State":
			p.Up = value == "UP"
		case "MaxTime":
			p.TimeLimit = parseLimit(value)
		}
	}
	return p
}

func (s *scheduler) Reservations(ctx context.Context) ([]sched.Reservation, error) {
	return show(ctx, s, "reservations", "ReservationName", readReservation)
}

func readReservation(record string) (r sched.Reservation) {
	record, _, _ = strings.Cut(record, " Comment=")
	name, record, _ := strings.Cut(record, " StartTime=") // a name may hold spaces
	r.Name = sched.CleanText(strings.TrimSpace(strings.TrimPrefix(name, "ReservationName=")))
	for key, value := range pairs("StartTime=" + record) {
		switch key {
		case "StartTime":
			r.Start = parseTime(value)
		case "EndTime":
			r.End = parseTime(value)
		case "Nodes":
			r.NodeList = text(value)
		case "NodeCnt":
			r.Nodes = int(quantity(value))
		case "TRES":
			r.CPUs = int(quantity(tresValue(value, "cpu")))
		case "PartitionName":
			r.Partition = text(value)
		case "Users":
			r.Users = words(value)
		case "Accounts":
			r.Accounts = words(value)
		case "Flags":
			r.Flags = words(strings.ToLower(text(value)))
		}
	}
	return r
}

func (s *scheduler) Nodes(ctx context.Context) ([]sched.Node, error) {
	nodes, err := show(ctx, s, "nodes", "NodeName", readNode)
	// A future node is a line of configuration, not yet a machine.
	return slices.DeleteFunc(nodes, func(n sched.Node) bool { return n.Name == "" || slices.Contains(n.Flags, "future") }), err
}

func readNode(record string) (n sched.Node) {
	// Free text comes last, and may look like fields.
	record, _, _ = strings.Cut(record, " Comment=")
	record, _, _ = strings.Cut(record, " Extra=")
	record, reason, _ := strings.Cut(record, " Reason=")
	if stamp := strings.LastIndex(reason, " ["); stamp >= 0 && strings.Contains(reason[stamp:], "@") {
		reason = reason[:stamp]
	}
	n.Reason, n.State = sched.CleanText(strings.TrimSpace(reason)), schema.NodeUnknown

	var gres gresFields
	var memory, kept int64
	for key, value := range pairs(record) {
		switch key {
		case "NodeName":
			if n.Name == "" {
				n.Name = value
			}
		case "Partitions":
			n.Partitions = words(value)
		case "State":
			setNodeState(&n, value)
		case "CPUEfctv", "CPUTot": // the first leaves out the cores that are kept for the system
			if n.CPUs == 0 {
				n.CPUs = sched.Count(value)
			}
		case "CPUAlloc":
			n.CPUsUsed = sched.Count(value)
		case "CPULoad":
			n.Load = sched.ParseLoad(value)
		case "RealMemory":
			memory = megabytes(value)
		case "MemSpecLimit":
			kept = megabytes(value)
		case "AllocMem":
			n.MemoryUsed = megabytes(value)
		case "FreeMem":
			if sched.IsNumber(value) {
				n.MemoryFree = new(megabytes(value))
			}
		case "Gres":
			gres.total = value
		case "GresUsed":
			gres.used = value
		case "GresDrain":
			gres.drained = value
		case "CfgTRES":
			gres.totalTRES = value
		case "AllocTRES":
			gres.usedTRES = value
		}
	}
	n.Memory, n.Resources = max(memory-kept, 0), gres.resources()
	return n
}

func megabytes(s string) int64 { return int64(sched.Count(s)) << 20 }

var (
	nodeStates = map[string]string{
		"idle": schema.NodeIdle, "mixed": schema.NodeMixed, "allocated": schema.NodeAllocated,
		"down": schema.NodeDown, "error": schema.NodeDown, "unknown": schema.NodeUnknown,
	}
	nodeFlags = map[string]string{
		"drained": schema.NodeDrain, "draining": schema.NodeDrain, "maint": schema.NodeMaintenance,
		"failing": "fail", "inval": "invalid_reg", "power": "powered_down", "reboot": "reboot_requested",
		"dynamic": "", "dynamic_norm": "", "dynamic_future": "", "cloud": "",
	}
	// Before 21.08, and in sinfo, some flags are marks after the state.
	nodeMarks = map[rune]string{
		'*': schema.NodeNotResponding, '~': "powered_down", '#': "powering_up", '%': "powering_down",
		'!': "power_down", '$': schema.NodeMaintenance, '@': "reboot_requested", '^': "reboot_issued", '-': "planned",
	}
)

// setNodeState reads a state such as MIXED+DRAIN or DOWN*.
func setNodeState(n *sched.Node, native string) {
	n.State = ""
	for word := range strings.SplitSeq(strings.ToLower(native), "+") {
		bare := strings.TrimRight(word, "*~#%!$@^-")
		for _, mark := range word[len(bare):] {
			n.Flags = append(n.Flags, nodeMarks[mark])
		}
		if state, ok := nodeStates[bare]; ok {
			n.State = state
		} else if flag, ok := nodeFlags[bare]; ok {
			n.Flags = append(n.Flags, flag)
		} else {
			n.Flags = append(n.Flags, bare)
		}
	}
	n.Flags = slices.DeleteFunc(n.Flags, func(flag string) bool { return flag == "" })
	slices.Sort(n.Flags)
	n.Flags = slices.Compact(n.Flags)
	if n.State == "" { // 20.11 may print a flag alone
		n.State = n.StateByUse()
	}
}
