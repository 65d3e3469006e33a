// Package doctor tells what jgm can record where it stands, and how to mend
// what it cannot.
package doctor

import (
	"context"
	"time"

	"github.com/jobgpumonitor/jgm/internal/version"
)

// Status is how a check came out.
type Status string

// The outcomes of a check.
const (
	OK      Status = "ok"
	Note    Status = "note"    // something is absent, which may be as it should be
	Problem Status = "problem" // something will not work
)

// Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Report is all findings. OK means that none is a Problem.
type Report struct {
	Version string  `json:"version"`
	OK      bool    `json:"ok"`
	Checks  []Check `json:"checks"`
}

// patience is how long a check may wait for storage, a driver or a scheduler.
const patience = 10 * time.Second

var checks = []struct {
	name string
	run  func(context.Context) []Check
}{
	{"directory", directory},
	{"settings", settings},
	{"job", job},
	{"scheduler", scheduler},
	{"gpu", gpus},
	{"cgroup", cgroup},
	{"container", container},
	{"python", python},
	{"endpoint", endpoint},
}

// Examine runs all checks side by side.
func Examine(ctx context.Context) Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	results := make([]chan []Check, len(checks))
	for i, check := range checks {
		results[i] = make(chan []Check, 1)
		go func() { results[i] <- check.run(ctx) }()
	}
	report, giveUp := Report{Version: version.Version, OK: true}, time.Now().Add(patience+time.Second)
	for i, check := range checks {
		var found []Check
		select {
		case found = <-results[i]:
		case <-time.After(max(time.Until(giveUp), time.Millisecond)):
			found = one(Problem, "no answer in "+patience.String(), "a mount or a driver may be hanging; tell the site's admins")
		}
		for _, c := range found {
			c.Name = check.name
			report.OK = report.OK && c.Status != Problem
			report.Checks = append(report.Checks, c)
		}
	}
	return report
}

func one(status Status, detail, fix string) []Check {
	return []Check{{Status: status, Detail: detail, Fix: fix}}
}
