//go:build faults

// Package agent breaks things around `jgm agent run` and `jgm forward`, and
// counts sequence numbers at an OTLP endpoint.
package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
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
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/account"
	"github.com/jobgpumonitor/jgm/test/inbox"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
	"github.com/jobgpumonitor/jgm/test/recorded"
	"github.com/jobgpumonitor/jgm/test/slowfs"
)

// user has saved an endpoint, and not started an agent.
type user struct {
	*account.Account
	t       *testing.T
	sink    *otlpsink.Sink
	sources []*otlpsink.Source
}

func newUser(t *testing.T) *user {
	t.Parallel()
	u := &user{Account: account.New(t), t: t, sink: otlpsink.Start(t)}
	u.Run("setup", "--url", u.sink.URL)
	return u
}

func (u *user) agent() *account.Process { return u.Start("agent", "run", "--interval", "1") }

func (u *user) source() *otlpsink.Source {
	u.sources = append(u.sources, otlpsink.NewSource(u.Dir, strconv.Itoa(len(u.sources)), "w"))
	return u.sources[len(u.sources)-1]
}

func (u *user) arrived(source *otlpsink.Source, n int) {
	u.t.Helper()
	u.Until(fmt.Sprintf("%d events of %s arrive", n, source.Run), func() bool { return u.sink.Tally().Writers[source.Run.String()+"/w"].Unique >= n })
}

// repeats waits for every event that was written, and counts those that came again.
func (u *user) repeats() int {
	u.t.Helper()
	for _, source := range u.sources {
		u.arrived(source, source.Events)
	}
	tally := u.sink.Tally()
	require.Zero(u.t, tally.Lost)
	return tally.Repeated
}

// asked does something, and waits for the request that follows.
func (u *user) asked(after func()) {
	before := len(u.sink.Requests())
	after()
	u.Until("the backend is asked", func() bool { return len(u.sink.Requests()) > before })
}

func TestAHundredKills(t *testing.T) {
	u := newUser(t)
	u.sink.CountOnly()
	const events = 20
	for range 6 {
		u.source().Write(t, 300, events)
	}
	// A batch holds 256 KiB of text.
	batch := events * (256<<10/len(otlpsink.NewSource("", "0", "w").Line(events)) + 1)
	random, duringCatchUp := rand.New(rand.NewPCG(3, 4)), 0
	crashes := u.sink.ExpectCrashes()
	for kill := range 100 {
		for _, source := range u.sources {
			source.Write(t, 3, events)
		}
		before, p := crashes.Report().Requests, u.agent()
		// One kill in five falls into the start, and the others around a delivery.
		if kill%5 != 0 {
			for deadline := time.Now().Add(time.Minute); crashes.Report().Requests == before; time.Sleep(200 * time.Microsecond) {
				require.True(t, time.Now().Before(deadline), "nothing is sent after %d kills: %s", kill, p.Log())
			}
		}
		time.Sleep(time.Duration(random.ExpFloat64() * float64(10*time.Millisecond)))
		p.Kill()
		crashes.Crashed()
		if u.sink.Tally().Unique < 6*300*events {
			duringCatchUp++
		}
	}
	u.agent()
	repeats := u.repeats()
	assert.Zero(t, crashes.Report().Unexcused)
	assert.LessOrEqual(t, crashes.Report().Largest, batch)
	assert.Positive(t, duringCatchUp)
	t.Logf("%d events, %d repeated; a batch is at most %d; %d kills fell into the catch-up", u.sink.Tally().Unique, repeats, batch, duringCatchUp)
}

func TestKillsLoseNoVerdictAndNoMessage(t *testing.T) {
	u, box := newUser(t), inbox.Start(t)
	u.Run("setup", "--notify", box.URL+"#verdict")
	const jobs = 20
	random := rand.New(rand.NewPCG(5, 6))
	p := u.agent()
	u.UntilWatching()
	for range jobs {
		u.Run("run", "--no-push", "--", "/bin/true")
		time.Sleep(time.Duration(random.Int64N(int64(6 * time.Second))))
		p.Kill()
		p = u.agent()
	}
	ids := map[string]string{}
	u.Until("every job is told of", func() bool {
		for _, m := range box.All() {
			ids[m.ID] = m.RunID
		}
		return len(ids) >= jobs
	})
	assert.Len(t, slices.Compact(slices.Sorted(maps.Values(ids))), jobs, "a message that comes twice keeps its id")
	assert.Len(t, recorded.Events(t, u.Dir, schema.EventVerdict), jobs)
	assert.Zero(t, u.sink.Wait(t, len(recorded.Events(t, u.Dir))).Lost)
	t.Logf("%d messages for %d jobs", len(box.All()), jobs)
}

func TestAFailingBackend(t *testing.T) {
	u := newUser(t)
	source, p := u.source(), u.agent()
	write := func() { source.Write(t, 4, 5) }
	replies := []otlpsink.Reply{{Down: true}, {Delay: 3 * time.Second}, {Status: http.StatusTooManyRequests, RetryAfter: "2"}}
	for _, status := range []int{400, 401, 403, 404, 500, 503} {
		replies = append(replies, otlpsink.Reply{Status: status})
	}
	for _, reply := range replies {
		u.sink.Set(reply)
		u.asked(write)
		u.sink.Set(otlpsink.Reply{})
		assert.Zero(t, u.repeats(), "%+v", reply)
	}
	u.sink.Limit(4 << 10)
	source.Write(t, 50, 5)
	assert.Zero(t, u.repeats())

	for _, end := range []func(*account.Process){(*account.Process).Stop, (*account.Process).Kill} {
		u.sink.Set(otlpsink.Reply{Delay: time.Hour})
		u.asked(write)
		end(p)
		u.sink.Set(otlpsink.Reply{})
		p = u.agent()
		assert.Zero(t, u.repeats())
	}
}

func TestARefusedLineCostsOnlyItself(t *testing.T) {
	u := newUser(t)
	u.sink.Script(func(r otlpsink.Request) (reply otlpsink.Reply) {
		if bytes.Contains(r.Body, []byte("event 23 of")) {
			reply.Status = http.StatusBadRequest
		}
		return reply
	})
	source := u.source()
	source.Write(t, 40, 1)
	u.agent()
	u.UntilStatus("1 more were rejected")
	source.Write(t, 10, 1)
	assert.Equal(t, otlpsink.Count{Unique: 49, Lost: 1}, u.sink.Wait(t, 49).Count)
}

func TestDamagedFiles(t *testing.T) {
	u := newUser(t)
	p := u.agent()
	torn, filled, never, cut, deleted, replaced, skewed := u.source(), u.source(), u.source(), u.source(), u.source(), u.source(), u.source()
	whole, halved, hidden := torn.Line(1), torn.Line(1), filled.Line(3)
	require.NoError(t, torn.Append(spool.Logs, slices.Concat(whole, halved[:50])))
	require.NoError(t, filled.Append(spool.Logs, slices.Concat(make([]byte, len(hidden)), filled.Line(1))))
	require.NoError(t, never.Append(spool.Logs, slices.Concat(make([]byte, 4096), never.Line(1))))
	for _, source := range []*otlpsink.Source{cut, deleted, replaced, skewed} {
		source.Write(t, 1, 1)
	}
	require.NoError(t, os.Chtimes(skewed.Path(spool.Logs), time.Time{}, time.Now().Add(100*time.Hour)))
	u.sink.Wait(t, len(u.sources))
	p.Stop()
	u.agent()

	require.NoError(t, torn.Append(spool.Logs, slices.Concat(halved[50:], []byte("rubbish\n"))))
	f, err := os.OpenFile(filled.Path(spool.Logs), os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = f.Write(hidden)
	require.NoError(t, errors.Join(err, f.Close(), os.Truncate(cut.Path(spool.Logs), 0), os.Remove(deleted.Path(spool.Logs))))
	path := replaced.Path(spool.Logs)
	require.NoError(t, errors.Join(os.WriteFile(path+".new", replaced.Line(9), 0o600), os.Rename(path+".new", path)))
	for _, source := range u.sources {
		source.Write(t, 5, 1)
	}
	require.NoError(t, os.Chtimes(skewed.Path(spool.Logs), time.Time{}, time.Now().Add(-100*time.Hour)))
	assert.Zero(t, u.repeats())
}

func TestDamagedStateCostsOneRepeat(t *testing.T) {
	for name, text := range map[string]string{"emptied": "", "torn": `{"version":1,"fi`, "zeroed": strings.Repeat("\x00", 300)} {
		t.Run(name, func(t *testing.T) {
			u, box := newUser(t), inbox.Start(t)
			u.Run("setup", "--notify", box.URL+"#verdict")
			source, p := u.source(), u.agent()
			u.UntilWatching()
			source.Write(t, 5, 5)
			u.Run("run", "--no-push", "--", "/bin/true")
			box.Wait(t, 1)
			u.Run("forward", "--once")
			p.Kill()
			require.NoError(t, filepath.WalkDir(filepath.Join(u.Dir, "state"), func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				return errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-time.Minute)))
			}))
			source.Write(t, 5, 5)
			u.agent()
			u.repeats()
			assert.Equal(t, otlpsink.Count{Unique: 50, Repeated: 25}, u.sink.Tally().Writers[source.Run.String()+"/w"])
			u.UntilWatching()
			u.Fail("run", "--no-push", "--", "/bin/false")
			assert.Equal(t, "exit_code", box.Wait(t, 2)[1].Cause)
		})
	}
}

func TestADirectoryThatVanishesAndReturns(t *testing.T) {
	u := newUser(t)
	source, p := u.source(), u.agent()
	source.Write(t, 5, 5)
	u.repeats()
	u.Run("forward", "--once")
	require.NoError(t, os.Rename(u.Dir, u.Dir+".away"))
	u.Until("it is missed", func() bool { return strings.Contains(p.Log(), "lost the lease") })
	require.NoError(t, os.Rename(u.Dir+".away", u.Dir))
	source.Write(t, 5, 5)
	assert.Zero(t, u.repeats())
}

func TestAHungMount(t *testing.T) {
	u := newUser(t)
	mount := slowfs.Mount(t, u.Dir, t.TempDir())
	source := u.source()
	source.Root = mount.Backing
	source.Write(t, 5, 5)
	p := u.agent()
	u.repeats()
	u.Run("forward", "--once")
	mount.Hang()
	u.Until("the mount is hit", func() bool { return mount.Waiting() > 0 })
	source.Write(t, 5, 5)
	p.Stop()
	assert.Positive(t, u.Start("forward", "--once").Wait())
	mount.Resume()
	u.agent()
	assert.Zero(t, u.repeats())
}

func TestASchedulerThatHangsOrPrintsRubbish(t *testing.T) {
	for name, script := range map[string]string{"hangs": "exec sleep 100", "rubbish": "head -c 100000 /dev/urandom"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			for _, program := range []string{"squeue", "sacct", "sinfo", "scontrol"} {
				u.Program(program, script)
			}
			p := u.agent()
			u.source().Write(t, 5, 5)
			assert.Zero(t, u.repeats())
			u.UntilStatus("cannot list the queue")
			p.Stop()
		})
	}
}
