// Package deaths is the matrix of the ways in which a job ends, each with the
// verdict that it must get. Those that need a scheduler are in test/cluster/deaths.
package deaths

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Torchrun starts two ranks that meet through a file, so that nothing listens beyond loopback.
const Torchrun = `env TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 python -m torch.distributed.run --nproc-per-node 2 ` +
	`--rdzv-backend c10d --rdzv-conf store_type=file --local-addr 127.0.0.1`

// Story is the part of `jgm show --json` that other programs may rely on. It
// is written out here so that a change of the product's own types shows.
type Story struct {
	RunID    string `json:"run_id"`
	Name     string `json:"name"`
	State    string `json:"state"`
	Commands []struct {
		Command  string `json:"command"`
		Host     string `json:"host"`
		Rank     *int   `json:"rank"`
		ExitCode *int   `json:"exit_code"`
	} `json:"commands"`
	Verdict *struct {
		Cause    string   `json:"cause"`
		Summary  string   `json:"summary"`
		Rank     *int     `json:"rank"`
		Evidence []string `json:"evidence"`
		Final    bool     `json:"final"`
	} `json:"verdict"`
	Alerts []Note `json:"alerts"`
	Advice []Note `json:"advice"`
	GPUs   []struct {
		UUID            string  `json:"uuid"`
		Host            string  `json:"host"`
		UtilizationMean float64 `json:"utilization_mean"`
		MemoryPeakBytes int64   `json:"memory_peak_bytes"`
		EnergyJoules    float64 `json:"energy_joules"`
	} `json:"gpus"`
	CPU struct {
		Seconds float64 `json:"seconds"`
	} `json:"cpu"`
	Memory struct {
		PeakBytes  int64 `json:"peak_bytes"`
		LimitBytes int64 `json:"limit_bytes"`
	} `json:"memory"`
	Values map[string]any `json:"values"`

	// JSON is all that was printed.
	JSON string `json:"-"`
}

// Note is an alert or a piece of advice.
type Note struct {
	Kind    string `json:"kind"`
	Summary string `json:"summary"`
}

// Parse reads the output of `jgm show --json`, which must have every key of a Story.
func Parse(t testing.TB, out string) Story {
	t.Helper()
	var keys map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(out), &keys), out)
	for key := range strings.FieldsSeq("run_id name state commands verdict alerts advice gpus cpu memory values") {
		require.Contains(t, keys, key)
		require.True(t, key == "verdict" || string(keys[key]) != "null", "%s is null", key)
	}
	s := Story{JSON: out}
	require.NoError(t, json.Unmarshal([]byte(out), &s))
	return s
}

// Alert returns the summary of the last alert of a kind, or "".
func (s Story) Alert(kind string) (summary string) {
	for _, a := range s.Alerts {
		if a.Kind == kind {
			summary = a.Summary
		}
	}
	return summary
}

// Want is the verdict that a death must get.
type Want struct {
	Cause string
	// Says is a part of the summary or of the evidence.
	Says string
	// Rank, if set, is the one to blame.
	Rank *int
}

// Check holds a story against it.
func (w Want) Check(t testing.TB, s Story) {
	t.Helper()
	require.NotNil(t, s.Verdict, s.JSON)
	v := s.Verdict
	told := v.Summary + "\n" + strings.Join(v.Evidence, "\n")
	t.Log(told)
	assert.Equal(t, w.Cause, v.Cause)
	assert.Contains(t, told, w.Says)
	assert.Equal(t, "ended", s.State)
	assert.True(t, v.Final, "the verdict is not final")
	if w.Rank != nil {
		assert.Equal(t, w.Rank, v.Rank)
	}
}
