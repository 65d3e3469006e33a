// Package collector breaks things around jgm-collector on site.yaml, and counts
// sequence numbers at an OTLP endpoint.
package collector

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/test/collector"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/slowfs"
)

// site is users' directories, a collector that has not started, and its backend.
type site struct {
	*collector.Collector
	t       *testing.T
	dir     string
	sink    *otlpsink.Sink
	sources []*otlpsink.Source
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir(), sink: otlpsink.Start(t)}
	s.Collector = collector.Site(t, s.dir+"/*", s.sink.URL).Quick()
	return s
}

func (s *site) source(user string) *otlpsink.Source {
	source := otlpsink.NewSource(filepath.Join(s.dir, user), strconv.Itoa(len(s.sources)), "w")
	s.sources = append(s.sources, source)
	return source
}

// all waits for every event that was written.
func (s *site) all() otlpsink.Tally {
	s.t.Helper()
	written := 0
	for _, source := range s.sources {
		written += source.Events
	}
	s.Until(fmt.Sprintf("all %d events arrive", written), func() bool { return s.sink.Tally().Unique >= written })
	tally := s.sink.Tally()
	require.Zero(s.t, tally.Lost)
	return tally
}

func TestABackendThatFailsCostsNothing(t *testing.T) {
	s := newSite(t)
	source := s.source("alice")
	s.Start()
	for _, reply := range []otlpsink.Reply{
		{Down: true}, {Delay: time.Second}, {Status: http.StatusTooManyRequests, RetryAfter: "1"}, {Status: http.StatusServiceUnavailable},
		{Status: http.StatusInternalServerError}, {Status: http.StatusUnauthorized}, {Status: http.StatusForbidden},
		{Status: http.StatusNotFound}, {Status: http.StatusBadRequest},
	} {
		s.sink.Set(reply)
		before := len(s.sink.Requests())
		source.Write(t, 4, 5)
		s.Until("the backend is asked", func() bool { return len(s.sink.Requests()) > before })
		s.sink.Set(otlpsink.Reply{})
		assert.Zero(t, s.all().Repeated, "%+v", reply)
	}

	s.sink.Limit(4 << 10)
	source.Write(t, 50, 5)
	assert.Zero(t, s.all().Repeated)

	// The collector is stopped in an outage.
	s.sink.Set(otlpsink.Reply{Down: true})
	before := len(s.sink.Requests())
	source.Write(t, 4, 5)
	s.Until("the backend is asked", func() bool { return len(s.sink.Requests()) > before })
	s.Stop()
	s.sink.Set(otlpsink.Reply{})
	s.Start()
	assert.Zero(t, s.all().Repeated)
}

func TestALineThatTheBackendRefusesCostsOnlyItself(t *testing.T) {
	s := newSite(t)
	s.sink.Script(func(r otlpsink.Request) otlpsink.Reply {
		if bytes.Contains(r.Body, []byte("event 17 of")) {
			return otlpsink.Reply{Status: http.StatusBadRequest}
		}
		return otlpsink.Reply{}
	})
	s.source("alice").Write(t, 40, 1)
	s.source("bob").Write(t, 10, 1)
	s.Start().Until("the line is dropped", func() bool { return s.Metric("refused_lines") == 1 })
	assert.Equal(t, otlpsink.Count{Unique: 49, Lost: 1}, s.sink.Wait(t, 49).Count)
}

func TestDamagedFiles(t *testing.T) {
	s := newSite(t)
	s.Start()
	put := func(source *otlpsink.Source, parts ...[]byte) {
		require.NoError(t, source.Append(spool.Logs, slices.Concat(parts...)))
	}
	arrived := func(source *otlpsink.Source, n int) {
		t.Helper()
		s.Until(fmt.Sprint(n, " events arrive"), func() bool { return s.sink.Tally().Writers[source.Run.String()+"/w"].Unique == n })
	}

	torn := s.source("alice")
	first, second := torn.Line(1), torn.Line(1)
	put(torn, first, second[:50])
	arrived(torn, 1)
	put(torn, second[50:], []byte("rubbish\n"), torn.Line(1))

	filled := s.source("alice")
	hidden := filled.Line(3)
	put(filled, make([]byte, len(hidden)), filled.Line(1))
	arrived(filled, 1)
	never := s.source("alice")
	put(never, never.Line(1), make([]byte, 4096), never.Line(1))
	arrived(never, 2)
	s.Stop()
	s.Start()
	f, err := os.OpenFile(filled.Path(spool.Logs), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = f.WriteAt(hidden, 0)
	require.NoError(t, err)
	require.NoError(t, f.Close())

	for _, damage := range []func(source *otlpsink.Source, path string) error{
		func(_ *otlpsink.Source, path string) error { return os.Remove(path) },
		func(_ *otlpsink.Source, path string) error { return os.Truncate(path, 0) },
		func(source *otlpsink.Source, path string) error {
			require.NoError(t, os.WriteFile(path+".new", source.Line(9), 0o600))
			return os.Rename(path+".new", path)
		},
	} {
		source := s.source("bob")
		source.Write(t, 3, 1)
		arrived(source, 3)
		require.NoError(t, damage(source, source.Path(spool.Logs)))
		source.Write(t, 5, 1)
	}

	for _, skew := range []time.Duration{-100 * time.Hour, 100 * time.Hour} {
		source := s.source("carol")
		for n := 1; n <= 2; n++ {
			source.Write(t, 1, 1)
			require.NoError(t, os.Chtimes(source.Path(spool.Logs), time.Time{}, time.Now().Add(skew)))
			arrived(source, n)
		}
	}
	put(torn, []byte("{\n"))
	assert.Zero(t, s.all().Repeated)
	s.Until("the damage is counted", func() bool { return s.Metric("rewinds") == 2 && s.Metric("bad_lines") >= 1 })
}

func TestADirectoryThatVanishesAndReturns(t *testing.T) {
	s := newSite(t)
	source := s.source("alice")
	source.Write(t, 5, 5)
	s.Start()
	s.all()
	require.NoError(t, os.Rename(s.dir, s.dir+".away"))
	calls := s.Metric("fs_calls")
	s.Until("it is missed", func() bool { return s.Metric("fs_calls") > calls+10 })
	s.Stop()
	s.Start().Until("the collector is up", func() bool { return s.Metric("runs") == 0 })
	require.NoError(t, os.Rename(s.dir+".away", s.dir))
	source.Write(t, 5, 5)
	assert.Zero(t, s.all().Repeated)
}

func TestADamagedDatabase(t *testing.T) {
	for name, c := range map[string]struct {
		damage func([]byte) []byte
		// refusal is what the collector says where the storage extension cannot go on.
		refusal string
	}{
		"emptied":     {damage: func([]byte) []byte { return nil }},
		"cursors":     {damage: func(db []byte) []byte { return bytes.ReplaceAll(db, []byte(`"offset":`), []byte(`"off\xff"`)) }},
		"pages":       {func(db []byte) []byte { clear(db[2*os.Getpagesize():]); return db }, "bbolt"},
		"overwritten": {func(db []byte) []byte { return bytes.Repeat([]byte("x"), len(db)) }, "empty its directory"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			source := s.source("alice")
			source.Write(t, 5, 5)
			s.Start()
			s.all()
			s.Stop()
			path := filepath.Join(s.State, "receiver_jgm_file_")
			db, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, c.damage(db), 0o600))
			source.Write(t, 5, 5)
			if c.refusal != "" {
				s.Start()
				require.Eventually(t, func() bool { return strings.Contains(s.Log(), c.refusal) }, time.Minute, 50*time.Millisecond)
				s.Kill()
				require.NoError(t, os.Remove(path))
			}
			s.Start()
			assert.Equal(t, 25, s.all().Repeated)
		})
	}
}

func TestAHungMountHoldsUpNeitherOthersNorTheShutdown(t *testing.T) {
	s := newSite(t)
	mount := slowfs.Mount(t, filepath.Join(s.dir, "alice"), t.TempDir())
	alice, bob := s.source("alice"), s.source("bob")
	alice.Root = mount.Backing
	alice.Write(t, 5, 5)
	s.Start()
	s.all()
	mount.Hang()
	s.Until("the mount is hit", func() bool { return mount.Waiting() > 0 })
	bob.Write(t, 5, 5)
	s.source("carol").Write(t, 5, 5)
	s.all()
	s.Until("the lag shows", func() bool { return s.Metric("lag") > 0.5 })
	alice.Write(t, 5, 5)
	s.Stop()

	s.Start()
	bob.Write(t, 5, 5)
	s.sink.Wait(t, 100)
	mount.Resume()
	assert.Zero(t, s.all().Repeated)
}

func TestOneUsersFloodDoesNotHoldUpAnother(t *testing.T) {
	s := newSite(t)
	s.sink.CountOnly()
	s.sink.Set(otlpsink.Reply{Delay: 200 * time.Millisecond})
	flood := s.source("alice")
	require.NoError(t, flood.Append(spool.Logs, bytes.Repeat(flood.Line(100), 2500)))
	s.Start().Until("the flood begins", func() bool { return s.sink.Tally().Events > 0 })
	s.source("bob").Write(t, 1, 1)
	assert.Less(t, s.all().Events, 100*2500/2)
}

func TestASchedulerThatHangsOrPrintsRubbish(t *testing.T) {
	for name, c := range map[string]struct{ script, warning string }{
		"hangs":   {"exec /bin/sleep 600", "no answer within"},
		"rubbish": {`/usr/bin/head -c 100000 /dev/urandom`, "cannot list the queue"},
	} {
		t.Run(name, func(t *testing.T) {
			bin := t.TempDir()
			for _, program := range []string{"squeue", "sacct", "sinfo", "scontrol"} {
				require.NoError(t, os.WriteFile(filepath.Join(bin, program), []byte("#!/bin/sh\n"+c.script+"\n"), 0o755))
			}
			s := newSite(t)
			s.Env = append(s.Env, "PATH="+bin)
			s.Set("scheduler::timeout=1s").Start()
			s.Until("the scheduler is given up on", func() bool { return strings.Contains(s.Log(), c.warning) })
			s.source("alice").Write(t, 5, 5)
			assert.Equal(t, 25, s.all().Events)
			s.Stop()
		})
	}
}
