package notify

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

const completed = "completed"

// notice is what one record has to say.
type notice struct {
	Kind    Kind      `json:"kind"`
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Cluster string    `json:"cluster"`
	Job     string    `json:"job"`
	Restart int       `json:"restart,omitempty"`
	Name    string    `json:"name,omitempty"`
	Array   string    `json:"array,omitempty"`
	Size    int       `json:"size,omitempty"`
	// Topic is a verdict's cause or an alert's kind.
	Topic string `json:"topic,omitempty"`
	Final bool   `json:"final,omitempty"`
	// Lines are the summary and then the details.
	Lines []string `json:"lines"`

	// uid tells one alert from the next of its kind.
	uid string
	// recorded is the record's own time, where Time is the job's start.
	recorded time.Time
}

func notices(logs plog.Logs) []notice {
	var found []notice
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				if n, ok := readNotice(resource.Resource().Attributes(), record); ok {
					found = append(found, n)
				}
			}
		}
	}
	return found
}

func kindOf(record plog.LogRecord) (Kind, bool) {
	switch record.EventName() {
	case schema.EventCommandStart:
		return Start, true
	case schema.EventSchedulerState:
		return Start, schema.JobState.Text(record.Attributes()) == schema.StateRunning
	case schema.EventVerdict:
		return Verdict, true
	case schema.EventAlert:
		return Alert, true
	}
	return "", false
}

func readNotice(resource pcommon.Map, record plog.LogRecord) (notice, bool) {
	kind, ok := kindOf(record)
	if !ok || schema.Backfill.Is(record.Attributes()) {
		return notice{}, false
	}
	run, err := schema.ParseRunID(schema.Run.Text(resource))
	if err != nil {
		return notice{}, false
	}
	const maxName = 80
	attrs := record.Attributes()
	size, _ := schema.JobArraySize.Get(attrs)
	n := notice{
		Kind: kind, Time: cmp.Or(record.Timestamp(), record.ObservedTimestamp()).AsTime(),
		User:    oneLine(schema.User.Text(resource), maxName),
		Cluster: oneLine(run.Cluster, maxName), Job: oneLine(run.Job, maxName), Restart: run.Restart,
		Name:  oneLine(schema.ServiceName.Text(resource), maxName),
		Array: oneLine(cmp.Or(arrayOf(run.Job), schema.JobArray.Text(attrs)), maxName), Size: int(size),
	}
	switch kind {
	case Start:
		n.recorded = n.Time
		if start, ok := schema.JobStart.Get(attrs); ok {
			n.Time = start
		}
		n.Lines = []string{startLine(resource, attrs)}
	case Verdict:
		n.Topic, n.Final = oneLine(cmp.Or(schema.Cause.Text(attrs), "unknown"), maxName), schema.Final.Is(attrs)
		n.Lines = verdictLines(record)
	case Alert:
		n.Topic = oneLine(schema.AlertKind.Text(attrs), maxName)
		n.Lines = []string{record.Body().AsString()}
		n.uid = cmp.Or(schema.RecordUID.Text(attrs), n.Time.String()+n.Lines[0])
	}
	for i, line := range n.Lines {
		n.Lines[i] = oneLine(line, maxLine)
	}
	return n, true
}

// arrayOf returns the array in a job id of the form <array>_<task>.
func arrayOf(job string) string {
	array, _, found := strings.Cut(job, "_")
	if _, err := strconv.ParseUint(array, 10, 64); !found || err != nil {
		return ""
	}
	return array
}

func startLine(resource, attrs pcommon.Map) string {
	line := "Running"
	if nodes := cmp.Or(schema.JobNodeList.Text(attrs), schema.Host.Text(resource)); nodes != "" {
		line += " on " + nodes
	}
	if gpus, _ := schema.JobGPUs.Get(attrs); gpus > 0 {
		line += " with " + count(int(gpus), "GPU")
	}
	if limit, ok := schema.JobTimeLimit.Get(attrs); ok && limit > 0 {
		line += ", for at most " + view.Seconds(limit)
	}
	return line + "."
}

func verdictLines(record plog.LogRecord) []string {
	const most = 4
	attrs := record.Attributes()
	lines := []string{record.Body().AsString()}
	evidence := slices.DeleteFunc(schema.Evidence.Get(attrs), func(line string) bool { return line == lines[0] })
	for _, line := range evidence[:min(len(evidence), most)] {
		lines = append(lines, "- "+line)
	}
	if elapsed, ok := schema.Elapsed.Get(attrs); ok && elapsed >= 1 {
		lines = append(lines, "It ran for "+view.Seconds(elapsed)+".")
	}
	if try := schema.Try.Text(attrs); try != "" {
		lines = append(lines, "Try: "+try)
	}
	advice := schema.Advice.Get(attrs)
	for _, line := range advice[:min(len(advice), most)] {
		lines = append(lines, "Next time: "+line)
	}
	return lines
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// subject identifies what must not be told twice: a run, or in an array a task,
// so that its later attempts replace its earlier ones in the count.
func (n notice) subject() string {
	if n.Array != "" {
		return hash(n.User, n.Cluster, n.Job).String()
	}
	return hash(n.User, n.run()).String()
}

func (n notice) run() string {
	return schema.RunID{Cluster: n.Cluster, Job: n.Job, Restart: n.Restart}.String()
}

func failure(cause string) bool { return cause != completed && cause != "cancelled" }

// message fills in all that does not depend on the kind. The title is the job's
// name followed by news.
func (n notice) message(news string, lines []string) Message {
	m := Message{Kind: n.Kind, Time: n.Time, User: n.User, Cluster: n.Cluster, Name: n.Name, JobID: n.Array}
	what := "array " + n.Array
	if n.Array == "" {
		m.JobID, m.RunID, what = n.Job, n.run(), "job "+n.Job
		if n.Restart > 0 {
			what += fmt.Sprintf(", attempt %d", n.Restart+1)
		}
	}
	if n.Name != "" {
		what = n.Name + " (" + what + ")"
	}
	m.Title = clip(what+news, maxTitle)
	last := "jgm show " + m.JobID
	if n.Cluster != schema.LocalCluster && n.User != "" {
		last += "  # " + n.User + " on " + n.Cluster
	}
	m.Text = compose(lines, last)
	m.ID = hash(n.subject(), n.Time.UTC().String(), m.Title, m.Text).String()
	return m
}

func (n notice) startMessage() Message {
	if n.Array != "" && n.Size > 0 {
		return n.message(" started", []string{"The first of " + count(n.Size, "task") + " is running."})
	}
	return n.message(" started", n.Lines)
}

func (n notice) verdictMessage(correction bool) Message {
	news := " failed: " + n.Topic
	switch n.Topic {
	case completed:
		news = " completed"
	case "cancelled", "preempted":
		news = " was " + n.Topic
	case "unknown":
		news = " ended, cause unknown"
	}
	if correction {
		news += " (corrected)"
	}
	m := n.message(news, n.Lines)
	m.Cause, m.Urgent = n.Topic, failure(n.Topic)
	return m
}
