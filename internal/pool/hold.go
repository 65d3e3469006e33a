package pool

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/host"
)

// A job holds its card by listening on an abstract Unix socket that is named
// after the card. Only one process can have a name, every user sees it, no file
// or permission is involved, and the kernel frees it when the holder dies.

// slots is how many pool jobs can share a card.
const slots = 16

// answerTime is how long a holder has to say who it is.
const answerTime = 2 * time.Second

var errTaken = errors.New("the card was given to another job")

func slotAddress(uuid string, slot int) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@jgm-pool/%s/%d", uuid, slot)}
}

// claim is what a holder tells whoever connects.
type claim struct {
	Job    string        `json:"job"`
	Age    time.Duration `json:"age"`
	Before Card          `json:"before"`
}

// stopOrder is what the holder's own user may answer.
type stopOrder struct {
	Grace time.Duration `json:"grace"`
}

// hold is a job's claim on a card.
type hold struct {
	slot     int
	listener *net.UnixListener
	stop     chan stopOrder
}

// holdCard claims the card, unless somebody's job is loading on it.
func holdCard(job string, card Card) (*hold, error) {
	others := holders(card, -1)
	slot := slices.Index(others, nil)
	if slot < 0 || anyLoading(others) {
		return nil, errTaken
	}
	listener, err := net.ListenUnix("unix", slotAddress(card.UUID, slot))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, errTaken
	} else if err != nil {
		return nil, err
	}
	h := &hold{slot, listener, make(chan stopOrder, 1)}
	go h.answer(claim{Job: job, Before: Card{FreeCompute: card.FreeCompute, FreeMemory: card.FreeMemory}})
	// A rival that looked at another moment may have taken another slot. Each
	// looks again after taking its own, so at least one sees the other.
	if anyLoading(holders(card, slot)) {
		h.release()
		return nil, errTaken
	}
	return h, nil
}

func anyLoading(bySlot []*Holder) bool {
	return slices.ContainsFunc(bySlot, func(h *Holder) bool { return h != nil && h.Loading })
}

func (h *hold) release() { h.listener.Close() }

func (h *hold) answer(c claim) {
	since := time.Now()
	for {
		conn, err := h.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(answerTime / 4)
			continue
		}
		c.Age = time.Since(since)
		go h.converse(conn, c)
	}
}

func (h *hold) converse(conn *net.UnixConn, c claim) {
	defer conn.Close()
	var order stopOrder
	if conn.SetDeadline(time.Now().Add(answerTime)) != nil || json.NewEncoder(conn).Encode(c) != nil {
		return
	}
	if peerUID(conn) == os.Getuid() && json.NewDecoder(conn).Decode(&order) == nil {
		select {
		case h.stop <- order:
		default:
		}
	}
}

// holders returns who holds each slot of the card, but the one to skip.
func holders(card Card, skip int) []*Holder {
	bySlot := make([]*Holder, slots)
	for slot := range bySlot {
		if slot == skip {
			continue
		}
		if c, uid, held := visit(card.UUID, slot, nil); held {
			bySlot[slot] = &Holder{Job: c.Job, Loading: stillLoading(c.Before, card, c.Age)}
			if uid >= 0 {
				bySlot[slot].User = host.UserName(uid)
			}
		}
	}
	return bySlot
}

// visit asks the holder of a slot who it is. One that does not say, as it is
// stopped or swapped out, still holds the card. If reply is set, it is called
// while the connection is open.
func visit(uuid string, slot int, reply func(claim, io.Writer)) (c claim, uid int, held bool) {
	conn, err := net.DialUnix("unix", nil, slotAddress(uuid, slot))
	if err != nil {
		return claim{}, -1, !errors.Is(err, syscall.ECONNREFUSED)
	}
	defer conn.Close()
	if conn.SetDeadline(time.Now().Add(answerTime)) != nil || json.NewDecoder(io.LimitReader(conn, 4096)).Decode(&c) != nil {
		c = claim{}
	} else if reply != nil {
		reply(c, conn)
	}
	return c, peerUID(conn), true
}

// peerUID returns whose process is at the other end, as the kernel has it, or -1.
func peerUID(conn *net.UnixConn) int {
	uid := -1
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				uid = int(peer.Uid)
			}
		})
	}
	return uid
}
