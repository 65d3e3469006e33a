package story

import (
	"cmp"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/schema"
)

// command is what a wrapper said of the command that it ran.
type command struct {
	start, end instant
	exit       status
	args       []string
	pid, ranks *int64
	step       string
	commit     string
	container  string
	request    request

	nodeCPUs, nodeMemory *int64
	cpuSeconds           *float64
	peak, oomKills       *int64
	dropped, skipped     int64

	beat     instant
	interval time.Duration
	stalls   episodes
	// asked is the last signal that asked the command to end.
	asked   string
	askedAt instant
}

// event is a log record on its way to its writer.
type event struct {
	moment
	rank  *int64
	attrs pcommon.Map
	body  pcommon.Value
}

// AddLogs folds in events, the scheduler's among them. All are taken to be of the fold's run.
func (f *Fold) AddLogs(logs plog.Logs) {
	for _, resource := range logs.ResourceLogs().All() {
		var w *writer
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				e := event{attrs: record.Attributes(), body: record.Body()}
				e.at = cmp.Or(instantOf(record.Timestamp()), instantOf(record.ObservedTimestamp()))
				name := record.EventName()
				if e.at == 0 || name == schema.EventAlert || name == schema.EventVerdict {
					continue
				}
				e.seq, _ = schema.Sequence.Get(e.attrs)
				if name == schema.EventSchedulerState {
					f.addReport(identityOf(resource.Resource().Attributes()), e)
					continue
				}
				if w == nil {
					w = f.writerOf(resource.Resource().Attributes())
				}
				if w != nil {
					e.rank = cmp.Or(intOf(schema.Rank, e.attrs), w.rank)
					w.saw(e.at)
					f.addEvent(w, name, e)
				}
			}
		}
	}
}

func (f *Fold) addEvent(w *writer, name string, e event) {
	switch name {
	case schema.EventCommandStart:
		w.command.addStart(e)
		w.addHeartbeat(e)
	case schema.EventHeartbeat:
		w.addHeartbeat(e)
	case schema.EventCommandEnd:
		w.command.addEnd(e)
	case schema.EventSignal:
		signal := statusOf(e.attrs).signal
		if endsOnRequest(signal) && (w.command.askedAt == 0 || e.at.since(w.command.askedAt) > gracePeriod) {
			w.command.asked, w.command.askedAt = signal, e.at
		}
	case schema.EventConsole:
		f.addConsole(w, e)
	case schema.EventException:
		w.output.addException(e)
	case schema.EventStack:
		f.addStack(w, e)
	case schema.EventProgress:
		f.addProgress(w, e)
		// A bar is redrawn during a deadlock too, with the values that it had.
		f.addValues(w, e)
	case schema.EventValues:
		w.program.moved = max(w.program.moved, e.at)
		f.addValues(w, e)
	}
}

func (c *command) addStart(e event) {
	const maxArgs = 64
	c.start = e.at
	c.args = nil
	for i, arg := range schema.Args.Get(e.attrs) {
		if i == maxArgs {
			c.args = append(c.args, "…")
			break
		}
		c.args = append(c.args, clip(arg, maxLine))
	}
	c.pid, c.ranks = intOf(schema.PID, e.attrs), intOf(schema.WorldSize, e.attrs)
	c.step = clip(schema.Step.Text(e.attrs), maxName)
	c.commit = clip(schema.GitCommit.Text(e.attrs), maxName)
	c.container = clip(cmp.Or(schema.ContainerImage.Text(e.attrs), schema.ContainerRuntime.Text(e.attrs)), maxLine)
	c.nodeCPUs, c.nodeMemory = intOf(schema.NodeCPUs, e.attrs), intOf(schema.NodeMemory, e.attrs)
	c.request = requestOf(e.attrs)
}

func (c *command) addEnd(e event) {
	c.end, c.exit = e.at, statusOf(e.attrs)
	if elapsed := numberOf(schema.Elapsed, e.attrs); c.start == 0 {
		c.start = max(e.at.add(-seconds(max(deref(elapsed), 0))), 1)
	}
	c.cpuSeconds = numberOf(schema.CPUSeconds, e.attrs)
	c.peak, c.oomKills = intOf(schema.MemoryPeak, e.attrs), intOf(schema.OOMKills, e.attrs)
	c.dropped = max(c.dropped, deref(intOf(schema.Dropped, e.attrs)))
	c.skipped = max(c.skipped, deref(intOf(schema.SkippedLines, e.attrs)))
}

func (w *writer) addHeartbeat(e event) {
	c := &w.command
	if e.at <= c.beat {
		return
	}
	c.beat = e.at
	if c.start == 0 {
		// The first lines were lost, to a full disk say.
		c.start = max(e.at.add(-seconds(max(deref(numberOf(schema.Elapsed, e.attrs)), 0))), 1)
	}
	if interval := numberOf(schema.HeartbeatInterval, e.attrs); interval != nil {
		c.interval = seconds(*interval)
	}
	if dropped, ok := schema.Dropped.Get(e.attrs); ok {
		c.dropped = max(c.dropped, dropped)
	}
	w.spans.setOpen(e)
	if reason := schema.StallReason.Text(e.attrs); reason != "" {
		stall := episode{note: clip(reason, maxName), value: deref(numberOf(schema.StallSeconds, e.attrs))}
		c.stalls.trouble(e.at, stall, maxEpisodes)
	} else {
		c.stalls.recovery(e.at)
	}
}
