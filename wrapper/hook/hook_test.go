package hook

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/schema"
)

// shortDir is for sockets, whose paths hold 107 bytes.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "hook")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func start(t *testing.T, opts Options, env map[string]string) (*Server, store) {
	if env["JGM_TMPDIR"] == "" {
		env["JGM_TMPDIR"] = shortDir(t)
	}
	opts.Getenv = func(name string) string { return env[name] }
	st := newStore(t)
	server, err := Start(st.Recorder, nil, opts)
	require.NoError(t, err)
	t.Cleanup(func() { server.Close(context.Background()) })
	return server, st
}

func TestCloseRecordsAllThatWasSentInOrder(t *testing.T) {
	server, st := start(t, Options{}, map[string]string{})
	var want []string
	for i := range 300 {
		require.NoError(t, Send(server.folder.socket, fmt.Appendf(nil, `{"type":"values","values":{"i":%d}}`, i)))
		want = append(want, fmt.Sprintf("i=%d", i))
	}
	survivor, err := dial(server.folder.socket)
	require.NoError(t, err)
	defer survivor.Close()
	_, err = survivor.WriteString(`{"type":"stage","id":1,"name":"open"}` + "\n" + `{"type":"finish","code":3}` + "\n")
	require.NoError(t, err)

	server.Close(t.Context())
	assert.Equal(t, want, st.bodies(schema.EventValues))
	assert.True(t, schema.Unfinished.Is(st.spans()["open"].Attributes()))
	assert.Equal(t, 3, <-server.Finished())
	last, _ := server.Activity()
	assert.WithinDuration(t, time.Now(), last, time.Minute)
	assert.NoFileExists(t, server.folder.socket)
	_, err = survivor.WriteString("\n")
	assert.ErrorIs(t, err, unix.EPIPE)
}

func TestEnv(t *testing.T) {
	for _, c := range []struct {
		opts      Options
		in, wants string
	}{
		{Options{}, "A=1", "A=1 JGM_SOCKET=SOCKET PYTHONPATH=DIR/boot:DIR/src"},
		{Options{}, "PYTHONPATH= JGM_SOCKET=old", "JGM_SOCKET=SOCKET PYTHONPATH=DIR/boot:DIR/src"},
		{Options{KeepBuffering: true}, "PYTHONPATH=a:b", "JGM_SOCKET=SOCKET PYTHONPATH=DIR/boot:DIR/src:a:b JGM_KEEP_BUFFERING=1"},
		{Options{NoAuto: true}, "", "JGM_SOCKET=SOCKET PYTHONPATH=DIR/src PYTHONUNBUFFERED=1"},
	} {
		server, _ := start(t, c.opts, map[string]string{})
		want := strings.NewReplacer("=SOCKET", "="+server.folder.socket, "DIR", server.folder.python).Replace(c.wants)
		assert.Equal(t, strings.Fields(want), server.Env(strings.Fields(c.in)))
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	var warnings []string
	start(t, Options{Warn: func(err error) { warnings = append(warnings, err.Error()) }},
		map[string]string{"JGM_RANK_MODE": "first", "JGM_TQDM": " Off", "JGM_LOGGING_LEVEL": "25"})
	assert.Equal(t, []string{`JGM_RANK_MODE="first" is not one of rank0, all, off; using rank0`}, warnings)
}

func TestOnlyAPrivateFolderIsUsed(t *testing.T) {
	name := fmt.Sprintf("jgm-%d", os.Geteuid())
	open, linked := shortDir(t), shortDir(t)
	require.NoError(t, os.Mkdir(filepath.Join(open, name), 0o700))
	require.NoError(t, os.Chmod(filepath.Join(open, name), 0o777))
	require.NoError(t, os.Symlink(shortDir(t), filepath.Join(linked, name)))
	for _, place := range []string{open, linked, filepath.Join(shortDir(t), "a:b"), filepath.Join(shortDir(t), strings.Repeat("x", 100))} {
		_, err := openFolderIn(place)
		assert.ErrorContains(t, err, place)
	}
}

func TestTheFolderIsMendedAndSwept(t *testing.T) {
	place := shortDir(t)
	killed, err := openFolderIn(place)
	require.NoError(t, err)
	alive, err := openFolderIn(place)
	require.NoError(t, err)
	defer alive.close()
	require.NoError(t, unix.Close(killed.listener))
	old := time.Now().Add(-2 * time.Hour)
	require.NoError(t, os.Chtimes(killed.socket, old, old))
	require.NoError(t, os.Chtimes(alive.socket, old, old))
	cleaned := filepath.Join(killed.python, "src/jobgpumonitor/__init__.py")
	require.NoError(t, os.Remove(cleaned))

	start(t, Options{}, map[string]string{"JGM_TMPDIR": place})
	assert.FileExists(t, cleaned)
	require.Eventually(t, func() bool { _, err := os.Stat(killed.socket); return err != nil }, time.Minute, 10*time.Millisecond)
	assert.FileExists(t, alive.socket)
}

func TestAHugeDumpKeepsItsEnds(t *testing.T) {
	var fds [2]int
	require.NoError(t, unix.Pipe2(fds[:], unix.O_NONBLOCK))
	defer unix.Close(fds[1])
	s, pipe := newScript(t, Options{}), stackPipe{fd: fds[0]}
	defer pipe.close()
	for _, part := range slices.Concat([]string{crashHeading + "Bus error\n"}, slices.Repeat([]string{strings.Repeat("frame\n", 5000)}, 20), []string{"main\n"}) {
		_, err := unix.Write(fds[1], []byte(part))
		require.NoError(t, err)
		pipe.read(make([]byte, 64<<10), epoch)
	}
	pipe.flush(s.loop.session, s.conn.program)
	crash := s.events(schema.EventStack)[0]
	assert.Equal(t, "SIGBUS", crash.Attr(schema.SignalName))
	assert.Len(t, crash.Attr(schema.Stack), maxStackBytes)
	assert.Regexp(t, `(?s)^Fatal.*\[\.\.\.\].*main\n$`, crash.Attr(schema.Stack))
}
