package agent

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/internal/view"
)

const maxLogBytes = 1 << 20

func logPath(root string) string { return state.In(root, "agent").Path("log") }

// logFile is a file that is opened for each line, and set aside when it is full.
type logFile string

func (path logFile) open() (*os.File, error) {
	if info, err := os.Stat(string(path)); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(string(path), string(path)+".old") // else it grows
	}
	return os.OpenFile(string(path), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func (path logFile) Write(line []byte) (int, error) {
	f, err := path.open()
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Write(line)
}

// Log writes lines for people, each with its time.
type Log struct{ Out io.Writer }

// Say writes one line.
func (l Log) Say(text string) {
	fmt.Fprintln(l.Out, time.Now().Format(time.DateTime), view.Safe(text))
}

// Warn writes an error as one line.
func (l Log) Warn(err error) { l.Say(err.Error()) }
