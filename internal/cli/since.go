package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// sinceFlag is a flag for a time in the past. It keeps the text, so that a
// view that refreshes keeps a window of the same length.
type sinceFlag string

func (s *sinceFlag) Type() string { return "TIME" }

func (s *sinceFlag) String() string { return string(*s) }

func (s *sinceFlag) Set(text string) error {
	_, err := parseSince(text, time.Now())
	*s = sinceFlag(text)
	return err
}

// at returns the time that the flag means now, or zero if it was not given.
func (s *sinceFlag) at(now time.Time) time.Time {
	since, _ := parseSince(string(*s), now)
	return since
}

var (
	dateLayouts = []string{"2006-1-2", "2006/1/2", "1/2/06", "1/2/2006", "1/2"}
	timeLayouts = []string{"15:04", "15:04:05", "15:04Z07:00", "15:04:05Z07:00", "15:04:05Z0700"}
)

// parseSince reads a length of time back from now, an ISO date, or one of
// Slurm's forms. Without a year or a day, it means the last such time.
func parseSince(text string, now time.Time) (time.Time, error) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	midnight := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	switch text {
	case "TODAY", "MIDNIGHT":
		return midnight, nil
	case "YESTERDAY":
		return midnight.AddDate(0, 0, -1), nil
	}
	if back, ok := parseAgo(text); ok {
		return now.Add(-back), nil
	}
	since, ok := parseDate(text, now)
	switch {
	case !ok:
		return time.Time{}, errors.New("want a time such as 45h, 3d, 2026-12-25, 2026-12-25T20:44 or 12/25/26-20:44 (month first)")
	case since.After(now):
		return time.Time{}, errors.New("that time is still to come")
	}
	return since, nil
}

func parseDate(text string, now time.Time) (time.Time, bool) {
	layouts := append([]string{}, dateLayouts...)
	for _, clock := range timeLayouts {
		for _, date := range dateLayouts {
			layouts = append(layouts, date+"T"+clock, date+" "+clock, date+"-"+clock)
		}
		if t, err := time.ParseInLocation(clock, text, now.Location()); err == nil {
			t = time.Date(now.Year(), now.Month(), now.Day(), t.Hour(), t.Minute(), t.Second(), 0, t.Location())
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
			return t, true
		}
	}
	for _, layout := range layouts {
		t, err := time.ParseInLocation(layout, text, now.Location())
		if err != nil {
			continue
		}
		if t.Year() == 0 {
			if t = t.AddDate(now.Year(), 0, 0); t.After(now) {
				t = t.AddDate(-1, 0, 0)
			}
		}
		return t, true
	}
	return time.Time{}, false
}

var agoUnits = []struct {
	name   string
	length time.Duration
}{
	{"SECONDS", time.Second}, {"SECS", time.Second}, {"MINUTES", time.Minute}, {"MINS", time.Minute},
	{"HOURS", time.Hour}, {"HRS", time.Hour}, {"DAYS", 24 * time.Hour}, {"WEEKS", 7 * 24 * time.Hour},
}

// parseAgo reads 45h, 1d12h, "3 days ago" or Slurm's now-2weeks.
func parseAgo(text string) (time.Duration, bool) {
	text = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(strings.ReplaceAll(text, " ", ""), "NOW"), "-"), "AGO")
	var seconds float64
	for rest := text; rest != ""; {
		afterNumber := strings.TrimLeft(rest, "0123456789.")
		n, err := strconv.ParseFloat(rest[:len(rest)-len(afterNumber)], 64)
		rest = strings.TrimLeft(afterNumber, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
		unit, length := afterNumber[:len(afterNumber)-len(rest)], time.Duration(0)
		for _, u := range agoUnits {
			if unit != "" && strings.HasPrefix(u.name, unit) {
				length = u.length
			}
		}
		if err != nil || length == 0 {
			return 0, false
		}
		seconds += n * length.Seconds()
	}
	const century = 100 * 365 * 86400
	return time.Duration(min(seconds, century) * float64(time.Second)), text != ""
}
