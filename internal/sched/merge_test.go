package sched

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func TestMerge(t *testing.T) {
	queued := Job{ID: "10", User: "alice", State: schema.StateRunning, Submit: noon, Stdout: "/out", Exit: Exit{Code: new(139)}}
	ended := Job{ID: "10", User: "alice", State: schema.StateEnded, Submit: noon, End: noon.Add(time.Hour), Exit: Exit{Code: new(11)}}
	merged := Merge([]Job{queued, {ID: "9"}}, []Job{ended})
	require.Len(t, merged, 2)
	assert.Equal(t, schema.StateEnded, merged[1].State)
	assert.Equal(t, "/out", merged[1].Stdout)
	assert.Equal(t, new(139), merged[1].Exit.Code)

	lastYear, bobs := ended, ended
	lastYear.Submit, lastYear.End, bobs.User = noon.AddDate(-1, 0, 0), noon.AddDate(-1, 0, 1), "bob"
	assert.Equal(t, []Job{lastYear, queued}, Merge([]Job{queued}, []Job{lastYear}), "ids wrap around")
	assert.Len(t, Merge([]Job{queued}, []Job{bobs}), 2)
}

func TestFoundTellsAnOutageFromNoSuchJob(t *testing.T) {
	_, err := Found("1", nil, nil, ErrNoAccounting)
	assert.ErrorIs(t, err, ErrNoSuchJob)
	outage := errors.New("connection refused")
	_, err = Found("1", nil, nil, outage)
	assert.ErrorIs(t, err, outage)
	assert.NotErrorIs(t, err, ErrNoSuchJob)
}

func TestCompareNames(t *testing.T) {
	want := strings.Fields("9 10 10_2 10_10 n n9 n10 n10a r1c10 r2c1")
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, CompareNames)
	assert.Equal(t, want, got)
}
