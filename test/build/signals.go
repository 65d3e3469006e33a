package build

import (
	"os"
	"os/signal"
	"syscall"
)

// Tests that were started by nohup, or by a script's &, would pass an ignored
// SIGHUP or SIGINT on to the programs that they signal. A caught one is not passed on.
func init() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}
