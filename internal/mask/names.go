package mask

import (
	"hash/maphash"
	"path"
	"slices"
	"strings"
	"sync/atomic"
)

// A name is judged by its words, so that TOKENIZERS_PARALLELISM, --max-tokens
// and --pad-token stay readable.
var (
	// A word that ends in one of these names a secret, as in PGPASSWORD.
	secretEndings = []string{"password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "secretkey", "jwt", "credential", "credentials", "authorization"}
	// These name a secret in a variable or a flag, but are common in output.
	weakWords = []string{"key", "pass", "pwd", "auth", "cookie", "dsn", "webhook", "pat"}
	// Before "key", these make it a secret anywhere.
	keyKinds = []string{"api", "access", "secret", "private", "license", "encryption", "signing", "master", "wandb", "auth"}
	// Before "token", "key" or "pass", these make it a word of machine learning.
	plainKinds = []string{"eos", "bos", "pad", "unk", "sep", "cls", "mask", "stop", "start", "end", "next", "first", "per", "max", "min", "num", "special", "sort", "text", "label", "input", "output", "metric", "forward", "backward", "public"}
	// A name that ends in one of these says where a secret is, or something about it.
	aboutWords = []string{"file", "path", "dir", "sock", "type", "name", "len", "length", "count", "size", "ids", "index", "budget", "limit", "dropout", "enabled", "method", "helper"}
)

type strength int

const (
	plain  strength = iota
	weak            // a secret as a variable or a flag
	strong          // a secret in any text
)

func judge(name string) strength {
	if name == "PWD" || name == "JGM_ENV_SECRET" {
		return plain
	}
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '_' || r == '-' || r == '.' })
	if len(words) == 0 || words[0] == "no" || words[0] == "use" || slices.Contains(aboutWords, words[len(words)-1]) {
		return plain
	}
	verdict := plain
	for i, word := range words {
		var before string
		if i > 0 {
			before = words[i-1]
		}
		switch {
		case slices.Contains(plainKinds, before) && (word == "token" || word == "key" || word == "pass"):
		case word == "token" && len(words) == 1:
			verdict = weak
		case word == "key" && slices.Contains(keyKinds, before),
			slices.ContainsFunc(secretEndings, func(end string) bool { return strings.HasSuffix(word, end) }):
			return strong
		case slices.Contains(weakWords, word):
			verdict = weak
		}
	}
	return verdict
}

type judgement struct {
	name     string
	strength strength
}

var (
	judged     [256]atomic.Pointer[judgement]
	judgedSeed = maphash.MakeSeed()
)

// judgeAgain is judge for output, where the same few names come on every line.
func judgeAgain(name string) strength {
	slot := &judged[maphash.String(judgedSeed, name)%uint64(len(judged))]
	j := slot.Load()
	if j == nil || j.name != name {
		j = &judgement{strings.Clone(name), judge(name)}
		slot.Store(j)
	}
	return j.strength
}

// Names is a list of variable names as a user gives it: separated by commas or
// spaces, in any letter case, with * for any text.
type Names []string

// ParseNames reads such a list.
func ParseNames(list string) Names {
	return strings.FieldsFunc(strings.ToUpper(list), func(r rune) bool { return r == ',' || r == ' ' || r == '|' })
}

// Match reports whether the list holds the name. An entry that ends in an
// underscore is a prefix.
func (n Names) Match(name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc(n, func(pattern string) bool {
		ok, _ := path.Match(pattern, name)
		return ok || strings.HasSuffix(pattern, "_") && strings.HasPrefix(name, pattern)
	})
}
