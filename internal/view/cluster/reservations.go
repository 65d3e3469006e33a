package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
)

// Reservations is the view of `jgm reservations`.
type Reservations struct {
	Heading
	Reservations []Reservation `json:"reservations"`
}

// Reservation is one row of Reservations.
type Reservation struct {
	Name      string    `json:"name"`
	Active    bool      `json:"active"`
	Start     time.Time `json:"start_time,omitzero"`
	End       time.Time `json:"end_time,omitzero"`
	NodeList  string    `json:"nodes,omitempty"`
	Nodes     int       `json:"node_count"`
	CPUs      int       `json:"cpus,omitempty"`
	Partition string    `json:"partition,omitempty"`
	Users     []string  `json:"users,omitempty"`
	Accounts  []string  `json:"accounts,omitempty"`
	Flags     []string  `json:"flags,omitempty"`
	Blocks    []Blocked `json:"blocks"`
}

// Blocked is a waiting job that a reservation keeps from starting.
type Blocked struct {
	ID        string `json:"job_id"`
	Name      string `json:"name"`
	TimeLimit int64  `json:"time_limit_seconds,omitempty"`
	// Fits is the longest time limit with which the job could start now, if there is one.
	Fits int64 `json:"fitting_time_limit_seconds,omitempty"`
}

// LoadReservations asks for the reservations, and finds which of a user's waiting jobs each blocks.
func LoadReservations(ctx context.Context, s sched.Scheduler, user string, now time.Time) (*Reservations, error) {
	v := &Reservations{Reservations: []Reservation{}}
	var list []sched.Reservation
	err := v.load(ctx, s, now, func(ctx context.Context) (err error) {
		list, err = s.Reservations(ctx)
		return err
	})
	if errors.Is(err, errors.ErrUnsupported) {
		v.note(err.Error() + ".")
	} else if err != nil {
		return nil, err
	}
	list = slices.DeleteFunc(list, func(r sched.Reservation) bool { return !r.End.IsZero() && !r.End.After(now) })
	if len(list) == 0 {
		return v, nil
	}
	slices.SortStableFunc(list, func(a, b sched.Reservation) int { return a.Start.Compare(b.Start) })
	for _, r := range list {
		v.Reservations = append(v.Reservations, Reservation{
			Name: r.Name, Active: r.Active(now), Start: r.Start, End: r.End, NodeList: r.NodeList, Nodes: r.Nodes, CPUs: r.CPUs,
			Partition: r.Partition, Users: r.Users, Accounts: r.Accounts, Flags: r.Flags, Blocks: []Blocked{},
		})
	}
	if slices.ContainsFunc(list, func(r sched.Reservation) bool { return r.NodeList == "" && r.Nodes > 0 }) {
		v.note("Where the scheduler names no nodes, jgm cannot tell which jobs a reservation blocks.")
	}
	if err := v.findBlocked(ctx, s, user, list); err != nil {
		v.note("Cannot tell which jobs are blocked: " + err.Error() + ".")
	}
	return v, nil
}

func (v *Reservations) findBlocked(ctx context.Context, s sched.Scheduler, user string, list []sched.Reservation) error {
	queue, err := s.Queue(ctx, sched.Filter{User: user})
	var waiting []*sched.Job
	for i := range queue.Jobs {
		if j := &queue.Jobs[i]; j.State == schema.StatePending {
			waiting = append(waiting, j)
		}
	}
	if len(waiting) == 0 {
		return err
	}
	nodes, err := s.Nodes(ctx)
	if err != nil {
		return err
	}
	plan := newCalendar(nodes, list, v.Time)
	slices.SortFunc(waiting, sched.CompareJobs)
	for _, j := range waiting {
		blockers, fits := plan.blockers(j)
		for _, i := range blockers {
			r := &v.Reservations[i]
			r.Blocks = append(r.Blocks, Blocked{j.ID, j.Name, int64(j.TimeLimit.Seconds()), int64(fits.Seconds())})
		}
	}
	return nil
}

// WriteReservations draws the reservations, and then the jobs that they block.
func WriteReservations(w io.Writer, s view.Screen, v *Reservations) error {
	p := newPage(w, s)
	if len(v.Reservations) == 0 {
		p.say(view.Plain, 0, "No reservations to show.")
		return p.finish(&v.Heading)
	}
	t := view.NewTable(
		view.Column{Title: "RESERVATION", Min: 11},
		view.Column{Title: "BEGINS"},
		view.Column{Title: "START", Drop: 2},
		view.Column{Title: "END"},
		view.Column{Title: "N", Right: true, Drop: 1},
		view.Column{Title: "NODES", Min: 8, HideEmpty: true},
		view.Column{Title: "FOR", Drop: 3, Min: 8, HideEmpty: true},
		view.Column{Title: "FLAGS", Drop: 4, Min: 8, HideEmpty: true},
	)
	for _, r := range v.Reservations {
		begins := view.Cell{Text: "active", Style: view.Magenta}
		if !r.Active {
			begins = view.Cell{Text: "in " + view.Duration(r.Start.Sub(v.Time)), Style: view.Yellow}
		}
		t.Add(plain(brief(r.Name)), begins, plain(view.Time(r.Start, v.Time)), plain(view.Time(r.End, v.Time)), count(r.Nodes),
			plain(brief(r.NodeList)), plain(brief(strings.Join(slices.Concat(r.Users, r.Accounts), ","))), plain(strings.Join(r.Flags, ",")))
	}
	p.table(t)
	blocked := false
	for _, r := range v.Reservations {
		if len(r.Blocks) > 0 {
			blocked = true
			v.writeBlocked(p, &r)
		}
	}
	if !blocked && len(v.Notes) == 0 {
		p.blank()
		p.say(view.Plain, 0, "None of them blocks a waiting job of yours.")
	}
	return p.finish(&v.Heading)
}

func (v *Reservations) writeBlocked(p page, r *Reservation) {
	p.blank()
	p.say(view.Bold, 0, r.Name+" blocks "+plural(len(r.Blocks), "waiting job")+" of yours:")
	t := view.NewTable(
		view.Column{Title: "JOB", Min: 12}, view.Column{Title: "NAME", Drop: 1, Min: 8},
		view.Column{Title: "LIMIT", Right: true}, view.Column{Title: "WOULD FIT", Right: true},
	)
	for _, b := range r.Blocks {
		fits := view.Cell{Text: "none", Style: view.Red}
		if b.Fits > 0 {
			fits = view.Cell{Text: clockLimit(b.Fits), Style: view.Green}
		}
		t.Add(plain(brief(b.ID)), plain(brief(b.Name)), plain(clockLimit(b.TimeLimit)), fits)
	}
	p.table(t)
	if i := slices.IndexFunc(r.Blocks, func(b Blocked) bool { return b.Fits > 0 }); i >= 0 && v.Scheduler == "slurm" {
		id, _, _ := strings.Cut(r.Blocks[i].ID, "_[")
		p.say(view.Dim, 0, "To shorten one: scontrol update JobId="+id+" TimeLimit="+clockLimit(r.Blocks[i].Fits))
	}
}

// clockLimit writes a time limit as schedulers take it.
func clockLimit(seconds int64) string {
	if seconds == 0 {
		return ""
	}
	return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}
