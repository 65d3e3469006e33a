package story

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// Advice needs a run of this length, with samples over this share of it.
const (
	shortestAdvised = 5 * time.Minute
	leastCoverage   = 0.8
)

const (
	// headroom is added to what was seen, for the next run differs.
	headroom = 1.25
	// A resource is wasted when less than this share of it was used.
	wasteful = 0.5
)

func (r *run) addAdvice(s *Summary) {
	if r.elapsed() < shortestAdvised || deref(s.Coverage.Time) < leastCoverage {
		return
	}
	rules := []func() (Advice, bool){r.adviseMemory, r.adviseTime}
	// A job that died early, or has only just begun, has not shown what it can use.
	if r.cause() == Completed || r.cause() == Timeout || r.elapsed() >= 30*time.Minute {
		rules = append(rules, r.adviseNodes, r.adviseGPUs, r.adviseStarved, r.adviseCPUs, r.adviseCard)
	}
	for _, rule := range rules {
		if a, ok := rule(); ok {
			if a.Directive != "" {
				a.Summary += " Next time: " + a.Directive
			}
			s.Advice = append(s.Advice, a)
		}
	}
}

func (r *run) cause() Cause { return deref(r.s.Verdict).Cause }

// everyNodeSeen reports whether the figures of the fullest node hold for the job.
func (r *run) everyNodeSeen() bool { return int64(r.s.Coverage.Nodes) >= deref(r.s.Job.Nodes) }

func (r *run) nodeCount() int64 { return max(deref(r.s.Job.Nodes), int64(len(r.s.Nodes)), 1) }

func (r *run) adviseMemory() (Advice, bool) {
	m := r.s.Memory
	if m.LimitBytes == nil || m.PeakBytes == nil {
		return Advice{}, false
	}
	peak, limit := float64(*m.PeakBytes), float64(*m.LimitBytes)
	used := fmt.Sprintf("It used at most %s of its %s of memory", amount(peak), amount(limit))
	switch want := roundMemory(peak * headroom); {
	case r.cause() == HostOOM:
		return Advice{AdviceMemory, "Its " + amount(limit) + " of memory were not enough.", r.moreMemory()}, true
	case r.cause() != Completed || r.unscheduled():
	case peak > 0.95*limit:
		return Advice{AdviceMemory, used + ", which is close.", r.dialect().memory(want)}, true
	case peak < wasteful*limit && limit-want >= gib && r.everyNodeSeen():
		return Advice{AdviceMemory, used + ".", r.dialect().memory(want)}, true
	}
	return Advice{}, false
}

func (r *run) moreMemory() string {
	if r.s.Memory.LimitBytes == nil {
		return ""
	}
	return r.dialect().memory(roundMemory(1.5 * float64(*r.s.Memory.LimitBytes)))
}

func roundMemory(bytes float64) float64 {
	if bytes < 900*mib {
		return max(math.Ceil(bytes/(100*mib)), 1) * 100 * mib
	}
	return math.Ceil(bytes/gib) * gib
}

func (r *run) adviseTime() (Advice, bool) {
	limit := seconds(deref(r.s.Job.TimeLimitSeconds))
	_, stuck := r.lastStanding(AlertHang)
	_, late := r.lastStanding(AlertWillTimeOut)
	took := fmt.Sprintf("It took %s of its %s", lasting(r.elapsed()), lasting(limit))
	switch want := roundTime(r.elapsed()); {
	case limit <= 0 || stuck:
	case r.cause() == Timeout && r.s.Verdict.Rank == nil || late && r.s.State == schema.StateRunning:
		text := "Its " + lasting(limit) + " were not enough."
		if need, ok := r.timeNeeded(); ok {
			text = fmt.Sprintf("At its rate it needs about %s, and it was given %s.", lasting(need), lasting(limit))
		}
		return Advice{AdviceTime, text, r.moreTime()}, true
	case r.cause() != Completed:
	case r.elapsed() > limit/20*19:
		return Advice{AdviceTime, took + ", which is close.", r.dialect().time(want)}, true
	case r.elapsed().Seconds() < wasteful*limit.Seconds() && limit-want >= 30*time.Minute:
		return Advice{AdviceTime, took + "; a shorter limit starts sooner.", r.dialect().time(want)}, true
	}
	return Advice{}, false
}

// timeNeeded is how long the whole run would take, by its outer bar.
func (r *run) timeNeeded() (time.Duration, bool) {
	b := deref(r.s.Progress)
	done, known := b.Fraction()
	var left time.Duration
	switch {
	case done == 1:
		return 0, false
	case b.ETASeconds != nil && *b.ETASeconds > 0:
		left = seconds(*b.ETASeconds)
	case known && done > 0:
		left = seconds(b.Time.Sub(r.s.Start).Seconds() * (1 - done) / done)
	default:
		return 0, false
	}
	need := b.Time.Sub(r.s.Start) + left
	return need, need > seconds(deref(r.s.Job.TimeLimitSeconds))
}

func (r *run) moreTime() string {
	if need, ok := r.timeNeeded(); ok {
		return r.dialect().time(roundTime(need))
	}
	if limit := seconds(deref(r.s.Job.TimeLimitSeconds)); limit > 0 {
		return r.dialect().time(2 * limit)
	}
	return ""
}

// roundTime adds headroom, and rounds up to a figure that one would type.
func roundTime(d time.Duration) time.Duration {
	d = seconds(d.Seconds() * headroom)
	unit := time.Hour
	switch {
	case d < time.Hour:
		unit = 5 * time.Minute
	case d < 6*time.Hour:
		unit = 15 * time.Minute
	}
	return (d + unit - 1) / unit * unit
}

// unused reports that a card never worked and held next to nothing.
func (r *run) unused(g GPU) bool {
	return g.UtilizationMean != nil && *g.UtilizationMean < 0.01 && deref(g.IdleSeconds) >= 0.98*g.MeasuredSeconds &&
		g.MeasuredSeconds >= leastCoverage*r.elapsed().Seconds()
}

func (r *run) idleNodes() []string {
	var idle []string
	for _, n := range r.s.Nodes {
		working := slices.ContainsFunc(r.s.GPUs, func(g GPU) bool { return g.Host == n.Host && !r.unused(g) })
		if !working && n.CPU.Mean != nil && *n.CPU.Mean < 0.05 && n.MeasuredSeconds >= leastCoverage*r.elapsed().Seconds() {
			idle = append(idle, n.Host)
		}
	}
	if len(idle) == len(r.s.Nodes) {
		return nil
	}
	return idle
}

func (r *run) adviseNodes() (Advice, bool) {
	idle := r.idleNodes()
	if len(idle) == 0 {
		return Advice{}, false
	}
	return Advice{
		AdviceUnusedNodes,
		fmt.Sprintf("%d of its %d nodes did nothing (%s). Start the program on every node, or ask for fewer.", len(idle), r.nodeCount(), listing(idle)),
		r.dialect().nodes(r.nodeCount() - int64(len(idle))),
	}, true
}

func (r *run) adviseGPUs() (Advice, bool) {
	idleNodes := r.idleNodes()
	var unused []string
	used := map[string]int64{}
	var perNode int64
	for _, g := range r.s.GPUs {
		if !r.unused(g) {
			used[g.Host]++
			perNode = max(perNode, used[g.Host])
		} else if !slices.Contains(idleNodes, g.Host) {
			unused = append(unused, gpuName(g.Index, g.UUID, g.Host))
		}
	}
	switch {
	// On a bare machine the job sees cards that it never asked for.
	case len(unused) == 0 || r.unscheduled():
		return Advice{}, false
	case perNode == 0:
		return Advice{Kind: AdviceUnusedGPUs, Summary: fmt.Sprintf(
			"It never used its %s. Check that the program finds the GPU, or ask for none.", strings.TrimPrefix(count(int64(len(unused)), "GPU"), "1 "))}, true
	}
	return Advice{
		AdviceUnusedGPUs,
		fmt.Sprintf("%d of its %d GPUs did nothing (%s). Start a process for each, or ask for fewer.", len(unused), len(r.s.GPUs), listing(unused)),
		r.dialect().gpus(perNode),
	}, true
}

// busiestNode returns the CPUs of the node that used the greatest share of its own.
func (r *run) busiestNode() (busy, limit float64, ok bool) {
	for _, n := range r.s.Nodes {
		given := deref(n.CPU.Limit)
		if given == 0 {
			given = float64(deref(r.s.Job.CPUs) / r.nodeCount())
		}
		if n.CPU.Mean != nil && given > 0 && (!ok || *n.CPU.Mean/given > busy/limit) {
			busy, limit, ok = *n.CPU.Mean, given, true
		}
	}
	return busy, limit, ok
}

// workingGPUs returns the mean utilisation of the cards that were used at all.
func (r *run) workingGPUs() (mean float64, ok bool) {
	var n float64
	for _, g := range r.s.GPUs {
		if g.UtilizationMean != nil && *g.UtilizationMean >= 0.01 {
			mean, n = mean+*g.UtilizationMean, n+1
		}
	}
	return mean / max(n, 1), n > 0
}

func (r *run) starved() bool {
	mean, working := r.workingGPUs()
	_, stuck := r.lastStanding(AlertHang)
	return working && mean < wasteful && !stuck
}

func (r *run) adviseStarved() (Advice, bool) {
	if !r.starved() {
		return Advice{}, false
	}
	mean, _ := r.workingGPUs()
	text := fmt.Sprintf("The GPUs that it used worked only %s of the time", percent(mean))
	if len(r.s.GPUs) == 1 {
		text = fmt.Sprintf("Its GPU worked only %s of the time", percent(mean))
	}
	busy, limit, known := r.busiestNode()
	if known && busy > 0.8*limit {
		text += fmt.Sprintf(" while its %s were busy, so it waits for data. Use more DataLoader workers, on more CPUs.", count(int64(math.Ceil(limit)), "CPU"))
		return Advice{AdviceStarvedGPU, strings.Replace(text, "1 CPU were", "one CPU was", 1), r.cpusDirective(2 * limit)}, true
	}
	// One long pause, as for preparing data, is no starvation.
	for _, g := range r.s.GPUs {
		if !r.unused(g) && deref(g.LongestIdleSeconds) > g.MeasuredSeconds/3 {
			return Advice{Kind: AdviceStarvedGPU, Summary: fmt.Sprintf("%s, with a pause of %s. Move that part to a job without GPUs.",
				text, lasting(seconds(*g.LongestIdleSeconds)))}, true
		}
	}
	return Advice{Kind: AdviceStarvedGPU, Summary: text + ". Try more DataLoader workers, larger batches, or data on the node's own disk."}, true
}

func (r *run) adviseCPUs() (Advice, bool) {
	busy, limit, known := r.busiestNode()
	// Data loading comes in bursts, and a starved GPU needs its CPUs put to work.
	want := math.Ceil(busy * 1.5)
	if !known || r.unscheduled() || !r.everyNodeSeen() || r.starved() || busy > wasteful*limit || limit-max(want, r.tasksPerNode()) < 2 {
		return Advice{}, false
	}
	return Advice{AdviceCPUs, fmt.Sprintf("On average it kept %.1f of its %.0f CPUs%s busy.", busy, limit, map[bool]string{true: " a node"}[r.nodeCount() > 1]), r.cpusDirective(want)}, true
}

func (r *run) tasksPerNode() float64 {
	return max(math.Ceil(float64(deref(r.s.Job.Tasks))/float64(r.nodeCount())), 1)
}

func (r *run) cpusDirective(perNode float64) string {
	tasks := r.tasksPerNode()
	return r.dialect().cpus(int64(max(math.Ceil(perNode/tasks), 1)), int64(tasks))
}

func (r *run) adviseCard() (Advice, bool) {
	g, known := r.s.FullestGPU()
	mean, working := r.workingGPUs()
	// A card that computes all the time is worth its size, whatever its memory holds.
	if !known || !working || r.cause() != Completed || r.unscheduled() || mean >= 0.7 {
		return Advice{}, false
	}
	peak, size := float64(*g.MemoryPeakBytes), float64(*g.MemoryLimitBytes)
	sizes := []float64{10, 16, 24, 40, 48}
	i := slices.IndexFunc(sizes, func(s float64) bool { return s*gib >= peak*headroom })
	if i < 0 || sizes[i]*gib > 0.55*size {
		return Advice{}, false
	}
	return Advice{Kind: AdviceSmallerGPU, Summary: fmt.Sprintf("It used at most %s of the %s on its %s. A card or MIG slice with %.0f GB would do, and may be free sooner.",
		amount(peak), amount(size), cmp.Or(g.Model, "GPU"), sizes[i])}, true
}
