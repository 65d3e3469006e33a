package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/internal/view/run"
)

const textWidth = 120

// writeText lists the runs, and tells of each as `jgm show -a` does.
func writeText(w io.Writer, all []Run, now time.Time) error {
	if _, err := fmt.Fprintf(w, "jgm report, %s\n\n%s", now.Format(timeLayout), runsTable(all, now)); err != nil {
		return err
	}
	for _, r := range all {
		if _, err := fmt.Fprintf(w, "\n%s\n", strings.Repeat("=", textWidth)); err != nil {
			return err
		}
		if err := run.Show([]Run{r}).Write(w, view.Screen{Width: textWidth}, now, true); err != nil {
			return err
		}
	}
	return nil
}
