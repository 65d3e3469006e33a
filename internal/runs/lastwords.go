package runs

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/schema"
)

// addLastWords gives the fold the end of the scheduler's output file, when a
// job that nobody wrapped has failed: that is where it says why.
func (r *reader) addLastWords(now time.Time) {
	const (
		mostBytes = 64 << 10
		skew      = 2 * time.Minute
	)
	s := r.run(now).Summary
	if len(s.Commands) > 0 || s.Job.Outcome != schema.OutcomeFailed || s.Verdict.Traceback != "" {
		return
	}
	_, stderr := outputPaths(s)
	file := &outputFile{path: stderr, stream: schema.StreamStderr}
	mtime, size := stamp(file.path)
	// Another job may have been given the same file.
	if written := time.Unix(0, mtime); written.Before(s.Start.Add(-skew)) || written.After(s.End.Add(skew)) {
		return
	}
	file.offset = max(size-mostBytes, 0)

	logs := plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	schema.Writer.Put(resource.Resource().Attributes(), "output-file")
	records := resource.ScopeLogs().AppendEmpty().LogRecords()
	// A report may quote these lines.
	var masker *mask.Masker
	err := file.read(true, func(l Line) error {
		record := records.AppendEmpty()
		record.SetEventName(schema.EventConsole)
		record.SetTimestamp(pcommon.NewTimestampFromTime(s.End))
		record.Body().SetStr(masker.Text(l.Text))
		schema.Sequence.Put(record.Attributes(), int64(records.Len()))
		return nil
	})
	if err == nil {
		r.fold.AddLogs(logs)
	}
}
