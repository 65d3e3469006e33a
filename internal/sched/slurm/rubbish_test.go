package slurm

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/schedtest"
)

func TestRubbishIsRefused(t *testing.T) {
	schedtest.RefusesRubbish(t, New, schedtest.Outputs{})
	schedtest.RefusesRubbish(t, New, schedtest.Outputs{"sacct --helpformat": "JobID"})
}

func TestOddNamesReachNoCommand(t *testing.T) {
	s := New(func(_ context.Context, c sched.Command) (string, error) {
		t.Errorf("ran %s %q", c.Name, c.Args)
		return "", nil
	})
	_, err := s.Queue(t.Context(), sched.Filter{User: "alice,bob"})
	assert.EqualError(t, err, `"alice,bob" is not a user name`)
	_, err = s.Job(t.Context(), "--help")
	assert.ErrorIs(t, err, sched.ErrNoSuchJob)
}

func seeds() []string {
	sacct := sacctFields[:aFailedNode]
	return []string{
		line(with(runningRow, sched.Fields{"STDOUT": "%5j-%x"}), squeueFields[:]) + line(with(runningRow, sched.Fields{"JobArrayID": "1_[2-9%2]"}), squeueFields[:]),
		line(with(endedRow, sched.Fields{"JobID": "20+0"}), sacct) + line(step("0", 0, 9, sched.Fields{"MaxRSS": "1M"}), sacct),
		nodeRecord,
		"ReservationName=r StartTime=1800000000 Nodes=n[1-2] NodeCnt=2\nPartitionName=gpu State=UP MaxTime=1-00:00:00",
	}
}

// printing is a Slurm whose every command prints out, with the delimiter that it is given.
func printing(out string) sched.Scheduler {
	return New(func(_ context.Context, c sched.Command) (string, error) {
		args := strings.Join(c.Args, " ")
		if at := strings.IndexByte(args, sep[0]); at >= 0 {
			return strings.ReplaceAll(out, sep, args[at:at+len(newDelimiter())]), nil
		}
		return out + "\nJobID", nil
	})
}

func TestDamagedOutput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { schedtest.Sound(t, printing(schedtest.Damaged(seeds()...).Draw(t, "out"))) })
}

func FuzzOutput(f *testing.F) {
	for _, seed := range seeds() {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, out string) { schedtest.Sound(t, printing(out)) })
}
