package notify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// alertGather lets the alerts of a job's cards and nodes arrive as one.
	alertGather = 3 * time.Second
	// An array's digests come at four times the last interval, up to this.
	maxDigestWait = 2 * time.Hour
	maxExamples   = 5
	maxTopics     = 32
)

// digest gathers like notices into few messages: an array's verdicts, or one
// kind of alert of an array or a run.
type digest struct {
	Last   notice            `json:"last"`
	Size   int               `json:"size,omitempty"`
	Topics map[string]*topic `json:"topics"`
	// Due is zero while there is nothing new to tell.
	Due     time.Time `json:"due,omitzero"`
	Sent    int       `json:"sent,omitempty"`
	Whole   bool      `json:"whole,omitempty"`
	Touched time.Time `json:"touched"`
}

// topic counts one cause or kind of alert.
type topic struct {
	Count     int      `json:"count"`
	Jobs      []string `json:"jobs"`
	Summaries []string `json:"summaries"`
}

func digestKey(n notice) string {
	kind := string(n.Kind)
	if n.Kind == Alert {
		kind += n.Topic
	}
	return hash(n.User, n.Cluster, cmp.Or(n.Array, n.run()), kind).String()
}

func (d *digest) add(n notice, now time.Time, window time.Duration) {
	t := d.Topics[n.Topic]
	if t == nil {
		if len(d.Topics) >= maxTopics {
			return
		}
		t = &topic{}
		d.Topics[n.Topic] = t
	}
	t.Count++
	t.Jobs, t.Summaries = example(t.Jobs, n.Job), example(t.Summaries, n.Lines[0])
	n.Lines = nil
	d.Last, d.Size, d.Touched = n, max(d.Size, n.Size), now
	switch {
	case n.Kind == Verdict && !d.Whole && d.Size > 0 && d.total() >= d.Size:
		d.Due, d.Whole, d.Sent = now, true, 0
	case !d.Due.IsZero():
	case n.Array == "":
		d.Due = now.Add(min(alertGather, window))
	default:
		d.Due = now.Add(min(window<<(2*min(d.Sent, 10)), max(maxDigestWait, window)))
	}
}

func example(list []string, s string) []string {
	if len(list) >= maxExamples || slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

// retract takes back a task's verdict.
func (d *digest) retract(job, cause string) {
	t := d.Topics[cause]
	t.Jobs = slices.DeleteFunc(t.Jobs, func(other string) bool { return other == job })
	if t.Count--; t.Count <= 0 {
		delete(d.Topics, cause)
	}
}

func (d *digest) total() (n int) {
	for _, t := range d.Topics {
		n += t.Count
	}
	return n
}

// take returns the message that is due. Verdicts go on counting; alerts start afresh.
func (d *digest) take() Message {
	d.Due = time.Time{}
	d.Sent++
	if d.Last.Kind == Verdict {
		return d.verdicts()
	}
	m := d.alerts()
	clear(d.Topics)
	return m
}

func (d *digest) alerts() Message {
	t := d.Topics[d.Last.Topic]
	lines := t.Summaries
	if d.Last.Array != "" {
		lines = []string{count(t.Count, "alert") + " from " + t.examples() + ", such as:", t.Summaries[0]}
	} else if more := t.Count - len(lines); more > 0 && len(lines) == maxExamples {
		lines = append(lines, fmt.Sprintf("And %d more.", more))
	}
	m := d.Last.message(" needs a look: "+d.Last.Topic, lines)
	m.Alert, m.Urgent = d.Last.Topic, true
	return m
}

func (d *digest) verdicts() Message {
	causes, failed := map[string]int{}, 0
	var lines []string
	for _, cause := range slices.SortedFunc(maps.Keys(d.Topics), func(a, b string) int {
		return cmp.Or(d.Topics[b].Count-d.Topics[a].Count, strings.Compare(a, b))
	}) {
		t := d.Topics[cause]
		causes[cause] = t.Count
		line := fmt.Sprintf("%d %s", t.Count, cause)
		if failure(cause) {
			failed += t.Count
			line += " (" + t.examples() + "): " + t.Summaries[0]
		}
		lines = append(lines, line)
	}
	news := ": " + count(d.total(), "task") + " ended"
	if d.Size > d.total() {
		news = fmt.Sprintf(": %d of %d tasks ended", d.total(), d.Size)
	} else if d.Size > 0 {
		news = ": all " + count(d.total(), "task") + " ended"
	}
	if failed > 0 {
		news += fmt.Sprintf(", %d failed", failed)
	}
	m := d.Last.message(news, lines)
	m.Causes, m.Urgent = causes, failed > 0
	return m
}

func (t *topic) examples() string {
	if t.Count > len(t.Jobs) && len(t.Jobs) == maxExamples {
		return strings.Join(t.Jobs, ", ") + ", …"
	}
	return strings.Join(t.Jobs, ", ")
}
