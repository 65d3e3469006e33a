package report

import (
	"io"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/story"
)

func labels(a axis) (texts []string) {
	for _, tick := range a.ticks {
		texts = append(texts, tick.Label)
	}
	return texts
}

func TestAxesHaveRoundTicks(t *testing.T) {
	assert.Equal(t, []string{"0 B", "16 GiB", "32 GiB", "48 GiB", "64 GiB", "80 GiB"}, labels(valueAxis(unitBytes, 1, 80<<30)))
	assert.Equal(t, []string{"0.1", "0.2", "0.3", "0.4", "0.5"}, labels(valueAxis(unitNumber, 0.12, 0.47)))
	assert.Equal(t, []string{"0.001", "0.01", "0.1", "1", "10"}, labels(valueAxis(unitNumber, 0.002, 9)))
	assert.Equal(t, []string{"0m", "30m", "60m", "90m", "120m"}, labels(timeAxis(2*time.Hour)))
	assert.Equal(t, []string{"0d", "5d", "10d", "15d", "20d"}, labels(timeAxis(21*24*time.Hour)))
}

func TestLinesBreakWhereNothingWasMeasured(t *testing.T) {
	segments := func(c story.Timeline) int {
		var plot timeline
		plot.add("", ink, c, noon, mean)
		return len(plot.lines[0].segments)
	}
	steady := course(func(float64) float64 { return 1 })
	assert.Equal(t, 1, segments(steady))
	assert.Equal(t, 2, segments(story.Timeline{Points: slices.Concat(steady.Points[:30], steady.Points[60:])}))
	assert.Equal(t, 2, segments(course(func(m float64) float64 { return (m - 50) / (m - 50) })), "NaN at minute 50")

	slower := slices.Clone(steady.Points[:30])
	for i := 30; i < 120; i += 6 {
		slower = append(slower, steady.Points[i])
	}
	assert.Equal(t, 1, segments(story.Timeline{Points: slower}), "sampling slows down after the first hour")
}

func TestAnyValuesCanBeDrawn(t *testing.T) {
	value := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, 1, 1 + 1e-15, 5e-324, 1e300, math.NaN(), math.Inf(1)}))
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(value, 1, 4).Draw(t, "values")
		plot := timeline{unit: unit(rapid.IntRange(0, int(unitBytes)).Draw(t, "unit"))}
		plot.add("", ink, course(func(m float64) float64 { return values[int(m)%len(values)] }), noon, mean)
		if len(plot.lines) > 0 {
			a, _ := plot.axis()
			require.Less(t, a.low, a.high)
			require.LessOrEqual(t, len(a.ticks), 8)
			require.NoError(t, writeSVG(io.Discard, &plot))
		}
	})
}
