package sched

import (
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"
	"time"
)

// ParseClock reads a length of time in the form [days-][hours:]minutes:seconds[.fraction].
func ParseClock(s string) (time.Duration, bool) {
	seconds, ok := ParseClockSeconds(s)
	if !ok || seconds > 100*365*86400 {
		return 0, false
	}
	return time.Duration(math.Round(seconds*1000)) * time.Millisecond, true
}

// ParseClockSeconds is ParseClock for CPU time, of which a large job uses more
// than a time.Duration holds.
func ParseClockSeconds(s string) (float64, bool) {
	days, clock, found := strings.Cut(s, "-")
	if !found {
		days, clock = "0", s
	}
	clock, fraction, _ := strings.Cut(clock, ".")
	if colons := strings.Count(clock, ":"); colons < 1 || colons > 2 || !IsNumber(days) {
		return 0, false
	}
	var seconds float64
	for part := range strings.SplitSeq(clock, ":") {
		if !IsNumber(part) {
			return 0, false
		}
		seconds = seconds*60 + float64(Count(part))
	}
	if IsNumber(fraction) {
		seconds += float64(Count(fraction)) / math.Pow10(len(fraction))
	}
	return seconds + float64(Count(days))*86400, true
}

// ParseSize reads a size such as 1280.50G, 16gb or "12 Mbytes". Schedulers
// all mean powers of 1024. A bare number counts in the given unit.
func ParseSize(s string, unit int64) (int64, bool) {
	end := 0
	for end < len(s) && (s[end] == '.' || '0' <= s[end] && s[end] <= '9') {
		end++
	}
	if end == 0 {
		return 0, false
	}
	n, err := strconv.ParseFloat(s[:end], 64)
	if suffix := strings.TrimSpace(s[end:]); suffix != "" {
		power := strings.IndexByte("bkmgtp", suffix[0]|0x20)
		if power < 0 {
			return 0, false
		}
		unit = 1 << (10 * power)
	}
	if n *= float64(unit); err != nil || n > 1<<56 {
		return 0, false
	}
	return int64(n), true
}

// ExitOfWait decodes a status from wait(2).
func ExitOfWait(status int) Exit {
	if signal := status & 0x7f; signal != 0 {
		return ExitOfSignal(signal)
	}
	return Exit{Code: new(status >> 8 & 0xff)}
}

// ExitOfSignal is a death by that signal. Schedulers also keep codes of their
// own in the signal's place, which say nothing of the process.
func ExitOfSignal(signal int) Exit {
	if signal < 1 || signal > 64 {
		return Exit{}
	}
	return Exit{Signal: signal}
}

// OK reports whether the process exited with code 0.
func (e Exit) OK() bool { return e.Code != nil && *e.Code == 0 }

// InDir makes the path of a job's file absolute. Without a directory a
// relative path is not known.
func InDir(dir, file string) string {
	switch {
	case file == "" || path.IsAbs(file):
		return file
	case path.IsAbs(dir):
		return path.Join(dir, file)
	}
	return ""
}

// CheckWord refuses a job id or user name that a scheduler's command could take
// for an option or a list.
func CheckWord(what, word string) error {
	odd := func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`,'";|&<>*`+"`", r) }
	if word == "" || len(word) > 256 || word[0] == '-' || strings.ContainsFunc(word, odd) {
		return fmt.Errorf("%.80q is not a %s", word, what)
	}
	return nil
}

// Check refuses a filter that is not fit for a command line.
func (f Filter) Check() error {
	if f.User == "" {
		return nil
	}
	return CheckWord("user name", f.User)
}

// Rubbish returns the error for a command's output that holds nothing readable.
func Rubbish(command, output string) error {
	return fmt.Errorf("cannot read what %s printed: %.100q", command, strings.TrimSpace(output))
}

// ParseLoad reads a load average, or returns nil.
func ParseLoad(s string) *float64 {
	if load, err := strconv.ParseFloat(s, 64); err == nil && load >= 0 && load < 1e9 {
		return &load
	}
	return nil
}
