package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/story"
)

func home(t *testing.T) (path string) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	for _, name := range []string{"XDG_CONFIG_HOME", "JGM_CONFIG", "JGM_CLUSTER"} {
		t.Setenv(name, "")
	}
	return filepath.Join(dir, ".config", "jgm", "config.json")
}

func TestSaveIsPrivateAndLoadsBack(t *testing.T) {
	path := home(t)
	c, err := Load()
	require.NoError(t, err)
	require.Zero(t, c)

	c = Config{Cluster: "jean-zay", URL: "https://otlp.example.org", Token: "s3cret", Notify: []string{"ntfy://example.org/a?b&c"}}
	require.NoError(t, c.Save())
	require.NoError(t, os.Chmod(path, 0o644))
	require.NoError(t, c.Save())
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	loaded, err := Load()
	require.NoError(t, err)
	assert.Equal(t, c, loaded)
}

func TestNoHomeMeansNothingSaved(t *testing.T) {
	home(t)
	t.Setenv("HOME", "")
	c, err := Load()
	require.NoError(t, err)
	assert.Zero(t, c)
	assert.ErrorContains(t, c.Save(), "JGM_CONFIG")
}

func TestClusterOrder(t *testing.T) {
	home(t)
	assert.Equal(t, "theirs", Config{}.ClusterName("theirs"))
	assert.Equal(t, "saved", Config{Cluster: "saved"}.ClusterName("theirs"))
	t.Setenv("JGM_CLUSTER", "mine")
	assert.Equal(t, "mine", Config{Cluster: "saved"}.ClusterName("theirs"))
}

func TestFileAsPeopleEditIt(t *testing.T) {
	for _, text := range []string{`{"cluster":"a"}`, "\xef\xbb\xbf{\r\n\r\n \"Cluster\": \"a\"\r\n}\r\n\r\n"} {
		c, err := parse([]byte(text))
		require.NoError(t, err)
		assert.Equal(t, "a", c.Cluster)
	}
	for text, want := range map[string]string{
		"{\n\"cluster\":\"a\",\n}":      "line 3",
		`{"clustre":"a"}`:               `"clustre"`,
		`{"notify":"ntfy://a"}`:         "notify",
		`{"signals":[" LOGS","spans"]}`: `"spans" is none`,
		`{"version":2}`:                 "newer jgm",
		`{} {}`:                         "text follows",
		strings.Repeat(" ", maxBytes+1): "1 MiB",
	} {
		_, err := parse([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestThresholds(t *testing.T) {
	got, err := Config{Alerts: map[string]string{"GPU-idle": "30M", "memory": "80 %", "disk_free": "0.1", "disk_free_bytes": "2 GiB"}}.Thresholds()
	require.NoError(t, err)
	want := story.DefaultThresholds()
	want.GPUIdle, want.Memory, want.DiskFree, want.DiskFreeBytes = 30*time.Minute, 0.8, 0.1, 2<<30
	assert.Equal(t, want, got)

	for _, row := range [][3]string{{"gpu_idel", "1m", "there are"}, {"silent", "5", "such as 90s"}, {"memory", "90", "from 0 to 1"}} {
		got, err := Config{Alerts: map[string]string{row[0]: row[1]}}.Thresholds()
		assert.ErrorContains(t, err, row[2])
		assert.Equal(t, story.DefaultThresholds(), got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"version":1,"url":"http://a","alerts":{"memory":"9%","silent":"1m","disk_free_bytes":"1G"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, _ := parse(data)
		thresholds, _ := c.Thresholds()
		require.NoError(t, thresholds.Validate())
	})
}
