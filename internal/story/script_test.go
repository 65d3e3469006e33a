package story

import (
	"time"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/scripted"
)

type (
	attrs  = scripted.Attrs
	script = *scripted.Run
	pen    = *scripted.Writer
)

const (
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
	start  = time.Duration(0)
)

func slurmJob() script { return scripted.New("lab", "42", 0) }

func folded(run script, opts Options) *Fold {
	f := New(run.ID, opts)
	for _, w := range run.Writers {
		for _, line := range w.Logs {
			f.AddLogs(line)
		}
		for _, line := range w.Metrics {
			f.AddMetrics(line)
		}
	}
	return f
}

func tell(run script, now time.Duration) *Summary {
	return folded(run, Options{Points: 32}).Summary(scripted.Epoch.Add(now))
}

// limited is the request of a job that starts at once, with that time limit.
func limited(limit time.Duration) attrs {
	return attrs{schema.JobStart: start, schema.JobTimeLimit: limit.Seconds(), schema.JobDeadline: limit}
}

func rank(n int) attrs { return attrs{schema.Rank: n, schema.Step: "0"} }

func each(from, to, step time.Duration, do func(at time.Duration)) {
	for at := from; at <= to; at += step {
		do(at)
	}
}

// during returns a figure that is inside within any of the spans, each two times, and outside otherwise.
func during(at time.Duration, inside, outside float64, spans ...time.Duration) float64 {
	for i := 0; i < len(spans); i += 2 {
		if spans[i] <= at && at <= spans[i+1] {
			return inside
		}
	}
	return outside
}

func stall(w pen, from, to time.Duration) {
	each(from, to, 15*second, func(at time.Duration) {
		w.Event(at, schema.EventHeartbeat, attrs{schema.StallReason: schema.StallLowPower, schema.StallSeconds: 600 + (at - from).Seconds()})
	})
}

const (
	inAllReduce = `Thread 0x1 (most recent call first):
  File "/env/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py", line 2810 in all_reduce
  File "/home/a/train.py", line 50 in step`
	inLoader = `Thread 0x1 (most recent call first):
  File "/home/a/data.py", line 7 in read
  File "/home/a/train.py", line 48 in step`
)

func stuckAt(w pen, at time.Duration, stack string) {
	w.Event(at, schema.EventStack, attrs{schema.StackReason: schema.StackHang, schema.Stack: stack})
}

// counts adds samples of a counter that rises to 1 at that time.
func counts(w pen, metric string, labels attrs, rises, to time.Duration) {
	w.Sample(0, to, func(at time.Duration) []scripted.Reading {
		return []scripted.Reading{{Metric: metric, Value: during(at, 1, 0, rises, to), Labels: labels}}
	})
}

func xid(w pen, kind string, at time.Duration) {
	counts(w, schema.MetricGPUErrors.Name, attrs{schema.GPUID: "GPU-0", schema.ErrorType: kind}, at, at+minute)
}
