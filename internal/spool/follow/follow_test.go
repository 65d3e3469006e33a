package follow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/otlpsink"
)

func TestFollowsAllSignalsAndResumes(t *testing.T) {
	s := newScene(t)
	_, stop := s.start()
	s.Write(t, 2, 1)
	s.sink.expect(t, 1, 2)
	s.WriteOthers(t)
	until(t, func() (ok bool) { s.sink.with(func() { ok = s.sink.points == 1 && s.sink.spans == 1 }); return ok })
	stop()

	s.Write(t, 1, 1)
	unread, err := Unread(t.Context(), s.cfg.Store, s.Root, s.Run)
	require.NoError(t, err)
	assert.EqualValues(t, s.once().Bytes, unread)
	s.sink.expect(t, 1, 2, 3)
	assert.Equal(t, 1, s.sink.points)
}

func TestABacklogGoesOutInOrderAndInBatches(t *testing.T) {
	s := newScene(t)
	s.cfg.BatchBytes = 16 << 10
	s.Write(t, 300, 1)
	s.put(s.Line(200)) // longer than a batch
	for _, segment := range []int{2, 10} {
		require.NoError(t, os.WriteFile(filepath.Join(spool.RunDir(s.Root, s.Run), fmt.Sprintf("w.%d.logs.jsonl", segment)), s.Line(1), 0o600))
	}
	s.once()
	s.sink.expect(t, upTo(502)...)
	assert.Greater(t, len(s.sink.logs), 5)
}

func TestFilesThatBeginAlikeAreBothRead(t *testing.T) {
	s := newScene(t)
	same := s.Line(20)
	s.put(same)
	twin := otlpsink.NewSource(s.Root, "1", "twin")
	require.NoError(t, twin.Append(spool.Logs, same))
	s.once()
	s.sink.expect(t, slices.Concat(upTo(20), upTo(20))...)
}

func TestATornLineIsWaitedFor(t *testing.T) {
	s := newScene(t)
	first, second := s.Line(1), s.Line(1)
	s.put(first, second[:40])
	s.once()
	s.put(second[40 : len(second)-1])
	s.once()
	s.sink.expect(t, 1)
	s.put([]byte("\n"))
	assert.Zero(t, s.once().BadLines)
	s.sink.expect(t, 1, 2)
}

func TestAFileMadeByHand(t *testing.T) {
	s := newScene(t)
	s.put([]byte("\ufeff"), bytes.TrimSpace(s.Line(1)), []byte("\r\n\r\n"), bytes.TrimSpace(s.Line(1)))
	s.age(time.Hour)
	assert.Zero(t, s.once().BadLines)
	s.once()
	s.sink.expect(t, 1, 2)
}

func TestBadLinesAreSkippedAndCounted(t *testing.T) {
	s := newScene(t)
	deep := strings.Repeat(`{"arrayValue":{"values":[`, 50_000) + strings.Repeat("]}}", 50_000)
	bad := []string{
		"not json", "{}", "[1]", `{"resourceLogs":3}`, `{"resourceMetrics":[{}]}`, `{"resourceLogs":[{`,
		`{"resourceLogs":[{}]}{"resourceLogs":[{}]}`, `{"resourceLogs":[{"schemaUrl":"` + "\xff" + `"}]}`,
		`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":` + deep + `}]}]}]}`, strings.Repeat("x", 3*maxLine),
	}
	for _, line := range bad {
		s.put([]byte(line+"\n"), s.Line(1))
	}
	assert.EqualValues(t, len(bad), s.once().BadLines)
	s.sink.expect(t, upTo(len(bad))...)
}

func TestHoles(t *testing.T) {
	for name, c := range map[string]struct {
		// The hole runs from inside or before line 2 to inside or after line 3.
		lead, trail, events int
	}{
		"whole lines": {0, 0, 1}, "parts of lines": {30, 30, 1}, "longer than a line may be": {0, 0, 15_000},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			before, hidden := s.Line(1), slices.Concat(s.Line(c.events), s.Line(c.events))
			holed := slices.Clone(hidden)
			clear(holed[c.lead : len(holed)-c.trail])
			s.put(before, holed, s.Line(1))
			assert.Positive(t, s.once().Holes)
			s.once()
			s.sink.expect(t, 1, int64(s.Events))

			s.overwrite(len(before), hidden)
			assert.Zero(t, s.once().BadLines)
			s.once()
			assert.Equal(t, upTo(s.Events), slices.Sorted(slices.Values(s.sink.got())))
		})
	}
}

func TestAHoleThatIsFilledInTwoSteps(t *testing.T) {
	s := newScene(t)
	hidden := slices.Concat(s.Line(1), s.Line(1))
	s.put(make([]byte, len(hidden)), s.Line(1))
	s.start()
	s.sink.expect(t, 3)
	s.overwrite(0, hidden[:len(hidden)-20])
	s.sink.expect(t, 3, 1)
	s.overwrite(0, hidden)
	s.sink.expect(t, 3, 1, 2)
}

func TestAFileThatIsCutShortOrReplacedIsReadFromItsStart(t *testing.T) {
	for _, lines := range []int{1, 2, 3} {
		t.Run(strconv.Itoa(lines), func(t *testing.T) {
			s := newScene(t)
			s.Write(t, 2, 1)
			s.age(time.Second)
			s.once()
			require.NoError(t, os.Truncate(s.Path(spool.Logs), 0))
			s.Write(t, lines, 1)
			assert.EqualValues(t, 1, s.once().Rewinds)
			s.sink.expect(t, upTo(2+lines)...)
		})
	}
}

func TestADirectoryThatVanishesAndReturnsAsACopyIsNotSentAgain(t *testing.T) {
	s := newScene(t)
	s.Write(t, 2, 1)
	f, _ := s.start()
	s.sink.expect(t, 1, 2)
	away := filepath.Join(t.TempDir(), "away")
	require.NoError(t, os.Rename(s.Root, away))
	gone := time.Now()
	until(t, func() bool { return f.Listed("").After(gone) })
	require.NoError(t, os.CopyFS(away+"2", os.DirFS(away)))
	require.NoError(t, os.Rename(away+"2", s.Root))
	s.Write(t, 1, 1)
	s.sink.expect(t, 1, 2, 3)
}

func TestARunWithoutAMarkerIsFound(t *testing.T) {
	s := newScene(t)
	f, _ := s.start()
	until(t, func() bool { return !f.Listed("").IsZero() })
	dir := spool.RunDir(s.Root, s.Run)
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.WriteFile(s.Path(spool.Logs), s.Line(1), 0o600))
	s.sink.expect(t, 1)
}

func TestAFinishedRunIsLetGoUntilAMarkerOrASweep(t *testing.T) {
	s := newScene(t)
	s.put(event(schema.EventCommandStart), s.Line(1), event(schema.EventCommandEnd))
	s.age(time.Hour)
	f, stop := s.start()
	s.sink.expect(t, 1)
	until(t, func() bool { return f.Stats().Runs == 0 })
	assert.Zero(t, f.Stats().Files)

	next := otlpsink.NewSource(s.Root, "1", "next")
	next.Events = 1
	next.Write(t, 1, 1)
	s.sink.expect(t, 1, 2)
	stop()

	old := otlpsink.NewSource(t.TempDir(), "1", "w")
	s.Source, s.cfg.Dirs, s.cfg.Sweep = old, []string{old.Root}, 20*testPoll
	s.put(event(schema.EventCommandEnd), s.Line(1))
	s.age(time.Hour)
	f, _ = s.start()
	s.sink.expect(t, 1, 2, 1)
	until(t, func() bool { return f.Stats().Runs == 0 })
	s.Write(t, 1, 1)
	s.sink.expect(t, 1, 2, 1, 2)
}

func TestAFileServersClockDoesNotEndALiveRun(t *testing.T) {
	for _, skew := range []time.Duration{-72 * time.Hour, 72 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			s := newScene(t)
			s.put(event(schema.EventCommandStart), s.Line(1))
			s.age(skew)
			s.start()
			s.sink.expect(t, 1)
			s.Write(t, 1, 1)
			s.age(skew)
			s.sink.expect(t, 1, 2)
		})
	}
}

func TestOnlyRegularFilesBeneathTheDirectoryAreRead(t *testing.T) {
	for _, stepwise := range []bool{false, true} {
		t.Run(fmt.Sprint("stepwise ", stepwise), func(t *testing.T) {
			s := newScene(t)
			site := s.Root
			s.Source = otlpsink.NewSource(filepath.Join(site, "alice"), "1", "w")
			s.Write(t, 1, 1)
			elsewhere := otlpsink.NewSource(t.TempDir(), "1", "w")
			elsewhere.Write(t, 1, 5)
			run, theirs := spool.RunDir(s.Root, s.Run), spool.RunDir(elsewhere.Root, elsewhere.Run)
			require.NoError(t, os.Mkdir(filepath.Join(site, "bob"), 0o700))
			for link, target := range map[string]string{
				run + "/link.logs.jsonl": elsewhere.Path(spool.Logs), run + "/../1": theirs,
				run + "/../../2": filepath.Dir(theirs), s.Root + "/runs/other": elsewhere.Root + "/runs/local",
				site + "/bob/runs": elsewhere.Root + "/runs", site + "/carol": elsewhere.Root,
			} {
				require.NoError(t, os.Symlink(target, link))
			}
			require.NoError(t, unix.Mkfifo(run+"/fifo.logs.jsonl", 0o600))
			require.NoError(t, os.Mkdir(run+"/dir.logs.jsonl", 0o700))
			s.cfg.Dirs, s.cfg.Globs = []string{site + "/*"}, true
			f := New(s.cfg)
			f.fs.stepwise.Store(stepwise)
			_, _ = f.Once(t.Context())
			s.sink.expect(t, 1)
		})
	}
}

func TestTheUserIsTheFilesOwner(t *testing.T) {
	s := newScene(t)
	claim := `{"key":"user.name","value":{"stringValue":"bob"}}`
	s.put(fmt.Appendf(nil, `{"resourceLogs":[{"resource":{"attributes":[%[1]s,%[1]s]},"scopeLogs":[{"logRecords":[{"attributes":[%[1]s]}]}]}]}`+"\n", claim))
	s.cfg.UserName = func(uid uint32) string { return fmt.Sprint("user", uid) }
	s.once()
	resource := s.sink.logs[0].ResourceLogs().At(0)
	assert.Equal(t, 1, resource.Resource().Attributes().Len())
	assert.Equal(t, fmt.Sprint("user", os.Getuid()), schema.User.Text(resource.Resource().Attributes()))
	assert.Zero(t, resource.ScopeLogs().At(0).LogRecords().At(0).Attributes().Len())
}

func TestAGlobFindsNewUsers(t *testing.T) {
	s := newScene(t)
	s.cfg.Dirs, s.cfg.Globs = []string{s.Root + "/*/.jgm"}, true
	f, _ := s.start()
	until(t, func() bool { return !f.Listed("").IsZero() })
	otlpsink.NewSource(s.Root+"/alice/.jgm", "1", "w").Write(t, 1, 1)
	s.sink.expect(t, 1)
}

func TestACursorMovesOnlyOnceTheSinkAccepts(t *testing.T) {
	s := newScene(t)
	s.Write(t, 3, 1)
	ctx, cancel := context.WithCancel(t.Context())
	down, tries := errors.New("down"), 0
	s.sink.judge = func([]int64) error {
		if tries++; tries == 3 {
			cancel()
		}
		return down
	}
	left, err := New(s.cfg).Once(ctx)
	assert.True(t, left)
	require.ErrorIs(t, err, down)

	s.sink.with(func() {
		s.sink.judge = func([]int64) error {
			s.sink.judge = nil
			return down
		}
	})
	s.once()
	s.sink.expect(t, 1, 2, 3)
}

func TestRefusals(t *testing.T) {
	refusals := 0
	for name, c := range map[string]struct {
		refuse func([]int64) bool
		want   []int64
	}{
		"of one line cost that line": {func(n []int64) bool { return slices.Contains(n, 3) }, []int64{1, 2, 4, 5}},
		"of a size cost nothing":     {func(n []int64) bool { return len(n) > 2 }, upTo(5)},
		"for a while cost nothing":   {func([]int64) bool { refusals++; return refusals < 28 }, upTo(5)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.Write(t, 5, 1)
			s.sink.judge = func(numbers []int64) error {
				if c.refuse(numbers) {
					return ErrRefused
				}
				return nil
			}
			assert.EqualValues(t, 5-len(c.want), s.once().RefusedLines)
			assert.ElementsMatch(t, c.want, s.sink.got())
		})
	}
}

func TestDamagedCursorsRepeatAndLoseNothing(t *testing.T) {
	s := newScene(t)
	s.Write(t, 1, 1)
	var warnings []error
	s.cfg.Warn = func(err error) { warnings = append(warnings, err) }
	damage := []string{"", "\x00\xff", `{"version":2}`, `{"version":1,"files":{"w.logs.jsonl":{"offset":-4}}}`, `{"version":1,"files":{"w.logs.jsonl":{"offset":9999}}}`}
	for _, value := range damage {
		require.NoError(t, s.cfg.Store.Put(t.Context(), map[Key][]byte{{Kind: KindCursors, Dir: s.Root, Run: s.Run}: []byte(value)}))
		s.once()
	}
	s.sink.expect(t, 1, 1, 1, 1, 1)
	assert.Len(t, warnings, len(damage))
}

func TestAnObserverSeesEverythingOnceAfterARestart(t *testing.T) {
	s := newScene(t)
	s.cfg.BatchBytes = 16 << 10
	s.Write(t, 200, 1)
	s.once()
	s.Write(t, 100, 1)
	observer := &tally{keep: true}
	s.cfg.Observe = func(Run) Observer { return observer }
	began := time.Now()
	s.start()
	until(t, func() (ok bool) { observer.with(func() { ok = observer.caughtUp.After(began) }); return ok })
	assert.Equal(t, upTo(300), observer.got())
	s.sink.expect(t, upTo(300)...)
}

func TestAClaimedRunIsLeftAloneAndItsCursorsAreLoadedAfresh(t *testing.T) {
	s := newScene(t)
	s.Write(t, 2, 1)
	other := s.cfg
	other.Sink = new(tally)
	var free atomic.Bool
	var asked, held atomic.Int64
	s.cfg.Claim = func(Run) (func(), bool) {
		if asked.Add(1); !free.Load() {
			return nil, false
		}
		held.Add(1)
		return func() { held.Add(-1) }, true
	}
	left, err := New(s.cfg).Once(t.Context())
	require.NoError(t, err)
	assert.True(t, left)

	s.start()
	until(t, func() bool { return asked.Load() > 1 })
	_, err = New(other).Once(t.Context())
	require.NoError(t, err)
	s.Write(t, 1, 1)
	free.Store(true)
	s.sink.expect(t, 3)
	until(t, func() bool { return held.Load() == 0 })
}

func TestOnlyOneRun(t *testing.T) {
	s := newScene(t)
	s.cfg.Only = &s.Run
	otlpsink.NewSource(s.Root, "2", "w").Write(t, 1, 5)
	s.Write(t, 1, 1)
	s.once()
	s.sink.expect(t, 1)
}

func TestLogsOnly(t *testing.T) {
	s := newScene(t)
	s.cfg.LogsOnly = true
	s.Write(t, 1, 2)
	s.WriteOthers(t)
	assert.EqualValues(t, 1, s.once().Lines)
	s.sink.expect(t, 1, 2)
}

func TestShardsSplitRunsEvenly(t *testing.T) {
	for _, count := range []int{2, 3, 8} {
		sizes := make([]int, count)
		for job := range 4000 {
			for index := range count {
				if (Shard{index, count}).Has(schema.RunID{Cluster: "c", Job: strconv.Itoa(1000 + 8*job)}) {
					sizes[index]++
				}
			}
		}
		total := 0
		for _, size := range sizes {
			total += size
			assert.InEpsilon(t, 4000/count, size, 0.15)
		}
		assert.Equal(t, 4000, total)
	}
}
