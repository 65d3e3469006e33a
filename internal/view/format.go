package view

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Absent stands for a figure that was not measured.
const Absent = "-"

// Or formats *v, or returns Absent for nil: Or(job.Memory, Bytes).
func Or[T any](v *T, format func(T) string) string {
	if v == nil {
		return Absent
	}
	return format(*v)
}

// Bytes formats a size, as in "512 MiB" or "1.5 GiB".
func Bytes[T ~int | ~int64 | ~uint64 | ~float64](n T) string {
	if !finite(float64(n)) || n < 0 {
		return Absent
	}
	return humanize.IBytes(uint64(n))
}

// Int formats a count in plain digits.
func Int[T ~int | ~int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// Percent formats a ratio, where 1 is "100%".
func Percent(ratio float64) string {
	if !finite(ratio) {
		return Absent
	}
	return strconv.FormatFloat(ratio*100, 'f', 0, 64) + "%"
}

// Number formats a user's value with four significant digits. Whole numbers
// below a billion stay whole, and NaN and infinities show as such.
func Number(v float64) string {
	if size := math.Abs(v); size >= 1000 && size < 1e9 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 4, 64)
}

// Duration formats a length of time in its two largest units, as in "0.4s",
// "42s", "5m03s", "2h05m" or "3d04h".
func Duration(d time.Duration) string {
	s := int64(d.Round(time.Second) / time.Second)
	switch {
	case d < 0:
		return "-" + Duration(d.Abs())
	case d >= 50*time.Millisecond && d < 950*time.Millisecond:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case s < 60:
		return Int(s) + "s"
	case s < 3600:
		return twoUnits(s/60, "m", s%60, "s")
	case s < 86400:
		return twoUnits(s/3600, "h", s/60%60, "m")
	}
	return twoUnits(s/86400, "d", s/3600%24, "h")
}

func twoUnits(large int64, largeUnit string, small int64, smallUnit string) string {
	return Int(large) + largeUnit + Int(small/10) + Int(small%10) + smallUnit
}

// Seconds is Duration for a number of seconds.
func Seconds(s float64) string {
	if !finite(s) || math.Abs(s) > math.MaxInt64/float64(time.Second) {
		return Absent
	}
	return Duration(time.Duration(s * float64(time.Second)))
}

// Time formats an instant in now's zone, as briefly as is clear: "14:05" today,
// "Dec 24 14:05" this year, else "2025-12-24 14:05". The zero time is Absent.
func Time(t, now time.Time) string {
	t = t.In(now.Location())
	switch {
	case t.IsZero():
		return Absent
	case t.Year() != now.Year():
		return t.Format("2006-01-02 15:04")
	case t.YearDay() != now.YearDay():
		return t.Format("Jan 02 15:04")
	}
	return t.Format("15:04")
}

// Bar draws a ratio as a bar of exactly width cells. NaN gives blanks, and any
// use at all shows.
func Bar(ratio float64, width int) string {
	if math.IsNaN(ratio) || width <= 0 {
		return spaces(width)
	}
	full := int(math.Round(min(max(ratio, 0), 1) * float64(width)))
	if full == 0 && ratio >= 0.005 {
		full = 1
	}
	return strings.Repeat("█", full) + strings.Repeat("░", width-full)
}

// Sparkline draws values between low and high in at most width cells, each the
// mean of its share of them. A cell with nothing but NaN is blank. When low and
// high are equal, the values' own range is taken.
func Sparkline(values []float64, low, high float64, width int) string {
	means := make([]float64, max(min(width, len(values)), 0))
	least, most := math.Inf(1), math.Inf(-1)
	for i := range means {
		sum, n := 0.0, 0.0
		for _, v := range values[i*len(values)/len(means) : (i+1)*len(values)/len(means)] {
			if finite(v) {
				sum, n = sum+v, n+1
			}
		}
		if means[i] = sum / n; finite(means[i]) {
			least, most = min(least, means[i]), max(most, means[i])
		}
	}
	if low == high {
		low, high = least, most
	}
	levels := []rune("▁▂▃▄▅▆▇█")
	line := make([]rune, len(means))
	for i, mean := range means {
		switch share := (mean - low) / (high - low); {
		case !finite(mean):
			line[i] = ' '
		case !finite(share):
			line[i] = levels[0]
		default:
			line[i] = levels[int(math.Round(min(max(share, 0), 1)*float64(len(levels)-1)))]
		}
	}
	return string(line)
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
