package story

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// The longest texts that a fold keeps, in bytes.
const (
	maxName  = 256
	maxLine  = 512
	maxTrace = 6 << 10
)

// clip cuts text to about that many bytes, and lets go of the rest.
func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// clipHead keeps the last lines of a text, where a traceback has its point.
func clipHead(text string, most int) string {
	if len(text) <= most {
		return text
	}
	text = text[len(text)-most:]
	if _, rest, ok := strings.Cut(text, "\n"); ok {
		text = rest
	}
	return "…\n" + strings.ToValidUTF8(text, "")
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}

// sentence gives text a capital and a full stop.
func sentence(text string) string {
	if text == "" {
		return ""
	}
	if c := text[0]; 'a' <= c && c <= 'z' {
		text = string(c-'a'+'A') + text[1:]
	}
	if !strings.HasSuffix(text, "…") && !strings.ContainsAny(text[len(text)-1:], ".!?") {
		text += "."
	}
	return text
}

func count(n int64, noun string) string {
	if n != 1 {
		if strings.HasSuffix(noun, "s") {
			noun += "e"
		}
		noun += "s"
	}
	return strconv.FormatInt(n, 10) + " " + noun
}

// lasting writes a duration for a sentence, as in "40 s", "15 min" or "2 h 5 min".
func lasting(d time.Duration) string {
	s := int64(math.Round(max(d, 0).Seconds()))
	pair := func(big int64, bigUnit string, small int64, smallUnit string) string {
		if small == 0 {
			return fmt.Sprintf("%d %s", big, bigUnit)
		}
		return fmt.Sprintf("%d %s %d %s", big, bigUnit, small, smallUnit)
	}
	switch minutes := (s + 30) / 60; {
	case s == 0:
		return "under a second"
	case s < 120 && s != 60:
		return fmt.Sprintf("%d s", s)
	case minutes < 60:
		return fmt.Sprintf("%d min", minutes)
	case minutes < 48*60:
		return pair(minutes/60, "h", minutes%60, "min")
	default:
		hours := (minutes + 30) / 60
		return pair(hours/24, "days", hours%24, "h")
	}
}

const (
	mib = 1 << 20
	gib = 1 << 30
)

// amount writes a size for a sentence, in the units that memory is asked for in.
func amount(bytes float64) string {
	if bytes < 1000*mib {
		return fmt.Sprintf("%.0f MiB", bytes/mib)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", bytes/gib), ".0") + " GiB"
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// listing joins the first few names, as in "0, 2 and 5 more".
func listing(names []string) string {
	const most = 6
	switch n := len(names); {
	case n <= 1:
		return strings.Join(names, "")
	case n > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), n-most+1)
	default:
		return strings.Join(names[:n-1], ", ") + " and " + names[n-1]
	}
}

func onHost(host string) string {
	if host == "" {
		return ""
	}
	return " on " + host
}

// commandLine writes arguments as one would type them.
func commandLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if arg == "" || strings.ContainsAny(arg, " \t\n'\"\\$`!*?[]{}()<>|&;#~") {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words[i] = arg
	}
	return strings.Join(words, " ")
}

// quoted names a command in a sentence.
func quoted(args []string) string {
	return "`" + clip(strings.Join(strings.Fields(commandLine(args)), " "), 80) + "`"
}

var schedulerNames = map[string]string{"slurm": "Slurm", "oar": "OAR", "pbs": "PBS", "lsf": "LSF"}
