package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var boxingDay = time.Date(2026, 12, 26, 9, 0, 0, 0, time.FixedZone("", 3600))

func TestParseSince(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2026-12-24 12:00": {"45h", "45H", " 45 hours ago", "1d21h", "now-45hours", "2700m", "1.875d"},
		"2026-12-25 20:44": {"12/25/26-20:44", "12/25/2026 20:44:00", "12/25-20:44", "2026-12-25T20:44", "2026-12-25t19:44:00z", "2026-12-25 20:44", "20:44"},
		"2026-12-25 00:00": {"2026-12-25", "2026/12/25", "12/25/26", "12/25", "Yesterday"},
		"2025-12-31 00:00": {"12/31"},
	} {
		for _, text := range spellings {
			got, err := parseSince(text, boxingDay)
			require.NoError(t, err, text)
			assert.Equal(t, want, got.In(boxingDay.Location()).Format("2006-01-02 15:04"), text)
		}
	}
	for text, want := range map[string]string{
		"": "want a time", "45": "want a time", "25/12/26": "month first", "3 months": "want a time", "2027-01-01": "still to come",
	} {
		_, err := parseSince(text, boxingDay)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestParseSinceReadsEveryLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		then := boxingDay.Add(-time.Duration(rapid.IntRange(0, 1e8).Draw(t, "seconds")) * time.Second)
		layout := rapid.SampledFrom([]string{time.RFC3339, time.DateTime, "01/02/06-15:04:05"}).Draw(t, "layout")
		got, err := parseSince(then.Format(layout), boxingDay)
		require.NoError(t, err)
		require.WithinDuration(t, then, got, 0)
	})
}

func FuzzParseSince(f *testing.F) {
	f.Add("1d12h")
	f.Add("12/25/26-20:44")
	f.Fuzz(func(t *testing.T, text string) {
		since, _ := parseSince(text, boxingDay)
		require.False(t, since.After(boxingDay))
	})
}
