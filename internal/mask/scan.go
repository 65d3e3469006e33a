package mask

import "strings"

// Tokens of well-known services, which give themselves away by how they begin.
var tokenPrefixes = []string{"hf_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "sk-", "xoxb-", "xoxp-", "wandb_v1_", "eyJ"}

const minTokenLength = 30

// lookSecret finds what looks secret in a text: URL passwords, the values of
// secret-looking flags and assignments, and well-known tokens. It goes word by
// word, in one pass: every line of a job's output comes through here, and
// regular expressions cost several times as much.
func lookSecret(s string) (found []stretch) {
	for i := 0; i < len(s); {
		if !inWord(s[i]) {
			i++
			continue
		}
		start := i
		for i < len(s) && inWord(s[i]) {
			i++
		}
		if isToken(s[start:i]) {
			found = append(found, stretch{start, i})
		} else if f := secretAfter(s, s[start:i], i); f.to > f.from {
			found = append(found, f)
			i = f.to
		}
	}
	return found
}

func inWord(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '-' || c == '.'
}

func isToken(word string) bool {
	if len(word) < minTokenLength {
		return false
	}
	for _, prefix := range tokenPrefixes {
		// File and run names begin the same way, but have no long random part.
		if rest, ok := strings.CutPrefix(word, prefix); ok {
			for part := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '_' || r == '-' || r == '.' }) {
				if len(part) >= 20 {
					return true
				}
			}
		}
	}
	return false
}

// secretAfter returns the secret that the word ending at i introduces, if any.
func secretAfter(s, word string, i int) stretch {
	rest := s[i:]
	switch {
	case rest == "" || len(word) < 2 || len(word) > 64:
		return stretch{}
	case strings.HasPrefix(rest, "://"):
		return urlPassword(s, i+3)
	case rest[0] == ' ' && (word == "Bearer" || word == "bearer"):
		if v := valueAt(s, i+1); v.to-v.from >= 8 {
			return v
		}
		return stretch{}
	}
	flag := strings.HasPrefix(word, "--")
	// Between a name and its value: `=`, `: `, `": "`, ` = `; after a flag also
	// a space, or `', '` as in a Python list.
	between := rest[:len(rest)-len(strings.TrimLeft(rest, `"'`))]
	between = rest[:len(rest)-len(strings.TrimLeft(rest[len(between):], " =:,"))]
	assigns := strings.ContainsAny(between, "=:") && !strings.ContainsAny(between, ",") && !strings.Contains(between, "==")
	if !assigns && (!flag || !strings.Contains(between, " ")) {
		return stretch{}
	}
	switch judgeAgain(word) {
	case plain:
		return stretch{}
	case weak:
		// "key=loss" and "token: the" are everyday output; "?key=", "MY_KEY=",
		// "token=" and a quoted "token" are not.
		inQuery := i > len(word) && strings.IndexByte("?&", s[i-len(word)-1]) >= 0
		variable := between == "=" && word == strings.ToUpper(word)
		token := strings.EqualFold(word, "token") && between[0] != ':'
		if !flag && !inQuery && !variable && !token {
			return stretch{}
		}
	}
	v := valueAt(s, i+len(between))
	if value := s[v.from:v.to]; value == "Bearer" || value == "Basic" {
		return valueAt(s, min(v.to+1, len(s)))
	} else if strings.HasPrefix(value, "--") || !flag && ordinary(value) {
		return stretch{}
	}
	return v
}

// valueAt returns the quoted or bare value that begins at i.
func valueAt(s string, i int) stretch {
	ends := " \t\r\n\"'&,;)}"
	if i < len(s) && (s[i] == '"' || s[i] == '\'') {
		ends = s[i:i+1] + "\n"
		i++
	}
	if n := strings.IndexAny(s[i:], ends); n >= 0 {
		return stretch{i, i + n}
	}
	return stretch{i, len(s)}
}

// urlPassword returns the password of the URL whose authority begins at i.
func urlPassword(s string, i int) stretch {
	authority := s[i:]
	if n := strings.IndexAny(authority, "/ \t\r\n\"'"); n >= 0 {
		authority = authority[:n]
	}
	at := strings.LastIndexByte(authority, '@')
	if colon := strings.IndexByte(authority, ':'); colon >= 0 && colon < at {
		return stretch{i + colon + 1, i + at}
	}
	return stretch{}
}
