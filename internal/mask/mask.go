// Package mask keeps secrets out of telemetry: the values of secret variables
// and flags wherever they turn up, and whatever looks like a password in text.
package mask

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Mark stands where a secret was.
const Mark = "***"

// Masker masks text. It is safe for concurrent use, and the nil Masker knows
// no values but still masks what looks secret.
type Masker struct {
	names  Names
	values []string
}

// New returns a Masker that knows the secrets in an environment and a command
// line. JGM_ENV_SECRET in that environment names more secret variables.
func New(environ, args []string) *Masker {
	m := &Masker{}
	for _, entry := range environ {
		if list, ok := strings.CutPrefix(entry, "JGM_ENV_SECRET="); ok {
			m.names = ParseNames(list)
		}
	}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if m.SecretName(name) {
			m.learn(value)
		}
		if isHeaders(name) {
			for header := range strings.SplitSeq(value, ",") {
				_, text, _ := strings.Cut(header, "=")
				m.learn(text)
			}
		}
		if !strings.HasPrefix(value, "() {") { // an exported shell function is code
			m.learnFrom(value)
		}
	}
	for i, arg := range args {
		if _, value, ok := flagValue(args, i); ok {
			m.learn(value)
		}
		m.learnFrom(arg)
	}
	slices.Sort(m.values)
	m.values = slices.Compact(m.values)
	return m
}

func (m *Masker) learnFrom(text string) {
	for _, s := range lookSecret(text) {
		if value := text[s.from:s.to]; value[0] != '$' {
			m.learn(value)
			if decoded, err := url.PathUnescape(value); err == nil {
				m.learn(decoded)
			}
		}
	}
}

// learn takes a secret line by line, as that is how the console is masked.
// Masking "1" or "true" everywhere would ruin the output and hide nothing.
func (m *Masker) learn(secret string) {
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= 8 || len(line) >= 4 && !ordinary(line) {
			m.values = append(m.values, line)
		}
	}
}

// ordinary reports whether a value is a short number or a switch.
func ordinary(value string) bool {
	_, err := strconv.ParseFloat(value, 64)
	return err == nil && (len(value) < 6 || strings.Contains(value, ".")) ||
		slices.Contains([]string{"true", "false", "none", "null", "auto", "yes", "no", "on", "off"}, strings.ToLower(value))
}

// SecretName reports whether a variable or field of this name holds a secret.
func (m *Masker) SecretName(name string) bool {
	return judge(name) != plain || isHeaders(name) || m != nil && m.names.Match(name)
}

// isHeaders knows the variables in which OpenTelemetry takes a vendor's token.
func isHeaders(name string) bool {
	return strings.HasPrefix(name, "OTEL_") && strings.HasSuffix(name, "_HEADERS")
}

// Text masks the secrets in s.
func (m *Masker) Text(s string) string { return cover(s, m.find(s)) }

// Unfinished masks a text whose end is cut off or yet to come, so that the
// first half of a secret does not show either.
func (m *Masker) Unfinished(s string) string {
	found := m.find(s)
	if m != nil {
		for _, value := range m.values {
			for n := min(len(value), len(s)); n >= 3; n-- {
				if strings.HasSuffix(s, value[:n]) {
					found = append(found, stretch{len(s) - n, len(s)})
					break
				}
			}
		}
	}
	if i := strings.LastIndex(s, "://"); i >= 0 && !strings.ContainsAny(s[i+3:], "/@ ") {
		if colon := strings.IndexByte(s[i+3:], ':'); colon >= 0 {
			found = append(found, stretch{i + 3 + colon + 1, len(s)})
		}
	}
	return cover(s, found)
}

// Args masks a command line.
func (m *Masker) Args(args []string) []string {
	masked := make([]string, len(args))
	for i, arg := range args {
		if before, _, ok := flagValue(args, i); ok {
			masked[i] = before + Mark
		} else {
			masked[i] = m.Text(arg)
		}
	}
	return masked
}

// flagValue reports whether args[i] holds the value of a secret-looking flag,
// as in "--token=V" or in "V" after "--token", and splits it before the value.
func flagValue(args []string, i int) (before, value string, ok bool) {
	secretFlag := func(flag string) bool {
		return strings.HasPrefix(flag, "-") && !strings.ContainsAny(flag, "= ") && judge(flag) != plain
	}
	if flag, value, ok := strings.Cut(args[i], "="); ok && secretFlag(flag) {
		return flag + "=", value, value != ""
	}
	return "", args[i], i > 0 && secretFlag(args[i-1]) && !strings.HasPrefix(args[i], "--")
}

// stretch is a part of a text.
type stretch struct{ from, to int }

func (m *Masker) find(s string) []stretch {
	found := lookSecret(s)
	if m == nil {
		return found
	}
	for _, value := range m.values {
		for from := 0; ; {
			i := strings.Index(s[from:], value)
			if i < 0 {
				break
			}
			from += i + len(value)
			found = append(found, stretch{from - len(value), from})
		}
	}
	return found
}

// cover replaces the stretches, which may overlap, with Mark.
func cover(s string, found []stretch) string {
	if len(found) == 0 {
		return s
	}
	slices.SortFunc(found, func(a, b stretch) int { return a.from - b.from })
	var b strings.Builder
	done := 0
	for i, f := range found {
		if i == 0 || f.from > done {
			b.WriteString(s[done:f.from])
			b.WriteString(Mark)
		}
		done = max(done, f.to)
	}
	b.WriteString(s[done:])
	return b.String()
}
