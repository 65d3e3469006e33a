package pool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/jobgpumonitor/jgm/internal/remote"
)

// The services of `jgm serve` that make up a node's side of the pool. A change
// that an older jgm would misread takes a new number.
const (
	NodeService = "pool/1"
	JobService  = "pool-job/1"
)

type request struct {
	Cards bool `json:"cards,omitempty"`
	// Tickets are looked up, after being settled or stopped as the rest says.
	Tickets []inquiry `json:"tickets,omitempty"`
	Start   *offer    `json:"start,omitempty"`
}

type inquiry struct {
	Ticket string     `json:"ticket"`
	Settle bool       `json:"settle,omitempty"`
	Stop   *stopOrder `json:"stop,omitempty"`
}

type response struct {
	Cards   []Card              `json:"cards,omitempty"`
	Tickets map[string]Progress `json:"tickets,omitempty"`
	Error   string              `json:"error,omitempty"`
}

// ServeNode answers a caller's requests until it hangs up.
func ServeNode(ctx context.Context, peer *remote.Peer) error {
	for {
		var req request
		if err := peer.Receive(&req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := peer.Send(respond(ctx, req)); err != nil {
			return err
		}
	}
}

func respond(ctx context.Context, req request) response {
	res := response{Tickets: map[string]Progress{}}
	note := func(err error) {
		if err != nil {
			res.Error = err.Error()
		}
	}
	for _, in := range req.Tickets {
		if in.Stop != nil {
			stop(in.Ticket, *in.Stop)
		}
		progress, err := lookUp(in.Ticket, in.Settle)
		if note(err); err == nil {
			res.Tickets[in.Ticket] = progress
		}
	}
	if req.Start != nil {
		progress, err := startSupervisor(*req.Start)
		if note(err); err == nil {
			res.Tickets[req.Start.Ticket] = progress
		}
	}
	if req.Cards {
		var err error
		res.Cards, err = readCards(ctx)
		note(err)
	}
	return res
}

// startSupervisor hands the offer to a process that outlives the connection.
func startSupervisor(o offer) (Progress, error) {
	var progress Progress
	self, err := os.Executable()
	if err != nil {
		return progress, err
	}
	text, err := json.Marshal(o)
	if err != nil {
		return progress, err
	}
	cmd := exec.Command(self, "serve", JobService)
	cmd.Dir, cmd.Stdin = "/", bytes.NewReader(text)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return Progress{State: Waiting, Error: err.Error()}, nil
	}
	err = json.NewDecoder(out).Decode(&progress)
	go func() { _ = cmd.Wait() }() // the job's end is in its ticket
	if err != nil {
		return progress, fmt.Errorf("the job's supervisor did not answer: %w", err)
	}
	return progress, nil
}
