package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/schema"
)

// Selection picks jobs out of the queue.
type Selection struct {
	// User may be empty when Jobs are named.
	User string
	// Jobs are ids of jobs, arrays or their tasks. None means all.
	Jobs      []string
	Partition string
	// Own is the native id of the job that the monitor itself runs in, which
	// is left out unless it is named.
	Own string
}

// check refuses a selection that could never match, spells Jobs as the queue
// does, and narrows User down to their owner.
func (s *Selection) check(ctx context.Context, scheduler sched.Scheduler) error {
	var owners []string
	s.Jobs = slices.Clone(s.Jobs)
	for i, id := range s.Jobs {
		jobs, err := scheduler.Job(ctx, id)
		if err != nil {
			return err
		}
		last := jobs[len(jobs)-1]
		switch {
		case s.User != "" && last.User != s.User:
			return fmt.Errorf("job %s belongs to %s, not to %s", id, last.User, s.User)
		case len(s.Jobs) == 1 && !slices.ContainsFunc(jobs, func(j sched.Job) bool { return j.State != schema.StateEnded }):
			return fmt.Errorf("job %s has ended; see 'jgm show %[1]s'", id)
		}
		// The queue knows 7+1 as 7, and PBS's 7[1].server as 7_1.
		if s.Jobs[i] = last.ID; jobs[0].ID != last.ID || last.Array.Folded != "" || id == last.Array.ID {
			s.Jobs[i] = cmp.Or(last.Array.ID, id)
		}
		owners = append(owners, last.User)
	}
	if owners = slices.Compact(owners); len(owners) == 1 {
		s.User = owners[0]
	}
	if s.Partition == "" {
		return nil
	}
	partitions, err := scheduler.Partitions(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	var names []string
	for _, p := range partitions {
		if names = append(names, p.Name); s.inPartition(p.Name) {
			return nil
		}
	}
	return fmt.Errorf("no partition %q; there are %s", s.Partition, strings.Join(names, ", "))
}

// inPartition takes lists on both sides: a job that waits may name several.
func (s *Selection) inPartition(list string) bool {
	for wanted := range strings.SplitSeq(s.Partition, ",") {
		for name := range strings.SplitSeq(list, ",") {
			if strings.EqualFold(name, wanted) {
				return true
			}
		}
	}
	return s.Partition == ""
}

// count returns how many of the jobs that the record stands for are selected.
func (s *Selection) count(job *sched.Job) int {
	switch {
	case !s.inPartition(job.Partition), len(s.Jobs) == 0 && s.Own != "" && job.NativeID == s.Own:
		return 0
	case len(s.Jobs) == 0, slices.ContainsFunc(s.Jobs, func(id string) bool { return id == job.ID || id == job.Array.ID }):
		return job.Count()
	}
	n := 0
	if job.Array.Folded != "" && slices.ContainsFunc(s.Jobs, func(id string) bool { return strings.HasPrefix(id, job.Array.ID+"_") }) {
		for task := range job.Unfold() {
			if slices.Contains(s.Jobs, task.ID) {
				n++
			}
		}
	}
	return n
}
