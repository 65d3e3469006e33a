package job

import (
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
)

// logger notes each signal that it gets, and ends on ALRM.
const logger = `#!/bin/bash
for s in HUP INT QUIT TERM USR1 USR2 RTMIN+3; do trap "echo $s >>got" $s; done
trap 'exit 7' ALRM
echo $$ >pid; echo ready
while :; do read -rt 0.05 <>fifo; done
`

func startLogger(t *testing.T, run string) (s *shell, wrapper, command int, wait func() outcome) {
	s = newShell(t)
	s.write("logger", logger)
	wrapper, wait = s.start(`mkfifo fifo; exec ` + run + ` ./logger >out`)
	s.until("the command", func() bool { return s.file("out") != "" })
	command, _ = strconv.Atoi(strings.TrimSpace(s.file("pid")))
	return s, wrapper, command, wait
}

func (s *shell) signal(pid int, sig syscall.Signal) {
	before := len(s.events(schema.EventSignal))
	require.NoError(s.t, syscall.Kill(pid, sig))
	s.until("the wrapper to handle "+sig.String(), func() bool { return len(s.events(schema.EventSignal)) > before })
}

func TestASignalArrivesOnce(t *testing.T) {
	t.Parallel()
	s, wrapper, _, wait := startLogger(t, "$RUN")
	want := ""
	for name, sig := range map[string]syscall.Signal{"HUP": 1, "INT": 2, "QUIT": 3, "USR1": 10, "USR2": 12, "TERM": 15, "RTMIN+3": 37} {
		for _, target := range []int{wrapper, -wrapper, wrapper} {
			s.signal(target, sig)
			want += name + "\n"
			s.until(name, func() bool { return len(s.file("got")) >= len(want) })
		}
	}
	s.signal(wrapper, syscall.SIGALRM)
	require.Equal(t, outcome{Status: 7 << 8}, wait())
	require.Equal(t, want, s.file("got"))
	for i, e := range s.events(schema.EventSignal)[:21] {
		require.Equal(t, i%3 != 1, e.Attr(schema.Forwarded))
	}
}

func TestASiteThatSignalsEveryProcess(t *testing.T) {
	t.Parallel()
	s, wrapper, _, wait := startLogger(t, "$RUN")
	s.run(`kill -TERM $(cat /proc/` + strconv.Itoa(wrapper) + `/task/*/children) ` + strconv.Itoa(wrapper))
	s.until("the signal", func() bool { return s.file("got") != "" && len(s.events(schema.EventSignal)) > 0 })
	require.Equal(t, false, s.one(schema.EventSignal).Attr(schema.Forwarded))
	s.signal(wrapper, syscall.SIGALRM)
	wait()
	require.Equal(t, "TERM\n", s.file("got"))
}

func TestPkillOfTheWrapperGetsThrough(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("pkill"); err != nil {
		t.Skip("pkill is not installed")
	}
	s, wrapper, _, wait := startLogger(t, "$RUN")
	require.NoError(t, exec.Command("pkill", "-ALRM", "-s", strconv.Itoa(wrapper), "-f", "jgm run").Run())
	require.EqualValues(t, 7<<8, wait().Status)
	require.Equal(t, true, s.one(schema.EventSignal).Attr(schema.Forwarded))
}

func TestForwardingByChoice(t *testing.T) {
	t.Parallel()
	s, wrapper, command, wait := startLogger(t, "$JGM run --forward-signals never")
	s.signal(wrapper, syscall.SIGTERM)
	require.NoError(t, syscall.Kill(command, syscall.SIGALRM))
	wait()
	require.Empty(t, s.file("got"))

	s, wrapper, command, wait = startLogger(t, "$JGM run --forward-signals always")
	s.signal(-wrapper, syscall.SIGTERM)
	require.Equal(t, true, s.one(schema.EventSignal).Attr(schema.Forwarded))
	require.NoError(t, syscall.Kill(command, syscall.SIGALRM))
	wait()
}

func TestACommandThatLeftTheGroupGetsItsSignals(t *testing.T) {
	t.Parallel()
	_, wrapper, _, wait := startLogger(t, "$RUN setsid")
	require.NoError(t, syscall.Kill(-wrapper, syscall.SIGALRM))
	require.EqualValues(t, 7<<8, wait().Status)
}

func TestAGroupSignalThatKillsIsRecorded(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	wrapper, wait := s.start(`exec $RUN bash -c 'echo ready; exec sleep 600' >out`)
	s.until("the command", func() bool { return s.file("out") != "" })
	require.NoError(t, syscall.Kill(-wrapper, syscall.SIGTERM))
	require.EqualValues(t, syscall.SIGTERM, wait().Status)
	require.Equal(t, "SIGTERM", s.one(schema.EventSignal).Attr(schema.SignalName))
	end := s.one(schema.EventCommandEnd)
	require.Equal(t, "SIGTERM", end.Attr(schema.SignalName))
	require.Nil(t, end.Attr(schema.ExitCode))
}

func TestSIGKILLTakesTheCommandAlongAndLeavesTheRecord(t *testing.T) {
	t.Parallel()
	s, wrapper, _, wait := startLogger(t, "$RUN")
	s.until("the console", func() bool { return len(s.events(schema.EventConsole)) > 0 })
	require.NoError(t, syscall.Kill(wrapper, syscall.SIGKILL))
	wait()
	s.until("its processes to end", func() bool {
		return s.run(`cat /proc/[0-9]*/stat 2>/dev/null | sed 's/.*) //' | awk '$1 != "Z" && $4 == `+strconv.Itoa(wrapper)+`'`).Stdout == ""
	})
	require.Len(t, schema.OpenSpans.Get(s.one(schema.EventCommandStart).Attributes()), 2)
	require.Empty(t, s.events(schema.EventCommandEnd))
}

func TestACommandStoppedByItsPidGoesOn(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	out := s.run(`$RUN bash -c '(until grep -q "^State:.T" /proc/$$/status; do sleep .02; done; kill -CONT $$) & kill -STOP $$; echo on'`)
	require.Equal(t, outcome{Stdout: "on\n"}, out)
}
