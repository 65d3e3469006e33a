package state

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// unwrittenLife is the life of a lease whose maker was killed before it could write.
const unwrittenLife = 2 * time.Second

// ErrLost is why a lease's context ends when someone else may have taken it.
var ErrLost = errors.New("the lease was lost")

// Holder is the process that has a lease.
type Holder struct {
	Version int `json:"version"`
	// Role says what the holder is, in a word.
	Role  string    `json:"role"`
	Host  string    `json:"host"`
	PID   int       `json:"pid"`
	Since time.Time `json:"since"`
	// Token differs for each taking of a lease.
	Token string `json:"token"`
	// Space names the boot and pid namespace in which PID and Started, in
	// clock ticks, identify the process.
	Space   string `json:"space"`
	Started uint64 `json:"started"`

	// Renewed is by the file server's clock.
	Renewed time.Time `json:"-"`
}

// Local reports whether PID names the holder for this process too.
func (h Holder) Local() bool { return h.Space != "" && h.Space == self().Space }

func (h Holder) dead() bool {
	if !h.Local() {
		return false
	}
	if h.PID == self().PID {
		// It could not be removed when it was released.
		_, held := tokens.Load(h.Token)
		return !held
	}
	if errors.Is(unix.Kill(h.PID, 0), unix.ESRCH) {
		return true
	}
	stat, err := statOf(h.PID)
	return err == nil && (stat.Starttime != h.Started || stat.State == "Z")
}

// tokens holds those of this process's leases.
var tokens sync.Map

var self = sync.OnceValue(func() Holder {
	h := Holder{Version: 1, PID: os.Getpid()}
	h.Host, _ = os.Hostname()
	boot, errBoot := os.ReadFile("/proc/sys/kernel/random/boot_id")
	space, errSpace := os.Readlink("/proc/self/ns/pid")
	if stat, err := statOf(h.PID); errors.Join(errBoot, errSpace, err) == nil {
		h.Space, h.Started = strings.TrimSpace(string(boot))+" "+space, stat.Starttime
	}
	return h
})

func statOf(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

// HeldError tells that a lease is someone else's.
type HeldError struct{ Holder }

func (e *HeldError) Error() string {
	return fmt.Sprintf("held by process %d on %s", e.PID, e.Host)
}

// Lease is a file whose holder keeps its modification time fresh. Unlike flock,
// that works between the nodes of any shared file system.
type Lease struct {
	Path string
	// Life is how long the lease outlasts its last renewal. The holder renews it
	// four times in that span.
	Life time.Duration
}

// sighting is the lease's file at one look.
type sighting struct {
	text   []byte
	holder Holder
}

// look opens the file, since only that makes an NFS client ask the server.
func look(path string) (s sighting, err error) {
	f, err := os.Open(path)
	if err != nil {
		return s, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return s, err
	}
	if s.text, err = io.ReadAll(io.LimitReader(f, 4096)); json.Unmarshal(s.text, &s.holder) != nil {
		s.holder = Holder{}
	}
	s.holder.Renewed = info.ModTime()
	return s, err
}

// touch sets a file's times to the present, which on NFS is the server's.
func touch(path string) error { return unix.Utimes(path, nil) }

// serverNow reads the clock that stamps the leases, which may be far from ours.
func (l Lease) serverNow() time.Time {
	clock := filepath.Join(filepath.Dir(l.Path), ".clock")
	if err := touch(clock); err == nil || os.WriteFile(clock, nil, 0o600) == nil {
		if info, err := os.Stat(clock); err == nil {
			return info.ModTime()
		}
	}
	return time.Now()
}

func (l Lease) lapsed(h Holder) bool {
	life := l.Life
	if h.Token == "" {
		life = min(life, unwrittenLife)
	}
	return h.dead() || l.serverNow().Sub(h.Renewed).Abs() > life
}

// Holder returns who has the lease, if anyone does.
func (l Lease) Holder() (Holder, bool) {
	s, err := look(l.Path)
	return s.holder, err == nil && !l.lapsed(s.holder)
}

// Take takes the lease and renews it until release is called. The context ends
// with ctx, or with ErrLost. If someone else has the lease, the error is a *HeldError.
func (l Lease) Take(ctx context.Context, role string) (held context.Context, release func(), err error) {
	me := self()
	me.Role, me.Since, me.Token = role, time.Now(), rand.Text()
	text, err := json.Marshal(me)
	if err != nil {
		return nil, nil, err
	}
	tokens.Store(me.Token, nil)
	if err = l.settle(ctx, text); err != nil {
		tokens.Delete(me.Token)
		return nil, nil, err
	}
	held, cancel := context.WithCancelCause(ctx)
	released := make(chan struct{})
	go l.renew(text, released, cancel)
	return held, sync.OnceFunc(func() {
		close(released)
		cancel(nil)
		if s, err := look(l.Path); err == nil && bytes.Equal(s.text, text) {
			_ = os.Remove(l.Path) // else it lapses
		}
		tokens.Delete(me.Token)
	}), nil
}

// settle tries until the lease is ours or has a holder with a name. One that is
// changing hands, or whose taker was killed half-way, is nobody's to leave it to.
func (l Lease) settle(ctx context.Context, text []byte) error {
	for limit := time.Now().Add(2 * unwrittenLife); ; time.Sleep(20 * time.Millisecond) {
		err := create(l.Path, text)
		if errors.Is(err, fs.ErrExist) {
			err = l.takeOver(text)
		}
		if held, ok := errors.AsType[*HeldError](err); !ok || held.Token != "" || ctx.Err() != nil || time.Now().After(limit) {
			return err
		}
	}
}

func create(path string, text []byte) error {
	return inFolder(path, func() error {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = f.Write(text)
		if err = errors.Join(err, f.Close()); err != nil {
			_ = os.Remove(path)
		}
		return err
	})
}

// takeOver replaces a lease that has lapsed. All who saw the same lapsed lease
// race to create one file, so that none replaces the winner's.
func (l Lease) takeOver(text []byte) error {
	old, err := look(l.Path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = create(l.Path, text); errors.Is(err, fs.ErrExist) {
			return &HeldError{}
		}
		return err
	}
	if err != nil {
		return err
	}
	if !l.lapsed(old.holder) {
		return &HeldError{old.holder}
	}
	bid := fmt.Sprintf("%s~%08x", l.Path, crc32.ChecksumIEEE(old.text))
	if err := create(bid, text); errors.Is(err, fs.ErrExist) {
		rival, err := look(bid)
		if err == nil && l.lapsed(rival.holder) {
			_ = os.Remove(bid) // for the next try
			return &HeldError{}
		}
		return &HeldError{rival.holder}
	} else if err != nil {
		return err
	}
	if now, err := look(l.Path); err != nil || !bytes.Equal(now.text, old.text) || !now.holder.Renewed.Equal(old.holder.Renewed) {
		_ = os.Remove(bid)
		return &HeldError{now.holder}
	}
	return os.Rename(bid, l.Path)
}

func (l Lease) renew(text []byte, released <-chan struct{}, lose context.CancelCauseFunc) {
	// The timer also fires while a renewal hangs in the file system.
	expiry := time.AfterFunc(l.Life, func() { lose(ErrLost) })
	defer expiry.Stop()
	for tick := time.Tick(l.Life / 4); ; {
		select {
		case <-released:
			return
		case <-tick:
		}
		s, err := look(l.Path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(s.text, text) {
			lose(ErrLost)
			return
		}
		if err == nil && touch(l.Path) == nil {
			expiry.Reset(l.Life)
		}
	}
}
