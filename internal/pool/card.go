package pool

import (
	"cmp"
	"slices"
	"time"
)

// Card is one GPU as its node reports it. What was not measured is nil.
type Card struct {
	Index int    `json:"index"`
	UUID  string `json:"uuid,omitempty"`
	Model string `json:"model,omitempty"`
	// FreeCompute is 100 less the utilisation, and FreeMemory is in percent too.
	FreeCompute *float64  `json:"free_compute_percent,omitempty"`
	FreeMemory  *float64  `json:"free_memory_percent,omitempty"`
	MemoryFree  *int64    `json:"memory_free_bytes,omitempty"`
	MemoryTotal *int64    `json:"memory_total_bytes,omitempty"`
	Processes   []Process `json:"processes,omitempty"`
	Holders     []Holder  `json:"jobs,omitempty"`
	Error       string    `json:"error,omitempty"`

	Available bool `json:"available"`
	// Reason says why the card is not available: one of the Reason constants.
	Reason string `json:"reason,omitempty"`
}

// Values of Card.Reason.
const (
	ReasonLost       = "lost"
	ReasonUnmeasured = "unmeasured"
	ReasonBusy       = "busy"
	ReasonLoading    = "loading"
)

// Process is a program that has the card open.
type Process struct {
	PID  int    `json:"pid"`
	User string `json:"user,omitempty"`
	Name string `json:"name,omitempty"`
}

// Holder is a pool job, anybody's, that was given the card and has not ended.
type Holder struct {
	Job  string `json:"job_id,omitempty"`
	User string `json:"user,omitempty"`
	// Loading is true until the job's use of the card shows in the readings.
	Loading bool `json:"loading"`
}

// Thresholds say how much of a card must be free, in percent.
type Thresholds struct {
	Compute float64 `json:"free_usage"`
	Memory  float64 `json:"free_memory"`
}

// DefaultFree is the default of both thresholds.
const DefaultFree = 95

func (c Card) measured() bool { return c.FreeCompute != nil && c.FreeMemory != nil }

// judge sets Available and Reason.
func (c *Card) judge(need Thresholds) {
	switch {
	case c.Error != "":
		c.Reason = ReasonLost
	case !c.measured():
		c.Reason = ReasonUnmeasured
	case *c.FreeCompute < need.Compute || *c.FreeMemory < need.Memory:
		c.Reason = ReasonBusy
	case slices.ContainsFunc(c.Holders, func(h Holder) bool { return h.Loading }) || len(c.Holders) >= slots:
		c.Reason = ReasonLoading
	default:
		c.Reason = ""
	}
	c.Available = c.Reason == ""
}

// loadTime is the least that a job is given to reach its full size.
const loadTime = time.Minute

// stillLoading reports whether the readings fail to show a job that was given
// the card some time ago, when it looked as it did before. No length of time
// proves that a job has loaded: some read data for an hour first.
func stillLoading(before, now Card, age time.Duration) bool {
	if age < loadTime || !before.measured() || !now.measured() {
		return true
	}
	const noise = 100 - DefaultFree
	return *before.FreeCompute-*now.FreeCompute <= noise && *before.FreeMemory-*now.FreeMemory <= noise
}

// place is an available card, and the node that has it.
type place struct {
	node NodeStatus
	card Card
}

// places returns the available cards, emptiest first. It leaves out those on
// which one of our own jobs runs, and those seen before under another name.
func places(nodes []NodeStatus, ours func(job string) bool) []place {
	var found []place
	seen := map[string]bool{}
	for _, node := range nodes {
		for _, card := range node.Cards {
			if card.Available && !seen[card.UUID] && !slices.ContainsFunc(card.Holders, func(h Holder) bool { return ours(h.Job) }) {
				seen[card.UUID] = true
				found = append(found, place{node, card})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b place) int {
		return cmp.Compare(*b.card.FreeCompute+*b.card.FreeMemory, *a.card.FreeCompute+*a.card.FreeMemory)
	})
	return found
}
