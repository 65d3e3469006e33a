package story

import (
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/jobgpumonitor/jgm/schema"
)

// gracePeriod is longer than schedulers wait between asking a job to end and killing it.
const gracePeriod = 10 * time.Minute

// status is how a process ended: by a signal, with a code, or unknown.
type status struct {
	code   *int64
	signal string
}

// signals are Linux's, by number, with what each means for a job.
var signals = map[int64]struct {
	name, meaning string
	crash         bool
}{
	1:  {name: "SIGHUP", meaning: "its terminal closed"},
	2:  {name: "SIGINT", meaning: "an interrupt, as from Ctrl-C"},
	3:  {name: "SIGQUIT"},
	4:  {"SIGILL", "an illegal instruction", true},
	5:  {"SIGTRAP", "a trap", true},
	6:  {"SIGABRT", "an abort", true},
	7:  {"SIGBUS", "a bus error", true},
	8:  {"SIGFPE", "an arithmetic error", true},
	9:  {name: "SIGKILL"},
	10: {name: "SIGUSR1"},
	11: {"SIGSEGV", "a segmentation fault", true},
	12: {name: "SIGUSR2"},
	13: {name: "SIGPIPE", meaning: "the reader of its output went away"},
	14: {name: "SIGALRM"},
	15: {name: "SIGTERM"},
	24: {name: "SIGXCPU", meaning: "it reached its limit of CPU time"},
	25: {name: "SIGXFSZ", meaning: "it reached its limit of file size"},
	31: {"SIGSYS", "a forbidden system call", true},
}

func signalNumber(name string) int64 {
	for n, s := range signals {
		if s.name == name {
			return n
		}
	}
	return 0
}

func killedBy(number int64) status {
	if s, ok := signals[number]; ok {
		return status{signal: s.name}
	}
	return status{signal: fmt.Sprintf("signal %d", number)}
}

func statusOf(m pcommon.Map) status {
	if name := strings.ToUpper(clip(schema.SignalName.Text(m), maxName)); name != "" {
		if signalNumber("SIG"+name) != 0 {
			name = "SIG" + name
		}
		return status{signal: name}
	}
	if n, ok := schema.SignalNum.Get(m); ok && n > 0 {
		return killedBy(n)
	}
	return status{code: intOf(schema.ExitCode, m)}
}

func (s status) failed() bool { return s.signal != "" || deref(s.code) != 0 }

func (s status) is(code int64) bool { return s.code != nil && *s.code == code }

// death returns the signal that ended the process or, as shells and launchers
// pass that on as 128 and the signal's number, a process under it.
func (s status) death() string {
	if s.signal != "" {
		return s.signal
	}
	return signals[deref(s.code)-128].name
}

func (s status) String() string {
	switch {
	case s.signal != "":
		return "was killed by " + s.signal
	case s.code == nil:
		return "left no exit status"
	case s.death() != "":
		return fmt.Sprintf("exited with code %d, which is how a shell reports %s", *s.code, s.death())
	}
	return fmt.Sprintf("exited with code %d", *s.code)
}

func isCrash(signal string) bool { return signals[signalNumber(signal)].crash }

// endsOnRequest reports whether people and schedulers use the signal to end a job.
func endsOnRequest(signal string) bool {
	return signal == "SIGTERM" || signal == "SIGINT" || signal == "SIGHUP" || signal == "SIGQUIT"
}
