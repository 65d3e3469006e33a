package report

import (
	"fmt"
	"io"
	"time"
)

func writeText(w io.Writer, runs []Run, now time.Time) error {
	_, err := fmt.Fprintf(w, "jgm report, %s\n\n%s", now.Format(timeLayout), runsTable(runs, now))
	return err
}
