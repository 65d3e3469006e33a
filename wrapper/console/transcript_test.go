package console

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/record"
)

type taken struct {
	*transcript
	lock   sync.Mutex
	bodies []string
}

func take() *taken {
	k := &taken{}
	k.transcript = newTranscript("stdout", func(e record.Event) {
		k.lock.Lock()
		defer k.lock.Unlock()
		k.bodies = append(k.bodies, e.Body)
	}, mask.New([]string{"HF_TOKEN=correct-horse"}, nil), &Totals{})
	return k
}

func (k *taken) lines() []string {
	k.lock.Lock()
	defer k.lock.Unlock()
	return k.bodies
}

func whole(output string, chunk int) []string {
	k := take()
	for b := []byte(output); len(b) > 0; b = b[min(chunk, len(b)):] {
		k.write(b[:min(chunk, len(b))])
	}
	k.close()
	return k.lines()
}

func TestLines(t *testing.T) {
	pad := strings.Repeat("x", MaxLineBytes-7)
	for output, want := range map[string][]string{
		"a\n\nb":                               {"a", "", "b"},
		"a\r\nb\r\r\n":                         {"a", "b"},
		"\r 10%\r 50%\r100%\ndone\n":           {"100%", "done"},
		"\router\n\r1\x1b[A\n\r2\x1b[A\n\r3\n": {"outer", "3"},
		"1\r2\r":                               {"2"},
		"\x1b[1;31mred\x1b[0m\x1b[A\n":         {"red"},
		pad + "correct-horse\nnext\n":          {pad + "*** [jgm: 6 more bytes]", "next"},
	} {
		for _, chunk := range []int{1, 3, 1 << 20} {
			require.Equal(t, want, whole(output, chunk))
		}
	}
}

func TestLinesDoNotDependOnHowTheyAreRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		output := rapid.StringOf(rapid.SampledFrom([]rune("ab \r\n\x1b[m"))).Draw(t, "output")
		require.Equal(t, whole(output, 1<<20), whole(output, rapid.IntRange(1, 9).Draw(t, "chunk")))
	})
}

func FuzzLines(f *testing.F) {
	f.Add("a\r\nb\rc\x1b[0m", uint8(2))
	f.Fuzz(func(t *testing.T, output string, chunk uint8) {
		require.Equal(t, whole(output, 1<<30), whole(output, int(chunk)+1))
	})
}

func TestAnUnfinishedLineShowsSoonAndABarSeldom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := take()
		defer k.close()
		k.write([]byte("token is correct-ho"))
		time.Sleep(1300 * time.Millisecond)
		require.Equal(t, []string{"token is ***"}, k.lines())

		for i := range 6000 {
			k.write(fmt.Appendf(nil, "\r%d", i))
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(1300 * time.Millisecond)
		require.Equal(t, "5999", k.lines()[len(k.lines())-1])
		require.Less(t, len(k.lines()), 50)
		require.Zero(t, k.totals.LastLine.Load(), "a redraw is no progress")
	})
}

func TestAFloodIsThinnedAndAccountedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, written := take(), 0
		flood := func(lines int) {
			var b []byte
			for range lines {
				b = fmt.Appendf(b, "line %d\n", written)
				written++
			}
			k.write(b)
		}
		for range 5 {
			flood(100_000)
			flood(7)
			time.Sleep(1300 * time.Millisecond)
			require.Equal(t, fmt.Sprint("line ", written-1), k.lines()[len(k.lines())-1], "the live tail goes on")
		}
		flood(50_000)
		k.close()

		next, gaps := 0, 0
		for _, line := range k.lines() {
			var skipped, size int
			if _, err := fmt.Sscanf(line, "[jgm: %d lines (%d bytes)", &skipped, &size); err == nil {
				next, gaps = next+skipped, gaps+1
				continue
			}
			require.Equal(t, fmt.Sprint("line ", next), line)
			next++
		}
		require.Equal(t, written, next)
		require.Equal(t, 6, gaps)
		require.Less(t, len(k.lines()), 30_000)
		require.EqualValues(t, written-(len(k.lines())-gaps), k.totals.SkippedLines.Load())
		require.Equal(t, fmt.Sprint("line ", written-finalTail), k.lines()[len(k.lines())-finalTail])
	})
}
