package story

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

func (r *run) addAlerts(s *Summary) {
	for _, rule := range []func(){r.idleAlerts, r.memoryAlerts, r.overrunAlerts, r.hangAlerts, r.silenceAlerts, r.nanAlerts, r.faultAlerts, r.diskAlerts} {
		rule()
	}
	slices.SortFunc(s.Alerts, func(a, b Alert) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Summary, b.Summary), cmp.Compare(a.ID, b.ID))
	})
}

// raise adds the alert of a spell. Its subject tells apart the alerts of a kind that begin at once.
func (r *run) raise(a Alert, subject string, s spell) {
	a.ID = fmt.Sprintf("%s/%s/%d", a.Kind, subject, s.from)
	a.Time, a.Summary = cmp.Or(a.Time, s.from.time()), sentence(a.Summary)
	a.standing = s.open
	a.Active = s.open && r.s.State == schema.StateRunning && (s.latest == nil || s.latest.command.end == 0)
	r.s.Alerts = append(r.s.Alerts, a)
}

// eachSpell calls visit for the joined spells of each subject.
func (r *run) eachSpell(gather func(w *writer, add func(subject string, e episodes)), visit func(subject string, s spell)) {
	bySubject := map[string][]spell{}
	for _, w := range r.writers {
		gather(w, func(subject string, e episodes) {
			if len(e) > 0 {
				bySubject[subject] = append(bySubject[subject], spellsOf(w, e)...)
			}
		})
	}
	for subject, spells := range bySubject {
		for _, s := range joined(spells) {
			visit(subject, s)
		}
	}
}

func gpuName(index *int64, uuid, host string) string {
	if index != nil {
		return fmt.Sprintf("GPU %d%s", *index, onHost(host))
	}
	return uuid + onHost(host)
}

func (r *run) idleAlerts() {
	threshold := r.fold.opts.Thresholds.GPUIdle
	for _, d := range r.devices() {
		for _, s := range d.idleSpells() {
			if s.length() < threshold {
				continue
			}
			tense := "was"
			if s.open && r.s.State == schema.StateRunning {
				tense = "has been"
			}
			r.raise(Alert{
				Kind: AlertGPUIdle, Time: s.from.add(threshold).time(), Host: d.host, GPU: d.uuid,
				Summary: fmt.Sprintf("%s %s idle for %s", gpuName(d.index(), d.uuid, d.host), tense, lasting(s.length())),
			}, d.uuid, s)
		}
	}
}

const growthID = "memory/growth "

func (r *run) memoryAlerts() {
	r.eachSpell(func(w *writer, add func(string, episodes)) { add(w.host, w.usage.memoryFull) }, func(host string, s spell) {
		r.raise(Alert{Kind: AlertMemory, Host: host, Summary: fmt.Sprintf("Memory%s reached %s of its limit: %s of %s",
			onHost(host), percent(s.value/s.bound), amount(s.value), amount(s.bound))}, host, s)
	})
	r.eachSpell(func(w *writer, add func(string, episodes)) { add(w.host, w.usage.memoryRises) }, func(host string, s spell) {
		left := seconds((s.bound - s.value) / s.rate)
		if deadline := instantAt(r.s.Job.Deadline); deadline != 0 && s.from.add(left) > deadline {
			return
		}
		r.raise(Alert{Kind: AlertMemory, Host: host, Summary: fmt.Sprintf("Memory%s is growing by %s an hour: from %s it will reach its limit of %s in about %s",
			onHost(host), amount(s.rate*3600), amount(s.value), amount(s.bound), lasting(left))}, "growth "+host, s)
	})
}

func (r *run) overrunAlerts() {
	var spells []spell
	for _, w := range r.writers {
		for _, id := range slices.Sorted(maps.Keys(w.program.bars)) {
			b := w.program.bars[id]
			deadline := cmp.Or(instantAt(r.s.Job.Deadline), b.deadline)
			done, _ := b.Fraction()
			if deadline == 0 || len(b.forecast) == 0 || done == 1 {
				continue
			}
			// An estimate that hovers about the deadline is one episode: only a clear fit ends it.
			margin := deadline.since(b.began) / 50
			last := b.forecast[len(b.forecast)-1]
			from, late := b.forecast.lateSince(deadline.add(-margin), b.began), b.forecast.lateSince(deadline, b.began)
			wait := min(r.fold.opts.Thresholds.Overrun, deadline.since(late)/4)
			if last.end <= deadline || last.at.since(late) < wait {
				continue
			}
			note := fmt.Sprintf("At its rate %s needed about %s more than the job was given", barName(b.Name), lasting(last.end.since(deadline)))
			if r.s.State == schema.StateRunning && last.at < deadline {
				note = fmt.Sprintf("At its present rate %s needs another %s, but the job has %s left: it will be about %s short",
					barName(b.Name), lasting(last.end.since(last.at)), lasting(deadline.since(last.at)), lasting(last.end.since(deadline)))
			}
			spells = append(spells, spell{by: w, latest: w, episode: episode{
				interval: interval{from, last.at}, open: !b.Done, value: float64(late.add(max(wait, 0))), note: note,
			}})
		}
	}
	for _, s := range joined(spells) {
		r.raise(Alert{Kind: AlertWillTimeOut, Time: instant(s.value).time(), Summary: s.note}, "", s)
	}
}

func barName(name string) string {
	if name == "" {
		return "the work"
	}
	return "`" + name + "`"
}

func (r *run) silenceAlerts() {
	if r.s.Job.State != schema.StateRunning || r.s.State != schema.StateRunning || r.s.Job.Suspended {
		return
	}
	// One alert for a node, while none of its commands speaks.
	quiet, heard := map[string]*writer{}, map[string]instant{}
	for _, w := range r.commands {
		heard[w.host] = max(heard[w.host], w.last)
		if w.command.end == 0 && (quiet[w.host] == nil || w.last > quiet[w.host].last) {
			quiet[w.host] = w
		}
	}
	for host, w := range quiet {
		if r.alive(w) || heard[host].since(w.last) > r.patience(w) {
			continue
		}
		r.raise(Alert{
			Kind: AlertSilent, Time: w.last.add(r.patience(w)).time(), Host: host,
			Summary: fmt.Sprintf("No heartbeat%s for %s, though the scheduler says that the job is running: the node or its storage may be stuck",
				strings.Replace(onHost(host), " on ", " from ", 1), lasting(r.now.since(w.last))),
		}, host, spell{episode: episode{interval: interval{w.last, r.now}, open: true}})
	}
}

func (r *run) nanAlerts() {
	r.eachSpell(func(w *writer, add func(string, episodes)) {
		for key, v := range w.program.values {
			add(key.name, v.broken)
		}
	}, func(name string, s spell) {
		text := "`" + name + "` became NaN"
		if math.IsInf(s.value, 0) {
			text = "`" + name + "` became infinite"
		}
		if !math.IsNaN(s.bound) {
			text += fmt.Sprintf(" at step %.0f", s.bound)
		}
		r.raise(Alert{Kind: AlertNaN, Host: s.by.host, Summary: text}, name, s)
	})
}

// gpuFault is a card's failure as one writer saw it.
type gpuFault struct {
	*fault
	device     *device
	kind, text string
}

// gpuFaults lists them, oldest first.
func (r *run) gpuFaults() []gpuFault {
	var faults []gpuFault
	for _, d := range r.devices() {
		for _, c := range d.cards {
			for kind, e := range c.errors {
				if did, fatal := gpuFaults[kind]; fatal {
					faults = append(faults, gpuFault{e, d, kind, gpuName(d.index(), d.uuid, d.host) + " " + did})
				}
			}
		}
	}
	// An Xid says more than "lost".
	slices.SortStableFunc(faults, func(a, b gpuFault) int {
		return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(b.kind, a.kind))
	})
	return faults
}

func (r *run) faultAlerts() {
	// One failure of a card comes with several errors.
	const burst = 10 * time.Minute
	raised := map[*device]instant{}
	for _, f := range r.gpuFaults() {
		if last, ok := raised[f.device]; ok && f.first.since(last) < burst {
			continue
		}
		raised[f.device] = f.first
		r.raise(Alert{Kind: AlertGPUFault, Host: f.device.host, GPU: f.device.uuid, Summary: f.text},
			f.device.uuid, spell{episode: episode{interval: interval{f.first, f.last}, open: true}})
	}
}

func (r *run) diskAlerts() {
	// Nodes share their file systems, so a path is one subject.
	r.eachSpell(func(w *writer, add func(string, episodes)) {
		for path, d := range w.usage.disks {
			add(path, d.full)
		}
	}, func(path string, s spell) {
		text := fmt.Sprintf("The disk of %s%s is nearly full: %s left", path, onHost(s.by.host), amount(s.value))
		if s.bound > 0 {
			text += " of " + amount(s.bound)
		}
		r.raise(Alert{Kind: AlertDisk, Host: s.by.host, Summary: text}, path, s)
	})
}
