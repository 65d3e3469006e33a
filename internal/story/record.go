package story

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/jobgpumonitor/jgm/schema"
)

// PutAlert fills an empty record as the jgm.alert event of one of the run's alerts.
func (s *Summary) PutAlert(r plog.LogRecord, a Alert) {
	s.put(r, schema.EventAlert, a.ID, a.Summary, plog.SeverityNumberWarn)
	r.SetTimestamp(pcommon.NewTimestampFromTime(a.Time))
	attrs := r.Attributes()
	schema.AlertKind.Put(attrs, string(a.Kind))
	putText(attrs, schema.Culprit, a.Host)
	putText(attrs, schema.GPUID, a.GPU)
	putInt(attrs, schema.Rank, a.Rank)
	putText(attrs, schema.JobArray, s.Job.ArrayID)
	putInt(attrs, schema.JobArraySize, s.Job.ArraySize)
}

// PutVerdict fills an empty record as the jgm.verdict event of a run that has a verdict.
func (s *Summary) PutVerdict(r plog.LogRecord) {
	v := s.Verdict
	severity := plog.SeverityNumberError
	switch v.Cause {
	case Completed:
		severity = plog.SeverityNumberInfo
	case Cancelled, Preempted, Unknown:
		severity = plog.SeverityNumberWarn
	}
	s.put(r, schema.EventVerdict, v.ID(), v.Summary, severity)
	if at := cmp.Or(s.End, s.LastSeen, s.Job.Submit); !at.IsZero() {
		r.SetTimestamp(pcommon.NewTimestampFromTime(at))
	}
	attrs := r.Attributes()
	schema.Cause.Put(attrs, string(v.Cause))
	schema.Final.Put(attrs, v.Final)
	if len(v.Evidence) > 0 {
		schema.Evidence.Put(attrs, v.Evidence)
	}
	putText(attrs, schema.Try, v.Try)
	if len(s.Advice) > 0 {
		advice := make([]string, len(s.Advice))
		for i, a := range s.Advice {
			advice[i] = a.Summary
		}
		schema.Advice.Put(attrs, advice)
	}
	putText(attrs, schema.Culprit, v.Host)
	putInt(attrs, schema.Rank, v.Rank)
	putDouble(attrs, schema.Elapsed, s.ElapsedSeconds)
	putDouble(attrs, schema.GPUHours, s.Totals.GPUHours)
	putDouble(attrs, schema.GPUIdleHours, s.Totals.GPUIdleHours)
	putDouble(attrs, schema.EnergyKWh, s.Totals.EnergyKWh)
	putText(attrs, schema.JobArray, s.Job.ArrayID)
	putInt(attrs, schema.JobArraySize, s.Job.ArraySize)
}

// UID returns the log.record.uid of the run's alert or verdict with that ID.
func (s *Summary) UID(id string) string {
	sum := sha256.Sum256([]byte(s.RunID + "\x00" + s.User + "\x00" + id))
	return hex.EncodeToString(sum[:16])
}

func (s *Summary) put(r plog.LogRecord, event, id, body string, severity plog.SeverityNumber) {
	r.SetEventName(event)
	r.Body().SetStr(body)
	r.SetSeverityNumber(severity)
	r.SetSeverityText(map[plog.SeverityNumber]string{
		plog.SeverityNumberInfo: "INFO", plog.SeverityNumberWarn: "WARN", plog.SeverityNumberError: "ERROR",
	}[severity])
	run := schema.RunID{Cluster: s.Cluster, Job: s.JobID, Restart: s.Restart}
	r.SetTraceID(run.TraceID(s.User))
	r.SetSpanID(run.SpanID(s.User, schema.SpanJob))
	schema.RecordUID.Put(r.Attributes(), s.UID(id))
}

func putText(m pcommon.Map, k schema.StringKey, v string) {
	if v != "" {
		k.Put(m, v)
	}
}

func putInt(m pcommon.Map, k schema.IntKey, v *int64) {
	if v != nil {
		k.Put(m, *v)
	}
}

func putDouble(m pcommon.Map, k schema.DoubleKey, v *float64) {
	if v != nil {
		k.Put(m, *v)
	}
}
