package pool

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhichNodeRests(t *testing.T) {
	now := time.Now()
	kinds := map[rune]Progress{
		'f': {State: Failed, Start: now.Add(-time.Second), End: now},
		'F': {State: Failed, Start: now.Add(-time.Hour), End: now},
		'r': {State: Running, Start: now.Add(-time.Second)},
		'R': {State: Running, Start: now.Add(-time.Hour)},
		'c': {State: Completed, Start: now, End: now},
		'x': {State: Cancelled, Start: now, End: now},
	}
	// The jobs of node a, then those of node b.
	tasks := func(history string) (all []*Task) {
		for i, jobs := range strings.Split(history, " ") {
			for _, kind := range jobs {
				all = append(all, &Task{Standing: Standing{Progress: kinds[kind], Node: "ab"[i : i+1]}})
			}
		}
		return all
	}
	for history, want := range map[string]bool{
		"fff r": true, "fffr fc": true, "fff R": true,
		"ff R": false, "fffc R": false, "fffR R": false, "FFF R": false, "xxx R": false,
		"fff": false, "fff fr": false, "fff x": false,
	} {
		r := rests{}
		r.noteFailures(tasks(history), now)
		require.Equal(t, want, r.reason("a", now) != "", history)
	}

	r, later := rests{}, now.Add(failureRest)
	r.noteFailures(tasks("fff R"), now)
	r.noteFailures(tasks("fff R"), later)
	require.Empty(t, r.reason("a", later), "it gets another try")
	r.noteFailures(tasks("ffff R"), later)
	require.Contains(t, r.reason("a", later), "4 jobs failed at once")
}
