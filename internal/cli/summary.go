package cli

import (
	"os"

	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/internal/view/run"
)

func closingSummary(runDir string) string { return run.Closing(runDir, view.Detect(os.Stderr)) }
