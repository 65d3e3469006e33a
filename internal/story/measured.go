package story

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// checkMemory blames the kernel's OOM killer when it struck and the failure follows from that.
func (r *run) checkMemory(f *failure, w *writer, root *clue, exit status, end instant) {
	kills, recent := r.oomKillsBefore(w, end)
	if kills == 0 {
		return
	}
	// srun exits with 253 for it, and Python turns a child's -9 into 247.
	killed := strings.HasSuffix(f.did, "SIGKILL") || exit.is(253) || exit.is(247)
	follows := root == nil && (exit.is(1) || exit.is(255) || exit.code == nil && exit.signal == "") ||
		root != nil && root.role() != roleRoot
	sentence := fmt.Sprintf("The kernel killed %s for lack of memory", count(kills, "process"))
	if recent && (killed || follows) {
		f.cause, f.did, f.try = HostOOM, outcomeWords[HostOOM], ""
		f.echo = f.echo && !killed
		f.evidence = slices.Insert(f.evidence, 0, sentence+".")
	} else {
		f.evidence = append(f.evidence, sentence+" earlier, but the job went on.")
		if killed {
			f.try = ""
		}
	}
}

// oomKillsBefore counts the kills in a command's time on its node.
func (r *run) oomKillsBefore(w *writer, end instant) (kills int64, recent bool) {
	// A kill shows in the next sample, and its parent may need a moment to notice.
	const lately = 2 * time.Minute
	var sampled int64
	for _, o := range r.writers {
		c := &o.usage.oomKills
		if (o.host == w.host || w.command.start == 0) && c.peak > 0 && c.rose >= w.command.start && c.rose <= end.add(lately) {
			sampled = max(sampled, int64(c.peak))
			moved := w.program.moved.since(c.rose) > wake
			recent = recent || end.since(c.rose) < lately && !moved
		}
	}
	if w.command.oomKills != nil {
		// The wrapper's own count is exact, and newer than any sample.
		return *w.command.oomKills, recent || *w.command.oomKills > sampled
	}
	return sampled, recent
}

// checkGPUs blames a card that failed shortly before a failure that has no cause of its own.
func (r *run) checkGPUs(f *failure, w *writer, root *clue, end instant) {
	// NCCL waits 10 to 30 minutes for a rank whose card has gone.
	const lately = 35 * time.Minute
	for _, fault := range r.gpuFaults() {
		at := fault.last
		if at < w.command.start || at.since(end) > time.Minute || end.since(at) > lately || w.output.outlived(&clue{line: line{moment: moment{at: at}}}, w.program.moved) {
			continue
		}
		own := f.cause == HostOOM || f.cause == DiskFull || f.cause == GPUOOM || f.cause == Signal && f.echo ||
			f.cause == Exception && root.sig == nil && !holdsAny([]byte(strings.ToLower(root.text)), []string{"runtimeerror", "cuda", "hip", "xla", "accelerator"})
		if own {
			f.evidence = append(f.evidence, sentence(fault.text+" shortly before"))
			return
		}
		if fault.device.host != f.host {
			f.rank, f.host = nil, fault.device.host
		}
		f.cause, f.did, f.try, f.echo, f.at = GPUFault, "failed because "+fault.text, tryOtherNode, false, min(f.at, at)
		f.evidence = slices.Insert(f.evidence, 0, fmt.Sprintf("The driver reported %s for %s.", fault.kind, fault.device.uuid))
		if root != nil && root.sig == nil && root.text != "" {
			f.evidence = slices.Insert(f.evidence, 1, root.text)
		}
		return
	}
}
