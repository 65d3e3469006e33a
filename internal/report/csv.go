package report

import (
	"encoding/csv"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
)

// textCell keeps a spreadsheet from taking a user's text for a formula.
func textCell(text string) string {
	text = view.Safe(text)
	if rest := strings.TrimSpace(text); rest != "" && strings.ContainsRune("=+-@", rune(rest[0])) {
		return "'" + text
	}
	return text
}

func numberCell(v float64) string {
	return strconv.FormatFloat(math.Round(v*1000)/1000, 'f', -1, 64)
}

func indexCell(index *int64) string {
	if index == nil {
		return ""
	}
	return view.Int(*index)
}

// spread gathers a figure's mean and maximum over the attempts of a job.
type spread struct {
	sum, weight float64
	most        *float64
}

func addTo[N int64 | float64](s *spread, mean, most *N, seconds float64) {
	if mean != nil {
		weight := max(seconds, 1e-9) // a lone sample covers no time
		s.sum, s.weight = s.sum+float64(*mean)*weight, s.weight+weight
	}
	if most != nil && (s.most == nil || float64(*most) > *s.most) {
		s.most = new(float64(*most))
	}
}

func (s spread) cells(scale float64) []string {
	cells := make([]string, 2)
	if s.weight > 0 {
		cells[0] = numberCell(s.sum / s.weight * scale)
	}
	if s.most != nil {
		cells[1] = numberCell(*s.most * scale)
	}
	return cells
}

// writeSummary writes gpujob-viewer's table: a row for each job and GPU. Its
// "gb" are GiB, and its duration is the time that was sampled.
func writeSummary(w io.Writer, runs []Run) error {
	type key struct{ cluster, job, host, uuid string }
	type row struct {
		job                       string
		gpu                       story.GPU
		seconds                   float64
		utilization, busy, memory spread
	}
	var rows []*row
	seen := map[key]*row{}
	for _, r := range runs {
		for _, g := range r.GPUs {
			k := key{r.Cluster, r.JobID, g.Host, g.UUID}
			if seen[k] == nil {
				seen[k] = &row{job: r.JobID, gpu: g}
				rows = append(rows, seen[k])
			}
			at := seen[k]
			at.seconds += g.MeasuredSeconds
			addTo(&at.utilization, g.UtilizationMean, g.UtilizationMax, g.MeasuredSeconds)
			addTo(&at.busy, g.MemoryBusyMean, g.MemoryBusyMax, g.MeasuredSeconds)
			addTo(&at.memory, g.MemoryMeanBytes, g.MemoryPeakBytes, g.MeasuredSeconds)
		}
	}
	table := [][]string{{
		"job_id", "node", "gpu_index", "duration_minutes", "avg_gpu_utilization", "max_gpu_utilization",
		"avg_memory_utilization", "max_memory_utilization", "avg_memory_used_gb", "max_memory_used_gb",
	}}
	for _, at := range rows {
		table = append(table, slices.Concat(
			[]string{textCell(at.job), textCell(at.gpu.Host), indexCell(at.gpu.Index), numberCell(at.seconds / 60)},
			at.utilization.cells(100), at.busy.cells(100), at.memory.cells(1.0/(1<<30))))
	}
	return csv.NewWriter(w).WriteAll(table)
}
