package story

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/scripted"
)

// workload is a job on a node with 8 CPUs and 32 GiB. Its zero value fits that request and a limit of 3 hours.
type workload struct {
	scheduler, outcome    string
	took, measured, limit time.Duration
	cpus, memory, card    float64
	gpus                  []float64
	also                  func(script, pen)
}

func (j workload) script() script {
	took := cmp.Or(j.took, 2*hour)
	run := slurmJob()
	run.Resource[schema.Scheduler] = cmp.Or(j.scheduler, "slurm")
	w := run.Command("n1", 0, limited(cmp.Or(j.limit, 3*hour)))
	w.Sample(0, cmp.Or(j.measured, took), func(at time.Duration) readings {
		all := scripted.Host(at, cmp.Or(j.cpus, 6), cmp.Or(j.memory, 24))
		for i, utilization := range j.gpus {
			all = append(all, scripted.GPU(at, i, utilization, cmp.Or(j.card, 60))...)
		}
		return all
	})
	if j.also != nil {
		j.also(run, w)
	}
	if j.outcome == "" {
		w.Exit(took, 0)
	} else {
		w.Killed(took, "SIGKILL")
	}
	run.Ended(took, cmp.Or(j.outcome, schema.OutcomeCompleted), nil)
	return run
}

func secondNode(r script, _ pen) {
	w := r.Command("n2", 0, attrs{schema.JobNodes: 2})
	w.Sample(0, 2*hour, func(at time.Duration) readings { return scripted.Host(at, 0.001, 1) })
	w.Exit(2*hour, 0)
}

var workloads = map[string]struct {
	workload
	// want has, for each kind of advice, a part of its summary.
	want map[AdviceKind]string
}{
	"a good fit":      {workload{gpus: []float64{0.9}}, nil},
	"too much memory": {workload{memory: 6}, map[AdviceKind]string{AdviceMemory: "#SBATCH --mem=8G"}},
	"memory is close": {workload{memory: 31}, map[AdviceKind]string{AdviceMemory: "#SBATCH --mem=39G"}},
	"out of memory":   {workload{memory: 31, outcome: schema.OutcomeOutOfMemory}, map[AdviceKind]string{AdviceMemory: "#SBATCH --mem=48G"}},
	"too much time":   {workload{limit: 48 * hour}, map[AdviceKind]string{AdviceTime: "#SBATCH --time=02:30:00"}},
	"time is close":   {workload{limit: 2*hour + minute}, map[AdviceKind]string{AdviceTime: "which is close"}},
	"out of time":     {workload{limit: 2 * hour, outcome: schema.OutcomeTimeout}, map[AdviceKind]string{AdviceTime: "#SBATCH --time=04:00:00"}},
	"too many CPUs":   {workload{cpus: 1.2}, map[AdviceKind]string{AdviceCPUs: "#SBATCH --cpus-per-task=2"}},
	"CPUs outside its step": {
		workload{also: func(r script, _ pen) {
			r.Scheduler(0, schema.StateRunning, attrs{schema.JobNodes: 1, schema.JobCPUs: 32})
		}},
		map[AdviceKind]string{AdviceCPUs: "6.0 of its 32 CPUs"},
	},
	"unused GPUs":         {workload{gpus: []float64{0.9, 0, 0, 0}}, map[AdviceKind]string{AdviceUnusedGPUs: "#SBATCH --gres=gpu:1"}},
	"no GPU used":         {workload{gpus: []float64{0}}, map[AdviceKind]string{AdviceUnusedGPUs: "never used its GPU."}},
	"an unused node":      {workload{also: secondNode}, map[AdviceKind]string{AdviceUnusedNodes: "#SBATCH --nodes=1"}},
	"starved by its CPUs": {workload{gpus: []float64{0.3}, cpus: 7.8}, map[AdviceKind]string{AdviceStarvedGPU: "#SBATCH --cpus-per-task=16"}},
	"starved otherwise":   {workload{gpus: []float64{0.3}, cpus: 1}, map[AdviceKind]string{AdviceStarvedGPU: "more DataLoader workers"}},
	"a smaller card":      {workload{gpus: []float64{0.6}, card: 11}, map[AdviceKind]string{AdviceSmallerGPU: "16 GB would do"}},
	"a small, busy card":  {workload{gpus: []float64{0.95}, card: 11}, nil},
	"out of time, by its bar": {
		workload{limit: 2 * hour, outcome: schema.OutcomeTimeout, also: func(_ script, w pen) { w.Progress(2*hour, 1, 10) }},
		map[AdviceKind]string{AdviceTime: "needs about 20 h, and it was given 2 h. Next time: #SBATCH --time=1-01:00:00"},
	},

	"on PBS": {workload{scheduler: "pbs", memory: 6, limit: 48 * hour}, map[AdviceKind]string{AdviceMemory: "#PBS -l mem=8gb", AdviceTime: "#PBS -l walltime=02:30:00"}},
	"on LSF": {workload{scheduler: "lsf", cpus: 1.2, limit: 48 * hour}, map[AdviceKind]string{AdviceCPUs: "#BSUB -n 2", AdviceTime: "#BSUB -W 2:30"}},
	"on OAR": {workload{scheduler: "oar", gpus: []float64{0.9, 0}}, map[AdviceKind]string{AdviceUnusedGPUs: "#OAR -l /gpu=1"}},

	"too short":           {workload{took: 4 * minute, memory: 1, cpus: 0.1, gpus: []float64{0}}, nil},
	"too little measured": {workload{measured: hour, memory: 1, cpus: 0.1, gpus: []float64{0}}, nil},
	"it died early":       {workload{took: 10 * minute, outcome: schema.OutcomeFailed, memory: 1, cpus: 0.1, gpus: []float64{0}}, nil},
	"a node was not measured": {
		workload{memory: 1, cpus: 1, also: func(r script, _ pen) { r.Scheduler(0, schema.StateRunning, attrs{schema.JobNodes: 2}) }}, nil,
	},
	"it hung until its time ran out": {
		workload{limit: 2 * hour, outcome: schema.OutcomeTimeout, also: func(_ script, w pen) { stall(w, 110*minute, 2*hour) }}, nil,
	},
}

func TestAdvice(t *testing.T) {
	for name, tc := range workloads {
		t.Run(name, func(t *testing.T) {
			advice := tell(tc.script(), 3*hour).Advice
			require.Len(t, advice, len(tc.want))
			for _, a := range advice {
				require.Contains(t, tc.want, a.Kind, a.Summary)
				assert.Contains(t, a.Summary, tc.want[a.Kind])
			}
		})
	}
}

func TestTotals(t *testing.T) {
	totals := tell(workload{gpus: []float64{0.8, 0}}.script(), 3*hour).Totals
	assert.InDelta(t, 4, *totals.GPUHours, 1e-9)
	assert.InDelta(t, 2, *totals.GPUIdleHours, 1e-9)
	assert.InDelta(t, 1, *totals.EnergyKWh, 1e-9)
	assert.InDelta(t, 0.4, *totals.GPUUtilizationMean, 1e-9)

	assert.Zero(t, tell(workload{}.script(), 3*hour).Totals, "what was not measured is absent")
}

func TestTwoSamplersOfOneNodeCountOnce(t *testing.T) {
	job := workload{gpus: []float64{0.8}}
	alone := tell(job.script(), 3*hour)
	job.also = func(r script, _ pen) {
		r.Writer("n1").Sample(0, 2*hour, func(at time.Duration) readings {
			return append(scripted.Host(at, 6, 24), scripted.GPU(at, 0, 0.8, 60)...)
		})
	}
	both := tell(job.script(), 3*hour)
	assert.InDelta(t, 6*7200, *both.CPU.Seconds, 1e-6)
	assert.InDelta(t, *alone.Totals.EnergyKWh, *both.Totals.EnergyKWh, 1e-9)
	assert.InDelta(t, *alone.Totals.GPUHours, *both.Totals.GPUHours, 1e-9)
	assert.Equal(t, alone.Memory.PeakBytes, both.Memory.PeakBytes)
}

func TestMeansAreWeightedByTimeAndSkipGaps(t *testing.T) {
	run := slurmJob()
	w := run.Command("n1", 0, nil)
	at := func(from, to time.Duration, utilization float64) {
		w.Sample(from, to, func(at time.Duration) readings { return scripted.GPU(at, 0, utilization, 1) })
	}
	at(0, 10*minute, 1)
	each(14*minute, 30*minute, 4*minute, func(when time.Duration) { at(when, when, 0.1) })
	at(2*hour, 2*hour, 1)
	s := tell(run, 2*hour)
	assert.InDelta(t, 0.4, *s.GPUs[0].UtilizationMean, 1e-9)
	assert.InDelta(t, 0.25, *s.Coverage.Time, 1e-9)
}
