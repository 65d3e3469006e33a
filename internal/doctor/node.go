package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/wrapper"
)

func gpus(ctx context.Context) (found []Check) {
	survey, _ := gpu.Here(os.Environ()).ReadAll(ctx) // its findings tell what failed
	for _, card := range survey.Cards {
		if card.Problem == "" {
			detail := fmt.Sprintf("%d: %s, %s, %s, through %s", card.Index, card.Model, view.Or(card.MemoryTotal, view.Bytes), card.UUID, survey.Source)
			found = append(found, one(OK, detail, "")...)
		}
	}
	for _, finding := range survey.Findings {
		found = append(found, one(Note, finding.What, finding.Fix)...)
	}
	if found == nil {
		return one(Note, "the driver shows no card here", "ask for one, as with --gres=gpu:1")
	}
	return found
}

func cgroup(context.Context) []Check {
	group, ok := host.System.Mounts().Of(os.Getpid())
	if !ok {
		return one(Note, "none can be read; usage comes from /proc, and limits and OOM kills are not seen", "in a container, mount /sys/fs/cgroup")
	}
	parts := []string{"not a job's, so usage comes from the command's processes"}
	if _, ok := group.Job(); ok {
		parts[0] = "the job's own"
	}
	if limit, _, ok := group.MemoryLimit(); ok {
		parts = append(parts, "memory limit "+view.Bytes(limit))
	} else {
		parts = append(parts, "no memory limit")
	}
	if _, ok := group.OOMKills(); ok {
		parts = append(parts, "OOM kills are counted")
	}
	return one(OK, strings.Join(parts, "; "), "")
}

func container(context.Context) []Check {
	c := wrapper.FindContainer(os.Getenv)
	return one(OK, strings.TrimSpace(cmp.Or(c.Runtime, "none")+" "+c.Image), "")
}

func python(ctx context.Context) []Check {
	for _, name := range []string{"python", "python3"} {
		out, err := exec.CommandContext(ctx, name, "-S", "-c", "import sys; print('%d %d' % sys.version_info[:2])").Output()
		var major, minor int
		if _, scanErr := fmt.Sscan(string(out), &major, &minor); err != nil || scanErr != nil || major < 3 {
			continue
		}
		detail := fmt.Sprintf("%s is %d.%d", name, major, minor)
		if major == 3 && minor < 9 {
			return one(Note, detail+", which runs unharmed but does not report", "use Python 3.9 or later for progress, values and tracebacks")
		}
		return one(OK, detail+", which reports progress, values and tracebacks", "")
	}
	return one(Note, "no Python 3 on PATH", "none is needed, unless the job is written in it")
}
