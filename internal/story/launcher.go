package story

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// obituary is a launcher's or a shell's word on how one of its processes ended.
type obituary struct {
	rank *int64
	host string
	exit status
}

// obituaryAfter returns a launcher's word on the first rank to fail in the wake of a clue, or nil.
func (o *output) obituaryAfter(sign *clue) *clue {
	for _, c := range o.clues {
		if c.kind == clueObituary && c.rank != nil && c.exit.signal != "SIGTERM" && c.at.since(sign.at).Abs() < wake {
			return c
		}
	}
	return nil
}

// hostOf returns where a rank ran: by its launcher's word, else where the wrapper did.
func (w *writer) hostOf(rank *int64) string {
	for _, c := range w.output.clues {
		if sameRank(c.rank, rank) && c.host != "" && c.host != "localhost" {
			if strings.HasPrefix(c.host, w.host+".") {
				break
			}
			return c.host
		}
	}
	return w.host
}

// obituaries have the named groups rank, host and one of code (negative for a
// signal), signal (a number or a name) and words (strsignal's).
var obituaries = sync.OnceValue(func() []*regexp.Regexp {
	const words = `(?P<words>Segmentation fault|Aborted|Bus error|Illegal instruction|Floating point exception|Killed|Terminated|Out Of Memory)`
	var all []*regexp.Regexp
	for _, pattern := range []string{
		`^srun: error: (?P<host>\S+): tasks? (?P<rank>\d+)[-,\d]*: (?:Exited with exit code (?P<code>\d+)|` + words + `)`,
		// Open MPI, MPICH and Intel MPI.
		`process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+) exited on signal (?P<signal>\d+)`,
		`YOUR APPLICATION TERMINATED WITH THE EXIT STRING: .*\(signal (?P<signal>\d+)\)`,
		// torch.multiprocessing.spawn.
		`[Pp]rocess (?P<rank>\d+) terminated with (?:signal (?P<signal>SIG\w+)|exit code (?P<code>\d+))`,
		`DataLoader worker \(pid \d+\) is killed by signal: ` + words,
		// subprocess.CalledProcessError.
		`died with <Signals\.(?P<signal>SIG\w+)`,
		// bash, then dash.
		`^\S*: line \d+: +\d+ ` + words,
		`^` + words + `(?: \(core dumped\))?$`,
	} {
		all = append(all, regexp.MustCompile(pattern))
	}
	return all
})

var signalWords = map[string]int64{
	"Segmentation fault": 11, "Aborted": 6, "Bus error": 7, "Illegal instruction": 4, "Floating point exception": 8,
	"Killed": 9, "Out Of Memory": 9, "Terminated": 15,
}

// obituaryWords spare most lines the patterns.
var obituaryWords = []string{"srun: ", "signal", "terminated", "fault", "aborted", "bus error", "illegal", "floating point", "killed"}

func parseObituary(line string) (obituary, bool) {
	for _, pattern := range obituaries() {
		groups := pattern.FindStringSubmatch(line)
		if groups == nil {
			continue
		}
		var o obituary
		for i, name := range pattern.SubexpNames() {
			text := groups[i]
			n, err := strconv.ParseInt(text, 10, 64)
			switch {
			case text == "":
			case name == "host":
				o.host = clip(text, maxName)
			case name == "words":
				o.exit = killedBy(signalWords[text])
			case name == "signal" && err != nil:
				o.exit = status{signal: clip(text, maxName)}
			case err != nil:
			case name == "signal":
				o.exit = killedBy(n)
			case name == "rank":
				o.rank = &n
			case name == "code":
				o.exit = status{code: &n}
			}
		}
		return o, o.exit.failed()
	}
	return obituary{}, false
}

// torchrunReport reads the closing report of torchrun, which has these lines
// for each failed rank:
//
//	host      : n1
//	rank      : 1 (local_rank: 1)
//	exitcode  : -9 (pid: 4242)
type torchrunReport struct{ entry obituary }

func (t *torchrunReport) read(line string) (obituary, bool) {
	if !strings.HasPrefix(line, "  ") {
		return obituary{}, false
	}
	field, rest, found := strings.Cut(line, " : ")
	if !found {
		return obituary{}, false
	}
	word, _, _ := strings.Cut(rest, " ")
	n, err := strconv.ParseInt(word, 10, 64)
	switch field = strings.TrimSpace(field); {
	case field == "host":
		t.entry = obituary{host: clip(word, maxName)}
	case field == "rank" && err == nil:
		t.entry.rank = &n
	case field == "exitcode" && err == nil && t.entry.rank != nil:
		o := t.entry
		if o.exit = (status{code: &n}); n < 0 {
			o.exit = killedBy(-n)
		}
		t.entry = obituary{}
		return o, o.exit.failed()
	}
	return obituary{}, false
}
