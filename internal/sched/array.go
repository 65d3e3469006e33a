package sched

import (
	"iter"
	"strconv"
	"strings"
)

// Unfold yields the job itself or, for a folded record, one job for each of
// its tasks. An array may have millions; see Count.
func (j *Job) Unfold() iter.Seq[Job] {
	return func(yield func(Job) bool) {
		if j.Array.Folded == "" {
			yield(*j)
			return
		}
		for r := range taskRanges(j.Array.Folded) {
			for i := r.first; i <= r.last; i += r.step {
				task := *j
				task.SetTask(j.Array.ID, strconv.Itoa(i))
				if !yield(task) {
					return
				}
			}
		}
	}
}

// SetTask makes the job a task of an array, or a folded record when tasks
// names several. A limit on running tasks, as in "1-9%2", is dropped.
func (j *Job) SetTask(array, tasks string) {
	tasks, _, _ = strings.Cut(strings.Trim(tasks, "[]"), "%")
	j.Array.ID = array
	if IsNumber(tasks) {
		j.ID, j.Array.Task, j.Array.Folded = array+"_"+tasks, tasks, ""
		return
	}
	j.ID, j.Array.Task, j.Array.Folded = array+"_["+tasks+"]", "", tasks
}

// IsNumber reports whether s is made of decimal digits only.
func IsNumber(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return s != ""
}

type taskRange struct{ first, last, step int }

// taskRanges reads a list such as "1,4-20:2", and passes over what is no range.
func taskRanges(list string) iter.Seq[taskRange] {
	return func(yield func(taskRange) bool) {
		for part := range strings.SplitSeq(list, ",") {
			span, by, stepped := strings.Cut(part, ":")
			from, to, ranged := strings.Cut(span, "-")
			if !stepped {
				by = "1"
			}
			if !ranged {
				to = from
			}
			first, errFirst := strconv.ParseUint(from, 10, 31)
			last, errLast := strconv.ParseUint(to, 10, 31)
			step, errStep := strconv.ParseUint(by, 10, 31)
			if errFirst != nil || errLast != nil || errStep != nil || step == 0 || last < first {
				continue
			}
			if !yield(taskRange{int(first), int(last), int(step)}) {
				return
			}
		}
	}
}

func countTasks(list string) int {
	n := 0
	for r := range taskRanges(list) {
		n += (r.last-r.first)/r.step + 1
	}
	return n
}

func hasTask(list string, task int) bool {
	for r := range taskRanges(list) {
		if r.first <= task && task <= r.last && (task-r.first)%r.step == 0 {
			return true
		}
	}
	return false
}
