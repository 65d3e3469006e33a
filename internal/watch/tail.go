package watch

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"sync"
	"syscall"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

const (
	// tailPolls is the polls between readings of a job's output, and tailWaitPolls how long its verdict waits for the last.
	tailPolls     = 2
	tailWaitPolls = 30
	// One reading takes at most this many bytes and lines of a file: the last ones.
	tailBytes = 128 << 10
	tailLines = 1000
	// tailLineBytes is where a long line is cut.
	tailLineBytes = 4 << 10
	// clockSlack allows for a file server's clock, and for steps that outlive their job.
	clockSlack = 5 * time.Minute
)

// tail is the reading of an unwrapped job's output files.
type tail struct {
	// asked is when the last reading was ordered, and read when the last that is dealt with began.
	asked, read time.Time
	busy        bool
	// last tells that the last reading was ordered for an ended job, and so takes a line without an end too.
	last bool
	// fresh holds a reading that waits to be sure that no wrapper has the same lines.
	fresh *reading
}

type reading struct {
	at       time.Time
	passages []passage
}

// passage is what one file has gained.
type passage struct {
	path, stream string
	modified     time.Time
	// The text lies at offset. What lies before known has been reported; skipped bytes never will be.
	text                   []byte
	offset, known, skipped int64
}

// tailing is an order to read a job's output.
type tailing struct {
	run     *run
	job     *sched.Job
	offsets map[string]int64
	// recall asks for some text from before the offsets too, for a story that was lost in a restart.
	recall bool
}

// tail derives console records from the job's own output files. It reports
// whether they have been read since the job ended, or will not be.
func (t *tick) tail(r *run) (done bool) {
	job, tl := r.Job, &r.tail
	if !t.w.cfg.Tail || job == nil || r.Wrapped || r.Done || job.Start.IsZero() || job.State == schema.StatePending || job.Stdout == "" && job.Stderr == "" {
		tl.fresh = nil
		return true
	}
	// A wrapper records its start a moment after its command's first output at the latest.
	if tl.fresh != nil && (len(tl.fresh.passages) == 0 || t.read(r, tl.fresh.at.Add(t.polls(1)))) {
		for _, p := range tl.fresh.passages {
			t.transcribe(r, p)
		}
		tl.read, tl.fresh = tl.fresh.at, nil
	}
	ended := job.State == schema.StateEnded
	need := later(r.Gone, r.born)
	done = tl.read.After(need) && (!ended || tl.last && !tl.busy && tl.fresh == nil)
	if !tl.busy && tl.fresh == nil && (!done || !ended && !t.w.once && t.now.Sub(tl.asked) >= t.polls(tailPolls)) {
		tl.busy, tl.asked, tl.last = true, t.now, ended
		t.toTail = append(t.toTail, tailing{run: r, job: job, offsets: maps.Clone(r.Tailed), recall: tl.read.IsZero()})
	}
	done = done || t.now.Sub(need) > tailWaitPolls*t.w.cfg.Follow.Poll && tl.fresh == nil
	t.waiting = t.waiting || !done
	return done
}

// tails reads each user's files in a goroutine of that user's, as a home can hang.
type tails struct {
	mu     sync.Mutex
	queues map[string][]tailing
}

func (ts *tails) start(orders []tailing) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.queues == nil {
		ts.queues = map[string][]tailing{}
	}
	for _, order := range orders {
		user := order.job.User
		queue, running := ts.queues[user]
		ts.queues[user] = append(queue, order)
		if !running {
			go ts.work(user)
		}
	}
}

func (ts *tails) work(user string) {
	for {
		ts.mu.Lock()
		queue := ts.queues[user]
		if ts.queues[user] = nil; len(queue) == 0 {
			delete(ts.queues, user)
			ts.mu.Unlock()
			return
		}
		ts.mu.Unlock()
		for _, order := range queue {
			got := order.read()
			order.run.mu.Lock()
			order.run.tail.fresh, order.run.tail.busy = got, false
			order.run.mu.Unlock()
		}
	}
}

func (o tailing) read() *reading {
	got := &reading{at: time.Now()}
	files := []passage{{path: o.job.Stdout, stream: schema.StreamStdout}}
	if o.job.Stderr != o.job.Stdout {
		files = append(files, passage{path: o.job.Stderr, stream: schema.StreamStderr})
	}
	for _, p := range files {
		if p.known = o.offsets[p.path]; o.fill(&p) {
			got.passages = append(got.passages, p)
		}
	}
	return got
}

// theirs reports whether a file is the job's own. The user chooses its path,
// and could name any file that the watcher may read.
func (o tailing) theirs(info os.FileInfo) bool {
	st, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.Mode().IsRegular() || host.UserName(int(st.Uid)) != o.job.User {
		return false
	}
	// A path without the job's id in it is used by one job after another.
	ended := o.job.State == schema.StateEnded && !o.job.End.IsZero()
	return info.ModTime().After(o.job.Start.Add(-clockSlack)) && (!ended || info.ModTime().Before(o.job.End.Add(clockSlack)))
}

// fill reads whole lines, or for a job that has ended everything, and reports whether there are any.
func (o tailing) fill(p *passage) bool {
	if info, err := os.Lstat(p.path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.OpenFile(p.path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !o.theirs(info) {
		return false
	}
	if info.Size() < p.known {
		p.known = 0
	}
	if p.offset, p.modified = p.known, info.ModTime(); o.recall {
		p.offset = 0
	}
	cut := info.Size()-p.offset > tailBytes
	p.offset = max(p.offset, info.Size()-tailBytes)
	p.text = make([]byte, info.Size()-p.offset)
	n, _ := f.ReadAt(p.text, p.offset) // What could not be read is left for the next time.
	p.text = p.text[:n]

	start := 0
	if cut {
		// Not from the middle of a line, which could be the middle of a secret.
		if start = bytes.IndexAny(p.text, "\r\n") + 1; start == 0 {
			start = len(p.text)
		}
	}
	for extra := bytes.Count(p.text[start:], []byte{'\n'}) - tailLines; extra > 0; extra-- {
		start += bytes.IndexByte(p.text[start:], '\n') + 1
	}
	p.text, p.offset = p.text[start:], p.offset+int64(start)
	if o.job.State != schema.StateEnded {
		p.text = p.text[:bytes.LastIndexByte(p.text, '\n')+1]
	}
	p.skipped = max(p.offset-p.known, 0)
	return len(p.text) > 0
}

// transcribe makes a record of each line that is new, and folds in all of them.
func (t *tick) transcribe(r *run, p passage) {
	who := r.jobIdentity()
	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	r.describe(resource.Resource(), who)
	records := resource.ScopeLogs().AppendEmpty().LogRecords()
	at := earlier(p.modified, t.now)
	add := func(id string, offset int64, body string) plog.LogRecord {
		record := records.AppendEmpty()
		record.SetEventName(schema.EventConsole)
		// A nanosecond apart, so that sorting by time keeps the order.
		record.SetTimestamp(pcommon.NewTimestampFromTime(at.Add(time.Duration(records.Len()))))
		record.Body().SetStr(body)
		schema.Stream.Put(record.Attributes(), p.stream)
		schema.RecordUID.Put(record.Attributes(), r.uid(who.user, fmt.Sprintf("%s/%s/%d", id, p.stream, offset)))
		return record
	}
	if p.skipped > 0 {
		gap := add("gap", p.known, fmt.Sprintf("[%d bytes of output left out]", p.skipped))
		schema.SkippedBytes.Put(gap.Attributes(), p.skipped)
	}
	old, offset := 0, p.offset
	for line := range bytes.Lines(p.text) {
		add("console", offset, shown(line))
		if offset += int64(len(line)); offset <= p.known {
			old++
		}
	}
	r.story().AddLogs(logs)
	for i := old; i < records.Len(); i++ {
		t.out.log(r, who, records.At(i))
	}
	if r.Tailed == nil {
		r.Tailed = map[string]int64{}
	}
	r.Tailed[p.path], r.dirty = offset, true
}

// shown returns what a terminal would be left showing of a line, masked.
func shown(line []byte) string {
	line = bytes.TrimRight(line, "\r\n")
	text := noMasker.Text(string(line[bytes.LastIndexByte(line, '\r')+1:]))
	return sched.CleanText(text[:min(len(text), tailLineBytes)])
}
