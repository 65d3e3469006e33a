// Package gpu reads a machine's GPUs: NVIDIA's through the jgm-nvml program or
// else nvidia-smi, and AMD's through amdgpu's sysfs.
package gpu

import (
	"slices"
	"time"
)

// Vendors of cards.
const (
	NVIDIA = "nvidia"
	AMD    = "amd"
)

// Card is one reading of a GPU or of a MIG slice. A nil figure was not measured.
type Card struct {
	// UUID is empty for a card that has never answered.
	UUID   string `json:"uuid,omitempty"`
	Vendor string `json:"vendor,omitempty"`
	Model  string `json:"model,omitempty"`
	// Index counts the cards of the whole node, also inside a device cgroup.
	// A slice has the index of its card.
	Index int    `json:"index"`
	BusID string `json:"bus_id,omitempty"`
	// Minor is the N of /dev/nvidiaN, which need not follow the bus as Index does.
	Minor *int `json:"minor,omitempty"`

	// MIG is set on a card that is cut into slices, which follow it in a list.
	MIG bool `json:"mig,omitempty"`
	// Parent is the UUID of a slice's card, and Instance the slice's
	// "<GPU instance>/<compute instance>".
	Parent   string `json:"parent,omitempty"`
	Instance string `json:"instance,omitempty"`

	Utilization    *float64 `json:"utilization,omitempty"` // 0 to 1
	MemoryBusy     *float64 `json:"memory_busy,omitempty"` // 0 to 1
	MemoryUsed     *int64   `json:"memory_used_bytes,omitempty"`
	MemoryTotal    *int64   `json:"memory_total_bytes,omitempty"`
	Power          *float64 `json:"power_watts,omitempty"`
	PowerLimit     *float64 `json:"power_limit_watts,omitempty"`
	Energy         *float64 `json:"energy_joules,omitempty"` // since the driver was loaded
	Temperature    *float64 `json:"temperature_celsius,omitempty"`
	SMClock        *float64 `json:"sm_clock_hertz,omitempty"`
	MemoryClock    *float64 `json:"memory_clock_hertz,omitempty"`
	Throttle       Throttle `json:"throttle,omitempty"`
	ECCCorrected   *int64   `json:"ecc_corrected,omitempty"` // since the driver was loaded
	ECCUncorrected *int64   `json:"ecc_uncorrected,omitempty"`
	// Xids are the driver's errors since the reader last read this card.
	Xids      []int     `json:"xids,omitempty"`
	Processes []Process `json:"processes,omitempty"`

	// Problem says why the card has no figures.
	Problem Problem `json:"problem,omitempty"`
}

// Problem is why a card could not be read, in words for the user.
type Problem string

// The problems of a card.
const (
	Lost   Problem = "lost"
	Denied Problem = "no permission"
	Silent Problem = "not answering"
)

// Process is a process that holds a card.
type Process struct {
	// PID is as the driver sees it, which in a container may be the host's.
	PID    int    `json:"pid"`
	Memory *int64 `json:"memory_bytes,omitempty"`
	// Name and User are filled by ReadAll, where the process can be seen.
	Name string `json:"name,omitempty"`
	User string `json:"user,omitempty"`
}

// Throttle holds NVML's bits for why a card's clocks are low.
type Throttle uint64

// Reasons names the bits that hold a working card back. Being idle and the
// clocks that an admin has set are not among them.
func (t Throttle) Reasons() []string {
	var names []string
	for _, reason := range []struct {
		bit  Throttle
		name string
	}{
		{0x4, "power_cap"}, {0x8, "hw_slowdown"}, {0x10, "sync_boost"},
		{0x20, "sw_thermal"}, {0x40, "hw_thermal"}, {0x80, "hw_power_brake"},
	} {
		if t&reason.bit != 0 {
			names = append(names, reason.name)
		}
	}
	return names
}

// Query says what to read. It is also the line that jgm sends to jgm-nvml.
type Query struct {
	// Only lists the UUIDs of the cards or slices that are wanted; none means
	// all. A reading may hold more.
	Only []string `json:"only,omitempty"`
	// Brief allows a reading to leave out processes, temperature, clocks, the
	// power limit and ECC counts.
	Brief bool `json:"brief,omitempty"`
	// Patience is how long one card may take before it counts as Silent.
	Patience time.Duration `json:"patience_ns,omitempty"`
}

// Wants reports whether the query asks for the card or slice with that UUID.
func (q Query) Wants(uuid string) bool { return len(q.Only) == 0 || slices.Contains(q.Only, uuid) }

// Reply is the line with which jgm-nvml answers a Query.
type Reply struct {
	Cards []Card `json:"cards,omitempty"`
	// Error is why NVML cannot be used at all.
	Error string `json:"error,omitempty"`
}

// Unread returns what identifies the card, with a problem in place of figures.
func (c Card) Unread(why Problem) Card {
	return Card{
		UUID: c.UUID, Vendor: c.Vendor, Model: c.Model, Index: c.Index, BusID: c.BusID, Minor: c.Minor,
		MIG: c.MIG, Parent: c.Parent, Instance: c.Instance, Problem: why,
	}
}

// Slice completes the reading of one of the card's MIG slices with what all
// slices share. Power and energy belong to no single slice, and are left out.
func (c Card) Slice(s Card) Card {
	s.Vendor, s.Index, s.BusID, s.Parent = c.Vendor, c.Index, c.BusID, c.UUID
	if c.Problem != "" {
		return s.Unread(c.Problem)
	}
	s.Temperature, s.SMClock, s.MemoryClock, s.Throttle = c.Temperature, c.SMClock, c.MemoryClock, c.Throttle
	s.ECCCorrected, s.ECCUncorrected = c.ECCCorrected, c.ECCUncorrected
	return s
}
