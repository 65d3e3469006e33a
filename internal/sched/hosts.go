package sched

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// MaxHosts is the most names that ExpandHosts returns.
const MaxHosts = 1 << 18

// ExpandHosts returns the names in a host list such as "n[01-04,9],r[1-2]c[1-2],m7".
func ExpandHosts(list string) ([]string, error) {
	var hosts []string
	for pattern := range SplitOutside(list, '[', ']') {
		names, err := expandPattern(strings.TrimSpace(pattern), MaxHosts-len(hosts))
		if err != nil {
			return nil, fmt.Errorf("cannot read the host list %.80q: %w", list, err)
		}
		hosts = append(hosts, names...)
	}
	return hosts, nil
}

// FirstHost returns the first name in a host list, or "".
func FirstHost(list string) string {
	for pattern := range SplitOutside(list, '[', ']') {
		var name strings.Builder
		for {
			text, rest, found := strings.Cut(pattern, "[")
			name.WriteString(text)
			if !found {
				return name.String()
			}
			var ranges string
			ranges, pattern, _ = strings.Cut(rest, "]")
			name.WriteString(ranges[:strings.IndexAny(ranges+",", ",-")])
		}
	}
	return ""
}

// SplitOutside yields the non-empty parts of s between the commas that lie
// outside the given brackets.
func SplitOutside(s string, opening, closing byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		depth, start := 0, 0
		for i := 0; i <= len(s); i++ {
			switch {
			case i == len(s) || s[i] == ',' && depth == 0:
				if i > start && !yield(s[start:i]) {
					return
				}
				start = i + 1
			case s[i] == opening:
				depth++
			case s[i] == closing && depth > 0:
				depth--
			}
		}
	}
}

// maxHostName is the longest name that DNS allows.
const maxHostName = 253

func expandPattern(pattern string, room int) ([]string, error) {
	if pattern == "" {
		return nil, nil
	}
	names := []string{""}
	for pattern != "" {
		text, rest, found := strings.Cut(pattern, "[")
		numbers := []string{""}
		pattern = ""
		if found {
			ranges, after, closed := strings.Cut(rest, "]")
			if !closed {
				return nil, fmt.Errorf("no ] after %.20q", rest)
			}
			var err error
			if numbers, err = expandRanges(ranges, room); err != nil {
				return nil, err
			}
			pattern = after
		}
		if len(names)*len(numbers) > room {
			return nil, errTooManyHosts()
		}
		if len(names[0])+len(text)+len(numbers[0]) > maxHostName {
			return nil, fmt.Errorf("a name is longer than %d bytes", maxHostName)
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+text+number)
			}
		}
		names = longer
	}
	return names, nil
}

func errTooManyHosts() error { return fmt.Errorf("it has more than %d names", MaxHosts) }

func expandRanges(ranges string, room int) ([]string, error) {
	var numbers []string
	for part := range strings.SplitSeq(ranges, ",") {
		from, to, ranged := strings.Cut(part, "-")
		if !ranged {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 62)
		last, errLast := strconv.ParseUint(to, 10, 62)
		if errFirst != nil || errLast != nil || last < first || len(from) > 20 {
			return nil, fmt.Errorf("%.20q is not a range", part)
		}
		if len(numbers)+int(last-first) >= room {
			return nil, errTooManyHosts()
		}
		for i := first; i <= last; i++ {
			numbers = append(numbers, padded(i, len(from)))
		}
	}
	return numbers, nil
}

func padded(n uint64, width int) string {
	s := strconv.FormatUint(n, 10)
	return strings.Repeat("0", max(width-len(s), 0)) + s
}

// FoldHosts is the inverse of ExpandHosts. It keeps the order of the names,
// and drops those that repeat.
func FoldHosts(hosts []string) string {
	var parts, ranges []string
	var prefix, first, last string
	endRange := func() {
		if first != last {
			first += "-" + last
		}
		ranges = append(ranges, first)
	}
	endPrefix := func() {
		if last == "" {
			return
		}
		endRange()
		list := strings.Join(ranges, ",")
		if !IsNumber(list) {
			list = "[" + list + "]"
		}
		parts, ranges, last = append(parts, prefix+list), nil, ""
	}
	seen := make(map[string]bool, len(hosts))
	for _, host := range hosts {
		if seen[host] || host == "" {
			continue
		}
		seen[host] = true
		stem := strings.TrimRight(host, "0123456789")
		number := host[len(stem):]
		previous, _ := strconv.ParseUint(last, 10, 62)
		switch {
		case number == "" || len(number) > 18:
			endPrefix()
			parts = append(parts, host)
		case last == "" || stem != prefix:
			endPrefix()
			prefix, first, last = stem, number, number
		case number == padded(previous+1, len(first)):
			last = number
		default:
			endRange()
			first, last = number, number
		}
	}
	endPrefix()
	return strings.Join(parts, ",")
}
