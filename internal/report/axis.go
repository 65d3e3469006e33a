package report

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-analyze/charts/chartdraw"

	"github.com/jobgpumonitor/jgm/internal/view"
)

// unit says how a plot's vertical axis is laid out.
type unit int

const (
	unitNumber unit = iota // any range; logarithmic when it spans many decades
	unitAmount             // from zero
	unitShare              // 0 to 100%
	unitBytes
)

// axis is a range that ends on round figures, with ticks at more of them.
type axis struct {
	low, high float64
	ticks     []chartdraw.Tick
	log       bool
}

// place returns where a value lies between low and high.
func (a axis) place(v float64) float64 {
	if a.log {
		return math.Log10(v)
	}
	return v
}

func valueAxis(u unit, low, high float64) axis {
	switch {
	case u == unitShare:
		return linearAxis(0, 1, 0.25, view.Percent)
	case u == unitBytes:
		step := math.Exp2(math.Ceil(math.Log2(max(high, 1<<20) / 5)))
		return linearAxis(0, max(high, step), step, func(v float64) string { return strings.Replace(view.Bytes(v), ".0 ", " ", 1) })
	case u == unitAmount:
		low, high = 0, max(high, 1)
	case low > 0 && high/low >= 1000:
		low, high = math.Log10(low), math.Log10(high)
		a := linearAxis(low, high, math.Ceil((high-low)/5), func(v float64) string { return tickLabel(math.Pow(10, v), 1) })
		a.log = true
		return a
	case high-low <= 1e-9*math.Abs(high)+1e-300:
		margin := math.Abs(high) / 10
		if margin < 1e-300 {
			margin = 1
		}
		low, high = low-margin, high+margin
	}
	step := roundStep((high - low) / 5)
	digits := 1 + int(math.Ceil(math.Log10(max(math.Abs(low), math.Abs(high))/step+1)))
	return linearAxis(low, high, step, func(v float64) string { return tickLabel(v, digits) })
}

func tickLabel(v float64, digits int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', digits, 64), 64)
	return strconv.FormatFloat(rounded, 'g', -1, 64)
}

// roundStep returns the least of 1, 2 or 5 times a power of ten that is at least step.
func roundStep(step float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(step)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= step {
			return factor * power
		}
	}
	return 10 * power
}

func linearAxis(low, high, step float64, label func(float64) string) axis {
	first, last := math.Floor(low/step), math.Ceil(high/step)
	a := axis{low: first * step, high: last * step}
	for i := range int(last-first) + 1 {
		v := (first + float64(i)) * step
		a.ticks = append(a.ticks, chartdraw.Tick{Value: v, Label: label(v)})
	}
	return a
}

// timeAxis runs from 0 to span, in seconds.
func timeAxis(span time.Duration) axis {
	const most = 7
	a := axis{high: max(span.Seconds(), 1)}
	size, name, step := 86400.0, "d", roundStep(a.high/86400/most)
search:
	for _, u := range []struct {
		seconds float64
		name    string
		steps   []float64
	}{
		{1, "s", []float64{1, 2, 5, 10, 15, 30}},
		{60, "m", []float64{1, 2, 5, 10, 15, 30}},
		{3600, "h", []float64{1, 2, 3, 6, 12}},
		{86400, "d", []float64{1}},
	} {
		for _, s := range u.steps {
			if a.high <= most*s*u.seconds {
				size, name, step = u.seconds, u.name, s
				break search
			}
		}
	}
	for n := 0.0; n*size <= a.high; n += step {
		a.ticks = append(a.ticks, chartdraw.Tick{Value: n * size, Label: view.Int(int64(n)) + name})
	}
	return a
}
