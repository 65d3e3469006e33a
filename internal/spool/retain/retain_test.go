package retain

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/schema"
)

var now = time.Now()

func write(t *testing.T, root, job string, restart int, age time.Duration) *spool.Writer {
	w := &spool.Writer{Root: root, Run: schema.RunID{Cluster: "lab", Job: job, Restart: restart}, ID: "w"}
	require.NoError(t, w.Append(spool.Logs, []byte("{}\n")))
	require.NoError(t, os.Chtimes(filepath.Join(spool.RunDir(root, w.Run), "w.logs.jsonl"), time.Time{}, now.Add(-age)))
	return w
}

func policy(keep func(schema.RunID) string) Policy {
	return Policy{
		Before:  now.Add(-time.Hour),
		Keep:    func(id schema.RunID, _ time.Time) string { return keep(id) },
		Expired: func(_ string, value []byte) bool { return string(value) == "expired" },
	}
}

func keepNone(schema.RunID) string { return "" }

func TestRemovesOnlyOldRunsThatNobodyKeeps(t *testing.T) {
	root := t.TempDir()
	old, requeued, kept := write(t, root, "1", 0, 2*time.Hour), write(t, root, "1", 1, time.Minute), write(t, root, "2", 0, 2*time.Hour)
	p := policy(func(id schema.RunID) string { return map[schema.RunID]string{kept.Run: "wanted"}[id] })
	for _, p.DryRun = range []bool{true, false} {
		assert.DirExists(t, spool.RunDir(root, old.Run))
		report, err := Apply(t.Context(), root, p)
		require.NoError(t, err)
		require.Len(t, report.Removed, 1)
		require.Len(t, report.Kept, 1)
		assert.Equal(t, []any{"lab/1/0", int64(3), "wanted", 1}, []any{report.Removed[0].ID, report.Removed[0].Bytes, report.Kept[0].Reason, report.Recent})
	}
	left, err := spool.ListRuns(root)
	require.NoError(t, err)
	assert.ElementsMatch(t, []schema.RunID{requeued.Run, kept.Run}, left)
	assert.NoFileExists(t, filepath.Join(root, spool.RecentDir, spool.MarkerName(old.Run, "w")))
	assert.FileExists(t, filepath.Join(root, spool.RecentDir, spool.MarkerName(requeued.Run, "w")))
}

func TestAWriterThatComesMeanwhileSavesItsRun(t *testing.T) {
	root := t.TempDir()
	w := write(t, root, "1", 0, 2*time.Hour)
	report, err := Apply(t.Context(), root, policy(func(schema.RunID) string {
		require.NoError(t, w.Append(spool.Logs, []byte("{}\n")))
		return ""
	}))
	require.NoError(t, err)
	assert.Empty(t, report.Removed)
	assert.DirExists(t, spool.RunDir(root, w.Run))
}

func TestALinkIsNotFollowed(t *testing.T) {
	root, elsewhere := t.TempDir(), t.TempDir()
	precious := write(t, elsewhere, "1", 0, 2*time.Hour)
	dir := spool.RunDir(root, write(t, root, "2", 0, 2*time.Hour).Run)
	require.NoError(t, os.Symlink(elsewhere, filepath.Join(dir, "link")))
	p := policy(keepNone)
	p.Before = now.Add(time.Hour)
	_, err := Apply(t.Context(), root, p)
	require.NoError(t, err)
	assert.NoDirExists(t, dir)
	assert.DirExists(t, spool.RunDir(elsewhere, precious.Run))
}

func TestWhatIsRememberedGoesWithItsRun(t *testing.T) {
	root := t.TempDir()
	gone, live := write(t, root, "1", 0, 2*time.Hour).Run, write(t, root, "2", 0, 0).Run
	store := state.Store{Dir: state.In(root, "watch", "all")}
	values := map[follow.Key][]byte{
		{Kind: follow.KindCursors, Run: gone}: []byte("goes"), {Kind: follow.KindCursors, Run: live}: []byte("stays"),
		{Kind: "old", Run: gone}: []byte("expired"), {Kind: "young", Run: gone}: []byte("stays"), {Kind: "index"}: []byte("stays"),
	}
	require.NoError(t, store.Put(t.Context(), values))

	runs := filepath.Join(root, spool.RunsDir)
	require.NoError(t, os.Rename(runs, runs+".unmounted"))
	_, _ = Apply(t.Context(), root, policy(keepNone))
	assert.FileExists(t, store.Dir.Path(follow.KindCursors, state.RunName(live)))
	require.NoError(t, os.Rename(runs+".unmounted", runs))

	_, err := Apply(t.Context(), root, policy(keepNone))
	require.NoError(t, err)
	for key, was := range values {
		value, err := store.Get(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, string(was) == "stays", value != nil, "%+v", key)
	}
}
