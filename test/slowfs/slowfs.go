// Package slowfs mounts a directory through FUSE so that tests can slow it
// down, hang it and count its round trips, as with a network file system.
package slowfs

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// FS is a mounted file system. Its methods may be called from any goroutine.
type FS struct {
	// Dir is the mount point, and Backing holds the same files without delay.
	Dir, Backing string

	latency           atomic.Int64
	hung              atomic.Bool
	requests, waiting atomic.Int64
}

// Mount shows backing at dir, which it creates, until the test ends. It skips
// the test where FUSE is not available. Like an NFS client, the kernel keeps
// names for a while, and asks about a file each time it is opened.
func Mount(t testing.TB, dir, backing string) *FS {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o755))
	root, err := fs.NewLoopbackRoot(backing)
	require.NoError(t, err)
	f := &FS{Dir: dir, Backing: backing}
	opts := &fs.Options{
		EntryTimeout: new(30 * time.Second),
		AttrTimeout:  new(time.Duration),
		MountOptions: fuse.MountOptions{
			Name: "slowfs", DirectMount: true, AllowOther: os.Geteuid() == 0, MaxBackground: 256,
			DisableXAttrs: true, DisableReadDirPlus: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH,
		},
	}
	server, err := fuse.NewServer(gated{fs.NewNodeFS(root, opts), f}, dir, &opts.MountOptions)
	if err != nil {
		t.Skipf("cannot mount FUSE: %v", err)
	}
	go server.Serve()
	require.NoError(t, server.WaitMount())
	t.Cleanup(func() {
		f.Resume()
		if server.Unmount() != nil {
			_ = unix.Unmount(dir, unix.MNT_DETACH) // Something still has a file open.
		}
	})
	return f
}

// SetLatency makes each request take so much longer.
func (f *FS) SetLatency(d time.Duration) { f.latency.Store(int64(d)) }

// Hang holds every request until Resume. As on a hard NFS mount, only SIGKILL
// or the exit of its process frees a caller.
func (f *FS) Hang() { f.hung.Store(true) }

// Resume ends a Hang.
func (f *FS) Resume() { f.hung.Store(false) }

// Requests counts the round trips so far.
func (f *FS) Requests() int64 { return f.requests.Load() }

// Waiting counts the requests that hang now.
func (f *FS) Waiting() int64 { return f.waiting.Load() }

// pass delays a request, and reports whether its caller still wants it.
func (f *FS) pass(h *fuse.InHeader) bool {
	f.requests.Add(1)
	if f.hung.Load() {
		f.waiting.Add(1)
		defer f.waiting.Add(-1)
		for ; f.hung.Load(); time.Sleep(20 * time.Millisecond) {
			if dying(h.Pid) {
				return false
			}
		}
	}
	time.Sleep(time.Duration(f.latency.Load()))
	return true
}

var pendingSignals = regexp.MustCompile(`(?m)^(?:Sig|Shd)Pnd:\s*(\w+)`)

// dying reports whether a thread was killed or is exiting. The kernel makes it wait for its answer all the same.
func dying(thread uint32) bool {
	if thread == 0 {
		return false
	}
	status, errStatus := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	stat, errStat := os.ReadFile(fmt.Sprintf("/proc/%d/stat", thread))
	if errStatus != nil || errStat != nil {
		return true
	}
	for _, match := range pendingSignals.FindAllSubmatch(status, -1) {
		if mask, _ := strconv.ParseUint(string(match[1]), 16, 64); mask&(1<<(unix.SIGKILL-1)) != 0 {
			return true
		}
	}
	const exiting = 4 // PF_EXITING, in the seventh field after the name
	flags, _ := strconv.ParseUint(strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))[6], 10, 64)
	return flags&exiting != 0
}
