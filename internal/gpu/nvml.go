package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

const nvmlProgram = "jgm-nvml"

// nvmlSource asks jgm-nvml: one Query per line in, one Reply per line out.
type nvmlSource struct {
	program
	// NVML takes seconds to start on a card that is not in persistence mode.
	startLimit, readLimit time.Duration

	replies chan Reply
	said    *string   // the last line that was no reply; read once the program has gone
	due     time.Time // of the reply that is awaited, if one is
	warm    bool
}

func (*nvmlSource) name() string { return nvmlProgram }

func (s *nvmlSource) read(ctx context.Context, q Query) ([]Card, error) {
	if !s.running() {
		if err := s.launch(); err != nil {
			return nil, err
		}
	}
	var late Reply
	if !s.due.IsZero() {
		var err error
		if late, err = s.await(ctx); err != nil {
			return nil, err
		}
	}
	s.due = time.Now().Add(s.startLimit)
	if s.warm {
		s.due = time.Now().Add(s.readLimit)
	}
	_ = json.NewEncoder(s.stdin).Encode(q) // await reports a program that has gone
	reply, err := s.await(ctx)
	// A late reply's figures are stale, but the driver tells of an Xid only once.
	for _, old := range late.Cards {
		for i, card := range reply.Cards {
			if card.UUID == old.UUID {
				reply.Cards[i].Xids = append(old.Xids, card.Xids...)
			}
		}
	}
	return reply.Cards, err
}

func (s *nvmlSource) launch() error {
	replies, said := make(chan Reply, 1), new(string)
	err := s.start(nil, func(line []byte) {
		var reply Reply
		if json.Unmarshal(line, &reply) != nil {
			*said = string(line)
			return
		}
		select {
		case replies <- reply:
		default:
		}
	})
	s.replies, s.said, s.due, s.warm = replies, said, time.Time{}, false
	return err
}

func (s *nvmlSource) await(ctx context.Context) (Reply, error) {
	if len(s.replies) == 0 {
		limit := time.NewTimer(time.Until(s.due))
		defer limit.Stop()
		select {
		case reply := <-s.replies:
			return s.accept(reply)
		case <-ctx.Done():
			return Reply{}, ctx.Err()
		case <-limit.C:
			s.close()
			return Reply{}, errors.New("the driver does not answer")
		case <-s.gone:
			if len(s.replies) == 0 {
				return Reply{}, s.ended(*s.said)
			}
		}
	}
	return s.accept(<-s.replies)
}

func (s *nvmlSource) accept(reply Reply) (Reply, error) {
	s.due, s.warm = time.Time{}, true
	if reply.Error != "" {
		s.close()
		return Reply{}, fmt.Errorf("cannot start NVML: %s", reply.Error)
	}
	return reply, nil
}
