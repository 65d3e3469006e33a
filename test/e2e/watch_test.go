package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

func TestWatchInATerminal(t *testing.T) {
	if _, err := exec.LookPath("tmux"); err != nil {
		t.Skip("tmux is not installed")
	}
	jgm, home := build.Jgm(t), t.TempDir()
	tmux := func(args ...string) string {
		cmd := exec.Command("tmux", append([]string{"-u", "-f", "/dev/null", "-S", "tmux"}, args...)...)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "PS1=prompt>", "HISTFILE=/dev/null"}
		out, err := cmd.CombinedOutput()
		assert.NoError(t, err, "%s", out)
		return string(out)
	}
	shows := func(pattern string) {
		t.Helper()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Regexp(t, pattern, tmux("capture-pane", "-p", "-e"))
		}, time.Minute, 50*time.Millisecond)
	}
	say := func(word string) { require.NoError(t, os.WriteFile(filepath.Join(home, "word"), []byte(word), 0o600)) }

	say("old")
	tmux("new-session", "-d", "-x", "70", "-y", "11", "bash", "--norc")
	t.Cleanup(func() { tmux("kill-server") })
	script := `w=$(cat word); for i in $(seq 100); do printf '\033[32m%s\033[0m %s\n' $i $w; done`
	tmux("send-keys", shellescape.QuoteCommand([]string{jgm, "watch", "-n", "0.2", "--", script}), "Enter")
	shows(`^\x1b\[32m1\x1b\[39m old\n(?s:.*) 1-10/100`)

	tmux("send-keys", "PageDown", "Down")
	tmux("send-keys", "-l", "\x1b[<65;5;5M") // the wheel, down
	shows(`^\x1b\[32m15\x1b\[39m old\n`)
	say("new")
	shows(`^\x1b\[32m15\x1b\[39m new\n`)

	tmux("resize-window", "-x", "60", "-y", "6")
	shows(` 15-19/100`)
	tmux("send-keys", "C-z")
	shows(`Stopped|prompt>\s*$`)
	tmux("send-keys", "fg", "Enter")
	shows(` 15-19/100`)

	tmux("send-keys", "q")
	shows(`prompt>\s*$`)
	tmux("send-keys", "echo status $?", "Enter")
	shows(`status 0`)
	assert.Equal(t, "0 0 1", strings.TrimSpace(tmux("display", "-p", "#{alternate_on} #{mouse_any_flag} #{cursor_flag}")))
}
