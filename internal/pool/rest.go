package pool

import (
	"cmp"
	"fmt"
	"time"
)

const (
	// refusalRest is how long a node that could not take a job is offered no other.
	refusalRest = time.Minute

	// A node that lacks the code or the environment fails each job at once, so it
	// always has free cards, and would use up all the jobs that wait.
	quickTime     = 30 * time.Second
	quickFailures = 3
	failureRest   = 10 * time.Minute
)

// rests are the nodes that get no jobs for a while, by name.
type rests map[string]rest

type rest struct {
	reason   string
	until    time.Time
	failures int // the quick ones that led to it
}

// reason says why a node rests, or is empty.
func (r rests) reason(node string, now time.Time) string {
	if now.Before(r[node].until) {
		return r[node].reason
	}
	return ""
}

// noteFailures rests the nodes on which jobs have only failed quickly. Where
// that is so on every node, the fault is the jobs' own.
func (r rests) noteFailures(tasks []*Task, now time.Time) {
	failed, proven, tried := map[string][]*Task{}, map[string]bool{}, map[string]bool{}
	for _, t := range tasks {
		switch {
		case t.Start.IsZero(), t.State == Cancelled, t.State == Lost:
			continue
		case t.State == Completed, cmp.Or(t.End, now).Sub(t.Start) >= quickTime:
			proven[t.Node] = true
		case t.State == Failed:
			failed[t.Node] = append(failed[t.Node], t)
		}
		tried[t.Node] = true
	}
	betterExists := false
	for node := range tried {
		betterExists = betterExists || proven[node] || failed[node] == nil
	}
	for node, quick := range failed {
		if n := len(quick); betterExists && !proven[node] && n >= quickFailures && n > r[node].failures {
			r[node] = rest{
				fmt.Sprintf("%d jobs failed at once there, so it gets none for %.0f minutes; see 'jgm logs %s'", n, failureRest.Minutes(), quick[n-1].ID),
				now.Add(failureRest), n,
			}
		}
	}
}
