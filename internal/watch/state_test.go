package watch

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/schema"
)

// testdata/v1 is never written again: every release must open it. It was left
// by a watcher that had reported this job as waiting and then as running.
func TestAStateOfFormatVersion1IsResumed(t *testing.T) {
	s := newScene(t)
	job := sched.Job{Cluster: "c", ID: "7", Name: "train", User: "alice", State: running, Submit: time.Unix(1780000000, 0), Start: time.Unix(1780000060, 0)}
	job.NodeList = "n1"
	for name, key := range map[string]follow.Key{"index": {Kind: KindIndex}, "run": {Kind: KindDerived, User: "alice", Run: job.RunID()}} {
		value, err := os.ReadFile("testdata/v1/" + name + ".json")
		require.NoError(t, err)
		require.NoError(t, s.cfg.Follow.Store.Put(t.Context(), map[follow.Key][]byte{key: value}))
	}
	s.cfg.Follow.Warn = func(err error) { t.Error(err) }
	s.list(job)
	s.start()
	s.pass(3)
	s.end(job, schema.OutcomeTimeout)
	assert.Equal(t, "others come first", schema.JobReason.Text(s.trace()["queue"].Attributes()))
	s.expect(state, schema.JobState, ended)
}
