package sched

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestParseClock(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"06:57.815": 417815 * time.Millisecond, "4-23:56:21": 119*time.Hour + 56*time.Minute + 21*time.Second,
		"144:00:00": 144 * time.Hour, "0:1:0": time.Minute,
	} {
		got, ok := ParseClock(text)
		assert.True(t, ok, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "UNLIMITED", "Partition_Limit", "INVALID", "12", "-1:00", "1:2:3:4", "99999999-00:00:00"} {
		_, ok := ParseClock(text)
		assert.False(t, ok, text)
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"1280.50G": 1280<<30 + 1<<29, "16gb": 16 << 30, "64Gn": 64 << 30, "12 Mbytes": 12 << 20, "0b": 0, "500": 500 << 20, "60T": 60 << 40,
	} {
		got, ok := ParseSize(text, 1<<20)
		assert.True(t, ok, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "N/A", "-1", "1.2.3", "4x", "99999999999P"} {
		_, ok := ParseSize(text, 1)
		assert.False(t, ok, text)
	}
}

func TestCheckWord(t *testing.T) {
	for _, word := range []string{"alice", "a.b-c@site", `CORP\alice`, "12[3].server"} {
		assert.NoError(t, CheckWord("name", word))
	}
	for _, word := range []string{"", "--all", "a,b", "o'brien", "a b", "a\nb", strings.Repeat("a", 300)} {
		assert.Error(t, CheckWord("name", word), word)
	}
}

func TestExpandHosts(t *testing.T) {
	for list, want := range map[string]string{
		"": "", "n[08-10,3],m7": "n08 n09 n10 n3 m7", "r[1-2]c[1-2]-ib": "r1c1-ib r1c2-ib r2c1-ib r2c2-ib", "c1-[9-10]": "c1-9 c1-10",
	} {
		hosts, err := ExpandHosts(list)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join(hosts, " "))
	}
	for list, want := range map[string]string{
		"n[1-2": "no ]", "n[3-1]": "not a range", "n[a]": "not a range", "n[1-99999999999]": "more than 262144 names",
		"a[1-999]b[1-999]": "more than 262144 names", strings.Repeat("n", 300): "longer than 253",
	} {
		_, err := ExpandHosts(list)
		assert.ErrorContains(t, err, want)
	}
}

func TestFoldHostsIsUndoneByExpandHosts(t *testing.T) {
	assert.Equal(t, "n[01-03,7],login,gpu5", FoldHosts(strings.Fields("n01 n02 n02 n03 n7 login gpu5")))
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOfNDistinct(rapid.StringMatching(`(n|r1c)(0?[089]|1[01]|99|100)?`), 1, 12, rapid.ID).Draw(t, "hosts")
		if rapid.Bool().Draw(t, "sorted") {
			slices.SortFunc(hosts, CompareNames)
		}
		back, err := ExpandHosts(FoldHosts(hosts))
		require.NoError(t, err)
		require.Equal(t, hosts, back)
		require.Equal(t, hosts[0], FirstHost(FoldHosts(hosts)))
	})
}

func FuzzHosts(f *testing.F) {
	f.Add("n[01-04,9],r[1-2]c[1-2],m7")
	f.Fuzz(func(t *testing.T, list string) {
		FirstHost(list)
		hosts, _ := ExpandHosts(list)
		require.LessOrEqual(t, len(hosts), MaxHosts)
		require.LessOrEqual(t, strings.Count(FoldHosts(hosts), "["), len(hosts))
	})
}

func TestFoldedTasksAreCountedAndUnfoldedAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var j Job
		j.SetTask("7", rapid.StringMatching(`\[[0-9],1[0-9]-2[0-9](:[1-4])?(,30)?(%2)?\]`).Draw(t, "tasks"))
		n := 0
		for task := range j.Unfold() {
			n++
			found, err := Found(task.ID, []Job{j})
			require.NoError(t, err)
			require.Equal(t, []Job{task}, found)
		}
		require.Equal(t, n, j.Count())
		_, err := Found("7_31", []Job{j})
		require.ErrorIs(t, err, ErrNoSuchJob)
	})
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"4-23:56:21.5", "1280.50G", "1,4-20:2%3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		length, _ := ParseClock(text)
		size, _ := ParseSize(text, 1<<20)
		var j Job
		j.SetTask("1", text)
		require.True(t, length >= 0 && size >= 0 && j.Count() > 0)
	})
}

func document(value string) string {
	return fmt.Sprintf("Welcome!\n{\n \"before\":1,\n \"value\":%s,\n \"after\":{\n  \"list\":[1,\"b\"]\n }\n}\n", value)
}

func TestRepairJSON(t *testing.T) {
	for value, want := range map[string]string{
		`"fine"`: "fine", "005": "005", "1e": "1e", `"say "hi" now"`: `say "hi" now`, `"it\'s"`: `it\'s`,
		"\"two\nlines\"": "two\nlines", "\"\nfirst\"": "\nfirst", "\"a\tb\"": "a\tb",
	} {
		var f Fields
		require.NoError(t, json.Unmarshal(RepairJSON(document(value)), &f), value)
		assert.Equal(t, Fields{"before": "1", "value": want, "after.list": "1,b"}, f)
	}
}

func FuzzRepairJSON(f *testing.F) {
	f.Add(document(`"say "hi"`))
	f.Add(`{"a":"b"}`)
	f.Fuzz(func(t *testing.T, out string) {
		repaired := RepairJSON(out)
		if strings.HasPrefix(out, "{") && json.Valid([]byte(out)) {
			require.Equal(t, out, string(repaired))
		}
		_ = json.Unmarshal(repaired, new(Fields))
	})
}
