package spool

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/schema"
)

var run = schema.RunID{Cluster: "lab/x", Job: "7_1", Restart: 2}

func mode(t *testing.T, path ...string) os.FileMode {
	info, err := os.Stat(filepath.Join(path...))
	require.NoError(t, err)
	return info.Mode() &^ os.ModeDir
}

func TestRoot(t *testing.T) {
	home, work := t.TempDir(), t.TempDir()
	t.Chdir(work)
	for _, c := range []struct{ dir, home, want string }{
		{"/x/y", home, "/x/y"},
		{"~/y", home, home + "/y"},
		{"", home, home + "/.jobgpumonitor"},
		{"", home + "/missing", work + "/.jgm"},
		{"", "", work + "/.jgm"},
	} {
		t.Setenv("JGM_DIR", c.dir)
		t.Setenv("HOME", c.home)
		require.Equal(t, c.want, Root())
	}
}

func TestAPersonalDirectoryIsPrivate(t *testing.T) {
	w := Writer{Root: filepath.Join(t.TempDir(), "new", "jgm"), Run: run, ID: "w"}
	require.NoError(t, w.Append(Logs, []byte("{}\n")))
	require.EqualValues(t, 0o700, mode(t, w.Root))
	require.EqualValues(t, 0o600, mode(t, w.Root, "runs/lab%2Fx/7_1/2/w.logs.jsonl"))

	markers, err := os.ReadDir(filepath.Join(w.Root, RecentDir))
	require.NoError(t, err)
	require.Len(t, markers, 1)
	marked, _ := ParseMarker(markers[0].Name())
	require.Equal(t, run, marked)
	runs, err := ListRuns(w.Root)
	require.NoError(t, err)
	require.Equal(t, []schema.RunID{run}, runs)
}

func TestASiteDirectoryIsReadableByItsGroupWhateverTheUmask(t *testing.T) {
	w := Writer{Root: t.TempDir(), Run: run, ID: "w"}
	require.NoError(t, os.Chmod(w.Root, 0o750|os.ModeSetgid))
	old := syscall.Umask(0o077)
	err := w.Append(Logs, []byte("{}\n"))
	require.Equal(t, 0o077, syscall.Umask(old))
	require.NoError(t, err)
	require.Equal(t, 0o750|os.ModeSetgid, mode(t, RunDir(w.Root, run)))
	require.Equal(t, 0o750|os.ModeSetgid, mode(t, w.Root, RecentDir))
	require.EqualValues(t, 0o640, mode(t, RunDir(w.Root, run), "w.logs.jsonl"))
}

func TestAFileGoesOnInANewSegment(t *testing.T) {
	w := Writer{Root: t.TempDir(), Run: run, ID: "w"}
	require.NoError(t, w.Append(Logs, []byte("{}\n")))
	require.NoError(t, os.RemoveAll(w.Root))
	require.NoError(t, w.Append(Logs, []byte("{}\n")), "after the directory was removed")
	w.files[Logs].size = SegmentBytes
	require.NoError(t, w.Append(Logs, []byte("{}\n")), "when it is long")
	files, err := ListFiles(RunDir(w.Root, run))
	require.NoError(t, err)
	require.Equal(t, []File{{"w", 1, Logs}, {"w", 2, Logs}}, files)
	require.FileExists(t, filepath.Join(w.Root, RecentDir, MarkerName(run, "w")))
}

func TestAFailedAppendLeavesNoHalfLine(t *testing.T) {
	w := Writer{Root: t.TempDir(), Run: run, ID: "w"}
	require.NoError(t, w.Append(Logs, []byte("{}\n")))
	var old syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: old.Max}))
	err := w.Append(Logs, make([]byte, 2<<20))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old))
	require.ErrorContains(t, err, "cannot write "+w.Root+": file too large")
	data, err := os.ReadFile(filepath.Join(RunDir(w.Root, run), "w.logs.jsonl"))
	require.NoError(t, err)
	require.Equal(t, "{}\n", string(data))
}

func TestALaterWriterPrunesTheMarkersOfOldRuns(t *testing.T) {
	root, old := t.TempDir(), time.Now().Add(-25*time.Hour)
	marker := func(job string) string {
		return filepath.Join(root, RecentDir, MarkerName(schema.RunID{Cluster: "c", Job: job}, "w"))
	}
	write := func(job string) {
		w := Writer{Root: root, Run: schema.RunID{Cluster: "c", Job: job}, ID: "w"}
		require.NoError(t, w.Append(Logs, []byte("{}\n")))
	}
	write("ended")
	write("long")
	for _, path := range []string{marker("ended"), marker("long"), filepath.Join(root, "runs/c/ended/0/w.logs.jsonl")} {
		require.NoError(t, os.Chtimes(path, old, old))
	}
	write("new")
	require.NoFileExists(t, marker("ended"))
	require.FileExists(t, marker("long"))
}

func TestFileNamesComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a0-2.+]{0,6}\.(logs|metrics|traces|txt)\.jsonl`).Draw(t, "name")
		if file, ok := ParseFile(name); ok {
			require.Equal(t, name, file.Name())
		}
	})
}

func TestReadLines(t *testing.T) {
	long := "{" + strings.Repeat("x", 200<<10) + "}"
	whole := "\ufeff{1}\r\n\r\n" + long + "\n" + strings.Repeat("y", MaxReadLineBytes) + "\n\x00\x00{2}\n"
	path := filepath.Join(t.TempDir(), "f")
	for tail, want := range map[string][]string{"": {"{1}", long, "{2}"}, `{"to`: {"{1}", long, "{2}"}, "{3}": {"{1}", long, "{2}", "{3}"}} {
		require.NoError(t, os.WriteFile(path, []byte(whole+tail), 0o600))
		var got []string
		offset, err := ReadLines(path, 0, func(line []byte) { got = append(got, string(line)) })
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.EqualValues(t, len(whole), offset)
	}
}
