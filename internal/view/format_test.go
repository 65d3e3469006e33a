package view

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestFigures(t *testing.T) {
	now := time.Date(2026, 12, 25, 20, 0, 0, 0, time.FixedZone("CET", 3600))
	nan := math.NaN()
	for _, c := range [][2]string{
		{Bytes(1536 << 20), "1.5 GiB"},
		{Bytes(nan), Absent},
		{Or(nil, Percent), Absent},
		{Or(new(0.0), Percent), "0%"},
		{Percent(0.987), "99%"},
		{Number(0.000123456), "0.0001235"},
		{Number(123456), "123456"},
		{Number(nan), "NaN"},
		{Duration(0), "0s"},
		{Duration(400 * time.Millisecond), "0.4s"},
		{Duration(59600 * time.Millisecond), "1m00s"},
		{Duration(125 * time.Minute), "2h05m"},
		{Duration(-76 * time.Hour), "-3d04h"},
		{Duration(math.MinInt64), "-106751d23h"},
		{Seconds(1e300), Absent},
		{Time(time.Time{}, now), Absent},
		{Time(now.UTC(), now), "20:00"},
		{Time(now.AddDate(0, 0, -1), now), "Dec 24 20:00"},
		{Time(now.AddDate(-1, 0, 0), now), "2025-12-25 20:00"},
		{Bar(0, 4), "░░░░"},
		{Bar(0.01, 4), "█░░░"},
		{Bar(7, 4), "████"},
		{Bar(nan, 2), "  "},
		{Sparkline([]float64{0, nan, 1}, 0, 1, 10), "▁ █"},
		{Sparkline([]float64{0, 0, 1, nan}, 0, 1, 2), "▁█"},
		{Sparkline([]float64{5, 12}, 0, 0, 2), "▁█"},
		{Sparkline([]float64{5, 5}, 0, 0, 2), "▁▁"},
		{Sparkline(nil, 0, 1, 5), ""},
	} {
		assert.Equal(t, c[1], c[0])
	}
}
