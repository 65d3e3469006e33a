package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Assignment is a waiting task, and the card that it would get now if any.
type Assignment struct {
	// Index counts the submission's tasks from 0.
	Index int `json:"index"`
	// Job has the environment that applies, its own or the node's.
	Job  Job    `json:"job"`
	Node string `json:"node,omitempty"`
	GPU  *int   `json:"gpu,omitempty"`

	place place
}

// Plan pairs the waiting tasks, in their order, with the available cards.
func (s *Submission) Plan(nodes []NodeStatus) []Assignment {
	free := places(nodes, s.owns)
	plan := []Assignment{}
	for i, t := range s.Tasks {
		if t.State != Waiting {
			continue
		}
		a := Assignment{Index: i, Job: t.Job}
		if len(plan) < len(free) {
			a.place = free[len(plan)]
			a.Node, a.GPU, a.Job.Env = a.place.node.Name, new(a.place.card.Index), cmp.Or(t.Job.Env, a.place.node.Env)
		}
		plan = append(plan, a)
	}
	return plan
}

// Submit starts the waiting tasks as cards come free, looking for cards at each
// interval, and returns when none waits. It calls show after each change and
// each look.
func (p *Pool) Submit(ctx context.Context, s *Submission, interval time.Duration, show func([]NodeStatus)) error {
	nodes := p.Stat(ctx, s.Nodes, s.Need)
	if err := cmp.Or(ctx.Err(), usable(nodes)); err != nil && (ctx.Err() != nil || s.Count(Waiting) > 0) {
		return err
	}
	if err := s.store(); err != nil {
		return err
	}
	resting := rests{}
	for {
		if err := s.reload(); err != nil {
			return err
		}
		if err := p.inquire(ctx, []Selection{{s, s.Tasks}}, inquiry{Settle: true}); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		resting.noteFailures(s.Tasks, time.Now())
		for i, node := range nodes {
			if reason := resting.reason(node.Name, time.Now()); reason != "" {
				nodes[i].Error, nodes[i].Cards = reason, nil
			}
		}
		show(nodes)
		for _, a := range s.Plan(nodes) {
			if a.GPU == nil || ctx.Err() != nil {
				break
			}
			if resting.reason(a.Node, time.Now()) != "" || !p.connected(a.Node) {
				continue
			}
			reason, err := p.start(ctx, s, a)
			if err != nil {
				return err
			}
			if reason != "" {
				resting[a.Node] = rest{reason: reason, until: time.Now().Add(refusalRest)}
			}
			show(nodes)
		}
		if ctx.Err() == nil && s.Count(Waiting, Starting) == 0 {
			return s.finish()
		}
		if err := pause(ctx, interval); err != nil {
			return err
		}
		nodes = p.Stat(ctx, s.Nodes, s.Need)
	}
}

// usable returns an error if waiting for these nodes would be in vain.
func usable(nodes []NodeStatus) error {
	if slices.ContainsFunc(nodes, func(n NodeStatus) bool { return slices.ContainsFunc(n.Cards, Card.measured) }) {
		return nil
	}
	var reasons []string
	for _, n := range nodes[:min(len(nodes), 5)] {
		reasons = append(reasons, fmt.Sprintf("%s: %q", n.Name, cmp.Or(n.Error, "no card can be read")))
	}
	return fmt.Errorf("no node has a GPU to offer (%s); see 'jgm pool stat'", strings.Join(reasons, "; "))
}

// start offers a task to a node, and returns the node's reason if it cannot
// take jobs. The offer is stored before it is sent. Without an answer the task
// stays Starting, and goes nowhere else until that node has settled it.
func (p *Pool) start(ctx context.Context, s *Submission, a Assignment) (refused string, err error) {
	t := s.Tasks[a.Index]
	o := offer{
		Ticket: fmt.Sprintf("%s.%d", t.ID, t.changes+1), Submission: s.ID, ID: t.ID,
		Job: a.Job, NodeID: a.place.node.ID, Card: a.place.card, Isolate: s.Isolate, Dir: s.dir,
	}
	if ours, err := s.change(t, Standing{Progress{State: Starting}, a.Node, a.GPU, o.Ticket}); !ours {
		return "", err
	}
	res, err := p.ask(ctx, a.Node, request{Start: &o})
	said, ok := res.Tickets[o.Ticket]
	if !ok {
		t.NodeError = answer{res, err}.problem()
		return res.Error, nil
	}
	return said.Error, s.learn(t, said)
}
