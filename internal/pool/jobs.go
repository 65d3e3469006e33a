package pool

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Selection is some tasks of a submission.
type Selection struct {
	Submission *Submission
	Tasks      []*Task
}

// Select returns the tasks that ids name: jobs, whole submissions, or with no
// ids everything.
func Select(all []*Submission, ids []string) ([]Selection, error) {
	unknown := slices.Clone(ids)
	var selected []Selection
	for _, s := range all {
		sel := Selection{Submission: s}
		for _, t := range s.Tasks {
			names := func(id string) bool { return id == s.ID || id == t.ID }
			if len(ids) == 0 || slices.ContainsFunc(ids, names) {
				sel.Tasks, unknown = append(sel.Tasks, t), slices.DeleteFunc(unknown, names)
			}
		}
		if sel.Tasks != nil {
			selected = append(selected, sel)
		}
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("no pool job or submission %q; see 'jgm pool ls --all'", unknown[0])
	}
	return selected, nil
}

// Refresh asks the nodes about the tasks that are out on them.
func (p *Pool) Refresh(ctx context.Context, selected []Selection) error {
	return p.inquire(ctx, selected, inquiry{})
}

func (p *Pool) inquire(ctx context.Context, selected []Selection, how inquiry) error {
	requests := map[string]request{}
	out := func(t *Task) bool { return t.State == Starting || t.State == Running }
	for _, sel := range selected {
		for _, t := range sel.Tasks {
			if t.NodeError = ""; out(t) {
				how.Ticket = t.Ticket
				requests[t.Node] = request{Tickets: append(requests[t.Node].Tickets, how)}
			}
		}
	}
	answers := p.askAll(ctx, requests)
	for _, sel := range selected {
		for _, t := range sel.Tasks {
			if !out(t) {
				continue
			}
			if said, ok := answers[t.Node].Tickets[t.Ticket]; !ok {
				t.NodeError = answers[t.Node].problem()
			} else if err := sel.Submission.learn(t, said); err != nil {
				return err
			}
		}
	}
	return nil
}

// Cancel stops the tasks, and returns when each has ended, is on a node that
// does not answer, or has outlived SIGKILL for long.
func (p *Pool) Cancel(ctx context.Context, selected []Selection, grace time.Duration) error {
	deadline := time.Now().Add(grace + 2*recordTime)
	for {
		left := false
		for _, sel := range selected {
			s := sel.Submission
			// The waiting go first, or a sub would start them on the cards that come free.
			for _, t := range sel.Tasks {
				for t.State == Waiting {
					if _, err := s.change(t, Standing{Progress: Progress{State: Cancelled, End: time.Now()}}); err != nil {
						return err
					}
				}
				left = left || !t.State.Ended() && t.NodeError == ""
			}
			if len(sel.Tasks) == len(s.Tasks) && s.Count(Waiting, Starting) == 0 {
				if err := s.finish(); err != nil {
					return err
				}
			}
		}
		if !left || time.Now().After(deadline) {
			return nil
		}
		if err := p.inquire(ctx, selected, inquiry{Settle: true, Stop: &stopOrder{grace}}); err != nil {
			return err
		}
		if err := pause(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
