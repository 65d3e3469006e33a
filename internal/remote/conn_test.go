package remote

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/test/sshd"
)

// The test program is what gets copied, so it plays `jgm serve echo/1`.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	if !slices.Contains(os.Args, "echo/1") {
		os.Exit(1)
	}
	peer := NewPeer(os.Stdin, os.Stdout)
	for word := ""; peer.Receive(&word) == nil; {
		if word != "silence" {
			_ = peer.Send(word)
		}
	}
}

func dial(t *testing.T, host *sshd.Host) *Conn {
	t.Helper()
	c, err := Dial(t.Context(), SSH(host.Name), "echo/1")
	require.NoError(t, err)
	t.Cleanup(c.Close)
	var answer string
	require.NoError(t, c.Ask(t.Context(), "hello\n"+marker, &answer))
	require.Equal(t, "hello\n"+marker, answer)
	return c
}

func install(t *testing.T, path, script string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o755))
}

func TestCopiesItselfOnceToANodeWithoutJgm(t *testing.T) {
	host := network(t).Start("bare", sshd.Options{})
	// The Python program of the same name, or an older release.
	install(t, filepath.Join(host.Home, ".local/bin/jgm"), "echo usage: jgm; exit 2")
	copied := dial(t, host).Program
	require.Regexp(t, "^"+host.Home+"/.cache/jgm/[0-9a-f]+/jgm$", copied)
	require.Equal(t, 1, host.Connections())
	before, err := os.Stat(copied)
	require.NoError(t, err)

	require.Equal(t, copied, dial(t, host).Program)
	after, err := os.Stat(copied)
	require.NoError(t, err)
	require.True(t, os.SameFile(before, after))
	parts, _ := filepath.Glob(filepath.Join(filepath.Dir(copied), "part*"))
	require.Empty(t, parts)
}

func TestUsesTheNodesJgmBehindATalkativeShell(t *testing.T) {
	bin := t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(self, filepath.Join(bin, "jgm")))
	install(t, filepath.Join(bin, "shell"), `echo Welcome; printf 'no newline'; exec /bin/sh "$@"`)
	host := network(t).Start("chatty", sshd.Options{Shell: filepath.Join(bin, "shell"), Env: []string{"PATH=" + bin + ":/usr/bin:/bin"}})

	c := dial(t, host)
	require.Equal(t, filepath.Join(bin, "jgm"), c.Program)
	require.NoDirExists(t, filepath.Join(host.Home, ".cache"))

	c.Hangup()
	require.ErrorIs(t, c.Receive(new(string)), io.EOF)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, dial(t, host).Ask(ctx, "silence", new(string)), context.DeadlineExceeded)

	c = dial(t, host)
	host.Down()
	err = c.Ask(t.Context(), "anyone?", new(string))
	require.Error(t, err)
	require.NotErrorIs(t, err, io.EOF)
}

func TestTheUsersSSHConfigurationApplies(t *testing.T) {
	n := network(t)
	gate := n.Start("gate", sshd.Options{})
	inner := n.Start("inner", sshd.Options{
		Config: "ProxyJump gate\nControlMaster auto\nControlPersist 5m\nRequestTTY force\nRemoteCommand tmux attach\nControlPath " + filepath.Join(n.Bin, "master"),
	})
	dial(t, inner).Close()
	dial(t, inner)
	require.Equal(t, []int{1, 1}, []int{gate.Connections(), inner.Connections()})
}

func TestSaysWhyANodeCannotBeUsed(t *testing.T) {
	n := network(t)
	with := func(program, script string) []string {
		bin := t.TempDir()
		install(t, filepath.Join(bin, program), script)
		return []string{"PATH=" + bin + ":/usr/bin:/bin"}
	}
	n.Start("down", sshd.Options{}).Down()
	n.Start("stranger", sshd.Options{Stranger: true})
	n.Start("other", sshd.Options{Env: with("uname", "echo Linux s390x")})
	n.Start("unwritable", sshd.Options{Env: []string{"XDG_CACHE_HOME=/dev/null"}})
	n.Start("nologin", sshd.Options{Shell: "/bin/true"})
	full := n.Start("full", sshd.Options{Env: with("head", "exec /usr/bin/head -c 1000")})
	for host, want := range map[string]string{
		"down":       "Connection (closed|reset)",
		"stranger":   "host key unknown or changed",
		"other":      "not Linux s390x; install jgm there",
		"unwritable": "cannot write /dev/null/jgm",
		"nologin":    "login shell left",
		"full":       "is the disk full",
	} {
		_, err := Dial(t.Context(), SSH(host), "echo/1")
		require.Error(t, err, host)
		require.Regexp(t, want, err.Error())
	}
	left, _ := filepath.Glob(filepath.Join(full.Home, ".cache/jgm/*/*"))
	require.Empty(t, left, "a torn copy must not stay")
}

func TestAMessageArrivesWhateverTheShellPrints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		messages := rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.Just("\n"+marker))).Draw(t, "messages")
		var stream bytes.Buffer
		for _, message := range messages {
			stream.WriteString(rapid.StringMatching(`[^@]*`).Draw(t, "noise"))
			require.NoError(t, NewPeer(nil, &stream).Send(message))
		}
		c := &Conn{lines: bufio.NewScanner(&stream)}
		for _, want := range messages {
			var got string
			require.NoError(t, c.Receive(&got))
			require.Equal(t, want, got)
		}
	})
}

// No greeting makes the caller hang or panic, or keep its turn to copy.
func FuzzGreeting(f *testing.F) {
	f.Add("Welcome\n@jgm@ ready /bin/jgm\n")
	f.Add("@jgm@ missing Linux x\n@jgm@ next\n@jgm@ send\n@jgm@ next\n@jgm@ failed disk full\n")
	f.Add(strings.Repeat("@jgm@ missing Linux x\n", 5))
	f.Fuzz(func(t *testing.T, said string) {
		c, err := start(exec.Command("sh", "-c", "exec cat >/dev/null"))
		require.NoError(t, err)
		defer c.Close()
		c.lines = bufio.NewScanner(strings.NewReader(said))
		err = c.greet(t.Context(), release{platform: "Linux x", programs: []program{{"jgm", os.DevNull}}})
		require.True(t, err != nil || strings.Contains(said, marker+"ready"))
		require.Empty(t, copying)
	})
}
