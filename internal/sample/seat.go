package sample

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// maxFollowers bounds the descriptors that one seat takes.
const maxFollowers = 512

// A seat is the right to record one thing. It is a name in the kernel's
// abstract socket namespace: that needs no file, shows through a private /tmp,
// and is free the moment that its holder dies. Those who lose stay connected to
// the holder, who tells them of each reading. Nothing here ever waits.
type seat struct {
	name   string
	above  []string // the same seat, of the roles that go first
	owner  int      // of the job
	listen int      // -1 unless held
	leader int      // -1 unless following
	// news is the last thing that the holder told.
	news      []byte
	followers []follower
}

type follower struct{ fd, pid, uid int }

// newSeat returns the target's seat for a subject. The subject may go by other
// names among those who go first.
func newSeat(t *Target, subject string, aliases ...string) *seat {
	address := func(role Role, subject string) string {
		return fmt.Sprintf("@jgm/1/%d/%x", role, sha256.Sum256([]byte(subject)))
	}
	role := Wrapper
	if t.Outside != nil {
		role = t.Outside.Role
	}
	s := &seat{name: address(role, subject), owner: t.uid(), listen: -1, leader: -1}
	for first := range role {
		for _, name := range append(aliases, subject) {
			s.above = append(s.above, address(first, name))
		}
	}
	return s
}

// jobName tells the job on this node from all others that share the kernel.
func jobName(t *Target) string {
	node := t.Job.Node
	if node == "" {
		node, _ = os.Hostname()
	}
	return fmt.Sprintf("%q %d %q", node, t.uid(), cmp.Or(t.Job.NativeID, t.Run.Job))
}

// claim reports whether the caller is the one to record now.
func (s *seat) claim() bool {
	if s.listenToLeader() {
		return false
	}
	if slices.ContainsFunc(s.above, s.follow) {
		s.vacate()
		return false
	}
	if s.listen >= 0 {
		return true
	}
	fd, err := openSocket()
	if err != nil {
		return true // counting twice is the lesser harm
	}
	if err = unix.Bind(fd, &unix.SockaddrUnix{Name: s.name}); err == nil {
		err = unix.Listen(fd, maxFollowers)
	}
	if err == nil {
		s.listen = fd
		return true
	}
	unix.Close(fd)
	if !errors.Is(err, unix.EADDRINUSE) {
		return true
	}
	// Between its bind and its listen, a holder refuses.
	taken, err := s.connect(s.name)
	return !taken && !errors.Is(err, unix.ECONNREFUSED)
}

func openSocket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

func (s *seat) follow(name string) bool {
	taken, _ := s.connect(name)
	return taken
}

// connect reports whether the name has a holder to stand back for. Anyone can
// take a name, so only the job's owner, our own user and root count.
func (s *seat) connect(name string) (bool, error) {
	fd, err := openSocket()
	if err != nil {
		return false, err
	}
	if err = unix.Connect(fd, &unix.SockaddrUnix{Name: name}); err == nil {
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil && slices.Contains([]int{s.owner, os.Geteuid(), 0}, int(peer.Uid)) {
			s.leader = fd
			return true, nil
		}
	}
	unix.Close(fd)
	return errors.Is(err, unix.EAGAIN), err // too many are waiting to follow
}

// listenToLeader takes the holder's news, and reports whether it is still there.
func (s *seat) listenToLeader() bool {
	for s.leader >= 0 {
		size, _, err := unix.Recvfrom(s.leader, make([]byte, 1), unix.MSG_PEEK|unix.MSG_TRUNC)
		if errors.Is(err, unix.EAGAIN) {
			return true
		}
		if err != nil || size == 0 {
			unix.Close(s.leader)
			s.leader = -1
			break
		}
		s.news = make([]byte, size)
		_, _ = unix.Read(s.leader, s.news)
	}
	return false
}

// heard decodes the last news, once.
func (s *seat) heard(into any) bool {
	news := s.news
	s.news = nil
	return news != nil && json.Unmarshal(news, into) == nil
}

// admit takes in those who have lost since the last call.
func (s *seat) admit() {
	for i := 0; s.listen >= 0 && i < maxFollowers; i++ {
		fd, _, err := unix.Accept4(s.listen, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if err != nil {
			return
		}
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil || len(s.followers) >= maxFollowers {
			unix.Close(fd)
			continue
		}
		s.followers = append(s.followers, follower{fd, int(peer.Pid), int(peer.Uid)})
	}
}

// tell sends news to the followers. One that does not read misses it.
func (s *seat) tell(news any) {
	if s.admit(); len(s.followers) == 0 {
		return
	}
	message, err := json.Marshal(news)
	if err != nil {
		return
	}
	s.followers = slices.DeleteFunc(s.followers, func(f follower) bool {
		err := unix.Send(f.fd, message, unix.MSG_NOSIGNAL)
		if err == nil || errors.Is(err, unix.EAGAIN) {
			return false
		}
		unix.Close(f.fd)
		return true
	})
}

// followedBy reports whether a process of the job's owner follows this holder.
func (s *seat) followedBy(pid int) bool {
	return slices.ContainsFunc(s.followers, func(f follower) bool { return f.pid == pid && f.uid == s.owner })
}

func (s *seat) vacate() {
	for _, f := range s.followers {
		unix.Close(f.fd)
	}
	if s.listen >= 0 {
		unix.Close(s.listen)
	}
	s.listen, s.followers = -1, nil
}

func (s *seat) close() {
	s.vacate()
	if s.leader >= 0 {
		unix.Close(s.leader)
		s.leader = -1
	}
}
