package gpu

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/host"
)

// Survey is one look at all the cards of a machine.
type Survey struct {
	// Source is what gave the reading: jgm-nvml, nvidia-smi or amdgpu. It is
	// empty when nothing did.
	Source string `json:"source,omitempty"`
	Cards  []Card `json:"cards"`
	// Findings say what is missing or wrong. A machine with no driver has one too.
	Findings []Finding `json:"findings,omitempty"`
}

// Finding is something that keeps a figure from being read, and its remedy.
type Finding struct {
	What string `json:"what"`
	Fix  string `json:"fix"`
}

// ReadAll reads every card once, with the names and users of its processes. A
// card that cannot be read is listed with its Problem. The survey's findings
// are there also when the error is not nil; ErrNoDriver is the error of a
// machine without GPUs. Give ctx some 20 s: cold cards are slow to start.
func (m Machine) ReadAll(ctx context.Context) (Survey, error) {
	r := m.NewReader(time.Second)
	defer r.Close()
	cards, err := r.Read(ctx, Query{Patience: 5 * time.Second})
	survey := Survey{Cards: append([]Card{}, cards...)}
	failures := r.failures
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		failures = joined.Unwrap()
	} else if err != nil {
		failures = append(failures, err)
	} else {
		survey.Source = r.sources[r.current].name()
	}
	for _, failure := range failures {
		survey.Findings = append(survey.Findings, explain(failure))
	}
	for _, card := range cards {
		if finding, ok := inspect(card); ok {
			survey.Findings = append(survey.Findings, finding)
		}
		for i := range card.Processes {
			p := &card.Processes[i]
			p.Name, _ = host.System.Name(p.PID)
			if uid, ok := host.System.Owner(p.PID); ok {
				p.User = host.UserName(uid)
			}
		}
	}
	return survey, err
}

func explain(err error) Finding {
	what := err.Error()
	switch {
	case errors.Is(err, ErrNoDriver):
		return Finding{what, "Nothing, on a node without GPUs. In a container, pass them in: apptainer --nv or --rocm, docker --gpus all."}
	case errors.Is(err, errNotFound) && strings.HasPrefix(what, nvmlProgram):
		return Finding{what, "Put jgm-nvml beside jgm or on PATH. Without it there are no Xid errors and no utilisation of MIG slices, and energy is estimated."}
	case errors.Is(err, errNotFound):
		return Finding{what, "Put the driver's nvidia-smi on PATH."}
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, errStuck):
		what = strings.Replace(what, context.DeadlineExceeded.Error(), "the driver does not answer", 1)
		return Finding{what, "See whether nvidia-smi hangs too; if so, the node needs its admin."}
	}
	for _, hint := range []struct{ sign, fix string }{
		{"GLIBC_", "Use a release's jgm-nvml, or build it on this system."},
		{"LIBRARY_NOT_FOUND", "Add the directory of the driver's libnvidia-ml.so.1 to LD_LIBRARY_PATH."},
		{"ismatch", "The driver was updated after it was loaded: the node needs a reboot."},
		{"ermission", "Ask the scheduler for a GPU, or the admin for access to /dev/nvidia*."},
	} {
		if strings.Contains(what, hint.sign) {
			return Finding{what, hint.fix}
		}
	}
	return Finding{what, "See whether nvidia-smi works here; if not, the node needs its admin."}
}

func inspect(card Card) (Finding, bool) {
	what := fmt.Sprintf("GPU %d: %s", card.Index, card.Problem)
	switch {
	case card.Parent != "":
		return Finding{}, false
	case card.Problem == Lost:
		return Finding{what, "The card has fallen off the bus or needs a reset: tell the node's admin."}, true
	case card.Problem == Silent:
		return Finding{what, "If it stays so, tell the node's admin."}, true
	}
	return Finding{}, false
}
