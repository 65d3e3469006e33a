package run

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/runs"
	"github.com/jobgpumonitor/jgm/internal/story"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/test/scripted"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

var now = scripted.Epoch.Add(3 * time.Hour)

func TestMain(m *testing.M) {
	time.Local = time.UTC
	m.Run()
}

// training has run for three hours on two cards, of which one stopped working halfway.
func training(job string, restart int) (*scripted.Run, *scripted.Writer) {
	run := scripted.New("lab", job, restart)
	w := run.Command("n1", 0, scripted.Attrs{
		schema.JobStart: time.Duration(0), schema.JobDeadline: 24 * time.Hour, schema.JobPartition: "gpu", schema.JobGPUs: 2,
	})
	w.Sample(0, 3*time.Hour, func(at time.Duration) []scripted.Reading {
		w.Log(at, "loss", 2*math.Exp(-at.Hours()))
		w.Progress(at+time.Nanosecond, 1+math.Floor(at.Minutes()/3), 100)
		readings := append(scripted.Host(at, 2, 4+at.Hours()), scripted.GPU(at, 0, 0.95, 70)...)
		return append(readings, scripted.GPU(at, 1, map[bool]float64{true: 0.9}[at < 90*time.Minute], 30)...)
	})
	return run, w
}

func store(t *testing.T) *runs.Store {
	dir := t.TempDir()
	running, _ := training("100", 0)
	running.Write(t, dir)

	preempted := scripted.New("lab", "101", 0)
	preempted.Ended(time.Minute, schema.OutcomePreempted, nil)
	preempted.Write(t, dir)
	failed, w := training("101", 1)
	w.Print(3*time.Hour, "[rank1]: Traceback (most recent call last):", `[rank1]:   File "train.py", line 88, in step`,
		"[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 12.00 GiB.")
	w.Exit(3*time.Hour, 1)
	failed.Ended(3*time.Hour, schema.OutcomeFailed, scripted.Attrs{schema.JobNativeState: "FAILED"})
	failed.Write(t, dir)

	for task, code := range []int{0, 0, 139, 0, 2, 139} {
		run := scripted.New("lab", fmt.Sprint("102_", task), 0)
		run.Resource[schema.ServiceName] = "掃引 \x1b[31msweep"
		w := run.Command("n2", 0, scripted.Attrs{schema.JobArraySize: 7})
		w.Sample(0, 10*time.Minute, func(at time.Duration) []scripted.Reading { return scripted.Host(at, 7, float64(6-task)) })
		w.Exit(10*time.Minute, code)
		run.Write(t, dir)
	}
	return &runs.Store{Dirs: []string{dir}, Story: story.Options{Points: Points}, Now: func() time.Time { return now }}
}

func shown(t *testing.T, s *runs.Store, name string) Shown {
	found, err := s.Find(t.Context(), name)
	require.NoError(t, err)
	return Show(found)
}

func TestViews(t *testing.T) {
	s := store(t)
	listing, err := s.List(t.Context(), runs.Filter{})
	require.NoError(t, err)
	show := func(name string, detail bool) func(view.Screen) string {
		job := shown(t, s, name)
		return func(screen view.Screen) string {
			var text strings.Builder
			require.NoError(t, job.Write(&text, screen, now, detail))
			return text.String()
		}
	}
	for name, draw := range map[string]func(view.Screen) string{
		"running": show("100", false),
		"failed":  show("101", false),
		"array":   show("102", true),
		"detail": func(screen view.Screen) string {
			text, _, _ := strings.Cut(show("100", true)(screen), "Files")
			return text
		},
		"top": func(screen view.Screen) string {
			frame := Top(listing.Rows, screen, now)
			return strings.Join(append(frame.Header, frame.Lines...), "\n") + "\n"
		},
	} {
		t.Run(name, func(t *testing.T) {
			path, got := filepath.Join("testdata", name+".txt"), draw(view.Screen{Width: 100})
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
			}
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, string(want), got)
			for _, width := range []int{40, 60, 80} {
				for line := range strings.SplitSeq(draw(view.Screen{Width: width, Color: true}), "\n") {
					assert.LessOrEqual(t, view.Width(line), width, line)
				}
			}
		})
	}
}

func TestAnArraysJSONHasTheKeysOfAnyJob(t *testing.T) {
	text, err := json.Marshal(shown(t, store(t), "102"))
	require.NoError(t, err)
	var got struct {
		RunID   string `json:"run_id"`
		Verdict struct{ Cause string }
		Groups  []Group
		Tasks   []runs.Row
	}
	require.NoError(t, json.Unmarshal(text, &got))
	assert.Equal(t, "lab/102_2/0", got.RunID)
	assert.Equal(t, "crash", got.Verdict.Cause)
	assert.Equal(t, "2,5", got.Groups[0].Tasks)
	assert.Len(t, got.Tasks, 6)
}
