// Package pool finds free GPUs on machines without a scheduler and runs jobs on
// them. It holds both sides: the caller's, and that of `jgm serve` on a node.
package pool

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/remote"
)

const (
	// dialTime leaves room for copying jgm over a slow link.
	dialTime = 2 * time.Minute
	askTime  = 30 * time.Second
	// retryTime is how long a node that failed is left alone, so that a wrong key
	// does not get the caller banned.
	retryTime = 10 * time.Second
)

// Pool keeps one connection to each node that it is asked about.
type Pool struct {
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.Mutex
	links  map[string]*link
	redial sync.WaitGroup
}

type link struct {
	conn     *remote.Conn
	err      error // why there is no conn
	failed   time.Time
	redialed bool // a new connection is under way
}

// New returns a pool without connections.
func New() *Pool {
	ctx, cancel := context.WithCancel(context.Background())
	return &Pool{ctx: ctx, cancel: cancel, links: map[string]*link{}}
}

// Close ends the connections. Jobs go on.
func (p *Pool) Close() {
	p.cancel()
	p.redial.Wait()
	var closing sync.WaitGroup
	for _, l := range p.links {
		if l.conn != nil {
			closing.Go(l.conn.Close)
		}
	}
	closing.Wait()
}

// ask puts a request to a node. Only one goroutine at a time may ask a node.
func (p *Pool) ask(ctx context.Context, node string, req request) (response, error) {
	var res response
	conn, err := p.connect(ctx, node)
	if err != nil {
		return res, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, askTime, errors.New("no answer in "+askTime.String()))
	defer cancel()
	if err = conn.Ask(ctx, req, &res); errors.Is(err, io.EOF) {
		err = errors.New("the connection was closed")
	}
	if err != nil {
		p.set(node, &link{err: err}) // the first new attempt comes at once
		return response{}, err
	}
	return res, nil
}

// connect waits only for a node's first connection. One that has failed is
// tried again in the background, so that a dead node holds up nobody.
func (p *Pool) connect(ctx context.Context, node string) (*remote.Conn, error) {
	p.mu.Lock()
	l := p.links[node]
	if l != nil && l.conn == nil && !l.redialed && time.Since(l.failed) > retryTime {
		l.redialed = true
		p.redial.Go(func() { p.dial(p.ctx, node) })
	}
	p.mu.Unlock()
	if l == nil {
		l = p.dial(ctx, node)
	}
	return l.conn, l.err
}

func (p *Pool) dial(ctx context.Context, node string) *link {
	ctx, cancel := context.WithTimeoutCause(ctx, dialTime, errors.New("no answer in "+dialTime.String()))
	defer cancel()
	conn, err := remote.Dial(ctx, remote.SSH(node), NodeService)
	l := &link{conn: conn, err: err, failed: time.Now()}
	p.set(node, l)
	return l
}

func (p *Pool) set(node string, l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links[node] = l
}

// answer is a node's response, or why there is none.
type answer struct {
	response
	err error
}

func (a answer) problem() string {
	if a.err != nil {
		return a.err.Error()
	}
	return a.Error
}

// askAll asks the nodes side by side.
func (p *Pool) askAll(ctx context.Context, requests map[string]request) map[string]answer {
	answers := map[string]answer{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for node, req := range requests {
		asking.Go(func() {
			res, err := p.ask(ctx, node, req)
			mu.Lock()
			defer mu.Unlock()
			answers[node] = answer{res, err}
		})
	}
	asking.Wait()
	return answers
}

// NodeStatus is what a node said of its cards.
type NodeStatus struct {
	// ID is the node's index in the node file.
	ID int `json:"id"`
	Node
	Reachable bool   `json:"reachable"`
	Error     string `json:"error,omitempty"`
	Cards     []Card `json:"gpus"`
}

// Stat asks all nodes for their cards.
func (p *Pool) Stat(ctx context.Context, nodes []Node, need Thresholds) []NodeStatus {
	requests := map[string]request{}
	for _, node := range nodes {
		requests[node.Name] = request{Cards: true}
	}
	answers := p.askAll(ctx, requests)
	statuses := make([]NodeStatus, len(nodes))
	for i, node := range nodes {
		a := answers[node.Name]
		statuses[i] = NodeStatus{i, node, a.err == nil, a.problem(), append([]Card{}, a.Cards...)}
		for j := range statuses[i].Cards {
			statuses[i].Cards[j].judge(need)
		}
	}
	return statuses
}

func (p *Pool) connected(node string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.links[node] != nil && p.links[node].conn != nil
}
