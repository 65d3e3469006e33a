package cluster

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// margin is kept between a job's end and a reservation, for the time that the
// user takes to change the limit and the scheduler to start the job.
const margin = 5 * time.Minute

// calendar knows when each working node is reserved. It asks whether a job
// could start now if no other job were in its way.
type calendar struct {
	now          time.Time
	reservations []sched.Reservation // by start
	nodes        []bookedNode
	answers      map[request]answer
}

type bookedNode struct {
	*sched.Node
	gpus     int
	bookings []int // indices of reservations, by start
}

// request is all of a job that bears on the answer. A sweep's jobs share one.
type request struct {
	partitions, required, reservation string
	nodes, cpus, gpus                 int
	memory                            int64
}

// answer lists the reservations in the way of a job that would run for ever,
// and how long it could run before too few nodes are left.
type answer struct {
	blockers []int
	room     time.Duration
}

const forever = time.Duration(math.MaxInt64)

func newCalendar(nodes []sched.Node, reservations []sched.Reservation, now time.Time) *calendar {
	c := &calendar{now: now, reservations: reservations, answers: map[request]answer{}}
	bookings := map[string][]int{}
	for i, r := range reservations {
		hosts, _ := sched.ExpandHosts(r.NodeList)
		for _, host := range hosts {
			bookings[host] = append(bookings[host], i)
		}
	}
	for i := range nodes {
		n := bookedNode{Node: &nodes[i], bookings: bookings[nodes[i].Name]}
		if status := n.Status(); status == schema.NodeDown || status == schema.NodeDrain {
			continue
		}
		for _, r := range n.Resources {
			if r.Kind == sched.GPU || r.Kind == sched.MIG {
				n.gpus += int(r.Total)
			}
		}
		c.nodes = append(c.nodes, n)
	}
	return c
}

// blockers returns the reservations that keep a job from starting now, and the
// longest time limit that would get it past them, or zero.
func (c *calendar) blockers(j *sched.Job) (reservations []int, fits time.Duration) {
	q := request{j.Partition, j.Required, j.Reservation, max(j.Nodes, 1), j.CPUs, j.GPUs, j.Memory}
	a, known := c.answers[q]
	if !known {
		a = c.answer(q)
		c.answers[q] = a
	}
	limit := cmp.Or(j.TimeLimit, forever)
	if limit <= a.room {
		return nil, 0
	}
	for _, i := range a.blockers {
		if c.until(i) < limit {
			reservations = append(reservations, i)
		}
	}
	if fits = a.room - margin; fits < time.Minute {
		fits = a.room - time.Minute/2
	}
	return reservations, max(fits.Truncate(time.Minute), 0)
}

func (c *calendar) until(reservation int) time.Duration {
	return max(c.reservations[reservation].Start.Sub(c.now), 0)
}

func (c *calendar) answer(q request) answer {
	if q.reservation != "" { // it runs inside one, and waits for that alone
		return answer{room: forever}
	}
	required, _ := sched.ExpandHosts(q.required)
	partitions := strings.Split(q.partitions, ",")
	// Each node that could hold the job is lost to it at its first booking.
	lost := make([]int, len(c.reservations))
	insisted := make([]bool, len(c.reservations))
	var hosts int
	for _, n := range c.nodes {
		needed := slices.Contains(required, n.Name)
		if !needed && (len(required) >= q.nodes || !n.holds(q, partitions)) {
			continue
		}
		hosts++
		if len(n.bookings) > 0 {
			lost[n.bookings[0]]++
			insisted[n.bookings[0]] = insisted[n.bookings[0]] || needed
		}
	}
	if hosts < q.nodes { // it could not start without the reservations either
		return answer{room: forever}
	}
	a := answer{room: forever}
	for i := range c.reservations {
		if lost[i] == 0 {
			continue
		}
		if hosts -= lost[i]; hosts < q.nodes || insisted[i] {
			a.blockers, a.room = append(a.blockers, i), min(a.room, c.until(i))
		}
	}
	return a
}

func (n *bookedNode) holds(q request, partitions []string) bool {
	if n.CPUs*q.nodes < q.cpus || n.gpus*q.nodes < q.gpus || n.Memory > 0 && n.Memory*int64(q.nodes) < q.memory {
		return false
	}
	return len(n.Partitions) == 0 || slices.ContainsFunc(partitions, func(p string) bool { return slices.Contains(n.Partitions, p) })
}
