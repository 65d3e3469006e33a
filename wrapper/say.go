package wrapper

import (
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/view"
)

// say tells the user something on stderr.
func say(message error) { write("jgm: " + view.Safe(message.Error()) + "\n") }

// write does not wait long: stderr may be a file on the very mount that hangs.
func write(text string) {
	done := make(chan struct{})
	go func() {
		_, _ = os.Stderr.WriteString(text)
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(250 * time.Millisecond):
	}
}

var firstFault sync.Once

// guard keeps a bug in recording from ending the wrapper, and the job with it.
func guard(work func()) {
	defer func() {
		if p := recover(); p != nil {
			firstFault.Do(func() {
				write(fmt.Sprintf("jgm: a bug stopped part of the recording; the job runs on. Please report: %v\n%s", p, debug.Stack()))
			})
		}
	}()
	work()
}

func (s *recording) debugf(format string, args ...any) {
	if s.settings.Debug {
		say(fmt.Errorf("debug: %s", s.rec.Masker().Text(fmt.Sprintf(format, args...))))
	}
}
