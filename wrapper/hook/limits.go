package hook

import (
	"errors"
	"fmt"

	"golang.org/x/time/rate"
)

// MaxMessageBytes is the longest line that a program may send, its newline included.
const MaxMessageBytes = 128 << 10

// The other limits of docs/protocol.md. What is past one is refused and counted.
const (
	maxNesting     = 8
	maxNameBytes   = 256
	maxValueNames  = 1000
	maxConnections = 2048
	maxOpenBars    = 64 // of a program
	maxOpenStages  = 64 // of a program
	maxStackBytes  = 128 << 10
)

var (
	errTooLong   = fmt.Errorf("a message is longer than %d KiB", MaxMessageBytes>>10)
	errTooDeep   = fmt.Errorf("a message nests deeper than %d levels", maxNesting)
	errLongName  = fmt.Errorf("a name is longer than %d bytes", maxNameBytes)
	errManyNames = fmt.Errorf("values have more than %d different names", maxValueNames)
	errManyOpen  = fmt.Errorf("a program has more than %d bars or %d stages open", maxOpenBars, maxOpenStages)
	errTooFast   = errors.New("messages come faster than the limit")
)

// rates has a budget for each kind of message, so that a flood of one kind
// costs none of another. They are shared by the programs of a command.
type rates struct{ values, progress, stages, events, logs, failures *rate.Limiter }

func newRates() rates {
	return rates{
		values:   rate.NewLimiter(500, 50_000),
		progress: rate.NewLimiter(50, 5_000),
		stages:   rate.NewLimiter(50, 2_000),
		events:   rate.NewLimiter(100, 10_000),
		logs:     rate.NewLimiter(50, 5_000),
		failures: rate.NewLimiter(1, 500),
	}
}
