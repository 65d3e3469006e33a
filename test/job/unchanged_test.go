package job

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/conform"
	"github.com/jobgpumonitor/jgm/test/recorded"
)

// Each script runs with and without the wrapper, and must not tell the difference.
func TestTheCommandIsUnchanged(t *testing.T) {
	for name, script := range map[string]string{
		"stdin":                  `printf 'a\0b\nno end' | $RUN cat`,
		"unread stdin":           `printf 'a\nb\n' | { $RUN true; cat; }`,
		"binary output":          `$RUN head -c 3000000 "$JGM" | cksum`,
		"both streams, one file": `$RUN bash -c 'for i in $(seq 2000); do echo o$i; echo e$i >&2; done' >out 2>&1; cksum out`,
		"two streams":            `$RUN bash -c 'echo out; echo err >&2'`,
		"appending":              `{ echo a; $RUN echo b; echo c; } >out; $RUN echo d >>out; cat out`,
		"arguments":              `$RUN printf '[%s]' '' 'a b' --help '$x' $'\xff'`,
		"extra descriptors":      `exec 3>a 4>b 6>c 12>d 13>e 14>f 15>g 200>h; $RUN bash -c 'for n in 3 4 6 12 13 14 15 200; do echo $n >&$n; done; ls /proc/self/fd'; cat a b c d e f g h`,
		"a descriptor is closed": `mkfifo p; $RUN bash -c 'exec 3>&-; until [ -e seen ]; do sleep .02; done' 3>p & cat p; touch seen; wait`,
		"stdout is closed":       `$RUN bash -c 'exec >&-; until [ -e seen ]; do sleep .02; done' >fifo & cat fifo; touch seen; wait`,
		"limits and umask":       `ulimit -Sn 300 -Ss 4000; umask 027; $RUN bash -c 'ulimit -a; umask'`,
		"signal dispositions":    `trap '' TERM PIPE USR1 QUIT TSTP; $RUN grep -E 'Sig(Ign|Blk)' /proc/self/status`,
		"blocked signals":        `env --block-signal=INT,USR2 $RUN grep -E 'Sig(Ign|Blk)' /proc/self/status`,
		"nohup":                  `nohup $RUN bash -c 'kill -HUP $$; echo alive' </dev/null`,
		"process group":          `$RUN bash -c '[ "$(cut -d" " -f5,6 /proc/$$/stat)" = "$0 $0" ] && echo same' $$`,
		"no children of ours":    `$RUN bash -c 'read -r c </proc/$$/task/$$/children; echo "[$c]"'`,
		"exit code":              `exec $RUN bash -c 'exit 99'`,
		"exit code like a kill":  `exec $RUN bash -c 'exit 137'`,
		"death by TERM":          `exec $RUN bash -c 'kill -TERM $$'`,
		"death by KILL":          `exec $RUN bash -c 'kill -KILL $$'`,
		"death by SEGV":          `ulimit -c 0; exec $RUN bash -c 'kill -SEGV $$'`,
		"death by USR1":          `exec $RUN bash -c 'kill -USR1 $$'`,
		"not found":              `$RUN no-such-command 2>/dev/null; echo $?; $RUN ./nor-this 2>/dev/null; echo $?`,
		"not executable":         `touch plain; $RUN ./plain 2>/dev/null; echo $?; $RUN / 2>/dev/null; echo $?; PATH=$PWD:$PATH $RUN plain 2>/dev/null; echo $?`,
		"a script without #!":    `echo 'echo ran $1' >script; chmod +x script; PATH=.:$PATH $RUN script x`,
		"the reader goes away":   `$RUN yes | head -1; echo ${PIPESTATUS[0]}`,
		"a slow reader":          `$RUN head -c 100000 /dev/zero | { sleep 1; wc -c; }`,
		"/dev/full":              `$RUN echo x >/dev/full 2>/dev/null; echo $?`,
		"a child stays behind":   `$RUN bash -c '(until [ -e go ]; do sleep .02; done; echo late) & echo early'; echo returned; touch go`,
		"a flood stays behind":   `$RUN bash -c 'yes & echo $! >pid' >/dev/null; kill $(cat pid) && echo alive`,
		"disabled":               `trap '' TERM; JGM_DISABLED=1 $RUN grep SigIgn /proc/self/status; $RUN true`,
		"the job's own OTEL_*":   `OTEL_RESOURCE_ATTRIBUTES=junk OTEL_TRACES_SAMPLER=junk OTEL_ATTRIBUTE_COUNT_LIMIT=junk $RUN echo ok`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			script = "mkfifo fifo; " + script
			wrapped := newShell(t)
			require.Equal(t, newShell(t, "RUN=env").run(script), wrapped.run(script))
			require.NotEmpty(t, wrapped.events(schema.EventCommandEnd))
			conform.Dir(t, wrapped.root)
		})
	}
}

func TestTheEnvironmentOnlyGains(t *testing.T) {
	t.Parallel()
	const script = `A='x y' PYTHONPATH=/mine $RUN env -u _`
	bare, wrapped := strings.Split(newShell(t).run(strings.Replace(script, "$RUN", "", 1)).Stdout, "\n"), newShell(t).run(script).Stdout
	for _, entry := range bare {
		name, _, _ := strings.Cut(entry, "=")
		require.Contains(t, wrapped, name)
	}
	require.Contains(t, wrapped, "A=x y\n")
	require.Regexp(t, `(?m)^PYTHONPATH=.*/mine`, wrapped)
}

func TestANestedRunDoesNotRecordTwice(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	require.Equal(t, outcome{Stdout: "once\n", Status: 3 << 8}, s.run(`exec $RUN bash -c '$RUN echo once; $RUN bash -c "exit 3"'`))
	s.one(schema.EventCommandStart)
	require.Equal(t, []string{"once"}, recorded.Bodies(t, s.root, schema.EventConsole))
}

func TestAJobSubmittedFromUnderAWrapperIsRecorded(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.run(`$RUN env SLURM_JOB_ID=5 SLURM_CLUSTER_NAME=c $RUN true`)
	require.Len(t, s.events(schema.EventCommandStart), 2)
}
